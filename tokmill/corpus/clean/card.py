"""`README.md`: the card by which `datasets.load_dataset` opens the folder."""

import glob
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from tokmill.core.base import yaml_files
from tokmill.core.read.files import SPLITS
from tokmill.corpus.records.tables import common_type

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
