"""The settings that say which column of an input plays which part."""

from dataclasses import dataclass

from tokmill.core.read.settings import ReadSettings


@dataclass(frozen=True, kw_only=True)
class LayoutSettings(ReadSettings):
    pass
