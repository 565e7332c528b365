"""A conversation as templates expect it, checked so that nothing in it is silently left untrained."""

import json
from typing import Any, NamedTuple

from tokmill.core.base.errors import BadRecord, excerpt
from tokmill.core.base.fields import as_number

Message = dict[str, Any]

_ROLES = ("user", "assistant", "system", "tool", "developer", "function", "ipython")
_REASONING = ("reasoning_content", "thinking", "reasoning")


class Conversation(NamedTuple):
    messages: list[Message]  # each has a role, and text as its content
    tools: list[Any] | None = None
    variables: dict[str, Any] | None = None  # TRL's `chat_template_kwargs`

    @property
    def replies(self) -> list[Message]:
        return [message for message in self.messages if message["role"] == "assistant"]


def conversation(messages: list[Message], tools: list[Any] | None, variables: Any) -> Conversation:
    variables = _decoded(variables, "chat_template_kwargs") or None
    if not isinstance(variables, dict | None):
        raise BadRecord(f"'chat_template_kwargs' must be an object, not {excerpt(variables)}")
    return Conversation([m if len(m) == 2 and m["role"] in _ROLES else _checked(m) for m in messages], tools, variables)


def is_filled(reply: Message) -> bool:
    return bool(reply["content"].strip() or "tool_calls" in reply)


def is_muted(reply: Message) -> bool:
    """OpenAI's way to leave a turn out of the loss."""
    return bool(reply.get("weight") == 0)


def function_of(call: Any) -> Any:
    return call.get("function") or call


def _checked(written: Message) -> Message:
    message = written | {"role": written["role"].strip().lower()}
    if message["role"] not in _ROLES:
        raise BadRecord(f"the role {excerpt(written['role'])} is none of {', '.join(_ROLES)}; rename it")
    calls = _decoded(message.pop("tool_calls", None), "tool_calls")
    if not calls and message.get("function_call"):  # OpenAI's older form
        calls = [{"type": "function", "function": _decoded(message["function_call"], "function_call")}]
    if calls:
        message["tool_calls"] = calls = calls if isinstance(calls, list) else [calls]
        if message["role"] != "assistant":
            raise BadRecord(f"a {message['role']} turn has tool calls, which only the assistant makes")
        for call in calls:
            function = function_of(call) if isinstance(call, dict) else None
            if not isinstance(function, dict) or not isinstance(function.get("name"), str) or not function["name"]:
                raise BadRecord(f"a tool call has no name: {excerpt(call)}")
    if "weight" in message:
        message["weight"] = as_number(message["weight"], "weight")
        if message["weight"] not in (0, 1, None):
            raise BadRecord(f"a turn's 'weight' must be 0 or 1, not {message['weight']}; sample_weight weighs a record")
    # As `transformers` does, for templates differ in the name.
    reasoning = next((message[name] for name in _REASONING if name in message), None)
    return message if reasoning is None else {"thinking": reasoning, **message, "reasoning_content": reasoning}


def _decoded(value: Any, name: str) -> Any:
    try:
        return json.loads(value.strip() or "null") if isinstance(value, str) else value
    except (ValueError, RecursionError):
        raise BadRecord(f"{name!r} has text where JSON is needed: {excerpt(value)}") from None
