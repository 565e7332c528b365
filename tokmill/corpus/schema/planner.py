"""One record as `sft` takes it. Its own columns and their kinds decide how, and no other record does."""

import dataclasses
import functools
from collections import Counter
from dataclasses import dataclass

from tokmill.core.base.errors import BadRecord
from tokmill.core.base.fields import Row, plain_name
from tokmill.corpus.schema import chat_turns, row_functions, transcripts
from tokmill.corpus.schema.columns import Shape, recognise
from tokmill.corpus.schema.exchange import conversation, exchange, tools_of
from tokmill.corpus.schema.expression import Call, Cell, call
from tokmill.corpus.schema.names import is_about, suggestion
from tokmill.corpus.schema.profile import Profile
from tokmill.corpus.schema.unused_columns import guarded
from tokmill.corpus.schema.value_kinds import sketch

Named = tuple[tuple[str, str], ...]
Sketches = dict[str, tuple[str, ...]]

_TRAINED_PARTS = ("messages", "prompt", "completion", "chosen", "text")
_OWN = {"prompt": "prompt", "completion": "response"}
_TRAITS_OF_ANY = {"text": ("speakers", "binary"), "bool": ("binary",), "int": ("binary",), "float": ("binary",)}


@dataclass(frozen=True, eq=False)
class Plan:
    """How records with the same columns and kinds are read."""

    form: str  # "chat", "pair", "own" (`prompt` and `response`, taken as they are), "text", "empty" or "bad"
    rows: Call | None = None
    tools: Call | None = None
    label: str | None = None  # the column that may say whether the reply is a good one
    parts: tuple[tuple[str, str], ...] = ()
    unused: tuple[str, ...] = ()
    fault: str = ""
    is_own: bool = False  # its columns are `prompt` and `response`, though it may be a chat

    def __call__(self, row: Row) -> Row:
        """`messages`, or `prompt` and `completion` (texts or turns), or `text`; and `tools`, if it has any."""
        if self.rows is None:
            raise BadRecord(self.fault)
        fields: Row = self.rows(row)[0]
        return fields | {"tools": tools} if self.tools and (tools := self.tools(row)) else fields


def plan_of(row: Row, named: Named, has_template: bool, wraps_own: bool) -> Plan:
    """With a template, plain prompts and replies become turns; `prompt` and `response` only with `wraps_own`."""
    kinds = tuple([sketch(value) or (("blank",) if value == [] else ()) for value in row.values()])
    return _plan(tuple(row), kinds, named, has_template, wraps_own)


@functools.lru_cache(1024)
def _plan(
    names: tuple[str, ...], kinds: tuple[tuple[str, ...], ...], named: Named, templated: bool, wraps: bool
) -> Plan:
    sketches = dict(zip(names, kinds, strict=True))
    shape, is_own = _shape(sketches, dict(named))
    found = _rows(shape, wraps if is_own else templated)
    as_texts = {name: ("text",) if kind == ("blank",) else kind for name, kind in sketches.items()}
    with_blanks, _ = _shape(as_texts, dict(named))
    # A reply that is blank must not give way to a column with a weaker claim, such as a reference answer.
    is_blank = sketches.get(with_blanks.columns.get("completion", "")) == ("blank",) and "completion" in shape.columns
    if found is None or is_blank:
        return Plan("empty") if _is_empty(with_blanks, sketches) else Plan("bad", fault=_fault(shape, sketches))

    form, rows = found
    form = "own" if is_own and form == "pair" else form
    tools = tools_of(shape, chat_turns.schemas) if form == "chat" else None
    label = shape.columns["label"] if shape.has_verdicts else None
    used = {cell.column for each in (rows, tools) if each for cell in each.cells()} | ({label} if label else set())
    if form == "chat":
        used.update(shape.sources("chat_template_kwargs", "documents"))
    warned = [name for name in names if form == "own" and plain_name(name) == "context"]
    unused = tuple(name for name in names if name not in used and (shape.profile.filled(name) or not suggestion(name)))
    parts = tuple(shape.columns.items())
    return Plan(form, guarded(rows, shape, {*used, *warned}), tools, label, parts, unused, is_own=is_own)


def _shape(sketches: Sketches, named: dict[str, str]) -> tuple[Shape, bool]:
    """The shape, and whether it is our own. Traits that only a closer look would rule out are assumed."""
    own = {plain_name(name): name for name, kind in sketches.items() if kind and kind != ("blank",)}
    is_own = (
        not named.keys() & set(_TRAINED_PARTS)
        and "response" in own
        and sketches.get(own.get("prompt", ""), ())[:1] == ("text",)
    )
    if is_own and "json" in sketches[own["response"]]:
        sketches = sketches | {own["response"]: ("text",)}
    counts = {
        name: Counter((*kind, *_TRAITS_OF_ANY.get(kind[0], ()))) if kind else Counter[str]()
        for name, kind in sketches.items()
    }
    shape = recognise(Profile(1, counts), named)
    if is_own:
        columns = recognise(shape.profile, named | _OWN).columns
        shape = dataclasses.replace(shape, columns=columns)
    return shape, is_own


def _rows(shape: Shape, as_chat: bool) -> tuple[str, Call] | None:
    columns = shape.columns
    if "messages" in columns:
        return "chat", call(row_functions.whole, conversation(shape)[0])
    if "text" in columns and ("prompt" not in columns or "text" in shape.named):
        return "text", call(_text_or_transcript, Cell(columns["text"], row_functions.text), "chat" * as_chat)
    found = exchange(shape, ("completion", "chosen"), as_chat)
    if found is None or not columns.keys() & {"completion", "chosen"}:
        return None
    is_own = [plain_name(name) for name in shape.sources("prompt", "completion")] == list(_OWN.values())
    if is_own and not found.is_chat and "context" in columns and not shape.named:  # such a prompt ends in a role marker
        return _rows(dataclasses.replace(shape, columns={p: n for p, n in columns.items() if p != "context"}), as_chat)
    rows = call(row_functions.completed, *found.arguments)
    if "history" in columns:  # LLaMA-Factory trains on the replies in a history too
        rows = call(row_functions.as_messages, rows)
    return "chat" if found.is_chat else "pair", rows


def _text_or_transcript(content: str, as_chat: str) -> list[Row]:
    if not transcripts.replies_in(content):
        return row_functions.plain(content)
    if as_chat:
        return row_functions.whole(transcripts.transcript_turns(content))
    return row_functions.completed(*transcripts.last_exchange(content))


def _is_empty(with_blanks: Shape, sketches: Sketches) -> bool:
    """Whether only an empty text keeps the record from being read. A missing `text` is an empty one."""
    if _rows(with_blanks, False):
        return True
    parts = {(suggestion(name) or ("",))[0]: kind for name, kind in sketches.items()}
    if parts.get("messages") == ("blank",) or (parts.get("text") == () and not parts.keys() & {"prompt", "completion"}):
        return True
    return all(is_about(name) for name in sketches)


def _fault(shape: Shape, sketches: Sketches) -> str:
    doubts = [doubt for part, doubt in shape.doubts.items() if part in (*_TRAINED_PARTS, "rejected")]
    if doubt := next((doubt for doubt in doubts if " holds no values" not in doubt), None):
        return f"{doubt}; name the columns, as in --map prompt=COLUMN completion=COLUMN"
    part = "completion" if "prompt" in shape.columns else "prompt"
    lacking = next(
        (name for name, kind in sketches.items() if not kind and (suggestion(name) or ("",))[0] == part), _OWN[part]
    )
    there = ", ".join(repr(name) for name, kind in sketches.items() if kind) or "all null"
    return f"no {lacking!r}; the record's columns are {there}. Name it, as in --map {part}=COLUMN"
