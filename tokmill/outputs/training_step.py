"""The documents or records that a training run saw in one step of `batches`."""

from dataclasses import dataclass, fields, replace
from typing import Any

from tokmill.core.base.errors import DataError, SettingsError, printable
from tokmill.core.base.metrics import Metrics
from tokmill.core.base.settings import setting
from tokmill.core.store.batches import Order
from tokmill.posttraining.sft.loader import Supervised
from tokmill.pretraining.loader import Tokens


@dataclass(frozen=True, kw_only=True)
class StepSettings:
    step: int | None = setting(None, "list what this step of `batches` holds, from 0; it may lie epochs ahead", least=0)
    batch_size: int | None = setting(None, "with step: of each rank", least=1)
    context: int | None = setting(None, "with step: as given to Tokens (default: whole documents)", least=1)
    seed: int = setting(0, "with step: as given to `batches`", least=0)
    epoch: int = setting(0, "with step: the epoch from whose start it counts", least=0)
    rank: int | None = setting(None, "with step: one rank (default: all)", least=0)
    world_size: int = setting(1, "with step: the number of ranks", least=1, most=2**20)
    shuffle: bool = setting(True, "with step: as given to `batches`")
    drop_last: bool = setting(False, "with step: as given to `batches`")

    def check_step(self) -> None:
        if self.step is not None and self.batch_size is None:
            raise SettingsError("step needs batch_size, and any other argument that the run gave to `batches`")
        given = [field.name for field in fields(StepSettings) if getattr(self, field.name) != field.default]
        if self.step is None and given:
            raise SettingsError(f"{given[0]} only describes a step; add --step S")


def step_of(data: Tokens | Supervised, asked: StepSettings, step: int) -> Metrics:
    order = Order(
        len(data), asked.batch_size or 1, asked.seed, 0, 0, asked.world_size, 0, asked.shuffle, asked.drop_last
    )
    if not order.steps:
        raise DataError(f"{data.folder}: {data.split} has {len(data):,} item(s), too few for a step; check batch_size")
    epochs, within = divmod(step, order.steps)
    documents = [
        {"rank": rank, "item": item, "index": index, "origin": data.origin(index)}
        for rank in (range(asked.world_size) if asked.rank is None else [asked.rank])
        for item in replace(order, epoch=asked.epoch + epochs, rank=rank)[within]
        for index in _held_by(data, item)
    ]
    return {"step": within, "epoch": asked.epoch + epochs, "documents": documents}


def step_summary(shown: Metrics) -> str:
    lines = [
        f"  rank {each['rank']}, item {each['item']}, --index {each['index']}"
        + (f": {origin_text(each['origin'])}" if each["origin"] else "")
        for each in shown["documents"]
    ]
    return "\n".join([f"{shown['split']}, epoch {shown['epoch']}, step {shown['step']}:", *lines])


def origin_text(origin: dict[str, Any]) -> str:
    id = "" if origin["id"] is None else f", id {origin['id']}"
    return printable(f"{origin['file']}:{origin['row']} (source {origin['source']}{id})")


def _held_by(data: Tokens | Supervised, item: int) -> list[int]:
    if isinstance(data, Supervised):
        return data.records_of(item)
    if data.context is None:
        return [item]
    return list(range(data.document_at(item * data.context), data.document_at((item + 1) * data.context - 1) + 1))
