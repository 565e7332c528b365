"""Each file's split, from what the dataset and the user say. What could put test data in train is a doubt."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from tokmill.core.base.errors import some_of
from tokmill.core.read.chosen_splits import choose, own_splits, parse_splits
from tokmill.core.read.files import SPLITS
from tokmill.core.read.settings import ReadSettings
from tokmill.core.read.split_words import SEPARATORS, Found, hub_splits, role_of
from tokmill.core.read.walk import folders_above

_ALL_TRAIN = "--splits none makes all of it train"


@dataclass
class Assignment:
    splits: dict[str, str | None] = field(default_factory=dict)  # of each file to read; None where it is in doubt
    doubts: list[str] = field(default_factory=list)  # errors, for a job that keeps splits apart
    notes: list[str] = field(default_factory=list)  # warnings, for such a job


def assign(found: Mapping[str, Found | None], settings: ReadSettings) -> Assignment:
    chosen = parse_splits(settings.splits)
    if chosen == {} or (chosen is None and len(found) == 1):
        return Assignment(dict.fromkeys(found, "train"))
    if chosen is None:
        return _as_found(found, settings)
    splits = choose(chosen, found, settings.input)
    others = {name: each for name, each in found.items() if name not in splits}
    if "train" not in chosen:  # it is what it would be without the others
        roles = {name: set(map(role_of, each.splits)) if each else {"train"} for name, each in others.items()}
        others = {name: each for name, each in others.items() if roles[name].isdisjoint(chosen)}
    elif {name for names in chosen.values() for name in names} <= own_splits(found).keys():
        touched = set(map(_top_folder, splits))  # a choice among one source's splits leaves other sources alone
        others = {name: each for name, each in others.items() if _top_folder(name) not in touched}
    else:
        others = {}
    assignment = _as_found(others, settings)
    assignment.splits |= splits
    return assignment


def _as_found(found: Mapping[str, Found | None], settings: ReadSettings) -> Assignment:
    result, where = Assignment(), settings.input
    named = {name: each for name, each in found.items() if each}
    unnamed = [name for name in found if name not in named]
    has_train = any(role_of(split) == "train" for each in named.values() for split in each.splits)
    sources = [name for name, each in named.items() if each.is_bare and not each.family and "/" in name]
    if sources and unnamed and not has_train and settings.reads_documents:
        folders = some_of(dict.fromkeys(map(_top_folder, sources)))
        result.notes.append(
            f"{where}: has no train split, so {folders} is taken as one more source and is trained on; "
            f"--splits test={_top_folder(sources[0])} holds it out"
        )
        result.splits |= dict.fromkeys(sources, "train")
        named = {name: each for name, each in named.items() if name not in result.splits}
    _place_named(named, result, where)
    _place_unnamed(unnamed, named, has_train, result, where)
    if not named and len(own := hub_splits(unnamed)) > 1:
        result.notes.append(f"{where}: its splits {some_of(own, 20)} are all read as train; --splits can choose")
    if len(folds := {fold[0] for name in named if (fold := re.match(r"fold_\d+/", name))}) > 1:
        result.doubts.append(f"{where}: what one fold holds out, the others train on; name one, such as {min(folds)}")
    return result


def _place_named(named: Mapping[str, Found], result: Assignment, where: str) -> None:
    datasets: dict[str, dict[str, Found]] = defaultdict(dict)
    for name, each in named.items():
        result.splits[name] = each.splits[0] if len(each.splits) == 1 else None
        if each.is_declared:
            datasets[each.family][name] = each
        elif len(each.splits) > 1:
            result.doubts.append(
                f"{where}: {name} is named for both {' and '.join(each.splits)}; say which it is, as with "
                f"--splits '{each.splits[0]}={name}'. {_ALL_TRAIN}"
            )
    for files in datasets.values():
        roles = {split: role_of(split) for split in own_splits(files)}
        if len(roles) == 1:
            roles = {split: role or "train" for split, role in roles.items()}
        is_clear = len(set(roles.values()) - {None}) == len(roles) and all(len(f.splits) == 1 for f in files.values())
        result.splits |= {name: roles[each.splits[0]] if is_clear else None for name, each in files.items()}
        if not is_clear:
            result.doubts.append(
                f"{where}: has the splits {some_of(roles, 40)}; choose among them, as with --splits {_example(roles)} "
                f"(+ joins several). {_ALL_TRAIN}"
            )


def _place_unnamed(
    unnamed: list[str], named: Mapping[str, Found], has_train: bool, result: Assignment, where: str
) -> None:
    """A source with no splits is train. A file that stands among the splits of one could be any of them."""
    held = [name for name in named if result.splits[name] != "train"]
    families = {each.family: name for name, each in named.items() if held or each.is_bare or each.is_declared}
    sources = set(map(_top_folder, named)) if held else set()
    unsure = []
    for name in unnamed:
        starts = [*folders_above(name), *(name[:at] for at, sign in enumerate(name) if sign in SEPARATORS)]
        kin = next((families[start] for start in starts if start in families), None)
        result.splits[name] = None if kin else "train"
        if kin:
            result.doubts.append(
                f"{where.rstrip('/')}/{name}: cannot tell its split, while {kin} is {named[kin].splits[0]}; name it "
                f"train, validation or test, or say which it is: --splits 'train=*,test=PATTERN'. {_ALL_TRAIN}"
            )
        elif held and (not has_train or "/" not in name or _top_folder(name) in sources or "data/" in families):
            unsure.append(name)
    if unsure:
        result.notes.append(
            f"{where}: no split is named for {some_of(unsure, 3)}, which is read as train, while {some_of(held, 3)} "
            f"is held out by its name; --splits can say otherwise, and {_ALL_TRAIN}"
        )


def _example(roles: Mapping[str, str | None]) -> str:
    first = {role: next((own for own in sorted(roles, key=len) if roles[own] == role), None) for role in SPLITS}
    first["train"] = first["train"] or next(iter(roles))
    return ",".join(f"{role}={own}" for role, own in first.items() if own)


def _top_folder(name: str) -> str:
    return name[: name.find("/") + 1]
