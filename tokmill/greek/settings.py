"""The settings of `planes`."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from tokmill.core.base.errors import SettingsError
from tokmill.core.base.settings import out_setting, setting
from tokmill.core.read.settings import ReadSettings


class Tier(NamedTuple):
    name: str
    folder: str
    clean: float


@dataclass(frozen=True, kw_only=True)
class Settings(ReadSettings):
    out: str = out_setting(help="the folder to write shards/ into; it may hold the input")
    tiers: tuple[str, ...] = setting(
        ("pristine:v1_punct:1.0", "repaired:v1_punct:0.75", "bronze:bronze_punct:0.5"),
        "TIER:FOLDER:CLEAN for each tier to keep; a folder holds its tiers in this order",
    )
    min_greek: float = setting(0.95, "the least share of Greek among Greek and Latin letters", least=0, most=1)
    held_out: bool = setting(False, "for folds, also convert val and test, into fold_k/val and fold_k/test")
    chunk: int = setting(40_000, "the most records in a unit of work", least=1, recorded=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.tiers or len({tier.name for tier in self.tier_table}) < len(self.tiers):
            raise SettingsError("tiers must name at least one tier, and none twice")
        if self.held_out and {"val", "test"} & {tier.folder for tier in self.tier_table}:
            raise SettingsError("with held_out, no tier's folder may be called val or test; rename it")

    @property
    def tier_table(self) -> list[Tier]:
        return [_tier(written) for written in self.tiers]


def _tier(written: str) -> Tier:
    found = re.fullmatch(r"(.+):([\w-]+):(\d+(?:\.\d+)?)", written, re.ASCII)
    if not found or found[2] in ("skipped", "records", "source_jsonl", "source_sha256"):
        raise SettingsError(
            f"each of tiers must be TIER:FOLDER:CLEAN, such as bronze:bronze_punct:0.5, not {written!r}"
        )
    return Tier(found[1], found[2], float(found[3]))
