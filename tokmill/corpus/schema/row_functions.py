"""The functions of which mappings are made. `convert` calls them, and a snippet prints their source.

So they may use only each other, builtins, `json` and `re`, and they refuse a value with ValueError. Those that read
messages are in `portable_turns`, and those for transcripts in `portable_transcripts`.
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
    """Whether a label says that the answer is a good one."""
    word = re.sub(r"(?<=\d)([.,]0*)?(e[-+]?0+)?$", "", str(value).strip().lower())
    good = re.fullmatch(r"true|\+?1|yes|good|desirable|chosen|preferred|accepted|correct|right|pos(itive)?", word)
    bad = re.fullmatch(r"false|0|-1|no|bad|undesirable|rejected|dispreferred|incorrect|wrong|neg(ative)?", word)
    if not (good or bad):
        raise ValueError(f"must be true or false, not {value!r:.60}")
    return bool(good)


def class_name(names: list[str], value: Any) -> Any:
    """A ClassLabel's name. `datasets` stores no label as -1."""
    return dict(enumerate(names)).get(value) if isinstance(value, int) else value


def without_nulls(value: Any) -> Any:
    """A table gives each object the keys of all the others, as nulls."""
    if isinstance(value, dict):
        return {key: without_nulls(held) for key, held in value.items() if held is not None}
    return [without_nulls(held) for held in value] if isinstance(value, list) else value


def as_json(value: Any) -> str | None:
    return None if value is None or value != value else json.dumps(value, ensure_ascii=False, default=str)


def as_it_is(value: Any) -> Any:
    return None if value != value else value.decode() if isinstance(value, bytes) else value


def template_arguments(value: Any) -> str | None:
    """`chat_template_kwargs` as JSON. TRL fails on a null there."""
    value = decoded(optional(value)) or {}
    if not isinstance(value, dict):
        raise ValueError(f"must be an object, not {value!r:.60}")
    return as_json(without_nulls(value))


def decoded(value: Any) -> Any:
    """A value that may be written as JSON text."""
    try:
        return json.loads(value.strip() or "null") if isinstance(value, str) else value
    except (ValueError, RecursionError):
        raise ValueError(f"has text where JSON is needed: {value!r:.60}") from None


def said(role: str, content: str) -> Turns:
    return [{"role": role, "content": content}] if content else []


def with_system(system: str, messages: Turns) -> Turns:
    return said("system", system) + messages if messages and messages[0]["role"] != "system" else messages


def preceded(system: str, earlier: Turns, prompt: Turns) -> Turns:
    """The prompt after the system's turn and the earlier turns."""
    at = int(bool(prompt) and prompt[0]["role"] == "system")
    return with_system(system, prompt[:at] + earlier + prompt[at:] if prompt else [])


def opened(system: str, earlier: Turns, prompt: Turns, *replies: Turns) -> tuple[Turns, ...]:
    return preceded(system, earlier, prompt), *replies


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


def shared_turns(system: str, prompt: Turns, *replies: Turns) -> tuple[Turns, ...]:
    """The prompt and the replies, where the replies may be whole conversations that hold the prompt."""
    if not any(reply and reply[0]["role"] in ("system", "developer", "user") for reply in replies):
        return with_system(system, prompt), *replies
    if not all(replies):
        return [], *replies
    at = 0
    while at < min(map(len, replies)) - 1 and replies[0][at] == replies[-1][at]:
        at += 1
    if replies[0] == replies[-1]:
        at = min(at, len(last_reply(replies[0])[0]))
    if any(reply[at]["role"] != "assistant" for reply in replies):
        raise ValueError("the conversations have no assistant's reply that is the first thing in which they differ")
    start = replies[0][:at]
    systems = [message for message in (*start[:1], *prompt[:1]) if message["role"] == "system"][:1]
    earlier = [message for message in prompt if message["role"] != "system"]
    start = start[bool(start) and start[0]["role"] == "system" :]
    kept = next(count for count in range(len(earlier) + 1) if is_within(earlier[count:], start))
    if kept and start and earlier[kept - 1]["role"] != "assistant":
        raise ValueError("the prompt is not in the conversation that holds the reply; to leave it out, --map prompt=")
    return with_system(system, systems + earlier[:kept] + start), *(reply[at:] for reply in replies)


def texts_in(value: Any) -> list[str]:
    """Each text within a value, but for roles, with its spaces made alike."""
    if isinstance(value, dict):
        value = [held for key, held in value.items() if key not in ("role", "from", "type", "weight", "loss_weight")]
    if isinstance(value, list):
        return [each for held in value for each in texts_in(held)]
    return [] if optional(value) is None else [" ".join(str(as_it_is(value)).split())]


def is_within(value: Any, example: Any) -> bool:
    held = " ".join(texts_in(example))
    return all(each in held for each in texts_in(value))


def nothing_lost(rows: Rows, value: Any, fault: str) -> Rows:
    """The rows, if they hold the texts of a column that no part takes."""
    if any(usable(row) for row in rows) and not is_within(value, rows):
        raise ValueError(fault)
    return rows


def desirable(label: Any, rows: Rows) -> Rows:
    """No rows, if the label says that the answer is a bad one."""
    return rows if optional(label) is None or truth(label) else []


def unmuted(rows: Rows) -> Rows:
    replies = [row[name] for row in rows for name in ("completion", "chosen", "rejected") if name in row]
    if any("weight" in message for reply in replies for message in reply):
        raise ValueError("the reply is marked as not to be trained on, which this trainer would ignore")
    return rows


def by_reply(rows: Rows) -> Rows:
    """A prompt and a completion for each trained reply, which is how TRL can be kept from training on the others."""
    (row,) = rows
    prompt, rest = row.get("prompt", []), row.get("completion") or row.get("messages") or []
    if "prompt" in row and not (prompt and any("weight" in message for message in rest)):
        return rows
    trained = [at for at, message in enumerate(rest) if message["role"] == "assistant" and "weight" not in message]
    return [{"prompt": prompt + rest[:at], "completion": rest[at : at + 1]} for at in trained or [len(rest)]]


def as_messages(rows: Rows) -> Rows:
    return [{"messages": row["prompt"] + row["completion"] if usable(row) else []} for row in rows]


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
