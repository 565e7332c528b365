"""The settings of `convert`."""

from dataclasses import dataclass
from typing import Literal

from tokmill.core.base.settings import REQUIRED, out_setting, setting
from tokmill.posttraining.dataset import DatasetSettings, HubSettings


@dataclass(frozen=True, kw_only=True)
class Converting(DatasetSettings):
    to: Literal["sft", "dpo", "grpo", "kto"] = setting(REQUIRED, "the trainer that is to take the data")
    out: str = out_setting()
    split: str | None = setting(None, "the one split to convert (default: all)")
    conversational: bool = setting(False, "write turns in the place of plain text, for TRL to apply a chat template")


@dataclass(frozen=True, kw_only=True)
class StageSettings(Converting):
    """DVC cannot see the Hub change, so a stage reads local data."""


@dataclass(frozen=True, kw_only=True)
class Settings(Converting, HubSettings):
    pass
