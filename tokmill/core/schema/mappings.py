"""From a shape to the rows that each TRL trainer takes."""

from dataclasses import dataclass

from tokmill.core.base.fields import Row
from tokmill.core.schema import portable
from tokmill.core.schema.columns import Shape
from tokmill.core.schema.expression import Call, Cell

METHODS = ("SFT", "DPO", "GRPO", "KTO")

_TRAINED = {"prompt", "completion", "chosen", "rejected", "messages", "text"}
_NOT_FOR_REWARDS = _TRAINED | {"completion_ids", "tools"}
_SCALARS = {("text",): "text", ("bool",): "bool", ("int",): "int", ("float",): "float", ("float", "int"): "float"}


@dataclass(frozen=True)
class Mapping:
    rows: Call
    sources: dict[str, list[str]]  # the columns of which each of TRL's is made
    extras: dict[str, Cell]  # what each row holds besides
    kinds: dict[str, str]  # of each written column: text, bool, int, float, turns or rich_turns

    def __call__(self, row: Row) -> list[Row]:
        """One row or two, some of which may not be `usable`."""
        extras = {name: cell(row) for name, cell in self.extras.items()}
        return [new | extras for new in self.rows(row)]

    @property
    def columns(self) -> list[str]:
        """Those that it reads."""
        return list(dict.fromkeys(cell.column for cell in (*self.rows.cells(), *self.extras.values())))

    @property
    def rich(self) -> list[str]:
        """The written columns whose messages are stored as JSON."""
        return [name for name, kind in self.kinds.items() if kind == "rich_turns"]


@dataclass(frozen=True)
class _Exchange:
    """A prompt and its replies, as the arguments of a call."""

    arguments: tuple[Cell | Call, ...]
    sources: list[list[str]]  # of the prompt, then of each reply
    is_chat: bool


def mapping_to(method: str, shape: Shape) -> Mapping | None:
    columns, exchange = shape.columns, _exchange(shape)
    if method == "SFT" and "messages" in columns:
        if not shape.count("messages", "has_reply"):
            return None
        rows = Call(portable.whole, (Call(portable.answered, (_opening(shape, "messages"),)),))
        return _mapping(shape, rows, {"messages": _sources(shape, "system", "messages")}, is_chat=True)
    replies = len(exchange.sources) - 1 if exchange else 0
    if method == "SFT" and not replies:
        return _as_plain_text(shape)
    if exchange is None:
        return None
    arguments, sources = exchange.arguments, exchange.sources
    if method == "GRPO":
        if len(arguments) > 1:  # a reply that is broken is no reason to lose its prompt
            arguments = arguments[:1]
        rows, targets = Call(portable.prompt_only, arguments), {"prompt": sources[0]}
        return _mapping(shape, rows, targets, exchange.is_chat, _for_rewards(shape, sources[0]))
    if method == "SFT":
        rows, targets = Call(portable.completed, arguments), {"prompt": sources[0], "completion": sources[1]}
    elif method == "DPO" and replies == 2:
        rows, targets = (
            Call(portable.paired, arguments),
            dict(zip(("prompt", "chosen", "rejected"), sources, strict=True)),
        )
    elif method == "KTO" and replies == 2:
        both = sources[1] + sources[2]
        rows, targets = Call(portable.unpaired, arguments), {"prompt": sources[0], "completion": both, "label": both}
    elif method == "KTO" and replies == 1 and "label" in columns:
        rows = Call(portable.labelled, (Cell(columns["label"], portable.truth), *arguments))
        targets = {"prompt": sources[0], "completion": sources[1], "label": [columns["label"]]}
    else:
        return None
    return _mapping(shape, rows, targets, exchange.is_chat)


def _exchange(shape: Shape) -> _Exchange | None:
    columns = shape.columns
    if "messages" in columns:
        whole = _sources(shape, "system", "messages")
        sources = [whole, whole[-1:]] if shape.count("messages", "has_reply") else [whole]
        return _Exchange((Call(portable.last_reply, (_opening(shape, "messages"),), spread=True),), sources, True)
    parts = [part for part in ("completion", "chosen", "rejected") if part in columns]
    if "prompt" not in columns and "chosen" not in columns:
        return None
    is_chat = any(map(shape.holds_turns, ("prompt", *parts))) or ("system" in columns and "prompt" in columns)
    replies = tuple(_reply(shape, part, is_chat) for part in parts)
    of_replies = [[columns[part]] for part in parts]
    of_prompt = _sources(shape, *("system",) * is_chat, "prompt", "input", "context")
    prompt = (_opening(shape, "prompt") if is_chat else _prompt_text(shape)) if "prompt" in columns else None
    holds_prompt = shape.holds_turns("chosen") and not shape.profile.mostly(columns["chosen"], "opens_with_reply")
    if prompt is not None and not holds_prompt:
        return _Exchange((prompt, *replies), [of_prompt, *of_replies], is_chat)
    if is_chat:
        split = Call(portable.shared_turns, (prompt or (), *replies), spread=True)
    else:
        split = Call(portable.shared_text, replies, spread=True)
    return _Exchange((split,), [_sources(shape, "chosen", "rejected"), *of_replies], is_chat)


def _prompt_text(shape: Shape) -> Cell | Call:
    cells = tuple(Cell(name, portable.text) for name in _sources(shape, "prompt", "input", "context"))
    return Call(portable.joined, cells) if len(cells) > 1 else cells[0]


def _opening(shape: Shape, part: str) -> Cell | Call:
    """The prompt or the conversation as messages, after the system's."""
    messages: Cell | Call = Cell(shape.columns[part], portable.turns)
    if not shape.holds_turns(part):
        messages = Call(portable.said, ("user", _prompt_text(shape)))
    if "system" in shape.columns:
        return Call(portable.with_system, (Cell(shape.columns["system"], portable.text), messages))
    return messages


def _reply(shape: Shape, part: str, is_chat: bool) -> Cell | Call:
    if shape.holds_turns(part):
        return Cell(shape.columns[part], portable.turns)
    content = Cell(shape.columns[part], portable.text)
    return Call(portable.said, ("assistant", content)) if is_chat else content


def _as_plain_text(shape: Shape) -> Mapping | None:
    if "text" in shape.columns:
        rows = Call(portable.plain, (Cell(shape.columns["text"], portable.text),))
        return _mapping(shape, rows, {"text": _sources(shape, "text")}, is_chat=False)
    # Where an answer is there but in doubt, training on the prompts alone is not what anyone meant.
    in_doubt = shape.doubts.keys() & {"completion", "chosen", "rejected"}
    if "prompt" not in shape.columns or shape.holds_turns("prompt") or in_doubt:
        return None
    sources = {"text": _sources(shape, "prompt", "input", "context")}
    return _mapping(shape, Call(portable.plain, (_prompt_text(shape),)), sources, is_chat=False)


def _for_rewards(shape: Shape, of_prompt: list[str]) -> dict[str, tuple[Cell, str]]:
    """GRPO hands the other columns to the reward functions, so those of plain values stay."""
    profile, used = shape.profile, {*of_prompt, *_sources(shape, "chosen", "rejected", "tools", "prompt")}
    kept = {}
    for name in sorted(profile.columns.keys() - used):
        target = "reference" if name == "completion" and "reference" not in profile.columns else name
        kind = _SCALARS.get(tuple(sorted(profile.kinds(name))))
        if kind and target not in _NOT_FOR_REWARDS:
            kept[target] = Cell(name, portable.text if kind == "text" else portable.optional), kind
    return kept


def _mapping(
    shape: Shape,
    rows: Call,
    sources: dict[str, list[str]],
    is_chat: bool,
    kept: dict[str, tuple[Cell, str]] | None = None,
) -> Mapping:
    is_rich = any(shape.count(part, "rich") for part in _TRAINED)
    kind = "text" if not is_chat else "rich_turns" if is_rich else "turns"
    kinds = {target: "bool" if target == "label" else kind for target in sources}
    extras = {}
    holders = [part for part in ("tools", "prompt", "messages") if shape.count(part, "has_tools") or part == "tools"]
    if is_chat and (holder := _sources(shape, *holders)[:1]):
        extras["tools"], kinds["tools"] = Cell(holder[0], portable.tools), "text"
        sources = sources | {"tools": holder}
    for target, (cell, its_kind) in (kept or {}).items():
        extras[target], kinds[target] = cell, its_kind
    return Mapping(rows, sources, extras, kinds)


def _sources(shape: Shape, *parts: str) -> list[str]:
    return [shape.columns[part] for part in parts if part in shape.columns]
