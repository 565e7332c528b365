"""Make a git and DVC repository from a recipe, with a CI workflow that checks its data."""

import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tokmill.core.base import yaml_files
from tokmill.core.base.errors import DataError, warn
from tokmill.core.base.filesystem import local_path
from tokmill.core.base.job import Job
from tokmill.core.base.metrics import Metrics
from tokmill.core.base.settings import REQUIRED, setting
from tokmill.repository import pipeline, scaffold
from tokmill.repository.recipes import recipe_params, sample_files
from tokmill.stage import PARAMS, PIPELINE
from tokmill.versioning.git import git
from tokmill.versioning.pins import REQUIREMENTS, VERSIONS, installed_versions, requirements_text, versions_text

_DVC_FILES = {
    ".dvc/config": "[core]\n    analytics = false\n    check_update = false\n",
    ".dvc/.gitignore": "/config.local\n/tmp\n/cache\n",
}


@dataclass(frozen=True, kw_only=True)
class Settings:
    dir: str = setting(REQUIRED, "the folder to make", positional=True)
    recipe: Literal["starter", "pretraining", "polish", "toolcalls", "chat", "greek", "summaries"] = setting(
        "starter", "the params to start from"
    )
    input: str | None = setting(None, "your own data, in the place of the recipe's: a file, a folder or a URL")


def run(settings: Settings) -> Metrics:
    root = local_path(settings.dir)
    if root.exists() and not root.is_dir():
        raise DataError(f"{root}: is a file; name a folder")
    params = recipe_params(settings.recipe, root, settings.input)
    files = {PARAMS: params, REQUIREMENTS: requirements_text(), VERSIONS: versions_text(installed_versions())}
    samples = sample_files(params)
    if taken := [name for name in (*files, PIPELINE, *samples) if (root / name).exists()]:
        advice = "to renew a tokmill repository, run `tokmill upgrade` in it"
        raise DataError(f"{root / taken[0]}: is there already; choose another folder or, {advice}")
    files[PIPELINE] = pipeline.HEADER + yaml_files.dump(pipeline.document())
    files |= pipeline.scripts(root) | scaffold.shared_folder_files(root)
    files |= {name: text for name, text in (scaffold.NEW_FILES | _DVC_FILES).items() if not (root / name).exists()}

    is_new = not (root / ".git").exists()
    _require_success(git(Path(), "init", "--quiet", "--initial-branch=main", "--", str(root)))
    scaffold.write_files(root, files)
    for name, source in samples.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, root / name)
    _require_success(git(root, "add", "--force", "--", *files, *samples, *scaffold.add_lines(root)))
    # `dvc exp run` needs a commit. Where git knows no author, the user makes it.
    has_commit = (
        is_new and not git(root, "commit", "--quiet", "-m", f"Start from the {settings.recipe} recipe").returncode
    )

    if "file://" in files[REQUIREMENTS]:
        warn(
            f"{REQUIREMENTS} pins tokmill to a path on this machine; before CI runs, put a URL there that it can reach"
        )
    return {"dir": settings.dir, "recipe": settings.recipe, "committed": has_commit}


def summary(metrics: Metrics) -> str:
    return (
        f"Made {metrics['dir']} from the {metrics['recipe']} recipe"
        f"{'' if metrics['committed'] else ', not yet committed'}. Its jobs are in {PARAMS}. Next:\n"
        f"  cd {shlex.quote(metrics['dir'])} && tokmill repro"
    )


def _require_success(done: subprocess.CompletedProcess[bytes]) -> None:
    if done.returncode:
        raise DataError(f"git {done.args[1]} failed: {done.stderr.decode(errors='replace').strip()}")


JOB = Job(name="init", about=__doc__, settings=Settings, run=run, summary=summary)
