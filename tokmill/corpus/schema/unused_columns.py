"""Columns that no part takes, but without which an example may be incomplete."""

from collections.abc import Collection

from tokmill.core.base.fields import Row
from tokmill.corpus.schema import chat_turns
from tokmill.corpus.schema.columns import Shape
from tokmill.corpus.schema.names import could_be, is_about, words
from tokmill.corpus.schema.row_functions import is_usable, is_within, read_column

_TEXTS = ("text", "turns", "list", "object")


class LossCheck:
    """Refuses a record whose examples lack the text of a column that is not `used` but could be part of an example.

    Without `with_reply`, only the columns that could be part of the prompt count.
    """

    def __init__(self, shape: Shape, used: Collection[str], *, with_reply: bool = True) -> None:
        unused = sorted(shape.profile.columns.keys() - {*used, *shape.sources("chosen", "rejected")})
        parts = {name: part for name in unused if (part := _possible_part(shape, name))}
        self.parts = {
            name: part for name, part in parts.items() if with_reply or part not in ("completion", "messages")
        }
        self._shape, self._parallel = shape, shape.columns.get("parallel_tool_calls")

    def __call__(self, examples: list[Row], row: Row) -> None:
        if self._parallel and str(row[self._parallel]).lower() == "false":
            lists = [held for example in examples for held in example.values() if isinstance(held, list)]
            if any(len(message.get("tool_calls", ())) > 1 for messages in lists for message in messages):
                raise ValueError("'parallel_tool_calls' is false, but a turn makes several calls")
        for name, part in self.parts.items():
            value = read_column(row, name, chat_turns.turns) if self._shape.profile.kind(name) == "turns" else row[name]
            if any(map(is_usable, examples)) and not is_within(value, examples):
                raise ValueError(_fault(self._shape, name, part))


def unknown_texts(shape: Shape, used: Collection[str]) -> list[str]:
    """Return the unused columns of long texts whose names tell nothing. With any `map`, there are none."""
    profile = shape.profile
    unknown = (name for name in profile.columns if not (name in used or is_about(name) or could_be(name)))
    return (
        []
        if shape.named
        else [name for name in unknown if name not in shape.columns.values() and profile.mostly(name, "prose")]
    )


def _possible_part(shape: Shape, name: str) -> str | None:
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
    if name in shape.sources("prompt", "completion"):
        remedy = "--map prompt=COLUMN completion=COLUMN, or train on the text alone with --map text=text"
    elif part == "prompt" and "prompt" in shape.columns:
        own = shape.columns["prompt"]
        remedy = f"--map prompt={own} context={name}, or leave it out with --map prompt={own}"
    elif part == "completion" and "completion" in shape.columns:
        remedy = f"--map completion={name} or --map completion={shape.columns['completion']}"
    elif part == "context" and "prompt" in shape.columns and shape.profile.kind(name) == "text":
        remedy = f"--map context={name}, or leave it out with --map context="
    else:
        remedy = f"--map PART={name}, or leave it out with --map {part}="
    return f"{name!r} could be part of the example, and would be left out; say which is which, as in {remedy}"
