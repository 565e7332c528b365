"""A user's own step: a function of each record, with tokmill's reader, account and whole-or-nothing output."""

import os
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec

from tokmill.core.base.errors import DataError, SettingsError, excerpt, first_line
from tokmill.core.base.fields import Row
from tokmill.core.base.metrics import Metrics
from tokmill.core.base.settings import build, out_setting
from tokmill.core.engine.reading import Reading
from tokmill.core.read.batch import Batch, Rows
from tokmill.core.read.files import InputFile
from tokmill.core.read.listing import list_input
from tokmill.core.read.settings import ReadSettings
from tokmill.core.store.folder import output_folder
from tokmill.core.store.manifest import REJECTS


@dataclass(frozen=True)
class Drop:
    """What a function returns to leave a record out. The metrics count it under `reason`."""

    reason: str

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[\w-]+", self.reason) or self.reason in ("read", "kept", "bad"):
            raise SettingsError(f"a reason must be one word other than read, kept and bad, not {excerpt(self.reason)}")


@dataclass(frozen=True, kw_only=True)
class _Settings(ReadSettings):
    out: str = out_setting()


def map_records(
    function: Callable[[Row], Row | list[Row] | Drop],
    input: str | os.PathLike[str],
    *,
    out: str | os.PathLike[str],
    **options: Any,
) -> Metrics:
    """Write `function(record)` for each record of `input` to a new dataset, and return its metrics.

    The function returns a dict, a list of dicts, or `Drop("reason")`. It is called in input order, on this thread.
    `out` gets a JSON Lines file for each input file, so sources and splits carry over. `options` are the reading
    settings, such as `encoding` and `max_bad`.
    """
    settings = build(_Settings, {"input": input, "out": out, **options})
    listing = list_input(settings, settings.out)
    reading, written, names = Reading(settings, listing.files), 0, _output_names(listing.files)
    with output_folder("map_records", settings) as folder:
        for done in reading.map(_numbered_rows, Rows()):
            lines: list[bytes] = []
            dropped: Counter[str] = Counter()
            for line, row in done.value:
                result = _applied(function, row, f"{done.file.location}:{line}")
                if isinstance(result, Drop):
                    dropped[result.reason] += 1
                else:
                    lines += result
            for reason, records in dropped.items():
                reading.recount(records, "kept", reason)
            if lines:
                with folder.path(names[done.file]).open("ab") as file:
                    file.writelines(lines)
            written += len(lines)
        reading.require_kept("the function dropped every one")
        declared = {names[file]: {"source": file.source, "split": split} for file, split in listing.declared.items()}
        metrics = {"records": reading.records(), "written": written}
        return folder.finish(metrics, reading, details=declared and {"declared": declared}, holds_records=True)


def _output_names(files: list[InputFile]) -> dict[InputFile, str]:
    """Files that differ only in their suffix share an output, unless they are of different splits."""
    splits: dict[str, str | None] = {}
    for file in files:
        if f"{file.stem}.jsonl" == REJECTS or splits.setdefault(file.stem, file.split) != file.split:
            raise DataError(f"{file.location}: its output's name, {file.stem}.jsonl, is taken; rename it")
    return {file: f"{file.stem}.jsonl" for file in files}


def _numbered_rows(batch: Batch) -> list[tuple[int, Row]]:
    batch.count("kept", len(batch))
    return list(zip(batch.lines.tolist(), batch.rows, strict=True))


def _applied(function: Callable[[Row], Any], row: Row, where: str) -> list[bytes] | Drop:
    try:
        result = function(row)
    except Exception as error:  # the traceback of the user's own code stays attached
        raise DataError(f"{where}: the function raised {type(error).__name__}: {first_line(error)}") from error
    if isinstance(result, Drop):
        return result
    rows = result if isinstance(result, list) else [result]
    if not all(isinstance(each, dict) for each in rows):  # None is most often a forgotten `return`
        raise DataError(f"{where}: the function returned {excerpt(result)}; return a dict, a list of them, or a Drop")
    try:
        return [msgspec.json.encode(each) + b"\n" for each in rows] or Drop("empty")
    except (TypeError, ValueError, RecursionError) as error:
        raise DataError(f"{where}: the function returned what JSON cannot hold ({first_line(error)})") from None
