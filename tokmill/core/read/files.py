"""The files of an INPUT: which they are, in what order, and their formats, sources and splits."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from tokmill.core.base.errors import DataError, warn
from tokmill.core.base.filesystem import is_url, list_url, open_binary, url_within

FORMATS = {
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".arrow", ".feather", ".ipc"), "arrow"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "json"),
    **dict.fromkeys((".csv", ".tsv"), "csv"),
    **dict.fromkeys((".txt", ".text", ".md"), "text"),
}
COMPRESSIONS = {".zst": "zstd", ".zstd": "zstd", ".gz": "gzip", ".bz2": "bz2", ".xz": "xz"}
SPLITS = ("train", "validation", "test")

_SPLIT_NAMES = {name: name for name in SPLITS} | dict.fromkeys(("valid", "val", "dev"), "validation")
_SHARD_NUMBER = re.compile(r"([-_.]\d+(-of-\d+)?)+$")
_NEVER_DATA = re.compile(r"(readme|licen[cs]e)([-_.].*)?|dataset_(info|infos|dict)\.json|thumbs\.db|desktop\.ini", re.I)
_HELD_RECORDS_UNSAID = ("convert", "download", "folds", "unpack")  # in manifests that lack the key `holds_records`
_BOOKKEEPING = ("manifest.json", "rejects.jsonl")


@dataclass(frozen=True)
class InputFile:
    location: str  # what to open, and to name in messages
    name: str  # relative to INPUT
    format: str
    compression: str | None
    size: int
    source: str
    split: str | None  # as its name or a folder above it tells

    @property
    def stem(self) -> str:
        """Its name without the suffixes of its format and compression: 'a/part-1.jsonl.zst' -> 'a/part-1'."""
        return PurePosixPath(self.name).with_name(_kind(self.name)[2]).as_posix()


def list_files(location: str, out: str | None = None) -> list[InputFile]:
    """The data files of INPUT in sorted order. `out` is the job's own folder, which is never its input."""
    root, sizes = _walk_url(location) if is_url(location) else _walk_path(location)
    if root is None:
        ((name, size),) = sizes.items()
        if _kind(name)[0] is None:
            raise DataError(f"{location}: unknown kind of file; {_KNOWN}")
        return [_file(location, name, size)]

    left_out = _not_data(sizes, root, out)
    names = sorted((name for name in sizes if name not in left_out), key=os.fsencode)
    if unknown := [name for name in names if _kind(name)[0] is None]:
        more = f" and {len(unknown) - 5} more" if len(unknown) > 5 else ""
        warn(f"{location}: left out as unknown kinds of file: {', '.join(unknown[:5])}{more}")
    files = [_file(url_within(root, name), name, sizes[name]) for name in names if _kind(name)[0] is not None]
    if not files:
        raise DataError(f"{location}: the folder holds no data file; {_KNOWN}")
    return files


def is_split(files: Sequence[InputFile]) -> bool:
    """Whether the files are a folder of splits. A lone `dev/` among other folders is a source, not a split."""
    return len(files) > 1 and (all(f.split for f in files) or any(f.split == "train" for f in files))


def by_split(files: Sequence[InputFile]) -> dict[str, list[InputFile]]:
    """The files of each split that is there. One file, or a folder that names no split, is `train`."""
    named = [file for file in files if file.split]
    if len(files) == 1 or not named:
        return {"train": list(files)}
    if len(named) < len(files):
        stray = next(file for file in files if not file.split)
        raise DataError(
            f"{stray.location}: cannot tell its split, while {named[0].name} is {named[0].split}; "
            "name it train, validation or test, or move it into a folder of that name"
        )
    return {split: found for split in SPLITS if (found := [file for file in files if file.split == split])}


_KNOWN = f"tokmill reads {' '.join(FORMATS)}, the text ones also as {' '.join(COMPRESSIONS)}"


def _file(location: str, name: str, size: int) -> InputFile:
    kind, compression, stem = _kind(name)
    assert kind is not None
    stem = _SHARD_NUMBER.sub("", stem) or stem
    folders = PurePosixPath(name).parts[:-1]
    splits = (_SPLIT_NAMES.get(part.lower()) for part in (*folders, stem))
    split = next(filter(None, splits), None)
    # Whatever the locale; and a name that is no UTF-8 must still go into JSON.
    source, name = (os.fsencode(text).decode(errors="backslashreplace") for text in ((*folders, stem)[0], name))
    return InputFile(location, name, kind, compression, size, source, split)


def _kind(name: str) -> tuple[str | None, str | None, str]:
    """'a/part-1.jsonl.zst' -> ('json', 'zstd', 'part-1')."""
    path = PurePosixPath(name)
    compression = COMPRESSIONS.get(path.suffix.lower())
    if compression:
        path = PurePosixPath(path.stem)
    kind = FORMATS.get(path.suffix.lower())
    return None if compression and kind in ("parquet", "arrow") else kind, compression, path.stem


def _walk_path(location: str) -> tuple[str | None, dict[str, int]]:
    """The folder (None for one file), and the size of each file by its name within that."""
    path = Path(location).expanduser()
    if not path.exists():
        raise DataError(f"{location}: no such file or folder; check the path")
    if path.is_dir():
        return str(path), dict(_walk_folder(path, "", frozenset()))
    if not path.is_file():
        raise DataError(f"{location}: not a regular file; save the stream to a file first")
    return None, {path.name: path.stat().st_size}


def _walk_folder(folder: Path, prefix: str, above: frozenset[Path]) -> Iterator[tuple[str, int]]:
    if folder.resolve() in above:  # a link back up
        return
    for entry in os.scandir(folder):
        if _is_hidden(entry.name):
            continue
        if entry.is_dir():
            yield from _walk_folder(Path(entry.path), f"{prefix}{entry.name}/", above | {folder.resolve()})
        elif entry.is_file():
            yield prefix + entry.name, entry.stat().st_size
        else:
            raise DataError(f"{entry.path}: a broken link or not a regular file; restore or remove it")


def _walk_url(url: str) -> tuple[str | None, dict[str, int]]:
    is_folder, found = list_url(url)
    sizes = {name: info.get("size") or 0 for name, info in found.items()}
    if not is_folder:
        return None, sizes
    return url, {name: size for name, size in sizes.items() if not any(map(_is_hidden, name.split("/")))}


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name == "__MACOSX"


def _not_data(sizes: dict[str, int], root: str, out: str | None) -> set[str]:
    """Notes, and what tokmill itself wrote there: a second run must read what the first one read."""
    left_out = {name for name in sizes if _NEVER_DATA.fullmatch(PurePosixPath(name).name)}
    for name in sizes:
        folder, base = name[: name.rfind("/") + 1], PurePosixPath(name).name
        if base == "state.json" and f"{folder}dataset_info.json" in sizes:  # `datasets` saved this folder
            left_out.add(name)
        if base != "manifest.json" or (manifest := _our_manifest(url_within(root, name))) is None:
            continue
        left_out |= {folder + own for own in _BOOKKEEPING}
        is_out = out is not None and not is_url(root) and Path(root, folder).resolve() == Path(out).resolve()
        if is_out or not manifest.get("holds_records", manifest["job"] in _HELD_RECORDS_UNSAID):
            written = {folder + output for output in manifest["outputs"]}
            left_out |= written
            # Pointed straight at a tokenizer's folder with no other data, a job reads its held-out text.
            if not is_out and not folder and not any(_kind(other)[0] for other in sizes.keys() - left_out):
                left_out -= {"heldout.parquet"}
    return left_out


def _our_manifest(location: str) -> dict[str, str] | None:
    with open_binary(location) as file:
        if b'"tokmill_format"' not in file.read(64):
            return None
        file.seek(0)
        try:
            manifest: dict[str, str] = json.load(file)
        except ValueError:
            raise DataError(f"{location}: the manifest is damaged; make this folder again") from None
    return manifest
