"""The settings of `download`."""

import re
from dataclasses import dataclass
from typing import Literal

from tokmill.core.base.errors import SettingsError, excerpt
from tokmill.core.base.filesystem import is_url
from tokmill.core.base.hub import is_commit
from tokmill.core.base.settings import REQUIRED, out_setting, setting


@dataclass(frozen=True, kw_only=True)
class Settings:
    # A URL names a host and may hold a key, so the manifest has the files' hashes in its place.
    source: str = setting(
        REQUIRED, "a Hub id (owner/name), or the fsspec URL of a file or folder", positional=True, recorded=False
    )
    out: str = out_setting()
    revision: str | None = setting(
        None, "a Hub commit or, outside params.yaml, a branch or tag (default: main)", recorded=False
    )
    include: tuple[str, ...] = setting((), "patterns or folders to fetch, such as 'data/*/*.parquet' (default: all)")
    sha256: str | None = setting(None, "the hash that a single file must have", recorded=False)
    repo_type: Literal["dataset", "model"] = setting("dataset", "the kind of Hub repository", recorded=False)

    def __post_init__(self) -> None:
        if is_url(self.source):
            if self.revision is not None:
                raise SettingsError("revision is for a Hub id, not a URL; remove it, and pin a file with sha256")
        elif not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", self.source):
            raise SettingsError(
                f"source must be a Hub id (owner/name) or a URL, not {excerpt(self.source)}; "
                "a local path needs no download, as every job reads it"
            )
        if self.sha256 is not None and not re.fullmatch("[0-9a-fA-F]{64}", self.sha256):
            raise SettingsError(f"sha256 must be 64 hexadecimal digits, not {excerpt(self.sha256)}")


@dataclass(frozen=True, kw_only=True)
class StageSettings(Settings):
    """The settings in params.yaml, where the source must be pinned, as DVC cannot see a branch move."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.source.startswith("hf://") and not re.search("@[0-9a-f]{40}(/|$)", self.source):
            raise SettingsError("source names no commit, so it could change unseen; give the Hub id and a revision")
        if not is_url(self.source) and not is_commit(self.revision):
            repository = f"https://huggingface.co/{'datasets/' if self.repo_type == 'dataset' else ''}{self.source}"
            raise SettingsError(
                f"revision must be a commit of 40 hexadecimal digits, not {excerpt(self.revision or 'main')}, "
                f"which could move unseen; `git ls-remote {repository}` lists each branch's commit"
            )
