"""The settings of `convert`."""

import re
from dataclasses import dataclass
from typing import Literal

from tokmill.core.base.errors import SettingsError
from tokmill.core.base.settings import REQUIRED, out_setting, setting
from tokmill.posttraining.dataset import DatasetSettings, HubSettings

_PINNED = re.compile(r"\w[\w.-]*/\w[\w.-]*@[0-9a-f]{40}|gpt2|cl100k_base|o200k_base")


@dataclass(frozen=True, kw_only=True)
class Converting(DatasetSettings):
    to: Literal["sft", "dpo", "grpo", "kto"] = setting(REQUIRED, "the trainer that is to take the data")
    out: str = out_setting()
    split: str | None = setting(None, "the one split to convert (default: all)")
    conversational: bool = setting(False, "write turns in the place of plain text, for TRL to apply a chat template")
    tokenizer: str | None = setting(
        None,
        "measure preference data in its tokens; in params.yaml, a Hub id at a commit (owner/name@COMMIT)",
        recorded=False,  # the manifest holds its hashes
    )
    max_length: int | None = setting(None, "leave out a record whose prompt and either reply have more tokens", least=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_length is not None and self.tokenizer is None:
            raise SettingsError("max_length counts tokens; name the tokenizer too")
        if self.tokenizer is not None and self.to not in ("dpo", "kto"):
            raise SettingsError("tokenizer is for dpo and kto; to limit the length of SFT data, use `sft --context`")


@dataclass(frozen=True, kw_only=True)
class StageSettings(Converting):
    """The settings of a stage. DVC sees no change on the Hub, so its data is local and its tokenizer is pinned."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.tokenizer is not None and not _PINNED.fullmatch(self.tokenizer):
            raise SettingsError(
                f"tokenizer {self.tokenizer!r} could change without DVC seeing it; name a Hub model at a commit, as "
                "owner/name@COMMIT, or run `tokmill convert` in a stage of your own that has the tokenizer as a dep"
            )


@dataclass(frozen=True, kw_only=True)
class Settings(Converting, HubSettings):
    pass
