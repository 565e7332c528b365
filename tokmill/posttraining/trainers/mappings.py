"""From a shape to the rows that each TRL trainer takes."""

import dataclasses
from dataclasses import dataclass

from tokmill.core.base.fields import Row
from tokmill.corpus.schema import chat_turns, row_functions, transcripts
from tokmill.corpus.schema.columns import REPLIES, Shape
from tokmill.corpus.schema.exchange import conversation, exchange, prompt_text, tools_of
from tokmill.corpus.schema.expression import Call, Cell, call, spread
from tokmill.corpus.schema.names import is_about, is_verdict
from tokmill.corpus.schema.profile import Profile
from tokmill.corpus.schema.unused_columns import guarded
from tokmill.corpus.schema.value_kinds import Type

METHODS = ("SFT", "DPO", "GRPO", "KTO")
TRAINED = ("prompt", "completion", "chosen", "rejected", "messages", "text")

_NOT_FOR_REWARDS = {*TRAINED, "completion_ids", "tools"}
_SCALARS = {("text",): "text", ("bool",): "bool", ("int",): "int", ("float",): "float", ("float", "int"): "float"}
_REPLIES_FOR = {"SFT": ("completion", "chosen"), "GRPO": ()}


@dataclass(frozen=True)
class Mapping:
    rows: Call
    sources: dict[str, list[str]]  # the columns of which each of TRL's is made
    extras: dict[str, Cell | Call]  # what each row holds besides
    kinds: dict[str, Type]  # of each written column, which may also be "turns" or "rich_turns"
    used: frozenset[str]  # the columns that decide what is written; it reads others only to see that none is lost

    def __call__(self, row: Row) -> list[Row]:
        """Its rows, some of which may not be `usable`. An undesirable answer gives none for SFT."""
        extras = {name: cell(row) for name, cell in self.extras.items()}
        return [new | extras for new in self.rows(row)]

    @property
    def columns(self) -> list[str]:
        """Those that it reads."""
        return list(dict.fromkeys(cell.column for each in (self.rows, *self.extras.values()) for cell in each.cells()))

    @property
    def is_chat(self) -> bool:
        return self.kinds[next(iter(self.sources))] != "text"

    @property
    def rich(self) -> list[str]:
        """The written columns whose messages are stored as JSON."""
        return [name for name, kind in self.kinds.items() if kind == "rich_turns"]

    def recast(self, *targets: str) -> "Mapping":
        """A mapping of turns to SFT, with `messages`, or else with a `prompt` and a `completion` for each reply."""
        old = [name for name in self.sources if name in TRAINED]
        made_of = list(dict.fromkeys(column for name in old for column in self.sources[name]))
        sources = dict.fromkeys(targets, made_of) | {
            name: each for name, each in self.sources.items() if name not in old
        }
        kinds = dict.fromkeys(targets, self.kinds[old[0]]) | {n: kind for n, kind in self.kinds.items() if n not in old}
        rows = call(row_functions.as_messages if targets == ("messages",) else row_functions.by_reply, self.rows)
        return dataclasses.replace(self, rows=rows, sources=sources, kinds=kinds)


def mapping_to(method: str, shape: Shape, as_chat: bool = False, dataset: Profile | None = None) -> Mapping | None:
    """`as_chat` asks for turns in the place of plain text. `dataset` is the whole of which the shape is a part."""
    found = _rows(method, shape, as_chat)
    if found is None or (method == "SFT" and signed_label(shape)):
        return None
    rows, sources, is_chat = found
    is_muted = any(shape.count(part, "muted") for part in (*TRAINED, "history"))
    if is_muted and method in ("DPO", "KTO"):
        rows = call(row_functions.unmuted, rows)
    if method == "SFT" and shape.has_verdicts:
        rows = call(row_functions.desirable, label_of(shape), rows)

    is_rich = any(shape.count(part, "rich") for part in (*TRAINED, "history"))
    kind = "text" if not is_chat else "rich_turns" if is_rich else "turns"
    kinds: dict[str, Type] = {target: "bool" if target == "label" else kind for target in sources}
    extras: dict[str, Cell | Call] = {}
    if is_chat and (tools := tools_of(shape, chat_turns.tools)):
        extras["tools"], kinds["tools"], sources["tools"] = tools, "text", [cell.column for cell in tools.cells()]
    if is_chat and method != "GRPO" and (name := shape.columns.get(target := "chat_template_kwargs")):
        extras[target], kinds[target], sources[target] = Cell(name, row_functions.template_arguments), "json", [name]
    used = {cell.column for each in (rows, *extras.values()) for cell in each.cells()}
    rows = guarded(rows, shape, used, with_reply=method != "GRPO")
    for target, (cell, its_kind) in (_for_rewards(shape, used, dataset) if method == "GRPO" else {}).items():
        extras[target], kinds[target] = cell, its_kind
        used.add(cell.column)
    mapping = Mapping(rows, sources, extras, kinds, frozenset(used))
    if method == "SFT" and "history" in shape.columns and "completion" in sources:
        mapping = mapping.recast("messages")  # LLaMA-Factory trains on the replies in a history too
    return mapping.recast("prompt", "completion") if method == "SFT" and is_muted else mapping


def label_of(shape: Shape) -> Cell | Call:
    name = shape.columns["label"]
    classes = shape.profile.classes.get(name)
    return call(row_functions.class_name, classes, Cell(name)) if classes else Cell(name)


def signed_label(shape: Shape) -> str | None:
    """A label on a scale that goes below 0: some answers are bad, and nothing says from where on."""
    if "label" in shape.columns or "label" in shape.named or not shape.columns.keys() & {"messages", "completion"}:
        return None
    return next((name for name, counts in shape.profile.columns.items() if counts["below"] and is_verdict(name)), None)


def possible_answers(shape: Shape) -> list[str]:
    """Beside a prompt with no known answer, the columns that could be one."""
    taken = shape.sources("prompt", "input", "context")
    return [
        name
        for name in shape.profile.columns
        if name not in taken and shape.profile.filled(name) and not is_about(name)
    ]


def _rows(method: str, shape: Shape, as_chat: bool) -> tuple[Call, dict[str, list[str]], bool] | None:
    """What makes the rows, the sources of each of their columns, and whether those hold turns."""
    if method == "SFT" and "messages" in shape.columns:
        turns, whole = conversation(shape)
        rows = call(row_functions.whole, call(row_functions.answered, turns))
        return (rows, {"messages": whole}, True) if shape.count("messages", "has_reply") else None
    found = exchange(shape, _REPLIES_FOR.get(method, REPLIES), as_chat)
    replies = len(found.sources) - 1 if found else 0
    if method == "SFT" and not replies:
        return _of_text(shape, as_chat)
    if found is None:
        return None
    arguments, sources = found.arguments, found.sources
    if method == "GRPO":
        rows, targets = call(row_functions.prompt_only, *arguments), {"prompt": sources[0]}
    elif method == "SFT":
        rows, targets = call(row_functions.completed, *arguments), {"prompt": sources[0], "completion": sources[1]}
    elif method == "DPO" and replies == 2:
        rows, targets = (
            call(row_functions.paired, *arguments),
            dict(zip(("prompt", *REPLIES[1:]), sources, strict=True)),
        )
    elif method == "KTO" and replies == 2:
        both = sources[1] + sources[2]
        rows, targets = (
            call(row_functions.unpaired, *arguments),
            {"prompt": sources[0], "completion": both, "label": both},
        )
    elif method == "KTO" and replies == 1 and "label" in shape.columns:
        label = label_of(shape)
        truth = call(row_functions.truth, label) if isinstance(label, Call) else Cell(label.column, row_functions.truth)
        rows = call(row_functions.labelled, truth, *arguments)
        targets = {"prompt": sources[0], "completion": sources[1], "label": shape.sources("label")}
    else:
        return None
    return rows, targets, found.is_chat


def _of_text(shape: Shape, as_chat: bool) -> tuple[Call, dict[str, list[str]], bool] | None:
    content: Cell | Call
    if "text" in shape.columns:
        part, content, sources = "text", Cell(shape.columns["text"], row_functions.text), shape.sources("text")
    elif "prompt" in shape.columns and not shape.holds_turns("prompt") and not possible_answers(shape):
        part, content, sources = "prompt", prompt_text(shape), shape.sources("prompt", "input", "context")
    else:
        return None
    if shape.profile.mostly(shape.columns[part], "transcript"):
        if as_chat:
            turns = call(row_functions.answered, call(transcripts.transcript_turns, content))
            return call(row_functions.whole, turns), {"messages": sources}, True
        rows = call(row_functions.completed, spread(transcripts.last_exchange, content))
        return rows, {"prompt": sources, "completion": sources}, False
    if as_chat or (part == "prompt" and shape.doubts.keys() & set(REPLIES)):
        return None
    checked = call(transcripts.no_transcript, content) if shape.count(part, "transcript") else content
    return call(row_functions.plain, checked), {"text": sources}, False


def _for_rewards(shape: Shape, used: set[str], dataset: Profile | None) -> dict[str, tuple[Cell, Type]]:
    """GRPO hands all other columns to the reward functions."""
    kept: dict[str, tuple[Cell, Type]] = {}
    taken = {*used, *shape.sources("chosen", "rejected", "tools")} - set(shape.sources("completion"))
    for name in sorted(shape.profile.columns.keys() - taken):
        profile = dataset if dataset and name in dataset.columns else shape.profile
        target = "reference" if name == "completion" and "reference" not in profile.columns else name
        kinds = profile.kinds(name)
        if not kinds or target in _NOT_FOR_REWARDS:
            continue
        kind: Type = _SCALARS.get(tuple(sorted(kinds)), "json")
        if set(kinds) <= {"ids", "list", "object"} and not profile.columns[name]["blank"]:
            kind = profile.types[name]
        if kind == "json" or (isinstance(kind, str) and profile.types.get(name)):
            kept[target] = Cell(name, row_functions.as_json), "json"
        else:
            kept[target] = (
                Cell(name, row_functions.optional if kind in ("bool", "int", "float") else row_functions.as_it_is),
                kind,
            )
    return kept
