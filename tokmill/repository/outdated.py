"""The workspace's jobs whose metrics are older than params.yaml. The lock tells, so no data has to be on disk."""

import json
from typing import Any

from tokmill.repository.graph import DvcStage, stages_of
from tokmill.repository.snapshot import Snapshot
from tokmill.stage import PARAMS


def outdated_jobs(now: Snapshot) -> list[tuple[str, str]]:
    """Each job that ran with other params or on an earlier output of a stage, or that follows such a stage.

    Of the params, only those of tokmill's jobs are compared.
    """
    stages = stages_of(now.root)
    locked = {stage: stage.locked(now.read) for stage in stages}
    made = {out: digest for stage in stages for out, digest in stage.hashes(locked[stage], "outs").items()}
    outdated: list[DvcStage] = []
    for stage in stages:
        if not stage.definition.get("frozen") and (
            _has_new_params(now, stage, locked[stage])
            or any(made.get(dep, digest) != digest for dep, digest in stage.hashes(locked[stage], "deps").items())
            or any(stage.reads_from(earlier) for earlier in outdated)
        ):
            outdated.append(stage)
    return [(stage.section, _job_name(stage)) for stage in outdated if stage.section]


def _has_new_params(now: Snapshot, stage: DvcStage, entry: dict[str, Any]) -> bool:
    key, used = f"{stage.section}.{_job_name(stage)}", entry.get("params", {}).get(PARAMS, {})
    if stage.section is None or key not in used:
        return False
    return bool(_as_json(used[key]) != _as_json(now.params[stage.section][_job_name(stage)]))


def _job_name(stage: DvcStage) -> str:
    return stage.name.partition("@")[2]


def _as_json(value: Any) -> Any:
    """DVC writes a number that is a key as text."""
    return json.loads(json.dumps(value, default=str))
