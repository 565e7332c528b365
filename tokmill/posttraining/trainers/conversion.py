"""The mappings of all of a dataset's shapes to one trainer, made to give the same columns."""

from dataclasses import dataclass

from tokmill.core.base.errors import BadRecord
from tokmill.core.base.fields import Row
from tokmill.corpus.schema.columns import Shape
from tokmill.corpus.schema.profile import Classes
from tokmill.corpus.schema.value_kinds import Type
from tokmill.posttraining.trainers.mappings import Mapping, mapping_to, possible_answers, signed_label
from tokmill.posttraining.trainers.shapes import Shapes

_NEEDS = {
    "SFT": ("messages, a prompt and a completion, or text", ("messages", "prompt", "completion", "text", "chosen")),
    "DPO": ("a chosen and a rejected answer", ("chosen", "rejected")),
    "GRPO": ("a prompt", ("prompt", "messages")),
    "KTO": (
        "a prompt and a completion with a true or false label, or a chosen and a rejected answer",
        ("label", "completion", "prompt", "chosen", "rejected"),
    ),
}
_LACKING = {"chat_template_kwargs": "{}"}


@dataclass(frozen=True)
class Conversion:
    method: str
    shapes: Shapes
    mappings: list[Mapping | None]  # for each shape
    kinds: dict[str, Type]

    def __call__(self, row: Row, classes: Classes) -> list[Row]:
        place = self.shapes.place_of(row, classes)
        mapping = self.mappings[place]
        if mapping is None:
            shape = self.shapes.shapes[place]
            if "text" in shape.columns and self.method == "SFT":
                raise BadRecord("the record is plain text, which TRL cannot take beside examples; convert it apart")
            raise BadRecord(f"the record is of no use for {self.method}: {why_no_mapping(self.method, shape)}")
        if len(mapping.kinds) == len(self.kinds):
            return mapping(row)
        return [{name: new.get(name, _LACKING.get(name)) for name in self.kinds} for new in mapping(row)]

    @property
    def mapped(self) -> list[tuple[Shape, Mapping]]:
        return [(shape, each) for shape, each in zip(self.shapes.shapes, self.mappings, strict=True) if each]

    @property
    def sources(self) -> dict[str, list[str]]:
        """The columns of which each of TRL's is made, in any shape."""
        found: dict[str, dict[str, None]] = {}
        for _, mapping in self.mapped:
            for target, names in mapping.sources.items():
                found.setdefault(target, {}).update(dict.fromkeys(names))
        return {target: list(names) for target, names in found.items()}

    @property
    def unused(self) -> list[str]:
        found = {
            name
            for shape, each in self.mapped
            for name in shape.profile.columns.keys() - each.used
            if shape.profile.filled(name)
        }
        return sorted(found)


def conversion_to(method: str, shapes: Shapes, as_chat: bool = False) -> Conversion | None:
    mappings = [mapping_to(method, shape, as_chat, shapes.profile) for shape in shapes.shapes]
    if not as_chat and {each.is_chat for each in mappings if each} == {True, False}:
        return conversion_to(method, shapes, True)
    forms = {next(iter(each.sources)) for each in mappings if each}
    if not forms:
        return None
    if forms >= {"text", "prompt"}:
        mappings = [None if each and "text" in each.sources else each for each in mappings]
    if forms >= {"messages", "prompt"}:
        pairs = zip(shapes.shapes, mappings, strict=True)
        by_reply = any(each and "prompt" in each.sources and _has_untrained_reply(shape) for shape, each in pairs)
        targets = ("prompt", "completion") if by_reply else ("messages",)
        mappings = [each.recast(*targets) if each and targets[0] not in each.sources else each for each in mappings]
    kinds: dict[str, Type] = {}
    for mapping in filter(None, mappings):
        kinds |= {name: kind for name, kind in mapping.kinds.items() if kinds.get(name) != "rich_turns"}
    return Conversion(method, shapes, mappings, kinds)


def why_no_mapping(method: str, shape: Shape) -> str:
    needs, parts = _NEEDS[method]
    columns = shape.columns
    if method == "SFT" and (label := signed_label(shape)):
        return f"{label!r} goes below 0 but is no true or false; filter by it, or ignore it with --map label="
    doubts = [shape.doubts[part] for part in parts if part in shape.doubts]
    if method == "SFT" and "messages" in columns:
        doubts = [f"no conversation in {columns['messages']!r} has an assistant turn"]
    elif method == "SFT" and "prompt" in columns and not doubts and (answers := possible_answers(shape)):
        doubts = [f"{' or '.join(map(repr, answers))} could be the answer; name it with --map completion=COLUMN"]
    if is_tokenized(shape):
        doubts.append("'input_ids' is tokenized already, which only SFTTrainer takes, as it is")
    roles = [repr(name) if name == part else f"{name!r} as the {part}" for part, name in columns.items()]
    if not doubts and roles:
        doubts = [f"there is only {', '.join(roles)}"]
    return f"it needs {needs}, and {'; '.join(doubts) or 'no column is named like that'}"


def is_tokenized(shape: Shape) -> bool:
    profile = shape.profile
    return "input_ids" in profile.columns and profile.columns["input_ids"]["ids"] == profile.rows


def _has_untrained_reply(shape: Shape) -> bool:
    """Whether a prompt may hold an assistant's turn, which `messages` would have trained."""
    if "chosen" in shape.columns or shape.count("completion", "turns") > shape.count("completion", "opens_with_reply"):
        return True
    in_prompt = any(shape.count("prompt", trait) for trait in ("has_reply", "transcript"))
    return in_prompt or any(shape.count(part, "muted") for part in shape.columns)
