"""The settings of `scores`."""

from dataclasses import dataclass
from typing import Literal

from tokmill.core.base.errors import SettingsError
from tokmill.core.base.fields import plain_name
from tokmill.core.base.metrics import metric_key
from tokmill.core.base.settings import out_setting, path_setting, setting
from tokmill.core.read.settings import ReadSettings

USUAL_AXES = ("overall", "accuracy", "coverage", "coherence")


@dataclass(frozen=True, kw_only=True)
class Settings(ReadSettings):
    tokenizer: str = path_setting("a tokenizer.json, a folder with one, a Hub id or a tiktoken name")
    out: str = out_setting()
    max_length: int = setting(300, "the most tokens in a pair, special ones included", least=2, most=2**31 - 1)
    truncation: Literal["only_first", "longest_first"] = setting(
        "only_first", "cut the context and keep the summary whole, or cut the longer of the two"
    )
    axes: tuple[str, ...] = setting(
        (), f"the scores in label order (default: those of {' '.join(USUAL_AXES)} that the fitting split has)"
    )
    scale: float = setting(10.0, "a label is its score divided by this")
    fit_split: Literal["train", "validation", "test"] | None = setting(
        None, "the split whose means stand in for null scores (default: train, else validation)"
    )
    context_column: tuple[str, ...] = setting(
        ("info.article", "info.post"), "the context is the first of these columns that has text"
    )
    summary_column: str = setting("summary.text", "the column of the summary")

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "axes", tuple(name.strip() for axis in self.axes for name in axis.split(",")))
        if len({plain_name(metric_key(axis)) for axis in self.axes if axis}) < len(self.axes):
            raise SettingsError(f"axes must be names that differ, unlike {list(self.axes)}")
        if self.scale <= 0:
            raise SettingsError(f"scale must be above 0, not {self.scale}")
        if not self.context_column:
            raise SettingsError("context_column is empty; name the column of the text that was summarised")

    @property
    def candidate_axes(self) -> tuple[str, ...]:
        return self.axes or USUAL_AXES
