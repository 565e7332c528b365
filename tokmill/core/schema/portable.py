"""The functions of which mappings are made. `convert` calls them, and a snippet prints their source.

So they may use only each other, builtins, `json` and `re`, and they refuse a value with ValueError.
"""

import json
import re
from typing import Any

Turns = list[dict[str, Any]]
Rows = list[dict[str, Any]]


def text(value: Any) -> str:
    if value is None or value != value:  # NaN is how pandas writes a missing text
        return ""
    if not isinstance(value, str | bytes):
        raise ValueError(f"must be text, not {type(value).__name__} {value!r:.60}")
    return value if isinstance(value, str) else value.decode()


def optional(value: Any) -> Any:
    return None if value in ("", []) or value != value else value


def joined(*parts: str) -> str:
    return "\n\n".join(part for part in parts if part)


def truth(value: Any) -> bool:
    word = str(value).strip().lower()
    if word not in ("true", "1", "1.0", "false", "0", "0.0"):
        raise ValueError(f"must be true or false, not {value!r:.60}")
    return word in ("true", "1", "1.0")


def decoded(value: Any) -> Any:
    """A value that may be written as JSON text."""
    try:
        return json.loads(value.strip() or "null") if isinstance(value, str) else value
    except (ValueError, RecursionError):
        raise ValueError(f"has text where JSON is needed: {value!r:.60}") from None


def turns(value: Any) -> Turns:
    """Messages, from a list of them, a lone one, or a request that holds them."""
    value = decoded(value)
    if isinstance(value, dict):
        value = value.get("messages", [value])
    if not isinstance(value, list | None):
        raise ValueError(f"must be a list of messages, not {value!r:.60}")
    return [turn(decoded(message)) for message in value or []]


def turn(message: Any) -> dict[str, Any]:
    """A message with a role and text content, also from ShareGPT's `from` and `value`."""
    fields = {key: held for key, held in message.items() if held is not None} if isinstance(message, dict) else {}
    is_sharegpt = "role" not in fields
    role = fields.pop("from" if is_sharegpt else "role", None)
    content = fields.pop("value" if is_sharegpt else "content", "")
    if not isinstance(role, str):
        raise ValueError(f"has a message with no role: {message!r:.60}")
    if isinstance(content, list):
        if not all(isinstance(part, dict) and part.get("type") == "text" for part in content):
            raise ValueError("has a message with a part that is not text, such as an image")
        content = "".join(text(part.get("text")) for part in content)
    if role == "function_call":
        calls = decoded(content)
        calls = calls if isinstance(calls, list) else [calls]
        if not all(isinstance(call, dict) and "name" in call for call in calls):
            raise ValueError(f"has a function_call with no name: {content!r:.60}")
        calls = [{"type": "function", "function": call} for call in calls]
        return {"role": "assistant", "content": "", "tool_calls": calls}
    role = {"human": "user", "gpt": "assistant", "observation": "tool"}.get(role, role)
    if is_sharegpt and role not in ("system", "user", "assistant", "tool"):
        raise ValueError(f"has a turn from {role!r:.40}, not human, gpt, system, function_call or observation")
    others = {} if is_sharegpt else dict(sorted(fields.items()))
    return {"role": role, "content": text(content), **others}


def tools(value: Any) -> str | None:
    """Tool schemas as one JSON text, which TRL takes, and which keeps each schema's own keys."""
    value = decoded(value)
    if isinstance(value, dict) and "messages" in value:
        value = decoded(value.get("tools"))
    schemas = [decoded(schema) for schema in value] if isinstance(value, list) else [value] if value else []
    if not all(isinstance(schema, dict) for schema in schemas):
        raise ValueError(f"must be a list of tool schemas, not {value!r:.60}")
    return json.dumps(schemas, ensure_ascii=False, default=str) if schemas else None


def said(role: str, content: str) -> Turns:
    return [{"role": role, "content": content}] if content else []


def with_system(system: str, messages: Turns) -> Turns:
    return said("system", system) + messages if messages and messages[0]["role"] != "system" else messages


def answered(messages: Turns) -> Turns:
    if messages and not any(message["role"] == "assistant" for message in messages):
        raise ValueError("the conversation has no assistant turn to train on")
    return messages


def last_reply(messages: Turns) -> tuple[Turns, Turns]:
    """What comes before the assistant's last turn, and that turn."""
    replies = [at for at, message in enumerate(messages) if message["role"] == "assistant"]
    at = replies[-1] if replies else len(messages)
    return messages[:at], messages[at : at + 1]


def shared_text(chosen: str, rejected: str) -> tuple[str, str, str]:
    """The start that both share, up to its last `Assistant:` or else its last whole word, and the two ends."""
    differ = (at for at, (one, other) in enumerate(zip(chosen, rejected, strict=False)) if one != other)
    start = chosen[: next(differ, min(len(chosen), len(rejected)))]
    found = re.match(r"(?s).*\nAssistant:", start) or re.match(r"(?s).*\S(?=\s)", start)
    at = found.end() if found else 0 if start.isascii() else len(start)
    return chosen[:at], chosen[at:], rejected[at:]


def shared_turns(prompt: Turns, chosen: Turns, rejected: Turns) -> tuple[Turns, Turns, Turns]:
    """The prompt and two replies, where the replies may be whole conversations that hold the prompt."""
    if not chosen or not rejected or chosen[0]["role"] == "assistant":
        return prompt, chosen, rejected
    at = 0
    while at < min(len(chosen), len(rejected)) - 1 and chosen[at] == rejected[at]:
        at += 1
    if chosen[at]["role"] != "assistant" or rejected[at]["role"] != "assistant":
        raise ValueError("the chosen and the rejected conversation differ before the assistant's reply")
    return chosen[:at], chosen[at:], rejected[at:]


def whole(messages: Turns) -> Rows:
    return [{"messages": messages}]


def plain(content: str) -> Rows:
    return [{"text": content}]


def prompt_only(prompt: Any, *_: Any) -> Rows:
    return [{"prompt": prompt}]


def completed(prompt: Any, completion: Any, *_: Any) -> Rows:
    return [{"prompt": prompt, "completion": completion}]


def paired(prompt: Any, chosen: Any, rejected: Any) -> Rows:
    return [{"prompt": prompt, "chosen": chosen, "rejected": rejected}]


def labelled(label: bool, prompt: Any, completion: Any) -> Rows:
    return [{"prompt": prompt, "completion": completion, "label": label}]


def unpaired(prompt: Any, chosen: Any, rejected: Any) -> Rows:
    return labelled(True, prompt, chosen) + labelled(False, prompt, rejected)


def each_as_json(messages: Turns) -> list[str]:
    """Messages with tool calls differ in their keys, so no one Arrow struct holds them unchanged."""
    return [json.dumps(message, ensure_ascii=False, default=str) for message in messages]


def usable(row: dict[str, Any]) -> bool:
    """Whether none of the fields that TRL trains on is empty."""
    return all(row.get(name, True) for name in ("messages", "text", "prompt", "completion", "chosen", "rejected"))
