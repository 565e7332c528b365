"""Batches of any map-style dataset of dicts: their order, their padding, and their kind of tensor."""

import mmap
import operator
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import numpy as np

from tokmill.core.base.errors import DataError, SettingsError
from tokmill.core.base.kernel import Array
from tokmill.core.base.seeded_hash import draws
from tokmill.core.store.opened import Loader

BLOCK = 4096  # documents or records that a loader's `blocks` gives at a time
IGNORED = -100  # the label that a loss leaves out

Item = Mapping[str, Any]
Tensors = Literal["np", "pt"]

_ROUNDS = 8


def shuffled(places: Array, size: int, seed: int, epoch: int) -> Array:
    """Return the items at `places` in a seeded permutation of `range(size)`.

    A Feistel network, applied again until it lands below `size`. Unlike NumPy's generators it is the same in every
    version, and needs no table: a billion items resume at once.
    """
    half = np.uint64(max(2, ((size - 1).bit_length() + 1) // 2))
    mask = (np.uint64(1) << half) - np.uint64(1)
    result, waiting = places.astype(np.uint64), np.arange(len(places))
    while len(waiting):
        left, right = result[waiting] >> half, result[waiting] & mask
        for turn in range(_ROUNDS):
            left, right = right, left ^ (draws(right, seed, f"batches:{epoch}:{turn}") & mask)
        result[waiting] = (left << half) | right
        waiting = waiting[result[waiting] >= size]
    return result.astype(np.int64)


@dataclass(frozen=True)
class Order:
    """The item indexes of each step that one rank has left in one epoch; also a `batch_sampler` for `DataLoader`."""

    size: int
    batch_size: int
    seed: int = 0
    epoch: int = 0
    rank: int = 0
    world_size: int = 1
    start: int = 0
    shuffle: bool = True
    drop_last: bool = False

    def __post_init__(self) -> None:
        for name, least in (("batch_size", 1), ("world_size", 1), ("seed", 0), ("epoch", 0), ("rank", 0), ("start", 0)):
            check_whole(name, getattr(self, name), least)
        if self.rank >= self.world_size:
            raise SettingsError(f"rank must be below world_size, which is {self.world_size}, not {self.rank}")
        if self.start > self.steps:
            raise SettingsError(
                f"start is {self.start}, and an epoch has {self.steps} steps; use `epoch, start = divmod(step, steps)`"
            )
        self.was_read: mmap.mmap  # one byte, which forked workers share: 1 once a step was read
        vars(self).update(was_read=mmap.mmap(-1, 1))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()

    def __getstate__(self) -> dict[str, Any]:
        from multiprocessing.context import get_spawning_popen

        if get_spawning_popen():  # a worker that is not forked gets a copy, whose reads we would not see
            self.was_read[0] = 1
        return asdict(self)

    @property
    def steps(self) -> int:
        """Return the steps of the whole epoch, which are the same on every rank."""
        a_step = self.batch_size * self.world_size
        return self.size // a_step if self.drop_last else -(-self.size // a_step)

    def __len__(self) -> int:
        return self.steps - self.start

    def __getitem__(self, index: int) -> list[int]:
        first, self.was_read[0] = range(self.start, self.steps)[index] * self.batch_size, 1
        last = min(first + self.batch_size, -(-self.size // self.world_size))
        # Where the items do not divide among the ranks, the epoch's first ones come again.
        places = (np.arange(first, last) * self.world_size + self.rank) % self.size
        indexes: list[int] = (shuffled(places, self.size, self.seed, self.epoch) if self.shuffle else places).tolist()
        return indexes

    def __iter__(self) -> Iterator[list[int]]:
        return (self[index] for index in range(len(self)))


@dataclass(frozen=True)
class Collate:
    """Dict items as one batch. Rows are padded on the right: ids with `pad_id`, labels with -100, the rest with 0."""

    pad_id: int = 0
    return_tensors: Tensors = "np"

    def __call__(self, items: Sequence[Item]) -> dict[str, Any]:
        pads = {"input_ids": self.pad_id, "labels": IGNORED}
        batch = {name: _stacked([np.asarray(item[name]) for item in items], pads.get(name, 0)) for name in items[0]}
        # With a cache, `transformers` does not part a row where its positions start again.
        return as_tensors(batch, self.return_tensors) | ({"use_cache": False} if "position_ids" in batch else {})


@dataclass(frozen=True)
class Batches:
    """One rank's batches. Map-style, so `DataLoader(batches, batch_size=None, num_workers=2)` keeps the order."""

    dataset: "Batched"
    order: Order
    collate: Callable[[Sequence[Item]], dict[str, Any]]
    # By `__iter__` alone: the steps that it has given, and those that its next run skips.
    _taken: int = field(default=0, compare=False)
    _resumed: int = field(default=0, compare=False)

    def __len__(self) -> int:
        return len(self.order)

    def __getitem__(self, index: int) -> dict[str, Any]:
        if self._resumed:
            raise SettingsError(
                "a DataLoader would not go on from the state that was loaded; "
                f"call `batches` with start={self.order.start + self._resumed} instead"
            )
        return self.collate([self.dataset[item] for item in self.order[index]])

    def __iter__(self) -> Iterator[dict[str, Any]]:
        first = self._resumed
        self._count(first)
        for index in range(first, len(self)):
            batch = self[index]
            self._count(index + 1)
            yield batch

    def state_dict(self) -> dict[str, Any]:
        """Return the data, the order and the steps taken. Under a plain `DataLoader`, which reads ahead, refuse."""
        # A `StatefulDataLoader` counts the steps itself, and asks here only so that other data is refused.
        callers = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(None))
        if self.order.was_read[0] and not any(name.startswith("torchdata.") for name in callers):
            raise SettingsError(
                "these batches were read by index, as a DataLoader does, so they do not know your step; save the "
                "state of torchdata's StatefulDataLoader, or save your step and resume with `batches(..., start=step)`"
            )
        return self._identity() | {"taken": self._taken}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next iteration go on where `state` was saved. One from other data or another order is refused."""
        own = self._identity()
        if state.get("data") != own["data"]:
            raise DataError("the state was saved on other data, split or context; open those, or start a new run")
        if others := [f"{name}={state.get(name)}" for name in own if state.get(name) != own[name]]:
            raise SettingsError(f"the state was saved with {', '.join(others)}; call `batches` with that")
        self._count(state["taken"], state["taken"])

    def _identity(self) -> dict[str, Any]:
        order = {name: int(value) for name, value in asdict(self.order).items() if name != "rank"}
        return {"data": self.dataset.fingerprint, **order}

    def _count(self, taken: int, resumed: int = 0) -> None:
        """Set the steps taken, which then account for all that was read."""
        vars(self).update(_taken=taken, _resumed=resumed)
        self.order.was_read[0] = 0


class Batched(Loader):
    """Gives `batches` and `collator` to a dataset that has `__len__`, `__getitem__` and, if it pads, `pad_id`."""

    pad_id: int = 0
    fingerprint: str = ""  # tells its items from any others, for a saved state

    def __len__(self) -> int:
        raise NotImplementedError

    def __getitem__(self, index: int) -> Item:
        raise NotImplementedError

    def collator(self, return_tensors: Tensors = "np") -> Collate:
        """Return a `collate_fn` for `DataLoader`, or a `data_collator` for `Trainer`."""
        return Collate(self.pad_id, return_tensors)

    def batches(
        self,
        batch_size: int,
        *,
        seed: int = 0,
        epoch: int = 0,
        rank: int = 0,
        world_size: int = 1,
        start: int = 0,
        shuffle: bool = True,
        drop_last: bool = False,
        return_tensors: Tensors = "np",
    ) -> Batches:
        """Return one epoch for one rank, from step `start` on. Every rank takes the same number of steps."""
        order = Order(len(self), batch_size, seed, epoch, rank, world_size, start, shuffle, drop_last)
        return Batches(self, order, self.collator(return_tensors))


def as_tensors(arrays: Mapping[str, Array], return_tensors: str) -> dict[str, Any]:
    """Return the arrays as they are for "np", and as torch tensors for "pt": only then is torch imported."""
    if return_tensors == "np":
        return dict(arrays)
    if return_tensors != "pt":
        raise SettingsError(f"return_tensors must be 'np' or 'pt', not {return_tensors!r}")
    try:
        import torch
    except ImportError:
        raise SettingsError("return_tensors='pt' needs torch; install it, or ask for 'np'") from None
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def check_whole(name: str, value: Any, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise SettingsError(f"{name} must be a whole number, {least} or more, not {value!r}")


def checked_index(index: int, size: int) -> int:
    if not -size <= operator.index(index) < size:
        raise IndexError(f"index {index} is not among the {size:,} that there are")
    return int(index) % size


def _stacked(rows: Sequence[Array], pad: int) -> Array:
    if rows[0].ndim == 0:
        return np.stack(rows)
    table = np.full((len(rows), max(map(len, rows))), pad, rows[0].dtype)
    for line, row in zip(table, rows, strict=True):
        line[: len(row)] = row
    return table
