"""A chat template: a conversation to its text and its trained spans, or the reason why that cannot be trusted."""

import contextlib
import functools
import re
from collections.abc import Collection
from itertools import accumulate
from operator import itemgetter
from typing import NamedTuple

from tokmill.core.base.errors import BadRecord
from tokmill.posttraining.chat.conversation import Conversation
from tokmill.posttraining.chat.dialect import Dialect
from tokmill.posttraining.chat.marks import Located, Marked, Span, losses
from tokmill.posttraining.chat.sandbox import Sandboxed
from tokmill.posttraining.chat.spans import Derivation, Frame, Prefix, Reply, Tokens, no_mask, tagged_replies
from tokmill.posttraining.chat.specials import BREAK, Specials

_ESCAPED_BREAK = ascii(BREAK)[1:-1]
_ABOUT_THINKING = re.compile(r"think>|/(?:no_?)?think")
_ROLE, _CONTENT = itemgetter("role"), itemgetter("content")
_STAND_IN = re.compile(r"Qz(\d{9})z")
_SIZE = 12


class Outline(NamedTuple):
    """A rendering with the messages' contents taken out, which gives the spans of any conversation with those roles.

    Deriving spans takes three renderings or more. With outlines, `sft` takes a third less time on plain conversations.
    """

    pieces: list[str]  # the template's own text at even places; the odd ones are for the contents
    replies: list[tuple[Reply, int, int]]  # in that text alone, with the number of contents before its start and end

    @staticmethod
    def stand_in(roles: tuple[str, ...]) -> Conversation:
        return Conversation([{"role": role, "content": f"Qz{turn:09}z"} for turn, role in enumerate(roles)])

    @classmethod
    def of(cls, text: str, replies: list[Reply], turns: int) -> "Outline | None":
        """Return the outline of `stand_in` as rendered, or None unless that has each content once, in order."""
        pieces, placed = _STAND_IN.split(text), []
        if list(map(int, pieces[1::2])) != list(range(turns)):
            return None
        for reply in replies:
            first, last = (len(_STAND_IN.findall(text, 0, at)) for at in (reply.start, reply.end))
            moved = reply._replace(start=reply.start - first * _SIZE, end=reply.end - last * _SIZE)
            placed.append((moved, first, last))
        return cls(pieces, placed)

    def filled(self, contents: list[str]) -> tuple[str, list[Reply]]:
        """Return the text and the replies of the conversation that has these contents."""
        pieces, sizes = self.pieces.copy(), [0, *accumulate(map(len, contents))]
        pieces[1::2] = contents
        return "".join(pieces), [
            Reply(turn, start + sizes[first], end + sizes[last], stops)
            for (turn, start, end, stops), first, last in self.replies
        ]


class Rendered(NamedTuple):
    text: str  # under the finding `special_text`, with a BREAK in each special token's text that came from the record
    spans: list[Span]  # the trained ones, in order, and none empty
    replies: list[Reply]  # trained or not
    flags: set[str]  # of FINDINGS and KINDS


class ChatTemplate:
    """Renders conversations, on any thread. `end_token` closes a last turn that the template leaves open."""

    def __init__(self, sandboxed: Sandboxed, specials: Collection[str], eos: str, end_token: str | None) -> None:
        self._sandboxed, self._eos, self._end_token = sandboxed, eos, end_token
        self._specials, self._special_ends = Specials(specials), tuple(specials)
        self.variables = sandboxed.names
        self._tokens = Tokens(self._specials.pattern)
        self._dialect = Dialect.of(sandboxed.render)
        self._outline = functools.lru_cache(256)(self._outline_of)

    def text(self, conversation: Conversation) -> str:
        """Return a conversation's text, with no spans and no check that it is whole."""
        return self._text(self._dialect.with_tools(conversation))

    def render(self, written: Conversation, trained: frozenset[int]) -> Rendered:
        """Return a conversation's text and spans. `trained` has the indexes of the assistant turns to train."""
        flags: set[str] = set()
        if outlined := self._outlined(written):
            text, replies = outlined
        else:
            text, replies, flags = self._derived(written, trained)
        replies = [reply for reply in replies if reply.start < reply.end]
        own = [reply for reply in replies if reply.turn in trained]
        if len(own) < len(replies) and {r.start for r in own} & {r.start for r in replies if r.turn not in trained}:
            raise BadRecord("the chat template joins a turn that is trained to one that is not; train both or neither")
        spans = list({(reply.start, reply.end): None for reply in own})
        if self._end_token and own and not own[-1].stops and not text[own[-1].end :].strip():
            text += self._call_stop if "tool_calls" in written.messages[own[-1].turn] else self._end_token
            spans[-1] = own[-1].start, len(text)
        elif own and not (own[-1].stops and text[own[-1].start : own[-1].end].rstrip().endswith(self._special_ends)):
            flags.add("no_end_token")
        return Rendered(text, spans, replies, flags)

    @functools.cached_property
    def stop(self) -> str | None:
        """Return the special token that is trained last in a plain reply, at which generation must stop."""
        probe = self._dialect.probe()
        with contextlib.suppress(BadRecord):
            text, spans, _, _ = self.render(probe, frozenset([len(probe.messages) - 1]))
            trained = text[slice(*spans[-1])].rstrip() if spans else ""
            return max(filter(trained.endswith, self._special_ends), key=len, default=None)
        return None

    def _outlined(self, conversation: Conversation) -> tuple[str, list[Reply]] | None:
        """Return the text and replies of a plain conversation, if its outline gives exactly the template's text."""
        messages = conversation.messages
        if conversation.tools or conversation.variables or max(map(len, messages)) > 2:
            return None
        outline, contents = self._outline(tuple(map(_ROLE, messages))), list(map(_CONTENT, messages))
        trimmed = list(map(str.strip, contents))
        if outline is None or not all(trimmed) or not self._is_ordinary("\n".join(trimmed)):
            return None
        filled, text = outline.filled(trimmed), self._text(conversation)
        if filled[0] != text:
            filled = outline.filled(contents)
        return filled if filled[0] == text else None

    def _is_ordinary(self, words: str) -> bool:
        """Return whether a text has no special token, and no word on thinking that could change the prompt."""
        return not self._specials.occur_in(words) and not ("think" in words and _ABOUT_THINKING.search(words))

    def _outline_of(self, roles: tuple[str, ...]) -> Outline | None:
        trained = frozenset(turn for turn, role in enumerate(roles) if role == "assistant")
        with contextlib.suppress(BadRecord):
            text, replies, flags = self._derived(Outline.stand_in(roles), trained)
            return None if flags else Outline.of(text, replies, len(roles))
        return None

    def _derived(self, written: Conversation, trained: frozenset[int]) -> tuple[str, list[Reply], set[str]]:
        conversation = self._dialect.with_tools(written)
        broken = self._specials.broken_up(conversation)
        # Python's `repr` and ASCII JSON spell a BREAK out.
        respell = bool(broken) and _ESCAPED_BREAK not in str(conversation)
        conversation = broken or conversation
        text = self._text(conversation, respell)
        marked, messages = Marked(conversation, text), conversation.messages
        prefix = self._prefix(marked, respell)
        whole = prefix(len(messages), False)
        if whole.text != text:
            raise BadRecord(
                "the mask cannot be derived, as the chat template cuts or changes a message by its length or by how "
                "it starts or ends; use a template that writes each message as it is"
            )
        flags = losses(marked, whole, trained, self._sandboxed.has_tags) | self._flags(marked, text)
        if self._sandboxed.has_tags:
            return text, tagged_replies(marked, whole), flags
        marks = [anchor.mark for anchor in whole.anchors if messages[anchor.turn]["role"] == "assistant"]
        if len(set(marks)) < len(marks):
            raise no_mask("it writes an assistant turn more than once")
        return text, Derivation(self._frame, marked, whole, prefix).replies(), flags

    def _flags(self, marked: Marked, text: str) -> set[str]:
        conversation, kinds = marked.conversation, {part.kind for part in marked.parts}
        flags = {
            "reasoning": "reasoning" in kinds,
            "tools": "call" in kinds or conversation.tools,
            "special_text": BREAK in text,
            "tools_dropped": conversation.tools and self._dialect.drops_schemas,
            "text_dropped": (conversation.variables or {}).get("documents") and "documents" not in self.variables,
        }
        return {name for name, holds in flags.items() if holds}

    def _text(
        self, conversation: Conversation, respell: bool = False, prompt: bool = False, tags: tuple[str, str] = ("", "")
    ) -> str:
        text = self._sandboxed.render(self._dialect.with_parts(conversation), prompt=prompt, tags=tags)
        return text.replace(_ESCAPED_BREAK, BREAK) if respell else text

    def _prefix(self, marked: Marked, respell: bool = False) -> Prefix:
        def prefix(count: int, prompt: bool) -> Located:
            return marked.read(self._text(marked.conversation.up_to(count), respell, prompt, marked.tags))

        return prefix

    @functools.cached_property
    def _frame(self) -> Frame:
        prefix, prompts = self._prefix(Marked(self._dialect.probe(), "")), "add_generation_prompt" in self.variables
        return Frame.of(prefix, len(self._dialect.opening), self._tokens, self._eos, prompts)

    @functools.cached_property
    def _call_stop(self) -> str:
        """Return the token after a call, which a template with open turns writes only before the result."""
        with contextlib.suppress(BadRecord):
            probe = self.render(self._dialect.calling(), frozenset([len(self._dialect.opening) + 1]))
            if probe.replies[0].stops:
                return self._tokens.last(probe.text[: probe.replies[0].end])
        return self._end_token or ""
