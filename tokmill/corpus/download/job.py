"""Fetch a Hub repository at one commit, or the file or folder of a URL. An interrupted download resumes."""

import contextlib
import shutil
from pathlib import Path

from tokmill.core.base import hub
from tokmill.core.base.errors import warn
from tokmill.core.base.filesystem import is_url, local_path
from tokmill.core.base.job import CardPart, Job, Stage
from tokmill.core.base.markdown import code, hash_table
from tokmill.core.base.metrics import Metrics, picked
from tokmill.core.base.settings import size_text
from tokmill.core.engine.progress import progress
from tokmill.core.store.folder import output_folder
from tokmill.core.store.manifest import MANIFEST, Manifest
from tokmill.corpus.download.listing import Remote, hub_files, url_files
from tokmill.corpus.download.settings import Settings, StageSettings
from tokmill.corpus.download.transfer import fetch, mismatch, partial_name


def run(settings: Settings) -> Metrics:
    if is_url(settings.source):
        files, pin, details = url_files(settings), {}, {}
    else:
        pin = {"commit": hub.resolve_revision(settings.source, settings.revision, settings.repo_type)}
        files, details = hub_files(settings, pin["commit"]), {"source": settings.source, **pin}
    with output_folder("download", settings) as folder:
        targets = {file: folder.path(_stored_name(file)) for file in files}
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


def _stored_name(file: Remote) -> str:
    if file.name != MANIFEST:
        return file.name
    warn(f"the source's {MANIFEST} is saved as {MANIFEST}.orig, as the download has one of its own")
    return f"{MANIFEST}.orig"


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
    name="download",
    about=__doc__,
    settings=Settings,
    run=run,
    summary=summary,
    section="downloads",
    stage=Stage(StageSettings, run, summary),
    headline=picked("bytes"),
    card=card_part,
)
