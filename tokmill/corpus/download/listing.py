"""The files that a source offers, and what is known of each before it is fetched."""

import dataclasses
import re
from dataclasses import dataclass
from fnmatch import fnmatchcase

from tokmill.core.base import hub
from tokmill.core.base.errors import DataError, SettingsError, excerpt
from tokmill.core.base.filesystem import list_url, url_within
from tokmill.corpus.download.settings import Settings

# What the file systems call the fact that changes with a file's content.
_VERSION_KEYS = ("ETag", "etag", "md5Hash", "Last-Modified", "LastModified", "mtime")


@dataclass(frozen=True)
class Remote:
    name: str  # within the output folder
    url: str
    size: int | None
    version: str | None = None
    sha256: str | None = None
    git_sha1: str | None = None
    on_hub: bool = False


def hub_files(settings: Settings, commit: str) -> list[Remote]:
    files = []
    for url, entry in hub.repo_files(settings.source, commit, settings.repo_type).items():
        # An LFS file's git hash is its pointer's.
        sha256, git_sha1 = (entry.lfs.sha256, None) if entry.lfs else (None, entry.blob_id)
        sha256 = sha256 if re.fullmatch("[0-9a-f]{64}", sha256 or "") else None  # hidden where access is gated
        files.append(Remote(entry.path, url, entry.size, entry.blob_id, sha256, git_sha1, on_hub=True))
    return _chosen(files, settings)


def url_files(settings: Settings) -> list[Remote]:
    is_folder, found = list_url(settings.source)
    files = []
    for name, about in found.items():
        url = url_within(settings.source, name) if is_folder else settings.source
        version = next((str(about[key]) for key in _VERSION_KEYS if about.get(key)), None)
        files.append(Remote(name, url, about.get("size"), version))
    return _chosen(files, settings)


def _chosen(files: list[Remote], settings: Settings) -> list[Remote]:
    source = settings.source
    # Hidden files, such as .gitattributes and .dvcignore, would steer git and DVC. `..` is left to be refused.
    files = sorted((file for file in files if not re.search(r"(^|/)\.[^./]", file.name)), key=lambda file: file.name)
    if not files:
        raise DataError(f"{source}: holds no file; check the source")
    for pattern in settings.include:
        if not any(_matches(file.name, pattern) for file in files):
            some = ", ".join(excerpt(file.name) for file in files[:8]) + (", ..." if len(files) > 8 else "")
            raise DataError(f"{source}: no file matches {pattern!r}; its files are {some}. Change include")
    files = [file for file in files if any(_matches(file.name, pattern) for pattern in settings.include or "*")]
    for file in files:
        if {"", ".", ".."} & set(re.split(r"[/\\]", file.name)) or "\0" in file.name:
            raise DataError(
                f"{source}: lists {excerpt(file.name)}, which is no path within a folder; leave it out with include"
            )
    if settings.sha256 is None:
        return files
    if len(files) > 1:
        raise SettingsError(f"sha256 is the hash of one file, and {source} gives {len(files)}; pick one with include")
    return [dataclasses.replace(files[0], sha256=settings.sha256.lower())]


def _matches(name: str, pattern: str) -> bool:
    """Return whether a pattern of `include` takes this file. As on the Hub, `*` also matches slashes."""
    forms = (pattern, pattern.replace("**/", ""), pattern.rstrip("/") + "/*")
    return name == pattern or any(fnmatchcase(name, form) for form in forms)
