"""`manifest.json`: what an output folder holds, and what it was made from."""

import hashlib
import io
import json
import os
from pathlib import Path
from typing import Any

from tokmill.core.base.errors import DataError
from tokmill.core.base.filesystem import sha256_of

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
REJECTS = "rejects.jsonl"

Manifest = dict[str, Any]


def json_bytes(value: Any) -> bytes:
    text = io.TextIOWrapper(io.BytesIO(), "utf-8", "backslashreplace")  # `json.dumps` takes five times the memory
    json.dump(value, text, ensure_ascii=False, indent=2, allow_nan=False)
    return text.detach().getvalue() + b"\n"


def sealed(manifest: Manifest) -> bytes:
    """Return a manifest's bytes, which end in a hash of the rest: nothing else vouches for the manifest itself."""
    body = json_bytes({key: value for key, value in manifest.items() if key != "seal"})  # slow, so done only once
    return body.removesuffix(b"\n}\n") + b"," + json_bytes({"seal": hashlib.sha256(body).hexdigest()})[1:]


def is_ours(path: Path) -> bool:
    """Tell whether tokmill wrote this manifest, even if it is damaged by now."""
    try:
        with path.open("rb") as file:
            return b'"tokmill_format"' in file.read(64)
    except OSError:
        return False


def read_manifest(folder: str | os.PathLike[str]) -> Manifest:
    path = Path(folder, MANIFEST)
    if not Path(folder).is_dir():
        raise DataError(f"{folder}: no such folder; check the path, or run the job that makes it")
    if not path.is_file():
        raise DataError(
            f"{folder}: has no {MANIFEST}, so it is incomplete or not tokmill's; run its job, or `dvc pull`"
        )
    stored = path.read_bytes()
    try:
        manifest: Manifest = json.loads(stored)
        if manifest["tokmill_format"] > FORMAT_VERSION:
            raise DataError(
                f"{folder}: has format version {manifest['tokmill_format']}, "
                f"and this tokmill reads up to {FORMAT_VERSION}; upgrade tokmill"
            )
        if sealed(manifest) == stored:
            return manifest
    except (ValueError, KeyError, TypeError):
        pass
    raise DataError(f"{path}: is damaged, edited or not tokmill's; run the job again, or `dvc checkout`")


def open_output(folder: str | os.PathLike[str], *jobs: str, check_hashes: bool = False) -> Manifest:
    """Return the manifest of a folder that one of `jobs` wrote, once each of its files is seen to be there in full."""
    manifest = read_manifest(folder)
    if jobs and manifest["job"] not in jobs:
        wanted = " or ".join(f"`tokmill {job}`" for job in jobs)
        raise DataError(f"{folder}: was written by `tokmill {manifest['job']}`; give one of {wanted}")
    for name, entry in manifest["outputs"].items():
        path = Path(folder, name)
        if not path.is_file() or path.stat().st_size != entry["bytes"]:
            raise DataError(f"{folder}: is incomplete, as {name} is missing or cut; run its job again, or `dvc pull`")
        if check_hashes and sha256_of(path) != entry["sha256"]:
            raise DataError(f"{path}: differs from what was written; run its job again, or `dvc checkout`")
    return manifest
