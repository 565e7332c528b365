"""Where a template puts each text of a conversation, found by rendering a copy with a mark at each text's two ends.

The marks are plain ASCII, so they come through JSON and `repr` unchanged. They go inside any tags and spaces at a
text's ends, as templates look at those. The caller checks that the copy, less its marks, gives the true text.
"""

import json
import re
from bisect import bisect_left
from itertools import chain
from typing import Any, Literal, NamedTuple

from tokmill.core.base.errors import BadRecord, excerpt
from tokmill.posttraining.chat.conversation import (
    END_OF_THOUGHT,
    REASONING,
    Conversation,
    Message,
    first_key,
    function_of,
)
from tokmill.posttraining.chat.specials import BREAK

Span = tuple[int, int]
Kind = Literal["content", "reasoning", "call"]

_LEADING = re.compile(r"(?:\s*<[^<>\s]{1,40}>)*\s*")
_TRAILING = re.compile(r"(?:\s*>[^<>\s]{1,40}<|\s*kniht(?:_?on)?/)*\s*")  # backwards: tags, and switches like /nothink
_OPENED, _CLOSED = -1, -2
_OTHER_TEMPLATE = "use a template that renders them, such as --chat-template chatml"


class Part(NamedTuple):
    """One text of a message. For a call, it is the function's name."""

    turn: int  # the message's index
    kind: Kind
    before: str
    core: str  # between the marks
    after: str
    call: Any = None


class Anchor(NamedTuple):
    at: int  # in the text without marks
    turn: int
    mark: int  # twice the part's index, plus 1 at its end


class Located(NamedTuple):
    text: str
    anchors: list[Anchor]  # in order
    tagged: list[Span]  # between generation tags

    def following(self, mark: int | None) -> str | None:
        """Return the text from a mark, or from the start, up to the next mark. None if the mark is not there."""
        start, places = 0, [anchor.at for anchor in self.anchors]
        if mark is not None:
            found = [index for index, anchor in enumerate(self.anchors) if anchor.mark == mark]
            if not found:
                return None
            start, places = places[found[-1]], places[found[-1] + 1 :]
        return self.text[start : places[0] if places else None]


class Marked:
    """A conversation with marks. `text` is its true rendering, in which no mark may occur by chance."""

    def __init__(self, conversation: Conversation, text: str) -> None:
        self._sign = "~^"
        while self._sign in text:
            self._sign += "^"
        self._pattern = re.compile(re.escape(self._sign) + r"(-?\d+);")
        self.parts: list[Part] = []
        self.tags = (f"{self._sign}{_OPENED};", f"{self._sign}{_CLOSED};")
        messages = [self._message(turn, message) for turn, message in enumerate(conversation.messages)]
        self.conversation = conversation._replace(messages=messages)

    def read(self, output: str) -> Located:
        pieces = self._pattern.split(output)
        text, at, opened = "".join(pieces[::2]), 0, []
        anchors, tagged, named = [], [], set()
        for piece, mark in zip(pieces[::2], map(int, pieces[1::2]), strict=False):
            at += len(piece)
            if mark == _OPENED:
                opened.append(at)
            elif mark == _CLOSED:
                if opened and (start := opened.pop()) < at and not opened:
                    tagged.append((start, at))
            elif mark not in named and 0 <= mark < 2 * len(self.parts):
                part = self.parts[mark // 2]
                if part.kind == "call":  # its name may come again, over the tool's result
                    named.add(mark)
                if mark % 2:
                    anchors.append(Anchor(at + len(part.after) * text.startswith(part.after, at), part.turn, mark))
                else:
                    anchors.append(Anchor(at - len(part.before) * text.endswith(part.before, 0, at), part.turn, mark))
        return Located(text, anchors, tagged)

    def _message(self, turn: int, message: Message) -> Message:
        marked, content = message.copy(), message["content"]
        if message["role"] != "assistant":
            marked["content"] = self._text(turn, "content", content)
            return marked
        texts = {name: message[name] for name in (*REASONING, "tool_plan") if isinstance(message.get(name), str)}
        written = {text: self._text(turn, "reasoning", text) for text in dict.fromkeys(texts.values())}
        marked |= {name: written[text] for name, text in texts.items()}
        thought, end, words = content.rpartition(END_OF_THOUGHT)
        marked["content"] = self._text(turn, "reasoning", thought) + end + self._text(turn, "content", words)
        if "tool_calls" in message:
            marked["tool_calls"] = [self._call(turn, call) for call in message["tool_calls"]]
        return marked

    def _call(self, turn: int, call: dict[str, Any]) -> dict[str, Any]:
        function = function_of(call)
        marked = function | {"name": self._marked(Part(turn, "call", "", function["name"], "", function))}
        return marked if function is call else call | {"function": marked}

    def _text(self, turn: int, kind: Kind, text: str) -> str:
        """Return a text with a mark at each end. A blank text gets none, as templates test for one."""
        start, end = _run(_LEADING, text), len(text) - _run(_TRAILING, text[:-300:-1])
        if start >= end:
            if kind == "reasoning" or not text.strip():
                return text
            start, end = len(text) - len(text.lstrip()), len(text.rstrip())
        before, after = ("", "") if kind == "reasoning" else (text[:start].lstrip(), text[end:].rstrip())
        return text[:start] + self._marked(Part(turn, kind, before, text[start:end], after)) + text[end:]

    def _marked(self, part: Part) -> str:
        mark = 2 * len(self.parts)
        self.parts.append(part)
        return f"{self._sign}{mark};{part.core}{self._sign}{mark + 1};"


def _run(pattern: re.Pattern[str], text: str) -> int:
    found = pattern.match(text)
    return found.end() if found else 0


def losses(marked: Marked, whole: Located, trained: frozenset[int], has_tags: bool) -> set[str]:
    """Return the findings on what the template leaves out. A turn or a call that it drops makes a `BadRecord`.

    Of the assistant's turns only trained ones count, as a model's history lacks the same.
    """
    indexes = {anchor.mark: index for index, anchor in enumerate(whole.anchors, 1)}
    places = [0, *(anchor.at for anchor in whole.anchors), len(whole.text)]
    tag_edges, found = list(chain(*whole.tagged)), set()
    for number, part in enumerate(marked.parts):
        message = marked.conversation.messages[part.turn]
        first, last = indexes.get(2 * number), indexes.get(2 * number + 1)
        if part.kind == "call":
            if first is None or last is None:
                raise _drops_calls(part.core)
            around = whole.text[places[first - 1] : places[first]] + whole.text[places[last] : places[last + 1]]
            if (key := first_key(part.call.get("arguments"))) and not _spells(around, key):
                raise _drops_calls(key)
        elif first is None and last is None and part.kind == "content" and "tool_calls" not in message:
            raise BadRecord(f"the chat template drops {message['role']} turns; {_OTHER_TEMPLATE}")
        if message["role"] == "assistant" and part.turn not in trained:
            continue
        if (
            first is None
            or last is None
            or _is_cut(part, whole.text[places[first] : places[last]])
            or (has_tags and part.turn in trained and not bisect_left(tag_edges, places[last]) % 2)
        ):
            found.add("reasoning_dropped" if part.kind == "reasoning" else "text_dropped")
    return found


def _is_cut(part: Part, written: str) -> bool:
    return len(written) < len(part.core) and len("".join(written.split())) < len("".join(part.core.split()))


def _spells(text: str, word: str) -> bool:
    return word in text or json.dumps(word)[1:-1] in text


def _drops_calls(word: str) -> BadRecord:
    shown = excerpt(word.replace(BREAK, ""))
    return BadRecord(f"the chat template drops tool calls ({shown} is not in its output); {_OTHER_TEMPLATE}")
