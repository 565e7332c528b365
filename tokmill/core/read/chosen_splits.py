"""The `splits` setting: which files the user says are train, validation and test."""

from collections.abc import Mapping
from fnmatch import fnmatchcase

from tokmill.core.base.errors import SettingsError, excerpt, some_of
from tokmill.core.base.settings import nested_pairs
from tokmill.core.read.files import stem_of
from tokmill.core.read.split_words import WORDS, Found, without_shard_number

_REST = "*"


def parse_splits(value: object) -> dict[str, list[str]] | None:
    """Parse the setting: 'train=a+b,test=c' -> {'train': ['a', 'b'], 'test': ['c']}, and 'none' -> {}."""
    if value is None:
        return None
    pairs = nested_pairs(value)
    if list(pairs) == [""] and pairs[""].strip().lower() == "none":
        return {}
    chosen: dict[str, list[str]] = {}
    for key, given in pairs.items():
        listed = given if isinstance(given, list) else str(given).split("+")
        names = [str(name).strip() for name in listed]
        if key.lower() not in WORDS or given is None or not all(names) or not names:
            raise SettingsError(
                f"splits must be none, or name what is train, validation and test, as in "
                f"train=train_sft,test=test_sft, not {excerpt(value)}"
            )
        chosen.setdefault(WORDS[key.lower()], []).extend(names)
    return chosen or None


def choose(chosen: dict[str, list[str]], found: Mapping[str, Found | None], where: str) -> dict[str, str]:
    """Return the split of each file that `chosen` names: by its own split, or by a name or pattern in its path."""
    own = own_splits(found)
    splits: dict[str, str] = {}
    for split, wanted in ((split, name) for split, names in chosen.items() for name in names if name != _REST):
        names = own.get(wanted) or [name for name in found if _is_called(name, wanted)]
        if not (names := names or own.get(WORDS.get(wanted, ""), [])):
            has = f"its splits are {some_of(own, 20)}, and " if own else ""
            raise SettingsError(
                f"{where}: has no split, folder or file {wanted!r}; {has}its files are {some_of(found)}"
            )
        for name in names:
            if splits.setdefault(name, split) != split:
                raise SettingsError(f"{where}: splits makes {name} both {splits[name]} and {split}; name it once")
    rest = [split for split, names in chosen.items() if _REST in names]
    if len(rest) > 1:
        raise SettingsError(f"splits gives the rest, *, to both {rest[0]} and {rest[1]}; give it to one")
    return dict.fromkeys(found if rest else (), rest[0] if rest else "") | splits


def own_splits(found: Mapping[str, Found | None]) -> dict[str, list[str]]:
    """Return the files of each split, by the dataset's own name for it."""
    own: dict[str, list[str]] = {}
    for name, each in found.items():
        for split in each.splits if each and (each.is_declared or len(each.splits) == 1) else ():
            own.setdefault(split, []).append(name)
    return own


def _is_called(name: str, wanted: str) -> bool:
    stem, wanted = stem_of(name), wanted.removeprefix("./").rstrip("/")
    forms = (name, stem, without_shard_number(stem))
    steps = {step for form in forms for step in (form, *form.split("/"))}
    return name.startswith(f"{wanted}/") or wanted in steps or any(fnmatchcase(step, wanted) for step in steps)
