"""The output: each data file, written on any worker from its input and its verdicts, and the card for `datasets`."""

import dataclasses
import functools
import glob
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pyarrow as pa

from tokmill.core.base import yaml_files
from tokmill.core.base.kernel import Array
from tokmill.core.engine.input_hashes import check_unchanged
from tokmill.core.engine.ordered import map_on_files
from tokmill.core.engine.origins import write_lineage
from tokmill.core.engine.parts import Part
from tokmill.core.read.files import SPLITS
from tokmill.core.read.settings import ReadSettings
from tokmill.core.read.split_words import role_of
from tokmill.core.store.folder import Files, Folder
from tokmill.corpus.clean.editing import Editor
from tokmill.corpus.clean.scanning import Scanner
from tokmill.corpus.clean.shapes import RecordKind
from tokmill.corpus.clean.survey import REMOVED
from tokmill.corpus.clean.verdicts import Verdicts
from tokmill.corpus.records.tables import common_type
from tokmill.corpus.records.writer import Plan, Rewritten, output_names, rewrite

CARD = "README.md"

_MOST_CONFIGS = 100
_JSON_TYPES = {
    (): "null",
    (str,): "string",
    (bool,): "bool",
    (int,): "int64",
    (float,): "float64",
    (float, int): "float64",
}
_ARROW_NAMES = {
    "double": "float64",
    "float": "float32",
    "halffloat": "float16",
    "date32[day]": "date32",
    "date64[ms]": "date64",
}


@dataclass(frozen=True)
class Written:
    name: str
    source: str | None  # None where it only names a split
    split: str
    records: int
    types: dict[str, Any]  # as in `Rewritten`

    @property
    def loader(self) -> str:
        return "parquet" if self.name.endswith(".parquet") else "json"


def cards_of(files: Sequence[Written]) -> dict[str, bytes]:
    """Return the cards by name. `datasets` reads a folder in one format, so a rarer one gets a subfolder's card."""
    by_loader: dict[str, list[Written]] = {}
    for file in files:
        if file.records:
            by_loader.setdefault(file.loader, []).append(file)
    main, *others = sorted(by_loader, key=lambda loader: -sum(file.records for file in by_loader[loader])) or [""]
    about = "Written by `tokmill clean`. `removed.parquet` lists the dropped records, and `report.html` shows why.\n"
    cards = {}
    for loader in others:
        about += (
            f"\n`datasets` reads a folder in one format. For the {loader} files, load `{loader}-files` within it.\n"
        )
        cards[f"{loader}-files/{CARD}"] = (
            f"{_header(by_loader[loader], '../')}The {loader} files of the folder above.\n"
        )
    return {
        name: card.encode() for name, card in ({CARD: _header(by_loader.get(main, []), "") + about} | cards).items()
    }


def _header(files: list[Written], prefix: str) -> str:
    """Return a card's YAML header. The config `default` has all sources, and each has one of its own.

    Their columns are spelt out: `datasets` would take them from the first records, and fail on one that has another.
    """
    if not files:
        return ""
    groups, sources = {"default": files}, list(dict.fromkeys(file.source for file in files if file.source))
    for source in sources if len(sources) <= _MOST_CONFIGS else ():
        groups.setdefault(re.sub(r"[<>:/\\|?*]", "_", source), [file for file in files if file.source == source])
    configs = [{"config_name": name, "data_files": _data_files(group, prefix)} for name, group in groups.items()]
    columns = [
        {"config_name": name, "features": found} for name, group in groups.items() if (found := _features(group))
    ]
    header = {key: value for key, value in (("configs", configs), ("dataset_info", columns)) if value}
    return f"---\n{yaml_files.dump(header)}---\n\n"


def _data_files(files: Sequence[Written], prefix: str) -> list[dict[str, Any]]:
    paths = {split: [prefix + glob.escape(file.name) for file in files if file.split == split] for split in SPLITS}
    return [{"split": split, "path": names} for split, names in paths.items() if names]


def _features(files: Sequence[Written]) -> list[dict[str, Any]]:
    columns: dict[str, list[Any]] = {}
    for file in files:
        for name, kind in file.types.items():
            columns.setdefault(name, []).append(kind)
    if files[0].loader == "json":
        kinds = {name: set().union(*found) - {type(None)} for name, found in columns.items()}
        return [
            {"name": name, "dtype": _JSON_TYPES.get(tuple(sorted(found, key=str)), "json")}
            for name, found in kinds.items()
        ]
    if all(file.types == files[0].types for file in files):
        return []  # the files' own schema tells more, such as the names of classes
    return [{"name": name, **_feature(_unified(found))} for name, found in columns.items()]


def _unified(types: list[Any]) -> Any:
    try:
        return common_type(types)
    except pa.ArrowException:  # such as an id that is a number in one file
        return pa.string()


def _feature(kind: Any) -> dict[str, Any]:
    if pa.types.is_struct(kind):
        return {"struct": [{"name": member.name, **_feature(member.type)} for member in kind]}
    if pa.types.is_dictionary(kind):
        return _feature(kind.value_type)
    if hasattr(kind, "value_type"):
        inner = _feature(kind.value_type)
        return {"list": inner.get("dtype") or inner.get("struct") or inner}
    return {"dtype": "json" if "arrow.json" in str(kind) else _ARROW_NAMES.get(str(kind), str(kind))}


@dataclass
class Output:
    files: list[Written] = dataclasses.field(default_factory=list)
    origins: dict[str, dict[str, str]] = dataclasses.field(default_factory=dict)
    texts: dict[int, str] = dataclasses.field(default_factory=dict)  # of the records to show


@dataclass(frozen=True)
class _Task:
    part: Part
    shape: RecordKind
    name: str | None  # with none, nothing is written
    kept: Array
    shown: list[int]


def write_outputs(
    verdicts: Verdicts,
    scanner: Scanner,
    settings: ReadSettings,
    folder: Folder,
    shown: Collection[int],
    keys: Sequence[Array],
    *,
    dry_run: bool,
) -> Output:
    """Write the data files and their lineage. `keys` has each file's split keys, where a filter has changed it."""
    ledger, output, names = (
        verdicts.ledger,
        Output(),
        list(output_names(verdicts.files, ".jsonl.zst", [REMOVED]).values()),
    )
    shown_in: dict[int, list[int]] = {}
    for record in shown:
        shown_in.setdefault(file := ledger.file_of(record), []).append(record - ledger.span(file).start)
    files = sorted(shown_in if dry_run else range(len(ledger.parts)), key=names.__getitem__)

    def tasks() -> Iterator[_Task]:
        for file in files:
            part, name = ledger.parts[file], None if dry_run else names[file]
            yield _Task(part, scanner.shapes[part.file], name, ledger.kept(ledger.span(file)), shown_in.get(file, []))

    work = functools.partial(_write, folder.for_worker(), settings, scanner.editor)
    places: set[str | Path] = {
        folder.scratch,
        *(place for part in ledger.parts for place in (part.place, str(PurePosixPath(part.file.location).parent))),
    }

    for file, (sealed, result) in zip(files, map_on_files(work, tasks(), places, settings.workers), strict=True):
        folder.adopt(sealed)
        raw, span, read = verdicts.files[file], ledger.span(file), ledger.parts[file].file
        output.texts |= {span.start + at: scanner.shapes[read].shown(row, read) for at, row in result.shown.items()}
        if not dry_run:
            kept, split = ledger.kept(span), raw.split or "train"
            lines, its_keys = ledger.lines[span][kept], keys[file] if keys else _keys_in(ledger.parts[file])
            origin = write_lineage(folder, names[file], [(raw, lines)], its_keys[kept])
            origin["keys_are_texts"] = scanner.shapes[read].has_text_keys
            output.origins[names[file]] = origin | {"source": raw.source, "split": split}
            source = None if role_of(raw.source) == split else raw.source
            output.files.append(Written(names[file], source, split, len(lines), result.types))
    return output


def _keys_in(part: Part) -> Array:
    return np.concatenate([np.zeros(0, np.uint64), *(chunk["keys"] for chunk in part.chunks("keys"))])


def _write(base: Files, settings: ReadSettings, editor: Editor, task: _Task) -> tuple[dict[str, str], Rewritten]:
    files, file = base.for_worker(), task.part.file
    places, changed = [np.zeros(0, np.int64)], [np.zeros(0, bool)]
    for chunk in task.part.chunks("places", "edits"):
        places.append(chunk["first"] + chunk["places"])
        changed.append(chunk["edits"].any(axis=1))
    shown = np.zeros(len(task.kept), bool)
    shown[task.shown] = True
    plan, path = (
        Plan(np.concatenate(places), task.kept, np.concatenate(changed), shown),
        task.name and files.path(task.name),
    )
    result = rewrite(
        file, settings, task.shape.whole_rows, plan, lambda rows: task.shape.edited(rows, editor, file), path or None
    )
    check_unchanged(file, task.part.stamp)
    return files.sealed(), result
