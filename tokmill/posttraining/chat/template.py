"""A chat template: a conversation to its text and its trained spans, or the reason why that cannot be trusted."""

import functools
import json
import re
from collections import Counter
from typing import Any, NamedTuple

from tokmill.core.base.errors import BadRecord, excerpt, first_line
from tokmill.posttraining.chat.conversation import Conversation, Message, function_of, is_filled, is_muted
from tokmill.posttraining.chat.frame import PROBE, Frame
from tokmill.posttraining.chat.sandbox import Marked, Sandboxed, Span
from tokmill.posttraining.chat.specials import BREAK, Specials

_OTHER_TEMPLATE = "use a template that renders them, such as --chat-template chatml"
_NO_MASK = (
    "the mask cannot be derived from this chat template, as {}; "
    "put {{% generation %}} and {{% endgeneration %}} round each reply and its closing token"
)
_WORD = re.compile(r'"(\w+)"\s*:', re.ASCII)
_ESCAPED_BREAK = ascii(BREAK)[1:-1]


class Rendered(NamedTuple):
    text: str
    spans: list[Span]  # in order, and none empty
    special_text: bool  # then `text` has a BREAK in each special token's text that came from the record
    no_end_token: bool
    tools_dropped: bool
    reasoning_dropped: bool


class ChatTemplate:
    """Raises `jinja2.TemplateError` for a source that does not compile. Safe to share between threads."""

    def __init__(self, source: str, named_tokens: dict[str, str], specials: Specials) -> None:
        self._sandboxed, self._named_tokens, self._specials = Sandboxed(source), named_tokens, specials
        self._drops = functools.cache(self._drops_role)

    def render(self, written: Conversation) -> Rendered:
        broken = self._specials.broken_up(written)
        conversation = broken or written
        # Python's `repr` and ASCII JSON spell a BREAK out.
        marked = self._marked(conversation, respell=bool(broken) and _ESCAPED_BREAK not in str(written))
        replies = conversation.replies
        _check_calls(replies, marked)
        for role in sorted({message["role"] for message in conversation.messages} - {"assistant"}):
            if self._drops(role):
                raise BadRecord(f"the chat template drops {role} turns; {_OTHER_TEMPLATE}")
        spans = self._tagged(replies, marked) if self._sandboxed.has_tags else self._derived(replies, marked)
        text, closed = marked.text, self._specials.pattern.search
        no_end_token = bool(spans) and not closed(text, *spans[-1])
        tools_dropped = bool(conversation.tools) and self._drops_tools
        reasoning = replies[-1].get("reasoning_content") if replies else None  # templates drop earlier ones by design
        reasoning_dropped = isinstance(reasoning, str) and reasoning.strip() not in text
        return Rendered(text, spans, BREAK in text, no_end_token, tools_dropped, reasoning_dropped)

    def _marked(self, conversation: Conversation, *, prompt: bool = False, respell: bool = False) -> Marked:
        own = {"messages": conversation.messages, "tools": conversation.tools, "add_generation_prompt": prompt}
        variables = {"documents": None} | self._named_tokens | (conversation.variables or {}) | own
        try:
            output = self._sandboxed.render(variables)
        except MemoryError:
            raise
        except Exception as error:  # a template is a program, and may fail in any way
            cause = first_line(error).encode(errors="ignore").decode()
            if "strftime_now" in cause:
                cause = "it asks for today's date, which would change the ids each day; write a date into it"
            raise BadRecord(f"the chat template fails on this conversation: {cause}") from None
        return Marked(output.replace(_ESCAPED_BREAK, BREAK) if respell else output)

    def _tagged(self, replies: list[Message], marked: Marked) -> list[Span]:
        if not marked.replies and any(map(is_muted, replies)):
            raise BadRecord("a turn has weight 0, but the chat template does not write each turn in one loop")
        return marked.tagged

    def _derived(self, replies: list[Message], marked: Marked) -> list[Span]:
        if not sum(map(is_filled, replies)) <= len(marked.replies) <= len(replies):
            raise BadRecord(_NO_MASK.format("it does not write each assistant turn once, in a loop over the messages"))
        frame, has_calls, spans = self._frame, any("tool_calls" in reply for reply in replies), []
        for start, end, muted in marked.replies:
            span = frame.trained(marked.text, start, end, has_calls) if frame else None
            if span is None:
                raise BadRecord(_NO_MASK.format("it does not open each assistant turn in the same way"))
            if not muted and span[0] < span[1]:
                spans.append(span)
        return spans

    @functools.cached_property
    def _frame(self) -> Frame | None:
        asked = Conversation(PROBE.messages[:1])
        try:
            probed = self._marked(PROBE)
            without, prompted = (self._marked(asked, prompt=prompt).text for prompt in (False, True))
        except BadRecord:
            try:  # it may insist on a system turn
                probed = self._marked(Conversation([{"role": "system", "content": "Qzs"}, *PROBE.messages]))
            except BadRecord:
                return None
            without = prompted = ""
        prompt = prompted[len(without) :] if prompted.startswith(without) else ""
        return Frame.of(probed, prompt, self._specials.pattern, self._named_tokens.get("eos_token", ""))

    def _drops_role(self, role: str) -> bool:
        turn, user, reply = {"role": role, "content": "Qzr"}, *PROBE.messages[:2]
        call = {"id": "call00001", "type": "function", "function": {"name": "f", "arguments": {}}}
        if role in ("system", "developer", "user"):
            return self._lacks("Qzr", Conversation([turn, reply] if role == "user" else [turn, user, reply]))
        result = turn | {"name": "f", "tool_call_id": call["id"]}
        return self._lacks("Qzr", Conversation([user, reply | {"content": "", "tool_calls": [call]}, result, reply]))

    @functools.cached_property
    def _drops_tools(self) -> bool:
        function = {"name": "Qzt", "description": "", "parameters": {"type": "object", "properties": {}}}
        return self._lacks("Qzt", Conversation(PROBE.messages, [{"type": "function", "function": function}]))

    def _lacks(self, word: str, probe: Conversation) -> bool:
        try:
            return word.lower() not in self._marked(probe).text.lower()
        except BadRecord:  # a template that objects drops nothing silently
            return False


def _check_calls(replies: list[Message], marked: Marked) -> None:
    """Each call's name and first argument must be in the assistant's turns, beyond any mention in their content."""
    calling = [reply for reply in replies if "tool_calls" in reply]
    if not calling:
        return
    turns = [marked.text[turn[0] : turn[1]] for turn in marked.replies or marked.tagged]
    if not turns and any(reply["content"].strip() for reply in replies):
        return  # the mask will be refused, or be empty
    groups = [([reply], turn) for reply, turn in zip(replies, turns, strict=False)]
    for group, text in groups if len(turns) == len(replies) else [(replies, "\n".join(turns))]:
        words = Counter(word for reply in group for call in reply.get("tool_calls", ()) for word in _words(call))
        if not words:
            continue
        for reply in group:
            if (content := reply["content"].strip()) and (at := text.find(content)) >= 0:
                text = text[:at] + "\n" + text[at + len(content) :]
        for word, calls in words.items():
            if max(map(text.count, _spellings(word))) < calls:
                shown = excerpt(word.replace(BREAK, ""))
                raise BadRecord(f"the chat template drops tool calls ({shown} is not in its output); {_OTHER_TEMPLATE}")


def _spellings(word: str) -> set[str]:
    """As it is, and within JSON with and without escapes for all but ASCII."""
    in_json = (json.dumps(word, ensure_ascii=escaped)[1:-1] for escaped in (False, True))
    return {word, *(spelling.replace(_ESCAPED_BREAK, BREAK) for spelling in in_json)}


def _words(call: Any) -> list[str]:
    function = function_of(call)
    arguments = function.get("arguments")
    found = _WORD.search(arguments) if isinstance(arguments, str) else None
    keys = [found[1]] if found else list(arguments)[:1] if isinstance(arguments, dict) else []
    return [function["name"], *(key for key in keys if key.isidentifier())]
