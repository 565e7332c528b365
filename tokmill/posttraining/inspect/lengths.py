"""The lengths in tokens of the columns that a trainer would take."""

import contextlib
import json
from collections import Counter

from tokmill.core.base.errors import BadRecord
from tokmill.core.base.fields import Row, pick
from tokmill.core.base.ragged import Texts
from tokmill.core.encode.tokenizer import Tokenizer
from tokmill.corpus.schema import chat_turns, row_functions
from tokmill.corpus.schema.columns import TRAINED
from tokmill.posttraining.inspect.survey import Lengths
from tokmill.posttraining.trainers.shapes import Shapes

_TEXTS = (*TRAINED, "system", "input", "context")


def lengths_of(tokenizer: Tokenizer, shapes: Shapes, rows: list[Row]) -> Lengths:
    """Return, for each column that plays a part, how many of the rows have each length."""
    playing = [(part, name) for group in shapes.groups.values() for part, name in group.plan.shape.columns.items()]
    names = {shapes.spelled(name) for part, name in playing if part in _TEXTS}
    measured = {name: shapes.profile.kind(name) == "turns" for name in shapes.profile.columns if name in names}
    lengths = {}
    for name, holds_turns in measured.items():
        texts = Texts.of(filter(None, (_text(row, name, holds_turns) for row in rows)))
        lengths[name] = Counter(tokenizer.encode(texts).lengths.tolist())
    return lengths


def _text(row: Row, name: str, holds_turns: bool) -> str:
    """Return a column's text; of a conversation, its contents and tool calls, a line each."""
    with contextlib.suppress(BadRecord):  # the survey counts such a row
        if not holds_turns:
            return row_functions.text(pick(row, name))
        lines = []
        for message in chat_turns.turns(pick(row, name)):
            calls = message.get("tool_calls")
            lines += [message["content"], calls and json.dumps(calls, ensure_ascii=False, default=str)]
        return "\n".join(filter(None, lines))
    return ""
