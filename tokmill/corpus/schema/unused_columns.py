"""Columns that no part takes, but without which an example may be incomplete."""

from collections.abc import Collection

from tokmill.corpus.schema import chat_turns, row_functions
from tokmill.corpus.schema.columns import Shape
from tokmill.corpus.schema.expression import Call, Cell, call
from tokmill.corpus.schema.names import could_be, is_about, words

_TEXTS = ("text", "turns", "list", "object")


def guarded(rows: Call, shape: Shape, used: Collection[str], *, with_reply: bool = True) -> Call:
    """`rows`, but refusing a record that would lose such a column's text."""
    if "parallel_tool_calls" in shape.columns:
        rows = call(chat_turns.one_call_a_turn, rows, Cell(shape.columns["parallel_tool_calls"]))
    for name in sorted(shape.profile.columns.keys() - {*used, *shape.sources("chosen", "rejected")}):
        part = _stray_part(shape, name)
        if part and (with_reply or part not in ("completion", "messages")):
            reader = chat_turns.turns if shape.profile.kinds(name) == ["turns"] else None
            rows = call(row_functions.nothing_lost, rows, Cell(name, reader), _fault(shape, name, part))
    return rows


def unknown_texts(shape: Shape, used: Collection[str]) -> list[str]:
    """The unused columns of long texts whose names tell nothing, unless `map` has had its say."""
    profile = shape.profile
    unknown = (name for name in profile.columns if not (name in used or is_about(name) or could_be(name)))
    return (
        []
        if shape.named
        else [name for name in unknown if name not in shape.columns.values() and profile.mostly(name, "prose")]
    )


def _stray_part(shape: Shape, name: str) -> str | None:
    part, kind, columns = could_be(name), shape.profile.kind(name), shape.columns
    if part is None or kind == "empty" or part in shape.named:
        return None
    if part == "media":
        return None if "text" in columns else part
    if shape.named & {"messages", "text"} or (kind not in _TEXTS and words(name) != ["input"]):
        return None
    if name == "text" and ("messages" in columns or shape.sources("prompt", "completion") == ["prompt", "completion"]):
        return None  # the formatted copy that TRL's older recipes add
    if name == "target" and kind == "object":
        return None  # `sft` reads its action
    if part == "completion" and "chosen" in columns:
        return None
    if part == "messages" and (kind != "turns" or shape.named >= {"prompt"}):
        return None
    return None if part == "prompt" and "context" in shape.named else part


def _fault(shape: Shape, name: str, part: str) -> str:
    if part == "media":
        return f"{name!r} is part of the example, and only text can be taken; to leave it out, pass --map media="
    if part == "prompt" and "prompt" in shape.columns:
        own = shape.columns["prompt"]
        remedy = f"--map prompt={own} context={name}, or leave it out with --map prompt={own}"
    elif part == "completion" and "completion" in shape.columns:
        remedy = f"--map completion={name} or --map completion={shape.columns['completion']}"
    elif part == "context" and "prompt" in shape.columns and shape.profile.kind(name) == "text":
        remedy = f"--map context={name}, or leave it out with --map context="
    else:
        remedy = f"--map PART={name}, or leave it out with --map {part}="
    return f"{name!r} could be part of the example, and would be left out; say which is which, as in {remedy}"
