"""Whether a TRL trainer takes a dataset as it is, after a mapping, or not at all, and why."""

from dataclasses import dataclass

from tokmill.corpus.schema.columns import REPLIES, Shape
from tokmill.corpus.schema.unused_columns import unknown_texts
from tokmill.posttraining.inspect.survey import Survey
from tokmill.posttraining.trainers.conversion import Conversion, is_tokenized, why_no_mapping
from tokmill.posttraining.trainers.mappings import Mapping
from tokmill.posttraining.trainers.shapes import Shapes

# TRL looks at any one of these to tell conversations from plain text.
_TELLING = ("prompt", "completion", "chosen", "rejected", "messages")


@dataclass(frozen=True)
class Verdict:
    ready: bool
    reason: str
    conversion: Conversion | None = None
    warnings: tuple[str, ...] = ()


def judge(method: str, shapes: Shapes, conversion: Conversion | None, survey: Survey) -> Verdict:
    if conversion is None:
        if method == "SFT" and is_tokenized(shapes.shapes[0]):
            return Verdict(True, "'input_ids' holds token ids, which must be those of your model's tokenizer")
        return Verdict(False, why_no_mapping(method, shapes.shapes[0]))
    outcomes = survey.outcomes[method]
    fault = survey.first_faults.get(method)
    if not outcomes["kept"]:
        empty = f"in each, {' or '.join(conversion.sources)} would be empty"
        empty += ", or the answer is labelled false" * bool(outcomes["undesirable"])
        return Verdict(False, f"no row can be used: {fault or empty}")

    warnings = cautions(conversion)
    if outcomes["empty"]:
        warnings.append(f"{outcomes['empty']:,} row(s) have an empty prompt or answer; a mapping leaves them out")
    if fault:
        warnings.append(f"{outcomes['bad']:,} row(s) cannot be mapped and stop the snippet, the first at {fault}")
    shape, mapping = conversion.mapped[0]
    if shapes.shapes[1:]:
        listed = "; ".join(", ".join(map(repr, each.columns.values())) or "others" for each in shapes.shapes[:5])
        obstacle = f"the records have {len(shapes.shapes)} shapes ({listed}), and TRL takes one"
    else:
        obstacle = _obstacle(method, shape, mapping) or (fault and "some rows are broken") or ""
    return Verdict(not obstacle, obstacle or _as_it_is(method, shape, mapping), conversion, tuple(warnings))


def cautions(conversion: Conversion) -> list[str]:
    """What a user should know before training on the conversion's rows."""
    method, found = conversion.method, []
    labelled = [shape for shape, _ in conversion.mapped if method != "SFT" or shape.has_verdicts]
    false, binary = (sum(shape.count("label", trait) for shape in labelled) for trait in ("false", "binary"))
    if method == "SFT" and false:
        found.append(
            f"{false:,} row(s) are labelled false in {labelled[0].columns['label']!r}. TRL's SFT would learn them too, "
            "so `convert` and `sft` leave them out, unless you pass --map label="
        )
    if method == "KTO" and not any("chosen" in shape.columns for shape in labelled) and false in (0, binary):
        found.append(f"every row is labelled {'false' if false else 'true'}, and KTO learns best from both")
    if method == "SFT" and any(shape.count(part, "muted") for shape, _ in conversion.mapped for part in shape.columns):
        found.append("TRL ignores a turn's training flag, so each reply that is to be trained becomes a row of its own")
    if unknown := sorted({name for shape, each in conversion.mapped for name in unknown_texts(shape, each.used)}):
        found.append(_left_out(unknown))
    return found


def _left_out(names: list[str]) -> str:
    return (
        f"the text in {' and '.join(map(repr, names))} is left out; if it is part of the example, "
        f"name its part, as in --map context={names[0]}"
    )


def _taken(method: str, shape: Shape, mapping: Mapping) -> dict[str, list[str]]:
    """The columns that the trainer would take, each with those that ought to fill it."""
    columns = shape.columns
    if method not in ("DPO", "KTO") or "chosen" not in columns:
        return mapping.sources
    # Both trainers find the prompt that a pair shares, and KTO unpairs it.
    pair = {"chosen": [columns["chosen"]], "rejected": [columns["rejected"]]}
    others = {name: each for name, each in mapping.sources.items() if name not in (*REPLIES, "label")}
    if not columns.keys() & {"prompt", "system", "history"}:
        del others["prompt"]
    return others | pair


def _obstacle(method: str, shape: Shape, mapping: Mapping) -> str | None:
    """What keeps the trainer from doing the right thing with the data as it is."""
    profile, taken = shape.profile, _taken(method, shape, mapping)
    if moved := {name: sources for name, sources in taken.items() if sources != [name]}:
        return ", ".join(f"{name} comes from {' and '.join(map(repr, made))}" for name, made in moved.items())
    kind = "turns" if mapping.is_chat else "text"
    for name in taken:
        if name == "tools":
            continue
        if name == "chat_template_kwargs":
            if profile.columns[name]["object"] < profile.rows:
                return f"{name!r} must be an object in every row, or TRL fails"
            continue
        if profile.nulls(name):
            return f"{name!r} is null or missing in {profile.nulls(name):,} row(s), on which TRL fails"
        if name == "label":
            if profile.kinds(name) not in (["bool"], ["int"]) or profile.columns[name]["blank"]:
                return "'label' must hold true and false as such, not as text"
            if profile.columns[name]["worded"] or profile.columns[name]["respelled"]:
                return "TRL takes any 'label' but 0 for true, which is not what these labels say"
        elif profile.kinds(name) != [kind]:
            return f"TRL needs {'text' if kind == 'text' else 'messages'} throughout, and {name!r} holds other values"
        elif profile.columns[name]["respelled"]:
            return f"{name!r} is not written as TRL reads it: as text, or as a list of roles and contents"
        elif profile.columns[name]["muted"] and method != "GRPO":
            return f"{name!r} has turns that are not to be trained on, and TRL ignores their flags"
    if method == "SFT" and shape.has_verdicts and (shape.count("label", "worded") or shape.count("label", "respelled")):
        return f"the answers that {shape.columns['label']!r} marks as bad must go"
    if unknown := unknown_texts(shape, mapping.used):
        return _left_out(unknown)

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
