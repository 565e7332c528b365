"""What kind of records an input holds, as its first ones show, and each row in TRL's form."""

import contextlib
from collections.abc import Callable
from itertools import chain, islice
from typing import Any

from tokmill.core.base.errors import BadRecord, DataError, warn
from tokmill.core.base.fields import Row, as_text, pick, plain_name
from tokmill.core.engine.reading import Reading
from tokmill.core.read.batch import Rows
from tokmill.core.read.files import InputFile
from tokmill.core.schema import portable
from tokmill.core.schema.columns import Shape, recognise
from tokmill.core.schema.profile import Profile
from tokmill.core.schema.sft import sft_mapper
from tokmill.posttraining.sft.examples import needed
from tokmill.posttraining.sft.settings import Settings

# Any of these marks a CSV's header.
NAMES = ("prompt", "response", "completion", "instruction", "output", "question", "answer", "messages", "conversations")

AS_COMPLETION = "to use it, name the column of the responses completion"

_SAMPLE = 200
_TRAINED_PARTS = ("messages", "prompt", "completion", "chosen", "text")
_MOST_CACHED = 1000


class Layout:
    """Our own records: `prompt` and `response`, taken as they are. A system prompt makes them turns."""

    needed: tuple[str, ...] = ("prompt", "response")
    holds_turns = False
    is_text = False
    first_prompt = ""

    def __init__(self, system: str | None = None, first_prompt: str = "") -> None:
        self._system, self.holds_turns, self.first_prompt = system or "system", system is not None, first_prompt

    def __call__(self, row: Row) -> Row:
        """`messages`, or `prompt` and `completion`, or `text`."""
        prompt, response = as_text(needed(row, "prompt"), "prompt"), as_text(needed(row, "response"), "response")
        if prompt and response and isinstance(system := pick(row, self._system), str) and system:
            opening = portable.with_system(system, portable.said("user", prompt))
            return {"prompt": opening, "completion": portable.said("assistant", response)}
        return {"prompt": prompt, "completion": response}


class Mapped(Layout):
    """Whatever `inspect` can map to SFT."""

    def __init__(self, sample: list[Row], shape: Shape, mapper: Callable[[Row], Row]) -> None:
        self._sample, self._shape = sample, shape
        columns, profile = self._shape.columns, self._shape.profile
        self.is_text = not columns.keys() & {"messages", "completion", "chosen"}
        parts = ["text"] if self.is_text else [part for part in _TRAINED_PARTS[:-1] if part in columns]
        self.needed = tuple(columns[part] for part in parts)
        self.holds_turns = not self.is_text and ("system" in columns or any(map(self._shape.holds_turns, parts)))
        self._seen = {name for name in profile.columns if profile.filled(name)}
        self._seen_plainly = set(map(plain_name, self._seen))
        self._mapper = mapper
        self._wider: dict[tuple[tuple[str, bool], ...], Callable[[Row], Row]] = {}

    def __call__(self, row: Row) -> Row:
        for name in () if self.is_text else self.needed:  # a missing text is an empty one, as in other jobs
            needed(row, name)
        try:
            return (self._mapper if row.keys() <= self._seen else self._mapper_for(row))(row)
        except BadRecord:
            if messages := self._unanswered(row):  # no fault, but a rule of this job
                return {"messages": messages}
            raise

    def _mapper_for(self, row: Row) -> Callable[[Row], Row]:
        """A column such as `tools` or `input` may be empty in all of the sample, and must not be lost later."""
        new = (name for name, value in row.items() if value and plain_name(name) not in self._seen_plainly)
        key = tuple(sorted((name, isinstance(row[name], str)) for name in new))
        mapper = self._wider.get(key)
        if mapper is None:
            stand_in: Row = {name: "x" if is_text else [{}] for name, is_text in key}
            profile = Profile.of([stand_in])
            profile.add(self._shape.profile)
            adds_parts = recognise(profile).columns.items() > self._shape.columns.items()
            mapper = (sft_mapper([*self._sample, stand_in]) if adds_parts else None) or self._mapper
            if len(self._wider) < _MOST_CACHED:
                self._wider[key] = mapper
        return mapper

    def _unanswered(self, row: Row) -> list[Row] | None:
        with contextlib.suppress(KeyError, ValueError):
            messages = portable.turns(pick(row, self._shape.columns["messages"]))
            if all(message["role"] != "assistant" for message in messages):
                return messages
        return None


def find_layout(settings: Settings, files: list[InputFile]) -> Layout:
    """For an unknown shape, our own: reading it then says which column is missing."""
    batches = Reading(settings, files, unit_records=_SAMPLE).batches(Rows(names=NAMES))
    sample = list(islice(chain.from_iterable(batch.rows for batch in batches), _SAMPLE))
    names = {plain_name(name) for row in sample for name in row}
    shape = recognise(Profile.of(sample))
    if {"prompt", "response"} <= names and not any(map(_has_listed_prompt, sample)):
        if unused := [repr(shape.columns[part]) for part in ("context", "tools") if part in shape.columns]:
            warn(f"{' and '.join(unused)} is left out, as each prompt is taken as it is; {AS_COMPLETION}")
        return Layout(shape.columns.get("system"), str(sample[0].get(shape.columns.get("prompt", ""))))
    mapper, parts = sft_mapper(sample), shape.columns.keys()
    # `inspect` would train on prompts alone, but here that is likelier a misnamed column.
    if mapper and (parts & {"messages", "completion", "chosen"} or ("text" in parts and "prompt" not in parts)):
        if shape.count("label", "false") and "text" not in parts:
            warn(f"rows whose {shape.columns['label']!r} is false are trained on too; filter them out first")
        return Mapped(sample, shape, mapper)
    if "messages" in parts:
        raise DataError(
            f"{files[0].location}: nothing to train on: no conversation among the first {len(sample)} has a turn "
            "whose role is assistant (or gpt, in ShareGPT's form); check the roles"
        )
    if doubt := next((doubt for part, doubt in shape.doubts.items() if part in _TRAINED_PARTS), None):
        raise DataError(f"{files[0].location}: {doubt}; name the columns prompt and response, or messages")
    return Layout()


def without_nulls(value: Any) -> Any:
    """A table gives each call and schema the keys of all the others, as nulls."""
    if isinstance(value, dict):
        return {key: without_nulls(held) for key, held in value.items() if held is not None}
    return list(map(without_nulls, value)) if isinstance(value, list) else value


def _has_listed_prompt(row: Row) -> bool:
    prompt = next((value for name, value in row.items() if plain_name(name) == "prompt"), None)
    return isinstance(prompt, list) and any(isinstance(item, dict) for item in prompt)
