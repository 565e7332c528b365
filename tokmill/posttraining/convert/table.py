"""A batch of records as the table that a trainer takes."""

from collections import Counter
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa

from tokmill.core.base.errors import DataError, first_line
from tokmill.core.base.fields import Row, as_label, pick
from tokmill.core.base.ragged import Texts
from tokmill.core.read.batch import Batch
from tokmill.core.read.files import InputFile
from tokmill.core.read.tables import SPARSE
from tokmill.corpus.records.keys import record_keys, with_groups
from tokmill.corpus.schema.profile import Type
from tokmill.corpus.schema.row_functions import as_json, is_usable
from tokmill.corpus.selection.fates import Table
from tokmill.posttraining.convert.pairs import Measurer
from tokmill.posttraining.features import restore_records
from tokmill.posttraining.sft.dialogues import SAMPLE, Exchange, continued_dialogues, exchanges_of
from tokmill.posttraining.trainers.conversion import Conversion

_ENCODE = msgspec.json.Encoder(enc_hook=str, order="sorted").encode
_TYPES = {
    "text": pa.string(),
    "bool": pa.bool_(),
    "int": pa.int64(),
    "float": pa.float64(),
    "turns": pa.list_(pa.struct([("role", pa.string()), ("content", pa.string())])),
}


class Mapped(NamedTuple):
    table: Any
    longer: Counter[str]  # how many of its pairs have each side the longer
    examples: Table
    continued: list[tuple[int, int]]  # this and `sample` are for `check_openings`, and empty if no opening is drawn
    sample: list[Exchange]


def mapped_table(
    conversion: Conversion, measurer: Measurer | None, settings: Any, groups: dict[InputFile, str], batch: Batch
) -> Mapped:
    """Return the batch's rows as the trainer takes them."""
    keys, group = record_keys(batch, named=settings.map), groups[batch.file]
    classes, longer = restore_records(batch, settings.map), Counter[str]()

    def mapped(row: Row) -> tuple[str, list[Row], list[str], str]:
        new, label = conversion(row, classes), as_label(pick(row, group), group) if group else ""
        kept = list(filter(is_usable, new))
        reason = "kept" if kept else "empty" if new else "undesirable"
        return reason, kept, measurer.sides(kept) if measurer else [], label

    records = dict(batch.parse(mapped))
    reasons = {at: reason for at, (reason, *_) in records.items()}
    if measurer:
        unfit, longer = measurer.judge({at: sides for at, (_, _, sides, _) in records.items() if sides})
        reasons |= unfit
    batch.tally.counts.update(reasons.values())
    found = [(at, row) for at, (_, kept, *_) in records.items() if reasons[at] == "kept" for row in kept]
    indexes, rows = [at for at, _ in found], [row for _, row in found]
    lines, keys, labels = batch.lines[indexes], keys[indexes], Texts.of(records[at][3] for at in indexes)
    # Two rows are copies whatever their ids and other notes are.
    contents = Texts.of(_ENCODE([row[name] for name in conversion.sources]).decode() for row in rows)
    examples = Table(lines, contents.wide_hashes(), contents.lengths, with_groups(keys, labels), keys, records=lines)
    exchanges = _exchanges(rows, keys.tolist()) if settings.holdout and not group else []
    return Mapped(_table(conversion, rows, batch), longer, examples, continued_dialogues(exchanges), exchanges[:SAMPLE])


def _exchanges(rows: list[Row], keys: list[int]) -> list[Exchange]:
    by_index = {at: {"completion": row.get("chosen")} | row for at, row in enumerate(rows)}
    pairs = {at: (row["prompt"], reply) for at, row in by_index.items() if isinstance(reply := row["completion"], str)}
    chats = {at: row for at, row in by_index.items() if isinstance(row.get("messages", row["completion"]), list)}
    return exchanges_of(pairs, chats, set(chats), keys)


def _table(conversion: Conversion, rows: list[Row], batch: Batch) -> Any:
    columns = {}
    for name, kind in conversion.kinds.items():
        try:
            columns[name] = _column([row[name] for row in rows], kind)
        except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError) as error:
            raise DataError(
                f"{batch.file.location}: the values of {name!r} fit no one type ({first_line(error)}); "
                "write them all as text"
            ) from None
    return pa.table(columns, metadata=SPARSE if conversion.has_extras else None)


def _column(values: list[Any], kind: Type) -> Any:
    if kind == "rich_turns":  # such turns differ in their keys, and `datasets` decodes Arrow's JSON type
        texts = [list(map(as_json, turns)) for turns in values]
        return pa.array(texts, pa.list_(pa.string())).cast(pa.list_(pa.json_()))
    return pa.array(values, pa.string()).cast(pa.json_()) if kind == "json" else pa.array(values, _arrow_type(kind))


def _arrow_type(kind: Type) -> Any:
    if isinstance(kind, list):
        return pa.list_(_arrow_type(kind[0]))
    if isinstance(kind, dict):
        return pa.struct([(key, _arrow_type(each)) for key, each in kind.items()])
    return _TYPES[kind or "text"]
