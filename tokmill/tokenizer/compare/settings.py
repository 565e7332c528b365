"""The settings of `compare`. Its stage takes one tokenizer, as each dep must be one path."""

from dataclasses import dataclass

from tokmill.core.base.errors import SettingsError
from tokmill.core.base.settings import out_setting, path_setting, setting
from tokmill.core.read.template import TextSettings
from tokmill.tokenizer.compare.evaluation import SOURCE


@dataclass(frozen=True, kw_only=True)
class Shared(TextSettings):
    source_column: str = setting(
        SOURCE, "the column that names each record's source; without it, or if '', its file or folder does"
    )


@dataclass(frozen=True, kw_only=True)
class Settings(Shared):
    tokenizer: tuple[str, ...] = path_setting(
        "a tokenizer.json, a folder with one, either as PATH@REV in a commit or an experiment, a Hub id or a tiktoken "
        "name; NAME=TOKENIZER names it. May be repeated"
    )
    baseline: str = setting("gpt2", "the tokenizer to measure against, or the name of one of the others", path=True)
    html: str | None = setting(None, "write a report to this file", recorded=False, param=False)
    out: str | None = out_setting(None, "a folder to write, with the report, the plots' tables and a manifest")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.tokenizer:
            raise SettingsError("tokenizer is empty; name at least one")


@dataclass(frozen=True, kw_only=True)
class StageSettings(Shared):
    tokenizer: str = path_setting("a tokenizer.json, or a folder with one")
    baseline: str = path_setting("the tokenizer to measure against, such as data/pretrained/gpt2")
    out: str = out_setting()
