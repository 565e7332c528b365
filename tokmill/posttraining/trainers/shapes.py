"""A dataset's records in groups, by the way that the planner reads them. Their order in the input plays no part."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from tokmill.core.base.fields import Row, plain_name
from tokmill.corpus.schema.columns import Shape, recognise, suggestion
from tokmill.corpus.schema.plan import Plan
from tokmill.corpus.schema.planner import Planner, label_key, label_profile, notes_of
from tokmill.corpus.schema.profile import Classes, Profile
from tokmill.corpus.schema.row_functions import class_name, listed


@dataclass
class Group:
    """The records that are read alike, as the plan of one and the profile of all."""

    plan: Plan
    profile: Profile

    def total(self, fact: str, *parts: str) -> int:
        """Count the values of which a fact holds, in the columns of these parts."""
        return sum(self.profile.columns.get(name, Counter())[fact] for name in self.plan.shape.sources(*parts))


@dataclass
class Shapes:
    """What a first pass finds out about a dataset. Add up all batches before reading any property."""

    named: Mapping[str, str]
    groups: dict[tuple[str, ...], Group] = field(default_factory=dict)  # by `Plan.key`
    notes: Counter[str] = field(default_factory=Counter)
    whole: Profile = field(default_factory=Profile)

    @classmethod
    def of(cls, rows: list[Row], classes: Classes, named: Mapping[str, str]) -> "Shapes":
        plans = list(map(Planner(tuple(named.items())).plan, rows))
        alike: dict[tuple[str, ...], tuple[Plan, list[Row]]] = {}
        for plan, row in zip(plans, rows, strict=True):
            alike.setdefault(plan.key, (plan, []))[1].append(row)
        groups = {key: Group(plan, Profile.of(its_rows, classes)) for key, (plan, its_rows) in alike.items()}
        whole = Profile(columns={name: Counter() for row in rows for name in row})  # in the order of the input
        for group in groups.values():
            whole.add(group.profile)
        return cls(named, groups, notes_of(plans, rows, classes), whole)

    def add(self, other: "Shapes") -> None:
        for key, group in other.groups.items():
            self.groups.setdefault(key, Group(group.plan, Profile())).profile.add(group.profile)
        self.notes.update(other.notes)
        self.whole.add(other.whole)

    @cached_property
    def profile(self) -> Profile:
        """Return the profile of all records, with one column for names that differ only in their spelling."""
        return Profile.sum([self.whole])

    @cached_property
    def shape(self) -> Shape:
        """Return which column plays which part in the dataset as a whole. No record is read by it."""
        return recognise(self.profile, self.named)

    @cached_property
    def planner(self) -> Planner:
        return Planner(tuple(self.named.items())).revised(self.notes)

    def spelled(self, name: str) -> str:
        """Return a column's name as `profile` spells it."""
        names = self.profile.columns
        return name if name in names else next((each for each in names if plain_name(each) == plain_name(name)), name)

    def binary_labels(self, plan: Plan) -> list[str]:
        """Return those of a plan's labels that hold true and false throughout the dataset, the likeliest first."""
        return [name for name in plan.labels if label_key(plan, name) in self._binary]

    def kto_label(self, plan: Plan) -> str | None:
        """Return the column that labels a record for KTO, unless there is none, or two are as likely."""
        names = self.binary_labels(plan)
        return names[0] if names and suggestion(names[0]) not in map(suggestion, names[1:]) else None

    @cached_property
    def _binary(self) -> set[str]:
        labels = label_profile(self.notes)
        return set(filter(labels.is_binary, labels.columns))


def fill_named(rows: list[Row], named: Mapping[str, str], classes: Classes) -> None:
    """Give the rows a column for each nested field that `map` names, and a class's name where a text is to be."""
    for part, name in named.items():
        outer, dot, inner = name.partition(".")
        for row in rows if dot or (name in classes and part != "label") else ():
            if name in row:
                row[name] = class_name(classes.get(name), row[name])
            elif found := [item[inner] for item in listed(row.get(outer)) if isinstance(item, dict) and inner in item]:
                row[name] = found if found[1:] else found[0]
