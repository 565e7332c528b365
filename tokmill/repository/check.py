"""Rebuild every stage in a temporary copy, and fail if an output's hash or a metric differs from the committed one."""

import hashlib
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from tokmill import catalog
from tokmill.core.base.errors import DataError, warn
from tokmill.core.base.job import Job
from tokmill.core.base.metrics import Metrics, flattened
from tokmill.core.store.swap import files_within
from tokmill.repository.programs import committed, dvc, git, repository_root
from tokmill.repository.repro import checked_params, jobs_of, outside_inputs
from tokmill.stage import PARAMS

_LOCK = "dvc.lock"
_Reader = Callable[[str], bytes | None]


@dataclass(frozen=True, kw_only=True)
class Settings:
    pass


def run(settings: Settings) -> Metrics:
    root = repository_root()
    params = checked_params(root)
    is_committed = committed(root, _LOCK) is not None
    recorded = _recorded(root, is_committed)
    locked = _stages(recorded(_LOCK))
    present = [name for name in params.get("downloads", {}) if _is_as_locked(root, name, params, locked)]
    differences = [fault for name in present for fault in _download_differences(root, name, locked)]
    jobs = [(section, name) for section, name in jobs_of(params) if section != "downloads" or name not in present]

    with tempfile.TemporaryDirectory(prefix="tokmill-check-") as temporary:
        copy = _copy(root, Path(temporary), params, present)
        quiet = {"DVC_SITE_CACHE_DIR": os.path.join(temporary, ".dvc-state"), "DVC_NO_ANALYTICS": "1"}
        if jobs and dvc(copy, "repro", "--no-commit", "--no-run-cache", stdout=sys.stderr.fileno(), environment=quiet):
            raise DataError("a stage failed in the rebuild; its message is above")
        rebuilt = _stages(_reader(copy)(_LOCK))
        for section, name in jobs:
            stage = f"{catalog.SECTIONS[section].name}@{name}"
            differences += _differences(stage, locked.get(stage), rebuilt[stage], recorded, _reader(copy))
    return {"stages": len(jobs) + len(present), "committed": is_committed, "differences": differences}


def failed(metrics: Metrics) -> bool:
    return bool(metrics["differences"])


def summary(metrics: Metrics) -> str:
    if not failed(metrics):
        whose = (
            "the committed hashes and metrics" if metrics["committed"] else "the hashes and metrics here; commit them"
        )
        return f"All {metrics['stages']} stages give {whose}."
    advice = "If that is meant, run `tokmill repro` and commit dvc.lock, metrics/ and plots/."
    return "\n  ".join(["The rebuild differs from what is committed:", *metrics["differences"]]) + f"\n{advice}"


def _reader(root: Path) -> _Reader:
    return lambda name: (root / name).read_bytes() if (root / name).is_file() else None


def _recorded(root: Path, is_committed: bool) -> _Reader:
    if is_committed:
        return lambda name: committed(root, name)
    if not (root / _LOCK).is_file():
        raise DataError(f"there is no {_LOCK} to check against; run `tokmill repro` and commit it")
    warn(f"{_LOCK} is not committed yet, so the files here are checked")
    return _reader(root)


def _stages(lock: bytes | None) -> dict[str, Any]:
    try:
        return dict(YAML(typ="safe").load(lock)["stages"]) if lock else {}
    except Exception:  # a merge conflict, most likely
        raise DataError(f"{_LOCK}: cannot be read; run `tokmill repro` and commit it again") from None


def _is_as_locked(root: Path, name: str, params: dict[str, Any], locked: dict[str, Any]) -> bool:
    """Whether the download is here, and was asked for as it is now."""
    asked = locked.get(f"download@{name}", {}).get("params", {}).get(PARAMS, {}).get(f"downloads.{name}")
    return asked == params["downloads"][name] and (root / "data/downloads" / name).is_dir()


def _download_differences(root: Path, name: str, locked: dict[str, Any]) -> Iterator[str]:
    """By the hash that DVC gives a folder."""
    out = f"data/downloads/{name}"
    listing = []
    for relative in sorted(files_within(root / out)):
        with (root / out / relative).open("rb") as file:
            listing.append({"md5": hashlib.file_digest(file, "md5").hexdigest(), "relpath": relative})
    if f"{hashlib.md5(json.dumps(listing).encode()).hexdigest()}.dir" != _hashes(locked[f"download@{name}"]).get(out):
        yield f"{out}: the files here differ from the committed hash; `dvc checkout --force` or fetch them again"


def _copy(root: Path, temporary: Path, params: dict[str, Any], downloads: list[str]) -> Path:
    """The files that git tracks or would track, less all results. Inputs are linked, where the params expect them."""
    inputs = [Path(os.path.normpath(path)) for path in outside_inputs(params).values() if not path.is_absolute()]
    inputs += [Path("data/downloads", name) for name in downloads]
    depth = 1 + max((path.parts.count("..") for path in inputs), default=0)
    copy = temporary.joinpath(*["tokmill-copy"] * depth)

    listed = git(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard").stdout
    for name in map(Path, os.fsdecode(listed).split("\0")):
        is_result = name == Path(_LOCK) or name.parts[:1] in (("metrics",), ("plots",), ("data",), (".dvc",))
        # DVC would move what a .dvc file tracks into the copy's cache.
        is_input = name.suffix == ".dvc" or any(name.is_relative_to(path) for path in inputs)
        if (root / name).is_file() and not is_result and not is_input:
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(root / name, copy / name)
    for path in sorted(set(inputs)):
        if not (link := Path(os.path.normpath(copy / path))).exists():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to((root / path).resolve())

    (copy / ".dvc").mkdir(parents=True)
    (copy / ".dvc/config").write_text("[core]\nno_scm = true\nanalytics = false\ncheck_update = false\n")
    if downloads:
        left = {name: job for name, job in params["downloads"].items() if name not in downloads}
        writer = YAML()  # it keeps the order of keys
        writer.dump(params | {"downloads": left}, copy / PARAMS)
    return copy


def _hashes(stage: dict[str, Any]) -> dict[str, str]:
    return {out["path"]: out["md5"] for out in stage.get("outs", [])}


def _differences(stage: str, locked: Any, rebuilt: Any, recorded: _Reader, made: _Reader) -> Iterator[str]:
    if locked is None:
        yield f"{stage}: is not in the committed {_LOCK}"
        return
    for path, digest in _hashes(rebuilt).items():
        if path.startswith("metrics/") and (changes := list(_metric_changes(recorded(path), made(path)))):
            yield from (f"{path}: {change}" for change in changes[:10])
            if len(changes) > 10:
                yield f"{path}: and {len(changes) - 10} more"
        elif digest != _hashes(locked).get(path):
            yield f"{path}: its hash is {digest}, not {_hashes(locked).get(path)} ({stage})"
        elif path.startswith("plots/") and recorded(path) != made(path):
            yield f"{path}: differs from the committed file ({stage})"


def _metric_changes(recorded: bytes | None, made: bytes | None) -> Iterator[str]:
    try:
        old, new = (flattened(json.loads(file or b"")) for file in (recorded, made))
    except (ValueError, AttributeError):
        yield "is not committed, or is damaged"
        return
    for key in old | new:
        if old.get(key, "absent") != new.get(key, "absent"):
            yield f"{key} is {new.get(key, 'absent')}, not {old.get(key, 'absent')}"


JOB = Job(name="check", about=__doc__, settings=Settings, run=run, summary=summary, failed=failed)
