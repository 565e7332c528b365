"""What each trainer needs, and the words for why some records do not have it."""

from tokmill.corpus.schema.columns import Shape
from tokmill.corpus.schema.names import is_about

_NEEDS = {
    "SFT": ("messages, a prompt and a completion, or text", ("messages", "prompt", "completion", "text", "chosen")),
    "DPO": ("a chosen and a rejected answer", ("chosen", "rejected")),
    "GRPO": ("a prompt", ("prompt", "messages")),
    "KTO": (
        "a prompt and a completion with a true or false label, or a chosen and a rejected answer",
        ("label", "completion", "prompt", "chosen", "rejected"),
    ),
}
METHODS = tuple(_NEEDS)


def why_no_mapping(method: str, shape: Shape) -> str:
    """Say what the trainer needs, and what records of this shape have instead."""
    needs, parts = _NEEDS[method]
    doubts = [shape.doubts[part] for part in parts if part in shape.doubts]
    if method == "SFT" and "prompt" in shape.columns and not doubts and (answers := possible_answers(shape)):
        doubts = [f"{' or '.join(map(repr, answers))} could be the answer; name it with --map completion=COLUMN"]
    if is_tokenized(shape):
        doubts.append("'input_ids' is tokenized already, which only SFTTrainer takes, as it is")
    roles = [repr(name) if name == part else f"{name!r} as the {part}" for part, name in shape.columns.items()]
    if not doubts and roles:
        doubts = [f"there is only {', '.join(roles)}"]
    return f"it needs {needs}, and {'; '.join(doubts) or 'no column is named like that'}"


def possible_answers(shape: Shape) -> list[str]:
    """Return the columns that could be the answer to a prompt whose answer is not known."""
    taken, profile = shape.sources("prompt", "input", "context"), shape.profile
    return [name for name in profile.columns if name not in taken and profile.filled(name) and not is_about(name)]


def is_tokenized(shape: Shape) -> bool:
    profile = shape.profile
    return "input_ids" in profile.columns and profile.columns["input_ids"]["ids"] == profile.rows
