"""Find the groups of records, and deal them into buckets of nearly equal size."""

import heapq
from pathlib import Path

import numpy as np

from tokmill.core.base.errors import DataError, some_of, warn
from tokmill.core.base.fields import plain_name
from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Texts
from tokmill.core.base.seeded_hash import draws
from tokmill.core.read.files import InputFile
from tokmill.corpus.folds.bucket_file import ALWAYS_TRAIN, read_buckets
from tokmill.corpus.records.keys import group_hashes

Layouts = dict[tuple[str, ...], int]  # each list of columns that a batch's records have, and the first line with it


class GroupCheck:
    """Stops a run where a file lacks its group's column, as its works would scatter over the buckets."""

    def __init__(self, group: str) -> None:
        self.group = group
        self.is_unambiguous = True  # no source has the column unless it is grouped by it
        self._has_group: dict[str, bool] = {}  # by file
        self._usual: set[str] = set()  # the columns of the records that have the group's
        self._others: dict[str, str] = {}  # those of the other records, each with the fault to name if it is not usual

    def add(self, file: InputFile, own_group: str, grouped: Array, layouts: Layouts) -> None:
        """Note a batch of a file that is grouped by the column `own_group`, which may be another one."""
        if own_group == self.group and len(grouped):
            self._has_group[file.location] = bool(self._has_group.get(file.location) or grouped.any())
        for columns in sorted(layouts, key=layouts.__getitem__):
            has_column = plain_name(self.group.partition(".")[0]) in map(plain_name, columns)
            if own_group != self.group:
                self.is_unambiguous &= not has_column
            elif has_column:
                self._usual.update(map(plain_name, columns))
            else:
                for name in columns:
                    self._others.setdefault(plain_name(name), f"{file.location}:{layouts[columns]}: has {name!r} but")

    def close(self) -> None:
        faults = [f"{file}: has" for file, has_group in self._has_group.items() if not has_group]
        if not any(self._has_group.values()):
            if faults:
                warn(f"no record has a {self.group!r}, so each is a group of its own; --group names another column")
        elif faults := faults or [fault for name, fault in self._others.items() if name not in self._usual]:
            raise DataError(
                f"{faults[0]} no {self.group!r}, unlike the rest of the input, so one work could be in both train and "
                "test. Add that column (a value of its own for a record that stands alone), or pass --group '', "
                "or name the sources that have it: --group SOURCE=COLUMN"
            )


def number_groups(names: Array, named: Array) -> tuple[Array, Array]:
    """Return each record's group, from 0, and each group's hash. A record that is not `named` is its own group."""
    known, numbers = np.unique(names[named], return_inverse=True)
    groups = len(known) - 1 + np.cumsum(~named)
    groups[named] = numbers
    return groups, np.concatenate([known, names[~named]])


def group_names(hashes: Array, named: dict[int, str]) -> list[str]:
    """Name the groups of `number_groups`. A lone record is `#` and its text's hash, plus its earlier copies."""
    lone = hashes[len(named) :].copy()
    order = np.argsort(lone, kind="stable")
    lone[order] += (np.arange(len(lone)) - np.searchsorted(lone[order], lone[order])).astype(np.uint64)
    return [named[key] for key in sorted(named)] + [f"#{key:016x}" for key in lone.tolist()]


def fixed_buckets(path: Path, names: list[str], buckets: int) -> Array:
    """Return the bucket that a file gives each group, as `deal` takes them."""
    given = read_buckets(path)
    if beyond := [bucket for bucket in given.values() if isinstance(bucket, int) and bucket >= buckets]:
        raise DataError(f"{path}: has bucket {max(beyond)}, but there are {buckets} folds, from 0; raise --folds")
    # By hash, which a group keeps when `clean` masks its name.
    theirs, ours = (group_hashes(Texts.of(each)).tolist() for each in (given, names))
    by_hash = {key: buckets if b == ALWAYS_TRAIN else b for key, b in zip(theirs, given.values(), strict=True)}
    present = set(ours)
    absent = [name for name, key in zip(given, theirs, strict=True) if key not in present]
    if len(absent) == len(given):
        raise DataError(f"{path}: names no group of this input; check the file, and --group")
    if absent:
        warn(f"{path}: the input lacks its groups {some_of(absent)}; one that is renamed counts as new")
    return np.array([by_hash.get(key, -1) for key in ours], np.int16)


def deal(sizes: Array, hashes: Array, buckets: int, seed: int, fixed: Array | int = -1) -> Array:
    """Return each group's bucket, from 0. A group of size 0 gets none, which is written as `buckets`.

    A group stays in its `fixed` bucket, unless that is -1.

    Large groups go first, each into the lightest bucket. For that order the seed scales each size by up to a quarter:
    if it only broke ties, it would seldom change a thing.
    """
    drawn = draws(hashes, seed, "folds")
    scaled = sizes * (768 + (drawn % np.uint64(512)).astype(np.int64))
    order = np.lexsort((drawn, -scaled))[: np.count_nonzero(sizes)]
    names = np.argsort(draws(np.arange(buckets, dtype=np.uint64), seed, "buckets"))
    is_new = np.full(len(sizes), fixed) < 0
    dealt = np.where(is_new, buckets, fixed).astype(np.int16)
    filled = np.bincount(dealt, sizes, buckets)
    loads = sorted((int(filled[names[place]]), place) for place in range(buckets))
    for group in order[is_new[order]]:
        load, lightest = loads[0]
        heapq.heapreplace(loads, (load + int(sizes[group]), lightest))
        dealt[group] = names[lightest]
    return dealt
