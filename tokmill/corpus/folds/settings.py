"""The settings of `folds`."""

from dataclasses import dataclass

from tokmill.core.base.errors import SettingsError
from tokmill.core.base.fields import plain_name
from tokmill.core.base.settings import out_setting, setting
from tokmill.core.read.settings import ReadSettings

USUAL_GROUP = "work"


@dataclass(frozen=True, kw_only=True)
class Settings(ReadSettings):
    out: str = out_setting()
    folds: int = setting(10, "how many folds to make", least=2, most=1000)
    group: str = setting(USUAL_GROUP, "the column whose records stay together; with '', each record stands alone")
    ngram: int = setting(8, "the length in words of a run that two parts may not share; 0 cuts nothing", least=0)
    min_segment: int = setting(100, "the fewest characters to keep as a segment of a cut record", least=0)
    train_only: tuple[str, ...] = setting((), "tiers to keep out of val and test")
    seed: int = setting(0, "decides which groups share a bucket")
    text: str = setting("text", "the column that holds the text")

    def __post_init__(self) -> None:
        super().__post_init__()
        if plain_name(self.text) in ("", "id", plain_name(self.group)):
            raise SettingsError(f"text must name a column other than id and the group's, not {self.text!r}")
