"""One file of an INPUT, and what its suffixes say of it."""

import posixpath
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tokmill.core.base.errors import warn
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


class RawFile(NamedTuple):
    """A file that no job of ours wrote, and how many records in a row came from it."""

    source: str | None  # None where it is the source of the file that holds those records
    name: str
    records: int


@dataclass(frozen=True)
class Lineage:
    """Where the records came from in a file that tokmill wrote, as its manifest says."""

    raw_files: tuple[RawFile, ...]
    rows: str  # the location of an array of each record's row in its raw file
    keys: str | None  # and of its split key, which release 0.1.0 did not store
    sha256: tuple[str, ...]  # of the file itself, of `rows` and of `keys`
    keys_are_texts: bool  # the keys are hashes of whole raw documents, and not of openings

    @classmethod
    def of(cls, manifest: dict[str, Any], folder: str, name: str) -> "Lineage | None":
        if not (origin := manifest.get("details", {}).get("origins", {}).get(name)):
            return None
        raw_files = origin.get("files") or [(None, origin["file"], 2**62)]
        rows, keys = (origin.get(entry) and url_within(folder, origin[entry]) for entry in ("rows", "keys"))
        hashes = (manifest["outputs"][each]["sha256"] for each in (name, origin["rows"], origin.get("keys")) if each)
        return cls(
            tuple(RawFile(*raw) for raw in raw_files), rows, keys, tuple(hashes), origin.get("keys_are_texts", False)
        )


@dataclass(frozen=True)
class InputFile:
    # What was warned of. A job lists its input once, so all its passes over the file share this.
    warned: set[str] = field(default_factory=set, compare=False, repr=False, kw_only=True)
    location: str  # what to open, and to name in messages
    name: str  # relative to INPUT
    format: str
    compression: str | None
    size: int
    source: str
    split: str | None  # None where it is in doubt
    lineage: Lineage | None = field(default=None, compare=False)

    def warn_once(self, message: str, topic: str = "") -> None:
        """Warn of something in this file, unless the job has said it already, or something on the same topic."""
        if (topic or message) not in self.warned:
            self.warned.add(topic or message)
            warn(f"{self.location}: {message}")

    @property
    def stem(self) -> str:
        return stem_of(self.name)

    @property
    def has_text_keys(self) -> bool:
        return self.lineage is not None and self.lineage.keys_are_texts

    @property
    def is_table(self) -> bool:
        return self.format in ("parquet", "arrow")


def kind_of(name: str) -> tuple[str | None, str | None]:
    """Return a file's format and compression: 'a/part-1.jsonl.zst' -> ('json', 'zstd')."""
    _, suffix, compression = _parted(name)
    format = FORMATS.get(suffix)
    return None if compression and format in ("parquet", "arrow") else format, compression


def stem_of(name: str) -> str:
    """Return a name without the suffixes of its format and compression: 'a/part-1.jsonl.zst' -> 'a/part-1'."""
    return _parted(name)[0]


def _parted(name: str) -> tuple[str, str, str | None]:
    stem, suffix = posixpath.splitext(name)
    if compression := COMPRESSIONS.get(suffix.lower()):
        stem, suffix = posixpath.splitext(stem)
    return stem, suffix.lower(), compression
