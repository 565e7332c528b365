"""Check params.yaml, then run `dvc repro` with this environment's Python. All arguments go on to DVC."""

import itertools
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from tokmill import catalog
from tokmill.core.base.errors import DataError, SettingsError, printable, some_of, warn
from tokmill.core.base.job import Job, Metrics
from tokmill.core.base.settings import setting
from tokmill.core.encode.model_folder import FILES
from tokmill.core.store.manifest import MANIFEST, is_ours
from tokmill.core.store.swap import files_within, owned_files
from tokmill.repository.pipeline import path_keys
from tokmill.repository.state import State, overlaps
from tokmill.stage import HEADLINES, PARAMS, PIPELINE, job_settings
from tokmill.versioning import dvc_adapter
from tokmill.versioning.git import repository_root
from tokmill.versioning.pins import check_pins

_RESCUED = ".tokmill/rescued"

_TRAINING = ("corpora", "extensions")


@dataclass(frozen=True, kw_only=True)
class Settings:
    arguments: tuple[str, ...] = setting((), "for `dvc repro`: stages such as learn@polish, and flags", positional=True)


def run(settings: Settings) -> Metrics:
    root = repository_root()
    if not {"-h", "--help"} & set(settings.arguments):
        now = checked_workspace(root, inputs_may_come="--pull" in settings.arguments)
        now.lock()  # DVC would call conflict marks a YAML error
        for section, entry in catalog.SECTIONS.items():
            if entry.name in settings.arguments and not now.params.get(section):  # DVC would run every stage instead
                raise SettingsError(f"{PARAMS} has no job under `{section}`, so {entry.name} has nothing to run")
        _warn_of_holdouts(now)
        _warn_of_unhashed_inputs(now)
        if "--dry" not in settings.arguments:
            _rescue_user_files(root, now.jobs)
            _remove_old_headlines(now)
    return {"ok": dvc_adapter.run(root, "repro", *settings.arguments) == 0}


def checked_workspace(root: Path, *, inputs_may_come: bool = False) -> State:
    """Check the pins and every job, and return the workspace. DVC would delete a stage's output before it fails."""
    now = State.of(root)
    params = now.params
    check_pins(root)
    for section, name in now.jobs:
        job_settings(params, section, name, root)
    outs = [out for stage in now.stages for out in stage.outs]
    for section, name in now.jobs:
        entry = catalog.SECTIONS[section]
        if not any(stage.address == f"{entry.name}@{name}" for stage in now.stages):
            raise SettingsError(f"{PIPELINE} has no stage for the jobs under `{section}`; run `tokmill upgrade`")
        for shared in (folder for folder in catalog.load(entry).shared_folders if not (root / folder).is_dir()):
            raise DataError(f"{shared}/ is not there, and each job of `{section}` depends on it; run `tokmill upgrade`")
        for key in path_keys(section):
            path = Path(os.path.normpath(params[section][name][key].replace("\\${", "${")))
            if not overlaps(path, outs):
                _check_input(root, path, f"{PARAMS}: {section}.{name}: {key} is {path}", inputs_may_come)
    return now


def _remove_old_headlines(now: State) -> None:
    """Delete the headlines of removed jobs, as DVC shows every file of the folder."""
    outs = {now.root / out for stage in now.stages for out in stage.outs}
    for section in catalog.SECTIONS:
        for path in set((now.root / HEADLINES / section).glob("*.json")) - outs:
            path.unlink()


def _check_input(root: Path, path: Path, named: str, may_come: bool) -> None:
    """Refuse an input that no stage writes, if it is missing or is the output of a job that is gone."""
    if not may_come and not (root / path).exists():
        if path.is_absolute() or path.parts[0] == "..":
            advice = "check the path. For CI or a colleague, copy it into data/raw, name that, `dvc add` it and push"
            raise DataError(f"{named}, which is not there, and lies outside the repository; {advice}")
        raise DataError(
            f"{named}, which is not there and which no stage writes; "
            "check the path, or `dvc pull` it. Hub and tiktoken names go under `downloads` or `pretrained`"
        )
    out = Path(*path.parts[:3])
    is_a_jobs_place = out.parent.parent == Path("data") and out.parent.name in catalog.SECTIONS
    if is_a_jobs_place and is_ours(root / out / MANIFEST) and not (root / f"{out}.dvc").exists():
        raise DataError(
            f"{named}, which is left from a job that is renamed or removed; "
            "name a job's output, or move that folder elsewhere to keep it as an input"
        )


def _warn_of_holdouts(now: State) -> None:
    """Warn where a tokenizer is trained on text that another job holds out of the same input.

    With one seed and group, a smaller holdout lies within a larger one. Otherwise two holdouts barely overlap.
    """
    holding = {
        f"{section}.{name}": job_settings(now.params, section, name, now.root)
        for section, name in now.jobs
        if section in (*_TRAINING, "shards", "sft")
    }
    for (job, ours), (other, theirs) in itertools.permutations(holding.items(), 2):
        trains, other_trains = (name.partition(".")[0] in _TRAINING for name in (job, other))
        is_told = other_trains and other < job
        if not trains or is_told or not theirs.holdout or not overlaps(Path(ours.input), [Path(theirs.input)]):
            continue
        keys = [key for key in ("seed", "group") if getattr(ours, key) != getattr(theirs, key)]
        if keys := keys + ["holdout"] * (theirs.holdout > ours.holdout and not other_trains):
            values = ", ".join(f"{key} {getattr(ours, key)} and {getattr(theirs, key)}" for key in keys)
            warn(
                f"{job} and {other} hold out different documents of {ours.input} ({values}), so the tokenizer of "
                f"{job} is trained on text that {other} keeps for validation; give both the same {' and '.join(keys)}"
            )


def _warn_of_unhashed_inputs(now: State) -> None:
    """Warn of files that a job reads and that are not in the hash of any of its deps."""
    for dep in sorted({dep for stage in now.stages if stage.section for dep in stage.deps}):
        if dep.name == FILES[0] and any(any((now.root / dep.parent).glob(pattern)) for pattern in FILES[1:]):
            warn(f"{dep}: the files beside it are read too, but DVC sees no change in them; name {dep.parent} instead")
        names = files_within(now.root / dep)
        read = {name for name in names if not any(part.startswith((".", "__")) for part in name.split("/"))}
        if read and (skipped := sorted(read - set(dvc_adapter.tracked_files(now.root, dep)))):
            warn(
                f"{printable(str(dep / skipped[0]))}: DVC does not hash it, so a change to it reruns no job; "
                "take it out of .dvcignore, or move it out of this input"
            )


def _rescue_user_files(root: Path, jobs: list[tuple[str, str]]) -> None:
    """Copy to safety the files that a user saved in a job's folder, as DVC deletes an out as a whole."""
    for section, name in jobs:
        out = Path("data", section, name)
        try:
            owned = owned_files(root / out)
        except DataError:
            continue
        user_files = sorted(file for file in files_within(root / out) - owned if Path(file).name != ".DS_Store")
        if not owned or not user_files:
            continue
        for file in user_files:
            (target := root / _RESCUED / out / file).parent.mkdir(parents=True, exist_ok=True)
            target.unlink(missing_ok=True)
            shutil.copy(root / out / file, target, follow_symlinks=False)
        warn(
            f"{printable(str(out))}/{some_of(user_files, 1)}: tokmill did not write this, and DVC deletes it when "
            f"{catalog.SECTIONS[section].name}@{name} runs; a copy is in {_RESCUED}. Keep your own files outside {out}"
        )


JOB = Job(about=__doc__, settings=Settings, run=run, summary=lambda metrics: "", passes_on="arguments")
