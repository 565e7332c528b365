"""A dataset's records, sorted by their shape. Where a record stands in the input plays no part."""

import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from tokmill.core.base.fields import Row, plain_name
from tokmill.corpus.schema.columns import Shape, check_columns, recognise
from tokmill.corpus.schema.names import is_about, suggestion
from tokmill.corpus.schema.profile import Classes, Profile
from tokmill.corpus.schema.value_kinds import sketch

# Each column that may play a part, and whether it is empty, turns or anything else; and each ClassLabel's names.
Form = frozenset[tuple[str, str | tuple[str, ...]]]
Profiles = dict[Form, Profile]

_CORE = ("messages", "prompt", "completion", "chosen", "text")


@dataclass(frozen=True)
class Shapes:
    profile: Profile  # of all the records
    shapes: list[Shape]  # the commonest first
    places: dict[Form, int]
    named: tuple[str, ...]

    def place_of(self, row: Row, classes: Classes) -> int:
        return self.places[form_of(row, classes, self.named)] if self.shapes[1:] else 0


def form_of(row: Row, classes: Classes, named: tuple[str, ...]) -> Form:
    found: list[tuple[str, str | tuple[str, ...]]] = [(name, tuple(names)) for name, names in classes.items()]
    for name, value in row.items():
        key = _key(name, named)
        if key or isinstance(value, list | dict | str):
            kind = (sketch(value) or ("blank",))[0]
            if key or kind == "turns":
                found.append((key or plain_name(name), kind if kind in ("turns", "blank") else "filled"))
    return frozenset(found)


def profiles_of(rows: Iterable[Row], classes: Classes, named: Mapping[str, str]) -> Profiles:
    sorted_rows: dict[Form, list[Row]] = {}
    names = tuple(named.values())
    for row in rows:
        sorted_rows.setdefault(form_of(row, classes, names), []).append(row)
    return {form: Profile.of(held, classes) for form, held in sorted_rows.items()}


def shapes_of(profiles: Profiles, named: Mapping[str, str], whole: Profile | None = None) -> Shapes:
    """Forms that one mapping reads make one shape. `whole` is their sum, if more is known of it."""
    whole = whole or Profile.sum(profiles.values())
    check_columns(whole, named)
    alone = {form: recognise(Profile.sum([profile]), named) for form, profile in profiles.items()}
    groups: list[tuple[Shape, list[Form]]] = []
    for form in sorted(alone, key=lambda form: (*_rank(alone[form]), sorted(map(str, form)))):
        for at, (shape, forms) in enumerate(groups):
            joined = recognise(Profile.sum([shape.profile, alone[form].profile]), named)
            if _belongs(alone[form], shape, joined):
                groups[at] = joined, [*forms, form]
                break
        else:
            groups.append((alone[form], [form]))
    groups.sort(key=lambda group: -group[0].profile.rows)
    shapes = [shape for shape, _ in groups] if groups[1:] else [recognise(whole, named)]
    places = {form: at for at, (_, forms) in enumerate(groups) for form in forms}
    return Shapes(whole, shapes, places, tuple(named.values()))


@functools.lru_cache(4096)
def _key(name: str, named: tuple[str, ...]) -> str | None:
    return plain_name(name) if suggestion(name) or plain_name(name) in map(plain_name, named) else None


def _rank(shape: Shape) -> tuple[int, ...]:
    """Whole records first, so that the others find them."""
    return not _is_whole(shape), -len(shape.named), -len(_filled(shape)), -shape.profile.rows


def _is_whole(shape: Shape) -> bool:
    parts = shape.columns.keys()
    return (
        "messages" in parts or parts >= {"prompt", "completion"} or ("chosen" in parts and "prompt" not in shape.doubts)
    )


def _filled(shape: Shape) -> set[str]:
    return {plain_name(name) for name in shape.profile.columns if shape.profile.filled(name) and not is_about(name)}


def _taken(shape: Shape) -> set[str]:
    return set(map(plain_name, shape.columns.values()))


def _core(shape: Shape) -> dict[str, bool]:
    return {part: shape.holds_turns(part) for part in _CORE if part in shape.columns}


def _belongs(form: Shape, group: Shape, joined: Shape) -> bool:
    """Whether the form's records are the group's, whole or with something missing or broken."""
    if (
        form.profile.classes != group.profile.classes
        or _core(joined) != _core(group)
        or not _taken(joined) >= _taken(group)
    ):
        return False
    if _core(form) == _core(group) and _taken(joined) >= _taken(form):
        return True
    own = set(map(plain_name, form.profile.columns))
    trained = set(map(plain_name, group.sources(*_CORE, "rejected")))
    if not _is_whole(form):
        return _filled(form) <= _filled(group) or (trained <= own and "text" not in form.columns)
    # Its reply is missing, and what would stand in for it is a column that the group leaves out.
    lacks_reply = trained - _filled(form) and (trained <= own or group.named > form.named)
    return bool(lacks_reply) and _filled(form) <= _filled(group)
