"""One file of an INPUT, and what its suffixes say of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from tokmill.core.base.errors import DataError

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
class InputFile:
    location: str  # what to open, and to name in messages
    name: str  # relative to INPUT
    format: str
    compression: str | None
    size: int
    source: str
    split: str | None  # None where it is in doubt

    @property
    def stem(self) -> str:
        return stem_of(self.name)


def kind_of(name: str) -> tuple[str | None, str | None]:
    """The format and the compression: 'a/part-1.jsonl.zst' -> ('json', 'zstd')."""
    path = PurePosixPath(name)
    compression = COMPRESSIONS.get(path.suffix.lower())
    format = FORMATS.get((path.with_suffix("") if compression else path).suffix.lower())
    return None if compression and format in ("parquet", "arrow") else format, compression


def stem_of(name: str) -> str:
    """A name without the suffixes of its format and compression: 'a/part-1.jsonl.zst' -> 'a/part-1'."""
    path = PurePosixPath(name)
    return (path.with_suffix("") if path.suffix.lower() in COMPRESSIONS else path).with_suffix("").as_posix()


def list_files(location: str, out: str | None = None) -> list[InputFile]:
    from tokmill.core.read.listing import list_input
    from tokmill.core.read.template import TextSettings

    return list_input(TextSettings(input=location), out).files


def is_split(files: Sequence[InputFile]) -> bool:
    """Whether the files are a folder of splits. A lone `dev/` among other folders is a source, not a split."""
    return len(files) > 1 and (all(f.split for f in files) or any(f.split == "train" for f in files))


def by_split(files: Sequence[InputFile]) -> dict[str, list[InputFile]]:
    """The files of each split that is there. One file, or a folder that names no split, is `train`."""
    if stray := next((file for file in files if not file.split), None):
        raise DataError(f"{stray.location}: cannot tell its split")
    return {split: found for split in SPLITS if (found := [file for file in files if file.split == split])}
