"""Each record in TRL's form, by its own columns, and what the job must be told of the records as a whole."""

import dataclasses
import functools
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from tokmill.core.base.errors import BadRecord, DataError, SettingsError, warn
from tokmill.core.base.fields import Row, find_column
from tokmill.core.read.batch import Batch, Rows
from tokmill.corpus.schema.names import could_be, suggestion
from tokmill.corpus.schema.planner import Named, Plan, plan_of
from tokmill.corpus.schema.profile import Classes, Profile
from tokmill.corpus.schema.transcripts import holds_user
from tokmill.corpus.schema.value_kinds import label_traits, traits
from tokmill.posttraining.features import untabled
from tokmill.posttraining.sft.settings import Settings

# Counts of records: by their plan's form, by the keys of _WARNINGS, and under `unused:COLUMN`, `label:TRAIT`,
# `named:PART` and `instead of PART:COLUMN`, which is for a record that lacks the column that `map` names.
Notes = Mapping[str, int]

# Any of these marks a CSV's header.
_NAMES = "prompt response completion instruction output question answer messages conversations"
_AS_COMPLETION = "to use it, pass --map completion=response"


class Record(dict[str, Any]):
    """A row, with what the layout made of it."""

    __slots__ = ("fields",)
    fields: Row


@dataclass(frozen=True)
class Layout:
    named: Named
    has_template: bool
    wraps_own: bool  # `prompt` and `response` go through the template too
    input: str = dataclasses.field(compare=False)
    markers: tuple[str, ...] = dataclasses.field(compare=False)  # the special tokens

    @property
    def key(self) -> list[Any]:
        return [list(map(list, self.named)), self.has_template, self.wraps_own]

    @property
    def want(self) -> Rows:
        return Rows(names=(*_NAMES.split(), *(name for _, name in self.named if name)))

    def __call__(self, row: Row) -> Row:
        """The fields of a row that `read` gave: `messages`, or `prompt` and `completion`, or `text`."""
        return row.fields if isinstance(row, Record) else {"prompt": row["prompt"], "completion": row["response"]}

    def read(self, batch: Batch) -> tuple[Batch, Batch, dict[str, int]]:
        """Return the plain records, the conversations, and notes that add up over batches. Others are accounted for."""
        classes = untabled(batch)
        met: Counter[Plan | tuple[str, ...] | str] = Counter()
        if not (self.named or self.wraps_own) and all(map(_is_plain, batch.rows)):  # then the rows stay as they are
            met.update(map(tuple, batch.rows))
            return batch, dataclasses.replace(batch, lines=batch.lines[:0], rows=[]), self._notes(met, batch.rows, 0)
        records = dict(batch.parse(functools.partial(self._record, classes, met)))
        halves: tuple[list[int], list[int]] = [], []
        for index, record in records.items():
            if isinstance(record, str):
                batch.count(record)
            else:
                halves[not isinstance(record.fields.get("prompt", record.fields.get("text")), str)].append(index)
        plain, chats = (
            dataclasses.replace(batch, lines=batch.lines[at], places=batch.places[at], rows=[records[i] for i in at])  # type: ignore[misc]
            for at in halves
        )
        return plain, chats, self._notes(met, plain.rows, len(chats))

    def pairs(self, plain: Batch) -> list[tuple[str | None, str]]:
        """The prompt and the response of each plain record that `read` gave. A text has no prompt."""
        if plain.rows and not isinstance(plain.rows[0], Record):
            return list(map(itemgetter("prompt", "response"), plain.rows))
        return [(None, f["text"]) if "text" in f else (f["prompt"], f["completion"]) for f in map(self, plain.rows)]

    def revised(self, notes: Notes) -> "Layout | None":
        """The layout to read all records with again, if those that were met call for another."""
        revised = self
        if notes.get("own") and notes.get("turns"):  # one dataset must not train two formats
            revised = dataclasses.replace(revised, wraps_own=True)
        labels = _labels(notes)
        if labels["false"] and not _is_binary(labels) and not labels["below"] and "label" not in dict(self.named):
            revised = dataclasses.replace(revised, named=(*self.named, ("label", "")))
        return revised if revised != self else None

    def check(self, notes: Notes) -> None:
        """Refuse what is wrong with the records as a whole, and warn of each guess."""
        if notes.keys() == {"unanswered"}:
            raise DataError(
                f"{self.input}: nothing to train on: no conversation has a turn whose role is assistant "
                "(or gpt, in ShareGPT's form); check the roles"
            )
        unused = self.unused(notes)
        for part, name in self.named:
            if name and not notes.get(f"named:{part}"):
                raise SettingsError(f"map: no record has a {name!r} that can be its {part}; check the name")
            if rivals := [other for other in _named_in(notes, f"instead of {part}") if other in unused]:
                raise DataError(
                    f"{self.input}: some records lack {name!r}, and their {rivals[0]!r} would stand in for it, "
                    "though it is left out of the others; remove those records, or that column"
                )
        labels = _labels(notes)
        if (labels["false"] or labels["below"]) and not (_is_binary(labels) and labels["binary"] == labels["text"]):
            raise DataError(
                f"{self.input}: the labels say that some answers are bad, but not all are true or false; "
                "filter by them, or ignore them with --map label="
            )
        for key, warning in _WARNINGS.items():
            if notes.get(key):
                warn(warning.format(notes[key]))
        if notes.get("own") and (left := find_column(unused, "context")):
            warn(f"{left!r} is left out, as each prompt is taken as it is; {_AS_COMPLETION}")
        if notes.get("own") and self.has_template and not notes.get("marked"):
            warn(
                f"the prompts have no role markers, and the tokenizer's chat template is not applied; {_AS_COMPLETION}"
            )

    def unused(self, notes: Notes) -> list[str]:
        """The columns that were left out of any record."""
        return _named_in(notes, "unused")

    def _record(self, classes: Classes, met: Counter[Any], row: Row) -> Record | str:
        """The record, or the reason for leaving it out."""
        record = Record(row)
        if not (self.named or self.wraps_own) and _is_plain(row):
            record.fields = {"prompt": row["prompt"], "completion": row["response"]}
            met[tuple(row)] += 1
            return record
        plan = plan_of(row, self.named, self.has_template, self.wraps_own)
        if plan.form == "empty":
            return "empty"
        record.fields = plan(row)
        if (turns := record.fields.get("messages")) and not any(turn["role"] == "assistant" for turn in turns):
            met["unanswered"] += 1
            return "nothing_to_train"
        if plan.form == "chat" and not self.has_template:
            raise _lacking_template(plan)
        met[plan] += 1
        if plan.form == "text":
            met["whole" if "text" in record.fields else "turns" if "messages" in record.fields else "transcript"] += 1
        if plan.label:
            value = row[plan.label]
            found = label_traits(value, classes[plan.label]) if plan.label in classes else traits(value)
            met.update(f"label:{trait}" for trait in ("text", *found[1:]) if found)
            if "false" in found:
                met["undesirable"] += 1
                return "undesirable"
        return record

    def _notes(self, met: Counter[Any], plain: list[Row], chats: int) -> dict[str, int]:
        notes = Counter(chats=chats)
        for seen, count in met.items():
            if isinstance(seen, str):
                keys = [seen]
            elif isinstance(seen, Plan):
                keys = ["turns" if seen.form == "chat" else seen.form, *(f"unused:{name}" for name in seen.unused)]
                for part, name in seen.parts:
                    wanted = dict(self.named).get(part)
                    if wanted and find_column([name], wanted):
                        keys.append(f"named:{part}")
                    elif wanted and name not in seen.unused:
                        keys.append(f"instead of {part}:{name}")
            else:
                keys = ["own", *(f"unused:{name}" for name in seen if name not in ("prompt", "response"))]
            notes.update(dict.fromkeys(keys, count))
        if notes["own"] and plain:
            notes["marked"] = any(marker in self(plain[0]).get("prompt", "") for marker in self.markers)
        return {key: int(count) for key, count in sorted(notes.items()) if count}


_WARNINGS = {
    "whole": "{:,} record(s) have no prompts or turns, so all of their text is trained on, with no chat template",
    "transcript": "{:,} record(s) are transcripts, of which only the last reply is trained on; see --chat-template",
    "pair": "with no chat template, each reply follows its prompt with nothing between; see --chat-template chatml",
    "undesirable": "{:,} record(s) are labelled false, and are left out; to train on them too, pass --map label=",
}


def layout_of(settings: Settings, has_template: bool, special_tokens: Iterable[str]) -> Layout:
    """`has_template` tells whether the tokenizer has one of its own."""
    is_given = settings.chat_template is not None
    named = tuple(sorted(settings.map.items()))
    return Layout(named, has_template or is_given, is_given, settings.input, tuple(special_tokens))


def _lacking_template(plan: Plan) -> Exception:
    """A `prompt` and a `response` need no template, so one that does is the odd record."""
    if not plan.is_own:
        return SettingsError(
            "the tokenizer has no chat template, which conversations need; pass --chat-template chatml, or a file"
        )
    has = "a system prompt" if "system" in dict(plan.parts) else "turns or tools"
    return BadRecord(f"the record has {has}, for which a template is needed; pass --chat-template chatml")


def _is_plain(row: Row) -> bool:
    """Whether this is a `prompt` and a `response` with nothing that needs a plan, as most such records are."""
    prompt, response = row.get("prompt"), row.get("response")
    if type(prompt) is not str or type(response) is not str or not response or prompt[:1] in "[{ \n":
        return False
    has_no_reply = type(row.get("target")) not in (str, list)
    return has_no_reply and _are_plain(tuple(row)) and not holds_user(prompt, response)


@functools.lru_cache(256)
def _are_plain(names: tuple[str, ...]) -> bool:
    return all(name in ("prompt", "response", "target") or not (suggestion(name) or could_be(name)) for name in names)


def _named_in(notes: Notes, word: str) -> list[str]:
    return sorted(key.removeprefix(f"{word}:") for key in notes if key.startswith(f"{word}:"))


def _labels(notes: Notes) -> Counter[str]:
    return Counter({trait: notes[f"label:{trait}"] for trait in _named_in(notes, "label")})


def _is_binary(labels: Counter[str]) -> bool:
    return Profile(labels["text"], {"label": labels}).is_binary("label")
