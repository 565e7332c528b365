"""Which column plays which part: its name suggests one, and its values must agree."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from tokmill.core.base.errors import BadRecord, SettingsError, suggest
from tokmill.core.base.fields import find_column
from tokmill.core.schema.profile import Profile

PARTS = ("prompt", "context", "system", "completion", "chosen", "rejected", "messages", "text", "label", "tools")

# A name plays the first part for which it has a word, so `chosen_response` is no completion. Earlier words win.
_WORDS = {
    "rejected": ("rejected", "dispreferred", "nonpreferred", "unpreferred", "loser"),
    "chosen": ("chosen", "preferred", "winner"),
    "system": ("system",),
    "label": ("label",),
    "completion": ("completion", "response", "output", "answer"),
    "prompt": ("prompt", "instruction", "question", "input"),
    "context": ("context",),
    "messages": ("message", "conversation", "dialogue", "dialog", "chat"),
}
_WHOLE_NAMES = {"text": "text", "tool": "tools"}
_SYSTEM_WORDS = {"system", "prompt", "message", "instruction"}
_NEGATIONS = {"non", "not", "less", "dis", "un"}
# With one of these, a column tells about a text and is not that text.
_ABOUT = re.compile(
    "id|uid|uuid|idx|index|no|num|number|count|len|length|token|mask|hash|url|path|file|date|time|timestamp"
    "|score|rating|rank|type|kind|category|topic|source|model|name|author|lang|language|format|key|start|end"
)
_HOLDS = {"messages": ("turns",), "text": ("text",), "system": ("text",), "context": ("text",)}


@dataclass(frozen=True)
class Shape:
    profile: Profile
    columns: dict[str, str]  # by part. `input` is the column of that name beside an instruction
    doubts: dict[str, str]  # by part, why a column that is named like it is not taken

    def holds_turns(self, part: str) -> bool:
        return part in self.columns and self.profile.kind(self.columns[part]) == "turns"

    def count(self, part: str, trait: str) -> int:
        return self.profile.columns[self.columns[part]][trait] if part in self.columns else 0


def recognise(profile: Profile, named: Mapping[str, str] | None = None) -> Shape:
    """`named` gives parts their columns outright."""
    given = {part: _named_column(profile, part, name) for part, name in (named or {}).items()}
    suggested: dict[str, list[tuple[tuple[int, int], str]]] = {}
    for name in profile.columns:
        if name not in given.values() and (found := _suggestion(name)) and found[0] not in given:
            suggested.setdefault(found[0], []).append((found[1], name))

    columns, doubts = {}, {}
    for part, candidates in suggested.items():
        fitting = sorted((rank, name) for rank, name in candidates if _fits(profile, part, name))
        best = [name for rank, name in fitting if rank == fitting[0][0]]
        if len(best) == 1:
            columns[part] = best[0]
        elif best:
            doubts[part] = f"{' and '.join(map(repr, best))} could each be the {part}"
        else:
            doubts[part] = _misfit(profile, part, candidates[0][1])
    for part in ("chosen", "rejected"):
        if part in columns and len(suggested.get("completion", ())) > 1 and profile.mostly(columns[part], "choice"):
            doubts[part] = f"{columns.pop(part)!r} tells which of several answers is {part}, and is not that answer"
    if "prompt" in columns and "instruction" in _words(columns["prompt"]):
        for _, name in suggested["prompt"]:
            if _words(name) == ["input"] and profile.kind(name) == "text":
                columns["input"] = name
    if given.keys() & {"completion", "messages", "text"}:  # what is named outright beats a pair that is only suggested
        columns = {part: name for part, name in columns.items() if part not in _rivals(given)}
    columns |= given

    unclaimed = [name for name in profile.columns if profile.kind(name) == "turns" and not _suggestion(name)]
    if len(unclaimed) == 1 and not columns.keys() & {"messages", "prompt", "chosen", "text"}:
        columns["messages"] = unclaimed[0]
    return Shape(profile, _settled(profile, columns, doubts), doubts)


def _rivals(given: Mapping[str, str]) -> set[str]:
    if "completion" in given:
        return {"chosen", "rejected"}
    return {"chosen", "rejected", "prompt", "completion", "messages"}


def _settled(profile: Profile, columns: dict[str, str], doubts: dict[str, str]) -> dict[str, str]:
    """Less the parts that mean nothing beside the others."""
    for one, other in (("chosen", "rejected"), ("rejected", "chosen")):
        if one in columns and other not in columns:
            doubts.setdefault(other, f"there is {columns.pop(one)!r}, but no {other} answer beside it")
    reply = columns.get("chosen", columns.get("completion"))
    if "messages" in columns and reply is not None:
        if "prompt" not in columns and not profile.mostly(columns["messages"], "ends_with_reply"):
            columns["prompt"] = columns.pop("messages")
        elif "prompt" in columns or "chosen" in columns:
            del columns["messages"]
    if "messages" in columns:
        columns.pop("prompt", None)
        columns.pop("completion", None)
    if "chosen" in columns:
        columns.pop("completion", None)
    if "prompt" not in columns or profile.kind(columns["prompt"]) != "text":
        columns.pop("context", None)
        columns.pop("input", None)
    return columns


def _named_column(profile: Profile, part: str, name: str) -> str:
    if part not in PARTS:
        raise SettingsError(f"map names the unknown part {part!r}; {suggest(part, PARTS)}")
    try:
        column = find_column(profile.columns, name)
    except BadRecord as fault:
        raise SettingsError(f"map: {fault}") from None
    if column is None:
        raise SettingsError(f"map names no column in {name!r}; there are {', '.join(map(repr, profile.columns))}")
    if not _fits(profile, part, column):
        raise SettingsError(f"map: {_misfit(profile, part, column)}; name another column")
    return column


def _words(name: str) -> list[str]:
    """'User_Prompts' and 'userPrompt' -> ['user', 'prompt']."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    words = re.findall(r"[^\W\d_]+|\d+", spaced.casefold())
    return [word if word in _NEGATIONS else word.removesuffix("s") for word in words]


def _suggestion(name: str) -> tuple[str, tuple[int, int]] | None:
    """The part that a name suggests, and its rank among other names for that part."""
    words = _words(name)
    if len(words) == 1 and words[0] in _WHOLE_NAMES:
        return _WHOLE_NAMES[words[0]], (0, name not in PARTS)
    if any(_ABOUT.fullmatch(word) for word in words):
        return None
    for part, known in _WORDS.items():
        place = next((at for at, word in enumerate(known) if word in words), None)
        if place is None or (part == "system" and not _SYSTEM_WORDS.issuperset(words)):
            continue
        if _NEGATIONS.intersection(words):
            return ("rejected", (2, place)) if part == "chosen" else None
        return part, (0 if name == part else 1 if len(words) == 1 else 2, place)
    return None


def _fits(profile: Profile, part: str, name: str) -> bool:
    if part == "label":
        return profile.is_binary(name)
    if part == "tools":
        return profile.kind(name) in ("text", "list", "object")
    return profile.kind(name) in _HOLDS.get(part, ("text", "turns"))


def _misfit(profile: Profile, part: str, name: str) -> str:
    if part == "label":
        return f"{name!r} holds other values than true and false, or 1 and 0"
    held = {"empty": "no", "turns": "message", "ids": "list"}.get(profile.kind(name), profile.kind(name))
    return f"{name!r} holds {held} values, so it is not the {part}"
