"""What `repro` warns of before DVC runs."""

import itertools
import shutil
from pathlib import Path
from typing import Any

from tokmill import catalog
from tokmill.core.base.errors import DataError, printable, warn
from tokmill.core.encode.model_folder import FILES
from tokmill.core.store.swap import files_within, owned_files
from tokmill.repository.dvc_store import tracked_files
from tokmill.repository.graph import DvcStage, overlaps
from tokmill.stage import job_settings

RESCUED = ".tokmill/rescued"

_TRAINING = ("corpora", "extensions")


def warn_of_holdouts(root: Path, params: dict[str, Any], jobs: list[tuple[str, str]]) -> None:
    """With one seed and group, a smaller holdout lies within a larger one. Otherwise two holdouts barely overlap."""
    holding = {
        f"{section}.{name}": job_settings(params, section, name, root)
        for section, name in jobs
        if section in (*_TRAINING, "shards")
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


def warn_of_unhashed_inputs(root: Path, stages: list[DvcStage]) -> None:
    """Of files that a job reads and that are not in the hash of any of its deps."""
    for dep in sorted({dep for stage in stages if stage.section for dep in stage.deps}):
        if dep.name == FILES[0] and any(any((root / dep.parent).glob(pattern)) for pattern in FILES[1:]):
            warn(f"{dep}: the files beside it are read too, but DVC sees no change in them; name {dep.parent} instead")
        names = files_within(root / dep)
        read = {name for name in names if not any(part.startswith((".", "__")) for part in name.split("/"))}
        if read and (skipped := sorted(read - set(tracked_files(root, dep)))):
            warn(
                f"{printable(str(dep / skipped[0]))}: DVC does not hash it, so a change to it reruns no job; "
                "take it out of .dvcignore, or move it out of this input"
            )


def rescue_user_files(root: Path, jobs: list[tuple[str, str]]) -> None:
    """DVC deletes an out as a whole. Files that a user saved there are first copied to safety."""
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
            (target := root / RESCUED / out / file).parent.mkdir(parents=True, exist_ok=True)
            target.unlink(missing_ok=True)
            shutil.copy(root / out / file, target, follow_symlinks=False)
        more = f" and {len(user_files) - 1:,} more" * (len(user_files) > 1)
        warn(
            f"{printable(str(out / user_files[0]))}{more}: tokmill did not write this, and DVC deletes it when "
            f"{catalog.SECTIONS[section].name}@{name} runs; a copy is in {RESCUED}. Keep your own files outside {out}"
        )
