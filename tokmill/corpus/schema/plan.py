"""How one record becomes an example. Only the names of its columns and the kinds of their values decide."""

import dataclasses
import functools
from collections import Counter
from collections.abc import Collection

from tokmill.core.base.fields import Row, plain_name
from tokmill.corpus.schema import transcripts
from tokmill.corpus.schema.columns import (
    TRAINED,
    Shape,
    is_about,
    is_verdict,
    part_named,
    recognise,
    suggestion,
)
from tokmill.corpus.schema.exchange import Exchange
from tokmill.corpus.schema.loss_check import LossCheck
from tokmill.corpus.schema.profile import Profile
from tokmill.corpus.schema.row_functions import (
    is_within,
    joined,
    read_column,
    template_arguments,
    text,
    without_nulls,
)
from tokmill.corpus.schema.tool_schemas import schemas

Named = tuple[tuple[str, str], ...]  # the setting `map`, as pairs of a part and its column
Sketches = dict[str, tuple[str, ...]]  # by column, what `profile.sketch` gives

_RAW = {"prompt": "prompt", "completion": "response"}
_VERBATIM = {part: [name] for part, name in _RAW.items()}
_PLAIN = (("text",), ("text", "json"), ("text", "choice"))


class Plan:
    """The way to read the records that have the same columns, with the same kinds of value.

    `form` is "messages", "pair" (a prompt and its replies), "text", "prompt" (a plain one with no reply) or None.
    `is_verbatim` says that the example is the texts of `prompt` and `response`, with no check but `own_words`.
    """

    def __init__(self, sketches: Sketches, named: dict[str, str], keeps_raw: bool) -> None:
        self._sketches = sketches
        self.is_raw = keeps_raw and _is_raw(sketches, named)
        shape = _raw_shape(sketches, named) if self.is_raw else _shape(sketches, named)
        # Only these are left out on purpose. The summary names them, and no record is refused for their sake.
        self.left_out = [name for name in sketches if self.is_raw and plain_name(name) == "context"]
        if any(shape.count(part, "opens_with_system") and shape.holds_turns(part) for part in TRAINED):
            self.left_out += shape.sources("system")
            shape = dataclasses.replace(shape, columns={p: name for p, name in shape.columns.items() if p != "system"})
        self.shape = shape
        self.exchange = Exchange(shape)
        self.form = _form(shape, self.exchange)
        self.gives_example = self.form not in (None, "prompt")
        self.is_blank = not self.gives_example and _is_blank(sketches, named)
        self.is_chat = self.form != "text" and self.exchange.is_chat
        self.extras = _extras(shape) if self.is_chat else {}
        self.stand_ins = _stand_ins(shape, named)
        self.labels = _labels(shape)  # the columns that may label the reply, the likeliest first
        self.verdicts = [name for name in self.labels if "label" in shape.named or is_verdict(name)]

        # The columns of which each field of the example is made.
        prompt, reply = (self.exchange.sources + [[]] * 2)[:2]
        self.sources = {"prompt": prompt, "completion": reply}
        if self.form == "text":  # Glaive has a transcript's system prompt in a column of its own
            self.sources = {"text": shape.sources(*["system"] * ("text" in shape.named), "text")}
        elif self.form == "prompt":
            self.sources = {"text": self.exchange.prompt_columns}
        elif self.form == "messages" or "history" in shape.columns:  # LLaMA-Factory trains on a history's replies too
            self.sources = {"messages": list(dict.fromkeys(prompt + reply))}
        used = {name for names in (*self.sources.values(), *self.extras.values()) for name in names}
        others = (name for name in sketches if name not in used)
        self.unused = [name for name in others if shape.profile.filled(name) or not suggestion(name)]
        self._check = LossCheck(shape, {*used, *self.left_out})
        is_plain = all(sketches[name] in _PLAIN for name in used) and not (self._check.parts or self.labels)
        self.is_verbatim = is_plain and not (self.is_chat or self.stand_ins) and self.sources == _VERBATIM

    def example(self, row: Row, as_chat: bool) -> Row:
        """Return `messages`, or `prompt` and `completion`, or `text`; with the `template_inputs` that the record has.

        With `as_chat`, a plain prompt and reply become turns, and so does a transcript.
        """
        example = self._trained_fields(row, as_chat)
        self._check([example], row)
        return example | self.template_inputs(row, self.extras) if self.extras else example

    def template_inputs(self, row: Row, wanted: Collection[str]) -> Row:
        """Return those of `tools` and `chat_template_kwargs` that are wanted, and that the record has."""
        columns, tools, arguments = self.shape.columns, [], Row()
        for name in self.extras["tools"] if "tools" in wanted else ():
            tools += schemas(row[name])
        for name in self.extras["chat_template_kwargs"] if "chat_template_kwargs" in wanted else ():
            is_documents = name == columns.get("documents")
            arguments |= {"documents": row[name]} if is_documents else read_column(row, name, template_arguments)
        found = {"tools": tools, "chat_template_kwargs": without_nulls(arguments)}
        return {name: held for name, held in found.items() if held}

    @functools.cached_property
    def key(self) -> tuple[str, ...]:
        """Return a value that is equal for plans which differ only in columns that play no part."""
        playing = {*self.shape.columns.values(), *self.labels, *self.exchange.options}
        return str(self.form), *sorted(f"{name!r} {self._sketches[name]}" for name in playing)

    @property
    def fault(self) -> str:
        """Return the reason why the record gives no example, and the remedy."""
        doubts = [doubt for part, doubt in self.shape.doubts.items() if part in TRAINED]
        if doubt := next((doubt for doubt in doubts if " holds no values" not in doubt), None):
            return f"{doubt}; name the columns, as in --map prompt=COLUMN completion=COLUMN"
        part = "completion" if "prompt" in self.shape.columns else "prompt"
        for name, sketch in self._sketches.items():
            if not sketch and part_named(name) in (part, "messages"):
                return f"{name!r} is null, so the record gives no example"
        there = ", ".join(repr(name) for name, sketch in self._sketches.items() if sketch) or "all null"
        return f"no {_RAW[part]!r}; the record's columns are {there}. Name it, as in --map {part}=COLUMN"

    def _trained_fields(self, row: Row, as_chat: bool) -> Row:
        if self.form == "pair":
            prompt, completion = self.exchange(row, 1, as_chat)[:2]
            if "messages" in self.sources:
                return {"messages": prompt + completion if prompt and completion else []}
            return {"prompt": prompt, "completion": completion}
        if self.form == "messages":
            return {"messages": self.exchange.conversation(row)}
        is_text = self.form == "text"
        content = read_column(row, self.shape.columns["text"], text) if is_text else self.exchange.prompt_text(row)
        if not transcripts.replies_in(content):
            return {"text": content}
        if is_text and self.sources["text"][1:] and not is_within(system := self.exchange.system(row), content):
            content = joined(system, content)
        if as_chat:
            return {"messages": transcripts.transcript_turns(content)}
        return transcripts.exchanges(content, -1)[0]


def _shape(sketches: Sketches, named: dict[str, str]) -> Shape:
    """Return which column plays which part. A chosen reply whose rejected one is missing is the completion."""
    # Whether a label is binary shows only in all records together, so here any may be.
    profile = Profile(1, {name: Counter((*sketch, "binary")) for name, sketch in sketches.items()})
    shape = recognise(profile, named)
    is_of_a_pair = "chosen" in named or "rejected" in map(part_named, sketches)
    if shape.lone_chosen and (is_of_a_pair or (shape.lone_chosen == "chosen" and not shape.sources("completion"))):
        single = recognise(profile, {"completion": shape.lone_chosen} | named)
        return single if "prompt" in single.columns else shape
    return shape


def _is_raw(sketches: Sketches, named: dict[str, str]) -> bool:
    """Return whether the record is a `prompt` and a `response` under just those names."""
    kinds = {plain_name(name): sketch[0] for name, sketch in sketches.items() if sketch}
    is_named = bool(named.keys() & {"messages", "prompt", "completion", "chosen", "text"})
    return (
        not is_named and kinds.get("prompt") == "text" and kinds.get("response", "blank") not in ("blank", "no_items")
    )


def _raw_shape(sketches: Sketches, named: dict[str, str]) -> Shape:
    """Return the shape that keeps the bytes of `prompt` and `response`: no context is added, and no JSON is parsed."""
    as_text = {
        name: ("text",) for name, sketch in sketches.items() if plain_name(name) == "response" and "json" in sketch
    }
    shape = _shape(sketches | as_text, named)
    columns = recognise(shape.profile, named | _RAW).columns
    return dataclasses.replace(shape, columns={p: name for p, name in columns.items() if p != "context" or shape.named})


def _form(shape: Shape, exchange: Exchange) -> str | None:
    if "messages" in shape.columns:
        return "messages"
    if exchange.sources[1:]:
        return "pair"
    if "text" in shape.columns:
        return "text"
    return "prompt" if exchange.sources and not shape.holds_turns("prompt") else None


def _is_blank(sketches: Sketches, named: dict[str, str]) -> bool:
    """Return whether only an empty value keeps the record from giving an example. A null `text` is an empty one."""
    blanks = [name for name, sketch in sketches.items() if sketch in (("blank",), ("no_items",))]
    shape = _shape(sketches | dict.fromkeys(blanks, ("text",)), named)
    if _form(shape, Exchange(shape)) not in (None, "prompt") or "messages" in map(part_named, blanks):
        return True
    parts = {part_named(name): sketch for name, sketch in sketches.items()}
    return (parts.get("text") == () and not parts.keys() & {"prompt", "completion"}) or all(map(is_about, sketches))


def _extras(shape: Shape) -> dict[str, list[str]]:
    """Return the columns that hold the record's `tools` and its `chat_template_kwargs`, for those that it has."""
    requests = [part for part in ("prompt", "messages") if shape.count(part, "has_tools")]
    # `transformers` takes only objects as documents, and `--map context=` leaves them out.
    documents = ["documents"] * bool(shape.count("documents", "objects") and "context" not in shape.named)
    found = {
        "tools": shape.sources("tools", *requests)[:1] + shape.sources("functions"),
        "chat_template_kwargs": shape.sources(*documents, "chat_template_kwargs"),
    }
    return {target: names for target, names in found.items() if names}


def _labels(shape: Shape) -> list[str]:
    if "label" in shape.named:
        names = shape.sources("label")
    else:
        names = [name for name in shape.profile.columns if part_named(name) == "label" and shape.profile.filled(name)]
        names = [name for name in names if name not in shape.sources(*TRAINED)]  # as with `--map completion=label`
    has_one_reply = shape.columns.keys() & {"messages", "completion"}
    return sorted(names, key=lambda name: (suggestion(name), name)) if has_one_reply else []


def _stand_ins(shape: Shape, named: dict[str, str]) -> set[str]:
    """Return the columns that play a part only because a column with a better claim to it is empty or missing."""
    found = {name for part, name in shape.columns.items() if part in named and part not in shape.named}
    empty = {part_named(name) for name in shape.profile.columns if not shape.profile.filled(name)}
    # With a prompt empty too, the empty columns are those of another shape in the same table.
    lacks_reply = empty & {"completion", "chosen", "messages"} and "prompt" not in empty
    parts = ["completion", "text"] if lacks_reply else ["text"] if shape.sources("prompt", "completion") else []
    return found.union(shape.sources(*(part for part in parts if part not in shape.named)))
