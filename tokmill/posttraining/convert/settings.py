"""The settings of `convert`."""

from dataclasses import dataclass
from typing import Literal

from tokmill.core.base.settings import REQUIRED, out_setting, setting
from tokmill.posttraining.dataset import DatasetSettings, HubSettings


@dataclass(frozen=True, kw_only=True)
class StageSettings(DatasetSettings):
    """DVC cannot see the Hub change, so a stage reads local data."""

    to: Literal["sft", "dpo", "grpo", "kto"] = setting(REQUIRED, "the trainer that is to take the data")
    out: str = out_setting()
    split: str | None = setting(None, "the one split to convert (default: all)")


@dataclass(frozen=True, kw_only=True)
class Settings(StageSettings, HubSettings):
    pass
