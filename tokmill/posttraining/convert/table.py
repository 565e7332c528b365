"""A batch of records as the table that a trainer takes."""

import json
from collections import Counter
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from tokmill.core.base.errors import DataError, SettingsError, first_line
from tokmill.core.base.fields import Row, as_label, pick
from tokmill.core.base.ragged import Texts
from tokmill.core.encode.tokenizer import Tokenizer
from tokmill.core.read.batch import Batch
from tokmill.core.read.files import InputFile
from tokmill.core.read.tables import SPARSE
from tokmill.corpus.records.keys import record_keys, with_groups
from tokmill.corpus.schema.profile import Type
from tokmill.corpus.schema.row_functions import as_json, is_usable
from tokmill.corpus.selection.fates import Table
from tokmill.posttraining.features import restore_records
from tokmill.posttraining.sft.dialogues import SAMPLE, Exchange, continued_dialogues, exchanges_of
from tokmill.posttraining.trainers.conversion import Conversion

_ENCODE = msgspec.json.Encoder(enc_hook=str, order="sorted").encode
_LONGER = {1: "chosen_longer", -1: "rejected_longer", 0: "same_length"}
_TYPES = {
    "text": pa.string(),
    "bool": pa.bool_(),
    "int": pa.int64(),
    "float": pa.float64(),
    "turns": pa.list_(pa.struct([("role", pa.string()), ("content", pa.string())])),
}


@dataclass(frozen=True)
class Measurer:
    """Measures preference data in tokens, as TRL's DPO and KTO trainers encode it."""

    tokenizer: Tokenizer
    max_length: int | None
    is_chat: bool

    def __post_init__(self) -> None:
        if self.is_chat and "default" not in self.tokenizer.chat_templates:
            raise SettingsError(
                f"{self.tokenizer.label} has no chat template, so conversations have no length in its tokens; "
                "name the tokenizer of the model that is to be trained"
            )

    def sides(self, rows: list[Row]) -> list[str]:
        """Return the text of a record's prompt with each of its replies, the chosen one first."""
        return [self._text(row, name) for row in rows for name in ("completion", "chosen", "rejected") if name in row]

    def judge(self, records: dict[int, list[str]]) -> tuple[dict[int, str], Counter[str]]:
        """Return the reason for each record that must go, given its sides, and count the longer sides of the others."""
        ids = self.tokenizer.encode(Texts.of(chain.from_iterable(records.values())), specials=True).rows()
        added = 0 if self.is_chat else self.tokenizer.reference(specials=True).num_special_tokens_to_add(False)
        reasons, longer = {}, Counter[str]()
        for at, sides in records.items():
            first, *others = islice(ids, len(sides))
            if others and np.array_equal(first, others[0]):
                reasons[at] = "same_tokens"
            elif self.max_length is not None and max(map(len, [first, *others])) + added > self.max_length:
                reasons[at] = "too_long"
            else:
                longer.update(_LONGER[int(np.sign(len(first) - len(other)))] for other in others)
        return reasons, longer

    def _text(self, row: Row, reply: str) -> str:
        if not self.is_chat:
            eos = self.tokenizer.named_token("eos") or ""
            return f"{row['prompt']}{row[reply].removesuffix(eos)}{eos}"
        from tokmill.posttraining.chat.compiled import text_to_measure  # it needs Jinja

        tools, variables = (json.loads(row.get(name) or "null") for name in ("tools", "chat_template_kwargs"))
        return text_to_measure(self.tokenizer, row["prompt"] + row[reply], tools, variables)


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
