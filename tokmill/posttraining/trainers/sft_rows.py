"""The planner's examples as rows for TRL's SFT trainer, which takes one set of columns and ignores training flags."""

from collections.abc import Collection

from tokmill.core.base.errors import BadRecord
from tokmill.core.base.fields import Row
from tokmill.corpus.schema.columns import TRAINED
from tokmill.corpus.schema.row_functions import is_usable
from tokmill.posttraining.trainers.shapes import Group


def sft_columns(groups: list[Group], is_chat: bool) -> tuple[tuple[str, ...], list[Group]]:
    """Return the columns to write, and the groups that fit them. Plain text does not fit beside examples."""
    transcripts = {
        at: g.total("transcript", g.plan.form or "") for at, g in enumerate(groups) if "text" in g.plan.sources
    }
    is_mostly_plain = 2 * sum(transcripts.values()) <= sum(group.profile.rows for group in groups)
    if len(transcripts) == len(groups) and is_mostly_plain and not is_chat:
        return ("text",), groups
    groups = [group for at, group in enumerate(groups) if transcripts.get(at, True)]
    pairs = [group for group in groups if "prompt" in group.plan.sources]
    is_muted = any(group.total("muted", *TRAINED, "history") for group in groups)
    by_reply = not is_chat or is_muted or len(pairs) == len(groups) or any(map(_has_untrained_reply, pairs))
    return ("prompt", "completion") if by_reply else ("messages",), groups


def sft_rows(example: Row, columns: Collection[str]) -> list[Row]:
    """Return an example in those columns: as one row, or as a row for each reply that is to be trained on."""
    if not is_usable(example):
        return [dict.fromkeys(columns, "")]
    if "text" in example and "text" not in columns:
        raise BadRecord("the record is plain text, which TRL cannot take beside examples; convert it apart")
    if "text" in columns and "text" not in example:
        raise BadRecord("the text is a transcript, whose user's turns would be trained on as the other texts are")
    prompt, rest = example.get("prompt", []), example.get("completion") or example.get("messages")
    if not isinstance(rest, list):
        return [example]
    if not prompt and not any(message["role"] == "assistant" for message in rest):
        raise BadRecord("the conversation has no assistant turn to train on")
    extras = {name: held for name, held in example.items() if name not in TRAINED}
    if "messages" in columns:
        return [{"messages": prompt + rest} | extras]
    if prompt and not any("weight" in message for message in rest):
        return [example]
    trained = [at for at, message in enumerate(rest) if message["role"] == "assistant" and "weight" not in message]
    return [{"prompt": prompt + rest[:at], "completion": rest[at : at + 1]} | extras for at in trained or [len(rest)]]


def _has_untrained_reply(group: Group) -> bool:
    """Return whether a prompt may hold an assistant's turn, which would be trained if it stood in `messages`."""
    holds_prompt = group.total("turns", "completion") > group.total("opens_with_reply", "completion")
    in_prompt = group.total("has_reply", "prompt") or group.total("transcript", "prompt")
    return bool(holds_prompt or in_prompt or "chosen" in group.plan.shape.columns)
