"""The settings of every job that reads records."""

import codecs
from dataclasses import dataclass

from tokmill.core.base.errors import SettingsError
from tokmill.core.base.settings import Size, path_setting, setting


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    encoding: str | None = setting(None, "the encoding of legacy text files, such as cp1250 (default: UTF-8)")
    whole_files: bool = setting(False, "take each plain-text file as one document, not each line")
    max_bad: int = setting(0, "bad records to let through, each listed in rejects.jsonl", least=0, recorded=False)
    max_record: Size = setting(Size(256 * 2**20), "the largest record to accept", least=1, recorded=False)
    max_depth: int = setting(200, "the deepest nesting to accept in a record", least=1, most=800, recorded=False)
    workers: int | None = setting(
        None, "threads to use (default: TOKMILL_WORKERS, else all cores)", least=1, recorded=False, param=False
    )

    def __post_init__(self) -> None:
        if self.encoding is not None:
            try:
                "".encode(codecs.lookup(self.encoding).name)
                b" ".decode(self.encoding, "ignore")
            except (LookupError, ValueError):
                raise SettingsError(f"unknown encoding {self.encoding!r}; try cp1250, iso8859-7 or utf-16") from None


@dataclass(frozen=True, kw_only=True)
class ReadSettings(ReadOptions):
    input: str = path_setting("a file, a folder or an fsspec URL", positional=True)

    def __post_init__(self) -> None:
        if not self.input:
            raise SettingsError("input is empty; name a file, a folder or a URL")
        super().__post_init__()
