"""The output: each data file, written on any worker from its input and its verdicts, and the card for `datasets`."""

import functools
import hashlib
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from tokmill.core.base import yaml_files
from tokmill.core.base.errors import warn
from tokmill.core.base.fields import Row
from tokmill.core.base.kernel import Array
from tokmill.core.engine.input_hashes import check_unchanged
from tokmill.core.engine.origins import write_lineage
from tokmill.core.engine.parts import write_from
from tokmill.core.read.files import SPLITS
from tokmill.core.read.split_words import role_of
from tokmill.core.store.folder import Files, Folder
from tokmill.corpus.clean.annotate import added_columns
from tokmill.corpus.clean.passages import cut_rows
from tokmill.corpus.clean.report.page import REPORT
from tokmill.corpus.clean.scanning import Scanner
from tokmill.corpus.clean.settings import Settings
from tokmill.corpus.clean.survey import REMOVED
from tokmill.corpus.clean.verdicts import Verdicts
from tokmill.corpus.records.tables import common_type
from tokmill.corpus.records.writer import Plan, output_names, rewrite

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
    sha256: str
    types: dict[str, Any]  # as `rewrite` returns them

    @property
    def loader(self) -> str:
        return "parquet" if self.name.endswith(".parquet") else "json"


def _cards(files: Sequence[Written]) -> dict[str, str]:
    """Return the cards by name. `datasets` reads a folder in one format, so a rarer one gets a subfolder's card."""
    by_loader: dict[str, list[Written]] = {}
    for file in files:
        if file.records:
            by_loader.setdefault(file.loader, []).append(file)
    main, *others = sorted(by_loader, key=lambda loader: -sum(file.records for file in by_loader[loader])) or [""]
    about = "Written by `tokmill clean`. `removed.parquet` lists the dropped records, and `report.html` shows why.\n"
    cards = {}
    for loader in others:
        within = f"{loader}-files"
        about += f"\n`datasets` reads a folder in one format. For the {loader} files, load `{within}` within it.\n"
        cards[f"{within}/{CARD}"] = f"{_header(by_loader[loader], '../')}The {loader} files of the folder above.\n"
        warn(f"`datasets` reads a folder in one format; for the rest, give it the folder {within} within this one")
    return {CARD: _header(by_loader.get(main, []), "") + about} | cards


def _header(files: list[Written], prefix: str) -> str:
    """Return a card's YAML header. The config `default` has all sources, and each has one of its own.

    Their columns are spelt out: `datasets` would take them from the first records, and fail on one that has another.
    """
    if not files:
        return ""
    groups, sources = {"default": files}, list(dict.fromkeys(file.source for file in files if file.source))
    for source in sources if len(sources) <= _MOST_CONFIGS else ():
        groups.setdefault(re.sub(r"[<>:/\\|?*]", "_", source), [file for file in files if file.source == source])
    configs = [
        {"config_name": name, "description": _content(group), "data_files": _data_files(group, prefix)}
        for name, group in groups.items()
    ]
    columns = [
        {"config_name": name, "features": found} for name, group in groups.items() if (found := _features(group))
    ]
    header = {key: value for key, value in (("configs", configs), ("dataset_info", columns)) if value}
    return f"---\n{yaml_files.dump(header)}---\n\n"


def _content(files: Sequence[Written]) -> str:
    """Return a hash of the files. `datasets` keys its cache by the card alone, and would give an earlier run's rows."""
    return "content " + hashlib.sha256("".join(file.sha256 for file in files).encode()).hexdigest()


def _data_files(files: Sequence[Written], prefix: str) -> list[dict[str, Any]]:
    paths = {split: [prefix + file.name for file in files if file.split == split] for split in SPLITS}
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
    if hasattr(kind, "value_type"):
        inner = _feature(kind.value_type)
        return {"list": inner.get("dtype") or inner.get("struct") or inner}
    return {"dtype": "json" if "arrow.json" in str(kind) else _ARROW_NAMES.get(str(kind), str(kind))}


def write_outputs(
    verdicts: Verdicts, scanner: Scanner, settings: Settings, folder: Folder, shown: Collection[int]
) -> dict[int, str]:
    """Write the data files, their lineage and the cards, unless it is a dry run. Return each shown record's text."""
    ledger, names = verdicts.ledger, list(output_names(verdicts.files, ".jsonl.zst", [REMOVED]).values())
    shown_in: dict[int, list[int]] = {}
    for record in shown:
        shown_in.setdefault(file := ledger.file_of(record), []).append(record - ledger.span(file).start)
    files = sorted(shown_in if settings.dry_run else range(len(ledger.parts)), key=names.__getitem__)

    work, texts, origins, written = functools.partial(_write, settings, verdicts, scanner), {}, {}, []
    tasks = ((file, names[file], shown_in.get(file, [])) for file in files)
    results = write_from([ledger.parts[file] for file in files], folder, work, tasks, settings.workers)
    for file, (rows, types, origin, records) in zip(files, results, strict=True):
        raw, span, read = verdicts.files[file], ledger.span(file), ledger.parts[file].file
        texts.update({span.start + at: scanner.shapes[read].shown(row, read) for at, row in rows.items()})
        if not settings.dry_run:
            split = raw.split or "train"
            origin["keys_are_texts"] = scanner.shapes[read].has_text_keys
            origins[names[file]] = origin | {"source": raw.source, "split": split}
            source = None if role_of(raw.source) == split else raw.source
            written.append(Written(names[file], source, split, records, folder.adopted[names[file]], types))
    cards = {} if settings.dry_run else _cards(written)
    for name, card in cards.items():
        folder.write_bytes(name, card.encode())
    folder.details |= {"not_data": [REPORT] if settings.dry_run else [*cards, REMOVED, REPORT], "origins": origins}
    return texts


def _write(
    settings: Settings, verdicts: Verdicts, scanner: Scanner, out: Files, number: int, name: str, shown: list[int]
) -> tuple[dict[int, Row], dict[str, Any], dict[str, Any], int]:
    """Write one file. Return what `rewrite` does, its entry among the origins, and how many records it has."""
    ledger, places, changed = verdicts.ledger, [np.zeros(0, np.int64)], [np.zeros(0, bool)]
    part, kept = ledger.parts[number], ledger.kept(span := ledger.span(number))
    for chunk in part.chunks("places", "edits"):
        places.append(chunk["first"] + chunk["places"])
        changed.append(chunk["edits"].any(axis=1))
    plan = Plan(
        np.concatenate(places), kept, np.concatenate(changed), np.zeros_like(kept), added_columns(verdicts, number)
    )
    file, path = part.file, None if settings.dry_run else out.path(name)
    shape, editor, cuts_path = scanner.shapes[file], scanner.editors[file], verdicts.cuts.get(number)
    cuts = (np.fromfile(cuts_path, np.int64) if cuts_path else np.zeros(0, np.int64)).reshape(-1, 3)
    plan.changed[cuts[:, 0]] = plan.shown[shown] = True

    def change(rows: list[Row], numbers: Array) -> list[Row]:
        return list(cut_rows(shape.edited(rows, editor, file), numbers, cuts, shape.columns))

    result = rewrite(file, settings, shape.whole_rows, plan, change, path, settings.redactor.spans, part.store)
    check_unchanged(file, part.stamp)
    lineage = [(verdicts.files[number], ledger.lines[span][kept])], ledger.split_keys(number)[kept]
    return *result, write_lineage(out, name, *lineage) if path else {}, int(kept.sum())
