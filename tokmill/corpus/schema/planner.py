"""The planner: the one way from a dataset's records to examples, for `sft`, `convert` and `inspect`.

Each record is read by its own `Plan`. A few things show only in all records together, such as whether a `label` is
true and false or a scale. So a job adds up the `notes` of its batches, and reads on with the `revised` planner.
"""

import dataclasses
import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter

from tokmill.core.base.errors import BadRecord, excerpt
from tokmill.core.base.fields import Row, plain_name
from tokmill.corpus.schema.plan import Named, Plan
from tokmill.corpus.schema.profile import Classes, Profile, facts_about, sketch
from tokmill.corpus.schema.transcripts import holds_user

Notes = Mapping[str, int]  # counts of records, each under a key that `note` makes


@dataclass(frozen=True)
class Planner:
    named: Named = ()
    keeps_raw: bool = False  # there is no chat template, so `prompt` and `response` keep their bytes
    spare: tuple[str, ...] = ()  # columns that other records leave out, and so stand in for nothing
    scales: tuple[str, ...] = ()  # labels that have false values but are not binary, by `label_key`
    checked: tuple[str, ...] = ()  # labels that are binary but for a few values, which make bad records

    def plan(self, row: Row) -> Plan:
        """Return the record's plan, which is made once for all records with the same columns and kinds of value."""
        return _plan(tuple(row), tuple(map(sketch, row.values())), self.named, self.keeps_raw)

    def example(self, plan: Plan, row: Row, classes: Classes, as_chat: bool) -> Row | str:
        """Return the record's example, or the reason for leaving the record out: "empty" or "undesirable"."""
        if plan.is_blank or not plan.stand_ins.isdisjoint(self.spare):
            return "empty"
        example = plan.example(row, as_chat)
        for name in plan.verdicts:
            key, facts = label_key(plan, name), facts_about(row[name], classes.get(name))
            if key in self.checked and facts and "binary" not in facts:
                raise BadRecord(f"{name!r} must be true or false, not {excerpt(row[name])}")
            if key not in self.scales and "false" in facts:
                return "undesirable"
        return example

    def revised(self, notes: Notes) -> "Planner":
        """Return the planner for a dataset with these notes. It equals this one if it reads all records alike."""
        labels = label_profile(notes, "verdict")
        binary = set(filter(labels.is_binary, labels.columns))
        return dataclasses.replace(
            self,
            spare=tuple(name for name in noted(notes, "stand-in") if note("unused", name) in notes),
            scales=tuple(key for key, facts in labels.columns.items() if key not in binary and facts["false"]),
            checked=tuple(key for key in sorted(binary) if labels.columns[key]["binary"] < labels.filled(key)),
        )

    def unused(self, notes: Notes) -> list[str]:
        """Return the columns that were left out of any example, with the labels that are no true or false."""
        labels = label_profile(notes, "verdict")
        scales = (name for key in labels.columns if not labels.is_binary(key) for name in noted(notes, key))
        return sorted({*noted(notes, "unused"), *scales})

    def label_fault(self, notes: Notes) -> str | None:
        """Return why the labels cannot be followed, if one says that some answers are bad but not which."""
        labels = label_profile(notes, "verdict")
        for key, facts in labels.columns.items():
            if not labels.is_binary(key) and (facts["below"] or (facts["false"] and "label" in dict(self.named))):
                return (
                    f"{key} says that some answers are bad, but is no true or false; filter by it, or pass --map label="
                )
        return None


def are_verbatim(plans: Sequence[Plan], rows: Sequence[Row]) -> bool:
    """Return whether each plan gives its row's `prompt` and `response` unchanged, and so need not be run."""
    prompts, responses = (map(itemgetter(name), rows) for name in ("prompt", "response"))
    return all(plan.is_verbatim for plan in set(plans)) and not any(map(holds_user, prompts, responses))


def notes_of(plans: Sequence[Plan], rows: Sequence[Row], classes: Classes) -> Counter[str]:
    """Count what `Planner.revised` needs to know of some records, given the plan of each."""
    notes, counted = Counter[str](), Counter(plans)
    for plan, count in counted.items():
        keys = [note("unused", name) for name in plan.unused if plan.gives_example and name not in plan.verdicts]
        keys += [note(label_key(plan, name), name) for name in plan.verdicts]
        notes.update(dict.fromkeys([*keys, *(note("stand-in", name) for name in plan.stand_ins)], count))
    for plan, row in zip(plans, rows, strict=True) if any(plan.labels for plan in counted) else ():
        for name in plan.labels:
            topics, facts = ["label", *["verdict"] * (name in plan.verdicts)], facts_about(row[name], classes.get(name))
            notes.update(note(topic, f"{fact} {label_key(plan, name)}") for topic in topics for fact in facts)
    return notes


def note(topic: str, subject: str) -> str:
    return f"{topic}:{subject}"


def noted(notes: Notes, topic: str) -> list[str]:
    """Return the subjects of the notes on a topic, sorted: {'unused:id': 3}, 'unused' -> ['id']."""
    return sorted(key.removeprefix(f"{topic}:") for key in notes if key.startswith(f"{topic}:"))


@functools.lru_cache(1024)
def label_key(plan: Plan, name: str) -> str:
    """Name a label with the reply beside it, as files of different shapes may mean different things by one name."""
    (reply,) = plan.shape.sources("messages", "completion")
    return f"{plain_name(name)!r} beside {plain_name(reply)!r}"


def label_profile(notes: Notes, topic: str = "label") -> Profile:
    """Return a profile with a column for each `label_key`: of all labels, or of each "verdict" on an answer."""
    profile = Profile()
    for subject in noted(notes, topic):
        fact, _, key = subject.partition(" ")
        profile.columns.setdefault(key, Counter())[fact] = notes[note(topic, subject)]
    return profile


@functools.lru_cache(1024)
def _plan(names: tuple[str, ...], sketches: tuple[tuple[str, ...], ...], named: Named, keeps_raw: bool) -> Plan:
    return Plan(dict(zip(names, sketches, strict=True)), dict(named), keeps_raw)
