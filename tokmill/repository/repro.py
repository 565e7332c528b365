"""Check params.yaml, then run `dvc repro` with this environment's Python. All arguments go on to DVC."""

import os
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
from tokmill.outputs.lock import LOCK
from tokmill.repository import hazards
from tokmill.repository.graph import DvcStage, file_reader, lock_entries, overlaps, stages_of
from tokmill.repository.pipeline import path_keys
from tokmill.repository.programs import dvc, repository_root
from tokmill.stage import HEADLINES, PARAMS, PIPELINE, job_settings, read_params


@dataclass(frozen=True, kw_only=True)
class Settings:
    arguments: tuple[str, ...] = setting((), "for `dvc repro`: stages such as learn@polish, and flags", positional=True)


def run(settings: Settings) -> Metrics:
    root = repository_root()
    if not {"-h", "--help"} & set(settings.arguments):
        params, stages = checked_pipeline(root, inputs_may_come="--pull" in settings.arguments)
        lock_entries(LOCK, file_reader(root)(LOCK))  # DVC would call conflict marks a YAML error
        for section, entry in catalog.SECTIONS.items():
            if entry.name in settings.arguments and not params.get(section):  # DVC would run every stage instead
                raise SettingsError(f"{PARAMS} has no job under `{section}`, so {entry.name} has nothing to run")
        hazards.warn_of_holdouts(root, params, jobs_of(params))
        hazards.warn_of_unhashed_inputs(root, stages)
        if "--dry" not in settings.arguments:
            hazards.rescue_user_files(root, jobs_of(params))
            _remove_old_headlines(root, stages)
    return {"ok": dvc(root, "repro", *settings.arguments) == 0}


def failed(metrics: Metrics) -> bool:
    return not metrics["ok"]


def summary(metrics: Metrics) -> str:
    return ""


def checked_pipeline(root: Path, *, inputs_may_come: bool = False) -> tuple[dict[str, Any], list[DvcStage]]:
    """The params and the stages. Every job is checked first, as DVC deletes a stage's output before it starts it."""
    params = read_params(root)
    check_pins(root)
    for section, name in jobs_of(params):
        job_settings(params, section, name, root)
    stages = stages_of(root)
    outs = [out for stage in stages for out in stage.outs]
    for section, name in jobs_of(params):
        entry = catalog.SECTIONS[section]
        if not any(stage.address == f"{entry.name}@{name}" for stage in stages):
            raise SettingsError(f"{PIPELINE} has no stage for the jobs under `{section}`; run `tokmill upgrade`")
        if (shared := catalog.load(entry).shared_folder) and not (root / shared).is_dir():
            raise DataError(f"{shared}/ is not there, and each job of `{section}` depends on it; run `tokmill upgrade`")
        for key in path_keys(section):
            path = Path(os.path.normpath(params[section][name][key].replace("\\${", "${")))
            if not overlaps(path, outs):
                _check_input(root, path, f"{PARAMS}: {section}.{name}: {key} is {path}", inputs_may_come)
    return params, stages


def _remove_old_headlines(root: Path, stages: list[DvcStage]) -> None:
    """DVC shows every file of the folder, even a removed job's."""
    outs = {root / out for stage in stages for out in stage.outs}
    for section in catalog.SECTIONS:
        for path in set((root / HEADLINES / section).glob("*.json")) - outs:
            path.unlink()


def _check_input(root: Path, path: Path, named: str, may_come: bool) -> None:
    if not may_come and not (root / path).exists():
        raise DataError(
            f"{named}, which is not there and which no stage writes; "
            "check the path, or `dvc pull` it. Hub and tiktoken names go under `downloads` or `pretrained`"
        )
    if _is_left_over(root, Path(*path.parts[:3])):
        raise DataError(
            f"{named}, which is left from a job that is renamed or removed; "
            "name a job's output, or move that folder elsewhere to keep it as an input"
        )


def _is_left_over(root: Path, out: Path) -> bool:
    is_a_jobs_place = out.parent.parent == Path("data") and out.parent.name in catalog.SECTIONS
    return is_a_jobs_place and is_ours(root / out / MANIFEST) and not (root / f"{out}.dvc").exists()


def jobs_of(params: dict[str, Any]) -> list[tuple[str, str]]:
    return [(section, name) for section in catalog.SECTIONS for name in params.get(section, {})]


JOB = Job(
    name="repro", about=__doc__, settings=Settings, run=run, summary=summary, failed=failed, passes_on="arguments"
)
