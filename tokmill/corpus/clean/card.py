"""`README.md`: the card by which `datasets.load_dataset` opens the folder."""

import glob
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

CARD = "README.md"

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


def card_of(files: Sequence[Written]) -> tuple[bytes, list[str]]:
    """The card, and the files that it must leave out: `datasets` reads a folder in one format.

    The config `default` has all sources, and each has one of its own. Their columns are spelt out, as `datasets` would
    else take them from the first records, and fail on a later one that has another.
    """
    files = [file for file in files if file.records]
    loader = max(("json", "parquet"), key=lambda loader: sum(file.records for file in files if file.loader == loader))
    listed, others = [f for f in files if f.loader == loader], [f for f in files if f.loader != loader]
    groups = {"default": listed} if listed else {}
    sources = list(dict.fromkeys(file.source for file in listed if file.source))
    for source in sources if 1 < len(sources) <= 100 else ():
        groups.setdefault(re.sub(r"[<>:/\\|?*]", "_", source), [file for file in listed if file.source == source])
    header = {
        "configs": [{"config_name": name, "data_files": _data_files(group)} for name, group in groups.items()],
        "dataset_info": [
            {"config_name": name, "features": features}
            for name, group in groups.items()
            if (features := _features(group))
        ],
    }
    lines = [
        "---",
        *(f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in header.items() if value),
        "---",
    ]
    lines += [
        "",
        "Written by `tokmill clean`. `removed.parquet` lists the dropped records, and `report.html` shows why.",
    ]
    if others:
        lines += [
            "",
            f"`datasets` reads a folder in one format, so the configs hold only the {loader} files. For the others:",
            "",
        ]
        names = [glob.escape(file.name) for file in others]
        lines += [f"    load_dataset({others[0].loader!r}, data_dir=FOLDER, data_files={names!r})"]
    return "\n".join([*lines, ""]).encode(), [file.name for file in others]


def _data_files(files: Sequence[Written]) -> list[dict[str, Any]]:
    splits = (split for split in ("train", "validation", "test") if any(file.split == split for file in files))
    return [{"split": split, "path": [glob.escape(f.name) for f in files if f.split == split]} for split in splits]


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
        return pa.unify_schemas([pa.schema({"": kind}) for kind in types], promote_options="permissive")[0].type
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
