"""Check params.yaml, then run `dvc repro` with this environment's Python. All arguments go on to DVC."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tokmill import catalog
from tokmill.core.base.errors import DataError, SettingsError
from tokmill.core.base.job import Job
from tokmill.core.base.metrics import Metrics
from tokmill.core.base.pins import check_pins
from tokmill.core.base.settings import setting
from tokmill.core.store.manifest import MANIFEST, is_ours
from tokmill.repository.pipeline import path_keys
from tokmill.repository.programs import dvc, repository_root
from tokmill.stage import PARAMS, job_settings, read_params


@dataclass(frozen=True, kw_only=True)
class Settings:
    arguments: tuple[str, ...] = setting((), "for `dvc repro`: stages such as learn@polish, and flags", positional=True)


def run(settings: Settings) -> Metrics:
    root = repository_root()
    if not {"-h", "--help"} & set(settings.arguments):
        params = checked_params(root, inputs_may_come="--pull" in settings.arguments)
        for section, entry in catalog.SECTIONS.items():
            if entry.name in settings.arguments and not params.get(section):  # DVC would run every stage instead
                raise SettingsError(f"{PARAMS} has no job under `{section}`, so {entry.name} has nothing to run")
    return {"ok": dvc(root, "repro", *settings.arguments) == 0}


def failed(metrics: Metrics) -> bool:
    return not metrics["ok"]


def summary(metrics: Metrics) -> str:
    return ""


def checked_params(root: Path, *, inputs_may_come: bool = False) -> dict[str, Any]:
    """Every job is checked before the first runs: DVC deletes a stage's output before it starts the stage."""
    params = read_params(root)
    check_pins(root)
    for section, name in jobs_of(params):
        job_settings(params, section, name, root)
    for (section, name, key), path in outside_inputs(params).items():
        if not inputs_may_come and not (root / path).exists():
            raise DataError(
                f"{PARAMS}: {section}.{name}: {key} is {path}, which is not there and which no job writes; "
                "check the path, or `dvc pull` it. Hub and tiktoken names go under `downloads` or `pretrained`"
            )
        if _is_left_over(root, Path(*path.parts[:3])):
            raise DataError(
                f"{PARAMS}: {section}.{name}: {key} is {path}, which is left from a job that is renamed or removed; "
                "name a job's output, or move that folder elsewhere to keep it as an input"
            )
    return params


def _is_left_over(root: Path, out: Path) -> bool:
    is_a_jobs_place = out.parent.parent == Path("data") and out.parent.name in catalog.SECTIONS
    return is_a_jobs_place and is_ours(root / out / MANIFEST) and not (root / f"{out}.dvc").exists()


def jobs_of(params: dict[str, Any]) -> list[tuple[str, str]]:
    return [(section, name) for section in catalog.SECTIONS for name in params.get(section, {})]


def outside_inputs(params: dict[str, Any]) -> dict[tuple[str, str, str], Path]:
    """The paths that jobs read and that no job writes, by section, name and key."""
    outs = [Path("data", section, name) for section, name in jobs_of(params)]
    read = {(s, name, key): Path(params[s][name][key]) for s, name in jobs_of(params) for key in path_keys(s)}
    return {
        where: path
        for where, path in read.items()
        if not any(path.is_relative_to(out) or out.is_relative_to(path) for out in outs)
    }


JOB = Job(
    name="repro", about=__doc__, settings=Settings, run=run, summary=summary, failed=failed, passes_on="arguments"
)
