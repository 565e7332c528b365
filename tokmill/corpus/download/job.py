"""Fetch a Hub repository at one commit, or the file or folder of a URL. An interrupted download resumes."""

import contextlib
import dataclasses
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tokmill.core.base import hub
from tokmill.core.base.errors import DataError, SettingsError, excerpt, warn
from tokmill.core.base.filesystem import is_url, list_url, local_path, url_within
from tokmill.core.base.hub import is_commit
from tokmill.core.base.job import CardPart, Job, Metrics, picked
from tokmill.core.base.journal import JOURNAL, half_swapped
from tokmill.core.base.markdown import code, hash_table
from tokmill.core.base.settings import REQUIRED, out_setting, setting, size_text
from tokmill.core.engine.ordered import progress
from tokmill.core.read.files import CARD_BESIDE, CARDS, folders_above, matches
from tokmill.core.store.folder import output_folder
from tokmill.core.store.manifest import MANIFEST, Manifest
from tokmill.corpus.download.transfer import Remote, fetch, mismatch, partial_name

# What the file systems call the fact that changes with a file's content.
_VERSION_KEYS = ("ETag", "etag", "md5Hash", "Last-Modified", "LastModified", "mtime")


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


def run(settings: Settings) -> Metrics:
    if is_url(settings.source):
        files, pin, details = _url_files(settings), {}, {}
    else:
        pin = {"commit": hub.resolve_revision(settings.source, settings.revision, settings.repo_type)}
        files, details = _hub_files(settings, pin["commit"]), {"source": settings.source, **pin}
    with output_folder("download", settings) as folder:
        targets = {file: folder.path(_stored_name(file, files)) for file in files}
        # Beside the workspace and under its lock, but outliving a failed run. DVC empties `out` before each.
        workspace = folder.scratch.parent
        partials = workspace.with_name(f".fetched-for{workspace.name}")
        partials.mkdir(exist_ok=True)
        try:
            _fetch_all(files, partials, local_path(settings.out))
        except BaseException:
            with contextlib.suppress(OSError):
                partials.rmdir()  # if there is nothing to resume
            raise
        for file, target in targets.items():
            (partials / partial_name(file)).rename(target)
        shutil.rmtree(partials)
        size = sum(target.stat().st_size for target in targets.values())
        return folder.finish({"files": len(files), "bytes": size, **pin}, details=details, holds_records=True)


def summary(metrics: Metrics) -> str:
    at = f", at commit {metrics['commit']}" if "commit" in metrics else ""
    return f"{metrics['files']:,} file(s), {size_text(metrics['bytes'])}{at}"


def _hub_files(settings: Settings, commit: str) -> list[Remote]:
    files = []
    for url, entry in hub.repo_files(settings.source, commit, settings.repo_type).items():
        # An LFS file's git hash is its pointer's.
        sha256, git_sha1 = (entry.lfs.sha256, None) if entry.lfs else (None, entry.blob_id)
        sha256 = sha256 if re.fullmatch("[0-9a-f]{64}", sha256 or "") else None  # hidden where access is gated
        files.append(Remote(entry.path, url, entry.size, entry.blob_id, sha256, git_sha1, on_hub=True))
    return _chosen(files, settings)


def _url_files(settings: Settings) -> list[Remote]:
    is_folder, found = list_url(settings.source)
    files = []
    for name, about in found.items():
        if name.endswith(JOURNAL):
            raise half_swapped(url_within(settings.source, name.removesuffix(JOURNAL)))
        url = url_within(settings.source, name) if is_folder else settings.source
        version = next((str(about[key]) for key in _VERSION_KEYS if about.get(key)), None)
        files.append(Remote(name, url, about.get("size"), version))
    return _chosen(files, settings)


def _chosen(files: list[Remote], settings: Settings) -> list[Remote]:
    source = settings.source
    # Hidden files, such as .gitattributes and .dvcignore, would steer git and DVC. `..` is left to be refused.
    shown = (file for file in files if not re.search(r"(^|/)\.[^./]", file.name.removesuffix(CARD_BESIDE)))
    files = sorted(shown, key=lambda file: file.name)
    if not files:
        raise DataError(f"{source}: holds no file; check the source")
    for pattern in settings.include:
        if not any(matches(file.name, pattern) for file in files):
            some = ", ".join(excerpt(file.name) for file in files[:8]) + (", ..." if len(files) > 8 else "")
            raise DataError(f"{source}: no file matches {pattern!r}; its files are {some}. Change include")
    asked = {file.name for file in files if any(matches(file.name, pattern) for pattern in settings.include or "*")}
    # Without the card that declares the splits, a test file could pass for train.
    cards = {folder + card for name in asked for folder in folders_above(name) for card in CARDS}
    files = [file for file in files if file.name in asked or (file.name in cards and settings.repo_type == "dataset")]
    for file in files:
        if {"", ".", ".."} & set(re.split(r"[/\\]", file.name)) or "\0" in file.name:
            raise DataError(
                f"{source}: lists {excerpt(file.name)}, which is no path within a folder; leave it out with include"
            )
    if settings.sha256 is None:
        return files
    if len(asked := asked - cards or asked) > 1:
        raise SettingsError(f"sha256 is the hash of one file, and {source} gives {len(asked)}; pick one with include")
    return [dataclasses.replace(file, sha256=settings.sha256.lower()) if file.name in asked else file for file in files]


def _stored_name(file: Remote, files: list[Remote]) -> str:
    if (name := file.name) == MANIFEST:
        while any(each.name == name for each in files):  # the source may be a download itself
            name += ".orig"
        warn(f"the source's {MANIFEST} is saved as {name}, as the download has one of its own")
    return name


def _fetch_all(files: list[Remote], partials: Path, out: Path) -> None:
    sizes = [file.size for file in files if file.size is not None]
    with progress("downloading", sum(sizes) if len(sizes) == len(files) else None) as advance:
        for file in files:
            partial, earlier = partials / partial_name(file), out / file.name
            if (file.sha256 or file.git_sha1) and earlier.is_file() and not mismatch(file, earlier):
                shutil.copyfile(earlier, partial)
            fetch(file, partial, advance)


def card_part(folder: str, manifest: Manifest) -> CardPart:
    if commit := manifest["details"].get("commit"):
        source = [f"{code(folder)} is {code(manifest['details']['source'])} on the Hub, at commit {code(commit)}."]
    else:
        hashes = {name: entry["sha256"] for name, entry in manifest["outputs"].items()}
        source = [f"{code(folder)} was fetched from a URL:", hash_table(hashes)]
    return CardPart(sections={"Sources": source})


JOB = Job(
    about=__doc__,
    settings=Settings,
    run=run,
    summary=summary,
    stage=Job(settings=StageSettings, run=run, summary=summary),
    headline=picked("bytes"),
    card=card_part,
)
