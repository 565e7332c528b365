"""Make a git and DVC repository from a recipe, with a CI workflow that checks its data."""

import copy
import datetime
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

from tokmill import catalog
from tokmill.core.base import hub, yaml_files
from tokmill.core.base.errors import DataError, SettingsError
from tokmill.core.base.filesystem import is_url, local_path
from tokmill.core.base.job import Job, Metrics
from tokmill.core.base.settings import REQUIRED, Nested, describe, setting
from tokmill.core.encode.sources import is_hub_id
from tokmill.core.read.settings import ReadOptions
from tokmill.models.job import patterns_to_fetch
from tokmill.repository import pipeline, scaffold
from tokmill.stage import PARAMS, PIPELINE
from tokmill.versioning import dvc_adapter, pins
from tokmill.versioning.git import git
from tokmill.versioning.pins import REQUIREMENTS, VERSIONS
from tokmill.versioning.wheel import SHIPPED

_DVC_FILES = {
    ".dvc/config": "[core]\n    analytics = false\n    check_update = false\n",
    ".dvc/.gitignore": "/config.local\n/tmp\n/cache\n",
}
# What `--input` takes the place of, where that is not data/samples/text.
_MAIN_INPUTS = {
    "crawl": "data/samples/crawl",
    "polish": "data/downloads/dynaword/data",
    "toolcalls": "data/samples/toolcalls",
    "chat": "data/samples/conversations",
    "greek": "data/samples/greek/corpus.jsonl",
    "summaries": "data/downloads/feedback/axis",
}
_RAW = "data/raw"


@dataclass(frozen=True, kw_only=True)
class Settings(ReadOptions):
    workers: ClassVar[None] = None  # type: ignore[misc]  # no setting here, as params.yaml cannot hold it
    dir: str = setting(REQUIRED, "the folder to make", positional=True)
    recipe: Literal[
        "starter", "pretraining", "multilingual", "ablation", "crawl", "adapt",
        "polish", "toolcalls", "chat", "greek", "summaries",
    ] = setting("starter", "the params to start from")  # fmt: skip
    input: str | None = setting(None, "your own data, in the place of the recipe's: a file, a folder or a URL")
    text: Nested | None = setting(None, "the column or template of the text; SOURCE=... sets one source's")
    rules: Nested | None = setting(None, "the quality rules of `clean`, such as code=code for the source `code`")
    model: str | None = setting(None, "the model for the recipe adapt: a Hub id (owner/name[@revision]) or a folder")
    copy: bool = setting(False, f"copy `input` into {_RAW} and track it with DVC, so that `dvc push` takes it to CI")


def run(settings: Settings) -> Metrics:
    root = local_path(settings.dir)
    if root.exists() and not root.is_dir():
        raise DataError(f"{root}: is a file; name a folder")
    source = None if settings.input is None or is_url(settings.input) else _path_from(root, settings.input)
    if settings.copy and not source:
        raise SettingsError("copy needs a file or folder to copy; name one with --input")
    copied = f"{_RAW}/{Path(source or '').name}"
    if settings.model is not None and settings.recipe != "adapt":
        raise SettingsError("model is for the recipe adapt; add --recipe adapt")
    input = copied if settings.copy else source or settings.input
    params = recipe_params(settings.recipe, input, root, settings.model, _reading_settings(settings))
    versions = pins.versions_text(pins.installed_versions())
    files = {PARAMS: params, REQUIREMENTS: pins.requirements_text(), VERSIONS: versions}
    samples = sample_files(params)
    own_stages, own_scripts = _own_stages(settings.recipe)
    files |= own_scripts
    if taken := [name for name in (*files, PIPELINE, *samples, *[_RAW] * settings.copy) if (root / name).exists()]:
        advice = "to renew a tokmill repository, run `tokmill upgrade` in it"
        raise DataError(f"{root / taken[0]}: is there already; choose another folder or, {advice}")
    files[PIPELINE] = pipeline.HEADER + yaml_files.dump(pipeline.document()) + own_stages
    files |= pipeline.scripts(root) | scaffold.shared_folder_files(root)
    files |= {name: text for name, text in (scaffold.NEW_FILES | _DVC_FILES).items() if not (root / name).exists()}

    is_new = not (root / ".git").exists()
    if settings.copy:
        _copy(local_path(settings.input or ""), root / copied)
    _require_success(git(Path(), "init", "--quiet", "--initial-branch=main", "--", str(root)))
    scaffold.write_files(root, files)
    for name, sample in samples.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(sample, root / name)
    added = [*files, *samples, *scaffold.add_lines(root), *pins.renew_wheel(root)]
    if settings.copy:
        if dvc_adapter.run(root, "add", _RAW, stdout=subprocess.DEVNULL):
            raise DataError(f"DVC could not track {root / _RAW}; mend what it says above, and run `dvc add {_RAW}`")
        added += [f"{_RAW}.dvc", "data/.gitignore"]
    _require_success(git(root, "add", "--force", "--", *(name for name in added if (root / name).exists())))
    # `dvc exp run` needs a commit. Where git knows no author, the user makes it.
    has_commit = (
        is_new and not git(root, "commit", "--quiet", "-m", f"Start from the {settings.recipe} recipe").returncode
    )
    commands = _commands_to_copy(source) if source and source.startswith("../") and not settings.copy else []
    return {"dir": settings.dir, "recipe": settings.recipe, "committed": has_commit, "to_copy_input": commands}


def summary(metrics: Metrics) -> str:
    outside = "The input is outside the repository, where CI cannot read it. To bring it in, as --copy does, then run:"
    made = (
        f"Made {metrics['dir']} from the {metrics['recipe']} recipe"
        f"{'' if metrics['committed'] else ', not yet committed'}. Its jobs are in {PARAMS}. Next:\n"
        f"  cd {shlex.quote(metrics['dir'])} && tokmill repro"
    )
    return "\n  ".join([f"{made}\n{outside}", *metrics["to_copy_input"]]) if metrics["to_copy_input"] else made


def _reading_settings(settings: Settings) -> dict[str, Any]:
    """Return those that are not at their defaults, as params.yaml holds them."""
    known = describe(Settings)
    given = {name: getattr(settings, name) for name in known if name in (*describe(ReadOptions), "text", "rules")}
    changed = {name: value for name, value in given.items() if value != known[name].default}
    if changed and settings.input is None:
        raise SettingsError(f"{next(iter(changed))} says how to read your own data; name that with --input")
    return {name: list(value) if isinstance(value, tuple) else value for name, value in changed.items()}


def _path_from(root: Path, input: str, flag: str = "--input") -> str:
    """Return the input's path from the repository, as an absolute path would hold on this machine alone."""
    if not local_path(input).exists():
        raise DataError(f"{input}: no such file or folder; check {flag}")
    if root.resolve().is_relative_to(local_path(input).resolve()):
        raise DataError(f"{input}: holds the repository itself; keep the data in a folder of its own")
    return Path(os.path.relpath(local_path(input).absolute(), root.resolve())).as_posix()


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True)
    try:
        if source.is_dir():
            shutil.copytree(source, target, ignore=shutil.ignore_patterns(".git", ".dvc"))
        else:
            shutil.copyfile(source, target)
    except OSError as error:
        shutil.rmtree(target.parent, ignore_errors=True)
        reason = error.args[0][0][2] if isinstance(error, shutil.Error) else error  # it lists each file's fault
        raise DataError(f"{source}: cannot be copied: {reason}; mend that, or leave out --copy") from None


def _commands_to_copy(source: str) -> list[str]:
    """Return the shell commands that bring an input into the repository, and point the params at it."""
    folder, name = (re.escape(part.replace("${", "\\${")) for part in os.path.split(source))
    # Only a whole value, as the model's path may start as the input's does. Perl would look an @ up.
    pattern = rf'(: [\x27"]?){folder}/(?={name}[\x27"]?( +#.*)?$)'.replace("@", r"\@")
    return [
        f"mkdir -p {_RAW} && cp -RL {shlex.quote(source)} {_RAW}/ && dvc add {_RAW}",
        f"perl -pi -e {shlex.quote(f's~{pattern}~$1{_RAW}/~')} {PARAMS}",
    ]


def _require_success(done: subprocess.CompletedProcess[bytes]) -> None:
    if done.returncode:
        raise DataError(f"git {done.args[1]} failed: {done.stderr.decode(errors='replace').strip()}")


def recipe_params(
    recipe: str, input: str | None, root: Path = Path(), model: str | None = None, reading: Mapping[str, Any] = {}
) -> str:
    """Return the text of params.yaml, with each Hub branch resolved to a commit, and today's date for templates."""

    def fill_in(params: Any) -> None:
        if input is not None:
            for job in params.get("sft", {}).values():
                job.pop("max_bad", None)  # it allows for the samples' own bad records
            main = _MAIN_INPUTS.get(recipe, "data/samples/text")
            _set_reading(params, main, reading)
            _point_at(params, main, input)
        if model and is_hub_id(model) and not local_path(model).exists():
            repo, _, revision = model.partition("@")
            params["downloads"]["base"].update(source=repo, revision=revision or "main")
        elif model:
            _point_at(params, "data/downloads/base", _path_from(root, model, "--model"))
        for job in params.get("downloads", {}).values():
            if not is_url(job["source"]):
                job["revision"] = hub.resolve_revision(job["source"], job["revision"], job.get("repo_type", "dataset"))
            if job.get("repo_type") == "model":
                job["include"] = patterns_to_fetch(job["source"], job["revision"])
        for job in params.get("pretrained", {}).values():
            repo, _, branch = job["source"].partition("@")
            if branch:
                job["source"] = f"{repo}@{hub.resolve_revision(repo, branch, 'model')}"
        for job in params.get("sft", {}).values():
            if "date" in job:
                job["date"] = datetime.date.today().isoformat()

    text = yaml_files.edited((SHIPPED / "recipes" / f"{recipe}.yaml").read_text("utf-8"), fill_in)
    text = re.sub(r"\n\n(?=    \w)", "\n", text)  # an added key comes after its job's blank line
    return re.sub(r"(?m)^( .*\n)(?=\w)", r"\1\n", text)  # the blank line goes with a replaced entry


def _own_stages(recipe: str) -> tuple[str, dict[str, str]]:
    """Return the stages that a recipe gives the user to edit, as the end of dvc.yaml, and their scripts by path."""
    folder = SHIPPED / "recipes" / recipe
    scripts = {f"stages/{path.name}": path.read_text("utf-8") for path in sorted(folder.glob("*.py"))}
    return (folder / "stages.yaml").read_text("utf-8") if scripts else "", scripts


def sample_files(params: str) -> dict[str, Path]:
    """Return the shipped samples that these params name, by their path in a repository."""
    folders = {SHIPPED / named for named in re.findall(r"(?<![\w/])data/samples/\w+", params)}
    files = sorted(path for folder in folders for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(SHIPPED).as_posix(): path for path in files}


def _set_reading(params: Any, main: str, reading: Mapping[str, Any]) -> None:
    """Give each setting to the jobs that read `main`. `text` also goes to those that read it cleaned."""
    jobs = [(section, job) for section in params if section in catalog.SECTIONS for job in params[section].values()]
    for name, value in reading.items():
        starts = (main, "data/cleaned/") if name == "text" else (main,)
        readers = [each for each in jobs if str(each[1].get("input", each[1].get("dataset"))).startswith(starts)]
        if not (takers := [job for section, job in readers if name in describe(catalog.stage_model(section))]):
            raise SettingsError(f"no job of this recipe takes {name}; leave it out")
        for job in takers:
            job[name] = copy.deepcopy(value)  # YAML would write one shared list as an alias


def _point_at(params: Any, main: str, input: str) -> None:
    """Make every job that reads the recipe's own data, `main`, read `input` instead."""
    downloads = params.get("downloads", {})
    if main.startswith("data/downloads/"):
        del downloads[Path(main).parts[2]]
    if is_url(input):
        downloads["input"], input = {"source": input}, "data/downloads/input"
        params.insert(0, "downloads", downloads)
    elif not downloads:
        params.pop("downloads", None)
    for section in params.values():
        for job in (job for job in section.values() if isinstance(job, dict)):
            for key in [key for key, value in job.items() if value == main]:
                job[key] = input.replace("${", "\\${")  # DVC would look that up


JOB = Job(about=__doc__, settings=Settings, run=run, summary=summary)
