"""A conversation as templates expect it, checked so that nothing in it is silently left untrained."""

import re
from typing import Any, NamedTuple

from tokmill.core.base.errors import BadRecord, excerpt

Message = dict[str, Any]

_KEY = re.compile(r'\s*{\s*"(\w+)"\s*:', re.ASCII)

END_OF_THOUGHT = "</think>"  # of reasoning that is written into the content
REASONING = ("reasoning_content", "thinking", "reasoning")


class Conversation(NamedTuple):
    messages: list[Message]  # each has a role, and text as its content
    tools: list[Any] | None = None
    variables: dict[str, Any] | None = None  # for the template

    def up_to(self, count: int) -> "Conversation":
        return Conversation(self.messages[:count], self.tools, self.variables)


def conversation(messages: list[Message], tools: list[Any] | None, variables: dict[str, Any] | None) -> Conversation:
    """Return a record's conversation, or raise `BadRecord`. `variables` is TRL's `chat_template_kwargs`."""
    if variables and (name := next((name for name in ("messages", "tools") if variables.get(name)), None)):
        raise BadRecord(f"'chat_template_kwargs' has {name!r}, which belongs in a column of its own; move it there")
    return Conversation([m if len(m) == 2 else _checked(m) for m in messages], tools, variables or None)


def is_filled(reply: Message) -> bool:
    return bool(reply["content"].strip() or "tool_calls" in reply)


def is_plain(reply: Message) -> bool:
    """Return whether a reply has neither tool calls nor reasoning."""
    return "tool_calls" not in reply and "reasoning_content" not in reply and END_OF_THOUGHT not in reply["content"]


def is_muted(reply: Message) -> bool:
    """Return whether a reply has the weight 0, which is OpenAI's way to leave it out of the loss."""
    return bool(reply.get("weight") == 0)


def first_key(arguments: Any) -> str | None:
    """Return the name of a call's first argument, if it is a plain word."""
    if isinstance(arguments, str):
        return found[1] if (found := _KEY.match(arguments)) else None
    key = next(iter(arguments), "") if isinstance(arguments, dict) else ""
    return key if key.isidentifier() else None


def function_of(call: dict[str, Any]) -> dict[str, Any]:
    return call.get("function") or call


def _checked(message: Message) -> Message:
    if "tool_calls" in message and message["role"] != "assistant":
        raise BadRecord(f"a {message['role']} turn has tool calls, which only the assistant makes")
    for call in message.get("tool_calls", ()):
        function = function_of(call) if isinstance(call, dict) else None
        if not isinstance(function, dict) or not isinstance(function.get("name"), str) or not function["name"]:
            raise BadRecord(f"a tool call has no name: {excerpt(call)}")
    if message.get("tool_responses"):
        raise BadRecord(
            "a turn has 'tool_responses', which would be trained with it; give each a turn of the role tool"
        )
    # As `transformers` does, for templates differ in the name.
    name = next((name for name in REASONING if name in message), None)
    if name is not None and not isinstance(message[name], str):
        raise BadRecord(f"a turn's {name!r} must be text, not {excerpt(message[name])}")
    return message if name is None else {"thinking": message[name], **message, "reasoning_content": message[name]}
