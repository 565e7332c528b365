"""Check the metrics against the `gates:` of params.yaml, print a report in Markdown, and fail on a breach."""

from collections.abc import Iterator
from dataclasses import dataclass

from tokmill.core.base.job import Job
from tokmill.core.base.metrics import Metrics
from tokmill.core.base.settings import setting
from tokmill.outputs.lock import LOCK
from tokmill.repository.changes import changed_inputs, changed_versions, differing
from tokmill.repository.common_text import COMPARISONS, Pair
from tokmill.repository.gate_report import report
from tokmill.repository.graph import lock_entries, stages_of
from tokmill.repository.judging import Judge
from tokmill.repository.programs import repository_root
from tokmill.repository.snapshot import Snapshot, headline


@dataclass(frozen=True, kw_only=True)
class Settings:
    rev: str = setting(
        "HEAD", "the commit, branch, tag or experiment that rises and falls are measured from", positional=True
    )
    accept_rules: bool = setting(
        False,
        "accept rules that were removed or loosened since REV, and metrics that can no longer be compared with it",
    )


def run(settings: Settings) -> Metrics:
    root = repository_root()
    now = Snapshot.of(root)
    now.params, lock_entries(LOCK, now.read(LOCK))  # each refuses a file with conflict marks
    before = Snapshot.of(root, settings.rev)
    judge = Judge(before, now, settings.accept_rules)
    rows = judge.rows()
    pairs = {f"{section}.{name}": judge.pair(section, name) for section, name in now.jobs}
    return {
        "ok": not any(row["breach"] for row in rows),
        "rev": settings.rev,
        "checks": rows,
        "accepted": settings.accept_rules,
        "rules": [{"metric": gate.path, "limit": str(*gate.limits), "change": how} for gate, how in judge.weakened],
        "params": differing(before.settings, now.settings),
        "versions": changed_versions(before, now),
        "inputs": changed_inputs(before, now, stages_of(root)),
        "texts": {
            job: {"documents": pair.documents, "why_not": pair.why_not}
            for job, pair in pairs.items()
            if pair.documents or pair.why_not
        },
        "headlines": [row for job, pair in pairs.items() for row in _headlines(job, pair)],
        "fertility": [row for job, pair in pairs.items() for row in _fertility_by_source(job, pair)],
    }


def failed(metrics: Metrics) -> bool:
    return not metrics["ok"]


summary = report


def _headlines(job: str, pair: Pair) -> Iterator[Metrics]:
    """All of a job's headline metrics, if any of them changed."""
    old, new = (headline(job.partition(".")[0], metrics) for metrics in (pair.before, pair.now))
    if differing(old, new):
        yield from ({"job": job, "name": key, "before": old.get(key), "now": new.get(key)} for key in new | old)


def _fertility_by_source(job: str, pair: Pair) -> Iterator[Metrics]:
    def by_source(metrics: Metrics | None) -> dict[str, float | None]:
        measured: Metrics = next(iter((metrics or {}).get("tokenizers", {}).values()), {})
        return {source: figures.get("tokens_per_word") for source, figures in measured.get("sources", {}).items()}

    if job.startswith(f"{COMPARISONS}.") and differing(old := by_source(pair.before), new := by_source(pair.now)):
        yield from ({"job": job, "name": key, "before": old.get(key), "now": new.get(key)} for key in new | old)


JOB = Job(name="gate", about=__doc__, settings=Settings, run=run, summary=summary, failed=failed)
