"""The settings of `inspect`."""

from dataclasses import dataclass

from tokmill.core.base.settings import out_setting, setting
from tokmill.posttraining.dataset import DatasetSettings, HubSettings


@dataclass(frozen=True, kw_only=True)
class Inspection(DatasetSettings):
    split: str = setting("train", "the split to inspect")
    preview: int = setting(150, "the characters to show of each value in the example", least=0)


@dataclass(frozen=True, kw_only=True)
class Settings(Inspection, HubSettings):
    samples: int = setting(5, "the rows of a Hub dataset to judge; local data is checked whole", least=1)
    tokenizer: str | None = setting(None, "also measure lengths in this tokenizer's tokens")


@dataclass(frozen=True, kw_only=True)
class StageSettings(Inspection):
    """The settings of a stage, which reads only local data, as DVC cannot see the Hub change."""

    out: str = out_setting()
