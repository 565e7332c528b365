"""What a data repository's dvc.lock says of its jobs' outputs."""

import hashlib
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tokmill import catalog
from tokmill.core.base.errors import DataError

LOCK = "dvc.lock"


def repository_above(path: Path) -> Path | None:
    whole = Path(os.path.abspath(path))
    return next((folder for folder in (whole, *whole.parents) if (folder / "dvc.yaml").is_file()), None)


def locked_outputs(root: Path) -> dict[Path, str]:
    """Return DVC's hash of each job's folder. A job that has left params.yaml stays in the lock, and is passed over."""
    params, stages = _yaml(root / "params.yaml"), _yaml(root / LOCK).get("stages") or {}
    folders = {
        (f"{entry.name}@{name}", f"data/{section}/{name}")
        for section, entry in catalog.SECTIONS.items()
        for name in params.get(section) or ()
    }
    outs = ((stage, out) for stage, entry in stages.items() for out in entry.get("outs", ()))
    return {root / out["path"]: out["md5"] for stage, out in outs if (stage, out["path"]) in folders}


def dvc_hash(path: Path, names: Iterable[str] | None = None) -> str:
    """Return the hash that DVC gives a file or, given the names of its files, a folder."""
    if names is not None:
        listing = [{"md5": dvc_hash(path / name), "relpath": name} for name in sorted(names)]
        return f"{hashlib.md5(json.dumps(listing).encode()).hexdigest()}.dir"
    with path.open("rb") as file:
        return hashlib.file_digest(file, "md5").hexdigest()


def _yaml(path: Path) -> dict[str, Any]:
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    try:
        return dict(YAML(typ="safe").load(path) or {}) if path.is_file() else {}
    except (YAMLError, ValueError, TypeError):
        raise DataError(f"{os.path.relpath(path)}: cannot be read; `tokmill repro` says how to mend it") from None
