"""The settings of `sft`."""

from dataclasses import dataclass
from typing import Literal

from tokmill.base.errors import SettingsError
from tokmill.base.settings import out_setting, path_setting, setting
from tokmill.read.settings import ReadSettings


@dataclass(frozen=True, kw_only=True)
class Settings(ReadSettings):
    tokenizer: str = path_setting("a tokenizer.json, a folder with one, a Hub id or a tiktoken name")
    out: str = out_setting()
    context: int = setting(2048, "a record of more than context + 1 tokens is rejected, never cut", least=1)
    end_token: str | None = setting(None, "the token after each response (default: the tokenizer's EOS)")
    response_specials: Literal["text", "parse"] = setting(
        "text", "a special token's text in a response stays text, or becomes the token"
    )
    actions: tuple[str, ...] = setting(("call", "clarify", "answer"), "the values of target.action, numbered from 0")
    chunk: int = setting(40_000, "the most records in a unit of work", least=1, recorded=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(set(self.actions)) < len(self.actions):
            raise SettingsError(f"actions must differ, unlike {list(self.actions)}")
