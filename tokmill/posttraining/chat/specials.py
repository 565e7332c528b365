"""Special-token text inside messages, kept apart from the special tokens that a template writes."""

import re
from collections.abc import Iterable
from typing import Any

import msgspec

from tokmill.core.base.errors import BadRecord, first_line
from tokmill.posttraining.chat.conversation import END_OF_THOUGHT, Conversation, Message

BREAK = "\udbff"  # put into a token's text, so that it is no longer that token. No record holds a lone surrogate
_SURROGATE = re.compile("[\ud800-\udfff]")


class Specials:
    def __init__(self, tokens: Iterable[str]) -> None:
        ordered = sorted(filter(None, tokens), key=len, reverse=True)
        self.pattern = re.compile("|".join(map(re.escape, ordered)) or "(?!)")
        self._openers = {token[0] for token in ordered}  # found many times sooner than by the pattern
        self._first_character = re.compile(f"(?={self.pattern.pattern}).", re.DOTALL)
        self._in_json = re.compile(b"|".join(re.escape(msgspec.json.encode(t)[1:-1]) for t in ordered) or b"(?!)")

    def occur_in(self, text: str) -> bool:
        """Return whether a text holds a special token's text or a lone surrogate, which `broken_up` looks for."""
        if any(character in text for character in self._openers) and self.pattern.search(text):
            return True
        return not text.isascii() and bool(_SURROGATE.search(text))

    def broken_up(self, conversation: Conversation) -> Conversation | None:
        """Return the conversation with a BREAK in each special token's text, or None if it holds no such text."""
        try:
            whole = msgspec.json.encode(conversation)
        except UnicodeEncodeError:  # from JSON text within the record, which the reader has not seen decoded
            raise BadRecord("the conversation holds a lone surrogate: half of a character") from None
        except (TypeError, OverflowError, RecursionError) as error:
            raise BadRecord(f"the conversation holds what JSON cannot ({first_line(error)})") from None
        if not self._in_json.search(whole):
            return None
        messages = list(map(self._message, conversation.messages))
        broken = Conversation(messages, self._broken(conversation.tools), self._broken(conversation.variables))
        return None if broken == conversation else broken

    def _message(self, message: Message) -> Message:
        """Return a message broken up, but for the tags round a reply's reasoning, which templates look for."""
        broken: Message = self._broken(message)
        if message["role"] == "assistant":
            for tag in ("<think>", END_OF_THOUGHT):
                broken["content"] = broken["content"].replace(tag[0] + BREAK + tag[1:], tag)
        return broken

    def _broken(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._first_character.sub(lambda found: found[0] + BREAK, value)
        if isinstance(value, dict):
            return dict(zip(map(self._broken, value), map(self._broken, value.values()), strict=True))
        return list(map(self._broken, value)) if isinstance(value, list) else value
