"""Whether a TRL trainer takes a dataset as it is, after a mapping, or not at all, and why."""

from dataclasses import dataclass

from tokmill.core.schema.columns import Shape
from tokmill.core.schema.mappings import Mapping
from tokmill.posttraining.inspect.survey import Survey

_NEEDS = {
    "SFT": ("messages, a prompt and a completion, or text", ("messages", "prompt", "completion", "text", "chosen")),
    "DPO": ("a chosen and a rejected answer", ("chosen", "rejected")),
    "GRPO": ("a prompt", ("prompt", "messages")),
    "KTO": (
        "a prompt and a completion with a true or false label, or a chosen and a rejected answer",
        ("label", "completion", "prompt", "chosen", "rejected"),
    ),
}
# TRL looks at any one of these to tell conversations from plain text.
_TELLING = ("prompt", "completion", "chosen", "rejected", "messages")


@dataclass(frozen=True)
class Verdict:
    ready: bool
    reason: str
    mapping: Mapping | None = None
    warnings: tuple[str, ...] = ()


def judge(method: str, shape: Shape, mapping: Mapping | None, survey: Survey) -> Verdict:
    if mapping is None:
        if method == "SFT" and _is_tokenized(shape):
            return Verdict(True, "'input_ids' holds token ids, which must be those of your model's tokenizer")
        return Verdict(False, why_no_mapping(method, shape))
    outcomes = survey.outcomes[method]
    fault = survey.first_faults.get(method)
    if not outcomes["kept"]:
        empty = f"in each, {' or '.join(mapping.sources)} would be empty"
        return Verdict(False, f"no row can be used: {fault or empty}")

    warnings = label_warnings(method, shape)
    if outcomes["empty"]:
        warnings.append(f"{outcomes['empty']:,} row(s) have an empty prompt or answer; a mapping leaves them out")
    if fault:
        warnings.append(f"{outcomes['bad']:,} row(s) cannot be mapped and stop the snippet, the first at {fault}")
    obstacle = _obstacle(method, shape, mapping) or (fault and "some rows are broken")
    return Verdict(not obstacle, obstacle or _as_it_is(method, shape, mapping), mapping, tuple(warnings))


def why_no_mapping(method: str, shape: Shape) -> str:
    needs, parts = _NEEDS[method]
    doubts = [shape.doubts[part] for part in parts if part in shape.doubts]
    if method == "SFT" and "messages" in shape.columns:
        doubts = [f"no conversation in {shape.columns['messages']!r} has an assistant turn"]
    if _is_tokenized(shape):
        doubts.append("'input_ids' is tokenized already, which only SFTTrainer takes, as it is")
    roles = [repr(name) if name == part else f"{name!r} as the {part}" for part, name in shape.columns.items()]
    if not doubts and roles:
        doubts = [f"there is only {', '.join(roles)}"]
    return f"it needs {needs}, and {'; '.join(doubts) or 'no column is named like that'}"


def label_warnings(method: str, shape: Shape) -> list[str]:
    undesirable = shape.count("label", "false")
    if method == "SFT" and undesirable and shape.columns.keys() & {"messages", "completion"}:
        label = shape.columns["label"]
        return [f"{undesirable:,} row(s) are labelled false in {label!r}, and SFT learns them too; filter them out"]
    if method == "KTO" and "chosen" not in shape.columns and undesirable in (0, shape.count("label", "binary")):
        return [f"every row is labelled {'false' if undesirable else 'true'}, and KTO learns best from both"]
    return []


def _is_tokenized(shape: Shape) -> bool:
    profile = shape.profile
    return "input_ids" in profile.columns and profile.columns["input_ids"]["ids"] == profile.rows


def _taken(method: str, shape: Shape, mapping: Mapping) -> dict[str, list[str]]:
    """The columns that the trainer would take, each with those that ought to fill it."""
    columns = shape.columns
    if method not in ("DPO", "KTO") or "chosen" not in columns:
        return mapping.sources
    # Both trainers find the prompt that a pair shares, and KTO unpairs it.
    pair = {"chosen": [columns["chosen"]], "rejected": [columns["rejected"]]}
    others = {name: sources for name, sources in mapping.sources.items() if name in ("prompt", "tools")}
    if "prompt" not in columns:
        del others["prompt"]
    return others | pair


def _obstacle(method: str, shape: Shape, mapping: Mapping) -> str | None:
    """What keeps the trainer from doing the right thing with the data as it is."""
    profile, taken = shape.profile, _taken(method, shape, mapping)
    if moved := {name: sources for name, sources in taken.items() if sources != [name]}:
        return ", ".join(f"{name} comes from {' and '.join(map(repr, made))}" for name, made in moved.items())
    kind = "text" if mapping.kinds.get("prompt", mapping.kinds.get("text")) == "text" else "turns"
    for name in taken:
        if name == "tools":
            continue
        if profile.nulls(name):
            return f"{name!r} is null or missing in {profile.nulls(name):,} row(s), on which TRL fails"
        if name == "label":
            if profile.kinds(name) not in (["bool"], ["int"]) or profile.columns[name]["blank"]:
                return "'label' must hold true and false as such, not as text"
        elif profile.kinds(name) != [kind]:
            return f"TRL needs {'text' if kind == 'text' else 'messages'} throughout, and {name!r} holds other values"
        elif profile.columns[name]["respelled"]:
            return f"{name!r} is not written as TRL reads it: as text, or as a list of roles and contents"

    misleading = {
        "SFT": ("input_ids", "prompt", "chosen", "rejected", *("text",) * (kind == "text")),
        "GRPO": ("chosen", "rejected"),
    }.get(method, ("prompt",))
    for name in profile.columns:
        is_other_kind = name in _TELLING and profile.kind(name) != kind
        if name not in taken and (name in misleading or is_other_kind):
            return f"{name!r} must go, as it stands beside {' and '.join(map(repr, taken))}"
    return None


def _as_it_is(method: str, shape: Shape, mapping: Mapping) -> str:
    taken = _taken(method, shape, mapping)
    reason = f"TRL takes {', '.join(map(repr, taken))} unchanged"
    if "chosen" in taken and "prompt" not in taken:
        reason += ", with their shared start as the prompt"
    return reason + (", and unpairs them" if "chosen" in taken and method == "KTO" else "")
