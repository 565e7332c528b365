"""The settings that name a post-training dataset, here or on the Hub. Nothing heavy is imported."""

import os
import re
from dataclasses import dataclass, fields
from pathlib import Path

from tokmill.core.base.errors import SettingsError
from tokmill.core.base.filesystem import is_http, is_url
from tokmill.core.base.settings import REQUIRED, setting
from tokmill.core.read.files import COMPRESSIONS, FORMATS
from tokmill.core.read.settings import ReadOptions, ReadSettings
from tokmill.corpus.schema.columns import MAP_HELP, check_parts


@dataclass(frozen=True, kw_only=True)
class DatasetSettings(ReadOptions):
    dataset: str = setting(
        REQUIRED,
        "a file, a folder, an fsspec URL or, outside params.yaml, a Hub id (owner/name)",
        path=True,
        positional=True,
        aliases=("dataset",),
    )
    map: dict[str, str] = setting({}, MAP_HELP)

    def __post_init__(self) -> None:
        if not self.dataset:
            raise SettingsError("dataset is empty; name a file, a folder or a Hub id")
        check_parts(self.map)
        super().__post_init__()

    def for_reader(self) -> ReadSettings:
        return ReadSettings(input=self.dataset, **{f.name: getattr(self, f.name) for f in fields(ReadOptions)})


@dataclass(frozen=True, kw_only=True)
class HubSettings(DatasetSettings):
    config: str = setting("default", "the dataset's config; if one on the Hub lacks it, the first that has the split")
    endpoint: str | None = setting(None, "the URL of the dataset viewer (default: Hugging Face's)", recorded=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.endpoint is not None and not is_http(self.endpoint):
            raise SettingsError("endpoint must be a URL that starts with https:// or http://")
        if self.splits is not None and self.is_on_hub:
            raise SettingsError("splits is for local files; a Hub dataset has its own, so choose one with --split")

    @property
    def is_on_hub(self) -> bool:
        """Return whether `dataset` is a Hub id. `data/pairs` with a folder `data` here is a mistyped path."""
        if is_url(self.dataset) or os.path.lexists(os.path.expanduser(self.dataset)):
            return False
        if self.endpoint is not None:
            return True
        path = Path(self.dataset)
        is_like_a_path = path.suffix.lower() in FORMATS | COMPRESSIONS or os.path.isdir(path.parent)
        return re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", self.dataset) is not None and not is_like_a_path
