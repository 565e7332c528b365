"""What a column's name says of it."""

import functools
import re
from collections.abc import Mapping

from tokmill.core.base.errors import SettingsError, suggest

PARTS = (
    *("prompt", "context", "system", "history", "completion", "chosen", "rejected", "messages", "text"),
    *("label", "tools", "media"),
)
MAP_HELP = "PART=COLUMN, such as prompt=query, where a column's name does not tell its part; PART= gives it none"

# A name plays the first part for which it has a word, so `chosen_response` is no completion. Earlier words win.
_WORDS = {
    "rejected": ("rejected", "dispreferred", "nonpreferred", "unpreferred", "loser"),
    "chosen": ("chosen", "preferred", "winner"),
    "system": ("system",),
    "history": ("history",),
    "label": ("label",),
    "completion": ("completion", "response", "output", "answer", "solution", "target"),
    "prompt": ("prompt", "instruction", "question", "input", "problem"),
    "context": ("context",),
    "messages": ("message", "conversation", "dialogue", "dialog", "chat"),
}
_VERDICTS = ("label", "kto tag", "correct", "i correct")  # as `words` gives them
_WHOLE_NAMES = {
    **{"text": "text", "tool": "tools", "function": "functions", "document": "documents"},
    **{"chat template kwarg": "chat_template_kwargs", "parallel tool call": "parallel_tool_calls"},
    **dict.fromkeys(_VERDICTS[1:], "label"),
}
_ONLY_BESIDE = {
    "system": {"system", "prompt", "message", "instruction"},
    "history": {"history", "chat", "conversation", "dialogue", "dialog", "message"},
}
_NEGATIONS = {"non", "not", "less", "dis", "un"}
_WRONG = {"wrong", "incorrect", "bad", "negative", "false", "worse", "worst", "buggy", "distractor", "hallucinated"}
# With one of these, a column tells about a text and is not that text.
_ABOUT = re.compile(
    "id|uid|uuid|idx|index|no|num|number|count|len|length|token|mask|hash|url|path|file|date|time|timestamp"
    "|score|rating|rank|type|kind|category|topic|source|model|name|author|lang|language|format|key|start|end"
)
_MEDIA = re.compile(r"(image|video|audio)( (url|path|file))?")
# Words that are too weak to give a column a part, but say that an example may be incomplete without it.
_COULD_BE = {
    "prompt": {*_WORDS["prompt"], "query"},
    "context": {
        "context",
        "passage",
        "paragraph",
        "article",
        "document",
        "story",
        "schema",
        "table",
        "choice",
        "option",
    },
    "completion": {
        *(*_WORDS["completion"], "reply", "summary", "reasoning", "rationale", "thought", "thinking", "cot"),
        *("explanation", "reflection", "corrected", "critique", "revision"),
    },
}


def check_parts(named: Mapping[str, str]) -> None:
    for part in named:
        if part not in PARTS:
            raise SettingsError(f"map names the unknown part {part!r}; {suggest(part, PARTS)}")


def words(name: str) -> list[str]:
    """Return a name's words in the singular: 'User_Prompts' and 'userPrompt' -> ['user', 'prompt']."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    found = re.findall(r"[^\W\d_]+|\d+", spaced.casefold())
    return [word if word in _NEGATIONS else word.removesuffix("s") for word in found]


def is_about(name: str) -> bool:
    """Return whether a column tells about a text and is not that text, as `question_id` and `source` do."""
    return any(_ABOUT.fullmatch(word) for word in words(name))


def part_named(name: str) -> str | None:
    """Return the part that a column's name suggests: 'User_Prompt' -> 'prompt', and 'colour' -> None."""
    return (suggestion(name) or (None,))[0]


def is_verdict(name: str) -> bool:
    """Return whether a label of this name says that the answer is good. `toxicity_label` does not."""
    return " ".join(words(name)) in _VERDICTS


@functools.lru_cache(4096)
def suggestion(name: str) -> tuple[str, tuple[int, int]] | None:
    """Return the part that a name suggests, and the name's rank among others for that part, where lower wins."""
    held = words(name)
    if whole := _WHOLE_NAMES.get(" ".join(held)):
        return whole, (0, name not in PARTS) if whole != "label" else (1, 1)
    if is_about(name):
        return None
    for part, known in _WORDS.items():
        place = next((at for at, word in enumerate(known) if word in held), None)
        if place is None or not _ONLY_BESIDE.get(part, set(held)).issuperset(held):
            continue
        if _NEGATIONS.intersection(held):
            return ("rejected", (2, place)) if part == "chosen" else None
        if part == "completion" and _WRONG.intersection(held):
            return "rejected", (3, place)
        return part, (0 if name == part else 1 if len(held) == 1 else 2, place)
    return None


@functools.lru_cache(4096)
def could_be(name: str) -> str | None:
    """Return the part of an example that a column could hold, by its name's last word: 'article' -> 'context'."""
    if _MEDIA.fullmatch(" ".join(words(name))):
        return "media"
    part = part_named(name)
    if part in ("system", "history"):
        return part
    held = [word for word in words(name) if len(word) > 1 and word not in ("text", "title", "body", "content")]
    if words(name) == ["text"]:
        return "context"
    if not held or is_about(name) or part in ("chosen", "rejected") or _NEGATIONS.intersection(held):
        return None
    if held[-1] in _WORDS["messages"]:
        return "messages"
    is_weak = part is None and len(held) > 1  # `quality_explanation` is no part of the answer
    return next(
        (part for part, known in _COULD_BE.items() if held[-1] in known and not (is_weak and part == "completion")),
        None,
    )
