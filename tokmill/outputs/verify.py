"""Check output folders: each file's hash, that none is missing or extra, and each format's own rules."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tokmill import catalog
from tokmill.core.base.errors import DataError, first_line
from tokmill.core.base.filesystem import sha256_of
from tokmill.core.base.job import Job
from tokmill.core.base.metrics import Metrics
from tokmill.core.base.settings import setting
from tokmill.core.engine.ordered import thread_map
from tokmill.core.store.manifest import MANIFEST, Manifest, is_ours, read_manifest
from tokmill.core.store.swap import files_within, owned_files


@dataclass(frozen=True, kw_only=True)
class Settings:
    folders: tuple[str, ...] = setting((), "output folders, or folders that hold some (default: data)", positional=True)
    tokenizer: str | None = setting(None, "also check that the arrays were made with this tokenizer")
    input: str | None = setting(None, "also check that they were made from this INPUT, as it is now")


def run(settings: Settings) -> Metrics:
    tokenizer = None
    if settings.tokenizer is not None:
        from tokmill.core.encode.sources import load_tokenizer

        tokenizer = load_tokenizer(settings.tokenizer).sha256
    folders = [found for named in settings.folders or ("data",) for found in _outputs_in(Path(named))]
    report = {str(folder): _faults(folder, tokenizer, settings) for folder in folders}
    return {"ok": not any(report.values()), "folders": report}


def failed(metrics: Metrics) -> bool:
    return not metrics["ok"]


def summary(metrics: Metrics) -> str:
    return "\n".join(
        "\n  ".join([f"{folder}: {'FAILED' if faults else 'ok'}", *faults])
        for folder, faults in metrics["folders"].items()
    )


def _outputs_in(folder: Path) -> list[Path]:
    """With none, the folder itself, which then fails for its lack of a manifest."""
    within = sorted(path.parent for path in folder.rglob(MANIFEST) if is_ours(path))
    found = {path for path in within if not any(part.startswith(".") for part in path.relative_to(folder).parts)}
    if (folder / MANIFEST).exists():
        found.add(folder)
    if folder.name == "data":  # in a repository, an output that has lost its manifest is still known by its place
        sections = {path.parent for path in found if len(path.relative_to(folder).parts) == 2}
        found |= {path for section in sections for path in section.glob("[!.]*") if path.is_dir()}
    return sorted(found) or [folder]


def _faults(folder: Path, tokenizer: str | None, settings: Settings) -> list[str]:
    try:
        manifest = read_manifest(folder)
        job = catalog.load(entry) if (entry := catalog.ENTRIES.get(manifest["job"])) else None
        faults = [*_file_faults(folder, manifest, job)] or [*_format_faults(folder, manifest, job)]
    except DataError as error:
        return [str(error)]
    made_with = (manifest["tokenizer"] or manifest["outputs"].get("tokenizer.json") or {}).get("sha256")
    if tokenizer and made_with and made_with != tokenizer:
        faults.append(f"it was made with another tokenizer than {settings.tokenizer}")
    if settings.input is not None:
        faults += _input_faults(Path(settings.input), manifest)
    return faults


def _file_faults(folder: Path, manifest: Manifest, job: Job[Any] | None) -> Iterator[str]:
    def fault(name: str) -> str | None:
        path, written = folder / name, manifest["outputs"][name]
        if not path.is_file():
            return f"{name}: is missing"
        if path.stat().st_size != written["bytes"]:
            return f"{name}: has {path.stat().st_size:,} bytes, not {written['bytes']:,}"
        return None if sha256_of(path) == written["sha256"] else f"{name}: its SHA-256 differs"

    yield from filter(None, thread_map(fault, manifest["outputs"]))
    present = files_within(folder)
    known = {MANIFEST, *manifest["outputs"]}
    for name in present - known:  # another output may lie within this one
        if Path(name).name == MANIFEST:
            known |= {(Path(name).parent / own).as_posix() for own in owned_files((folder / name).parent)}
    extra = job.strays(present - known, manifest) if job else present - known
    yield from (f"{name}: is extra" for name in sorted(extra))


def _format_faults(folder: Path, manifest: Manifest, job: Job[Any] | None) -> Iterator[str]:
    try:
        yield from job.rules(folder, manifest) if job else ()
    except (OSError, ValueError, KeyError, IndexError) as error:
        yield f"its files cannot be read as their format: {first_line(error)}"


def _input_faults(location: Path, manifest: Manifest) -> Iterator[str]:
    for name, digest in manifest["inputs"].items():
        path = location / name if location.is_dir() else location
        if not path.is_file() or sha256_of(path) != digest:
            yield f"the input {path}: {'has changed' if path.is_file() else 'is missing'}"


JOB = Job(name="verify", about=__doc__, settings=Settings, run=run, summary=summary, failed=failed)
