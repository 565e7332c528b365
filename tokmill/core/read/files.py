"""One file of an INPUT, and what its suffixes say of it."""

import posixpath
from dataclasses import dataclass, field
from typing import Any

from tokmill.core.base.filesystem import url_within

FORMATS = {
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".arrow", ".feather", ".ipc"), "arrow"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "json"),
    ".csv": "csv",
    ".tsv": "tsv",
    **dict.fromkeys((".txt", ".text", ".md"), "text"),
}
COMPRESSIONS = {".zst": "zstd", ".zstd": "zstd", ".gz": "gzip", ".bz2": "bz2", ".xz": "xz"}
SPLITS = ("train", "validation", "test")


@dataclass(frozen=True)
class Cleaned:
    """What `clean` noted of a file that it wrote."""

    raw_name: str
    rows: str  # the location of each record's row in the raw file
    size: int

    @classmethod
    def of(cls, manifest: dict[str, Any], folder: str, name: str) -> "Cleaned | None":
        origin = manifest.get("details", {}).get("origins", {}).get(name)
        return origin and cls(origin["file"], url_within(folder, origin["rows"]), manifest["outputs"][name]["bytes"])


@dataclass(frozen=True)
class InputFile:
    location: str  # what to open, and to name in messages
    name: str  # relative to INPUT
    format: str
    compression: str | None
    size: int
    source: str
    split: str | None  # None where it is in doubt
    cleaned: Cleaned | None = field(default=None, compare=False)

    @property
    def stem(self) -> str:
        return stem_of(self.name)


def kind_of(name: str) -> tuple[str | None, str | None]:
    """The format and the compression: 'a/part-1.jsonl.zst' -> ('json', 'zstd')."""
    _, suffix, compression = _parted(name)
    format = FORMATS.get(suffix)
    return None if compression and format in ("parquet", "arrow") else format, compression


def stem_of(name: str) -> str:
    """A name without the suffixes of its format and compression: 'a/part-1.jsonl.zst' -> 'a/part-1'."""
    return _parted(name)[0]


def _parted(name: str) -> tuple[str, str, str | None]:
    stem, suffix = posixpath.splitext(name)
    if compression := COMPRESSIONS.get(suffix.lower()):
        stem, suffix = posixpath.splitext(stem)
    return stem, suffix.lower(), compression
