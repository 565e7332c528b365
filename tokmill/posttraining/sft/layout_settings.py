"""The settings that say which column of an input plays which part."""

from dataclasses import dataclass

from tokmill.core.base.settings import setting
from tokmill.core.read.settings import ReadSettings
from tokmill.corpus.schema.names import MAP_HELP, check_parts


@dataclass(frozen=True, kw_only=True)
class LayoutSettings(ReadSettings):
    map: dict[str, str] = setting({}, MAP_HELP)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_parts(self.map)
