"""Check the metrics against the `gates:` of params.yaml, print a Markdown table, and fail on a breach."""

import difflib
import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tokmill.core.base.errors import SettingsError, printable
from tokmill.core.base.job import Job
from tokmill.core.base.metrics import Metrics, flattened
from tokmill.core.base.settings import setting
from tokmill.repository.gate_rules import Gate, gates_of
from tokmill.repository.programs import committed, git, repository_root
from tokmill.repository.repro import jobs_of
from tokmill.stage import GATES, PARAMS, read_params

_Numbers = dict[str, float | None]  # by path; None where a metric is undefined, or no number


@dataclass(frozen=True, kw_only=True)
class Settings:
    rev: str = setting("HEAD", "the commit, branch or tag that rises and falls are measured from", positional=True)


def run(settings: Settings) -> Metrics:
    root = repository_root()
    params = read_params(root)
    gates = gates_of(params, root)
    _check_revision(root, settings.rev)

    now: _Numbers = {}
    before: _Numbers = {}
    rows = []
    for section, name in jobs_of(params):  # a removed job's file stays on disk, and must satisfy no gate
        job, file = f"{section}.{name}", f"metrics/{section}/{name}.json"
        numbers = _numbers(job, (root / file).read_bytes() if (root / file).is_file() else None)
        now |= numbers or {}
        if any(gate.reaches(job) for gate in gates):
            before |= _numbers(job, committed(root, file, settings.rev)) or {}
            if numbers is None:
                rows.append(_row(file, None, None, "", "is missing or damaged; run tokmill repro"))
    rows += [row for gate in gates for row in _judged(gate, now, before)]
    return {"ok": not any(row["breach"] for row in rows), "rev": settings.rev, "checks": rows}


def failed(metrics: Metrics) -> bool:
    return not metrics["ok"]


def summary(metrics: Metrics) -> str:
    rows = sorted(metrics["checks"], key=lambda row: not row["breach"])
    if not rows:
        return f"{PARAMS} has no `{GATES}`, so nothing was checked."
    table = [
        ["Metric", _code(metrics["rev"]), "Now", "Change", "Limits", "Result"],
        ["---", *["--:"] * 3, "---", "---"],
    ]
    for row in rows:
        before, now = row["before"], row["now"]
        result = f"**breach**: {row['breach']}" if row["breach"] else "ok"
        if row["nearest"]:
            result += f"; did you mean {_code(row['nearest'])}?"
        table.append([_code(row["metric"]), _shown(before), _shown(now), _change(before, now), row["limits"], result])
    breaches = sum(bool(row["breach"]) for row in rows)
    verdict = (
        f"**Gates: {breaches} of {len(rows)} failed.**" if breaches else f"Gates: {len(rows)} of {len(rows)} hold."
    )
    return "\n".join([verdict, "", *(f"| {' | '.join(cells)} |" for cells in table)])


def _check_revision(root: Path, revision: str) -> None:
    """Before the first commit there is no HEAD, and every metric is new."""
    found = git(root, "rev-parse", "--quiet", "--verify", "--end-of-options", f"{revision}^{{commit}}")
    if found.returncode and (revision != "HEAD" or found.stderr):
        cause = found.stderr.decode(errors="replace").strip().split("\n")[0]
        raise SettingsError(f"git finds no commit {revision!r}; {cause or 'check the name, or `git fetch` it'}")


def _numbers(job: str, stored: bytes | None) -> _Numbers | None:
    """None for a file that is missing or damaged."""
    try:
        flat = flattened(json.loads(stored or b""), f"{job}.")
    except (ValueError, AttributeError):
        return None
    return {
        path: +value if isinstance(value, int | float) and math.isfinite(value) else None  # + makes True 1
        for path, value in flat.items()
    }


def _judged(gate: Gate, now: _Numbers, before: _Numbers) -> Iterator[dict[str, Any]]:
    limits = ", ".join(map(str, gate.limits))
    # What was never defined, such as a Hub tokenizer's seen_documents, is passed over.
    paths = [path for path in now if gate.matches(path) and (now[path], before.get(path)) != (None, None)]
    if not paths:
        nearest = difflib.get_close_matches(gate.path, [path for path in now if now[path] is not None], n=1)
        yield _row(gate.path, before.get(gate.path), None, limits, "matches no metric", *nearest)
    for path in paths:
        value, earlier = now[path], before.get(path)
        broken = ["is undefined now"] if value is None else [str(x) for x in gate.limits if not x.holds(value, earlier)]
        yield _row(path, earlier, value, limits, ", ".join(broken) or None)


def _row(
    metric: str, before: float | None, now: float | None, limits: str, breach: str | None, nearest: str | None = None
) -> dict[str, Any]:
    return {"metric": metric, "before": before, "now": now, "limits": limits, "breach": breach, "nearest": nearest}


def _shown(value: float | None, sign: str = "") -> str:
    if value is None:
        return "–"
    return f"{value:{sign},.9f}".rstrip("0").rstrip(".")


def _change(before: float | None, now: float | None) -> str:
    if before is None or now is None:
        return "–" if now is None else "new"
    if now == before:
        return "0"
    return _shown(now - before, "+") + (f" ({(now - before) / abs(before):+.2%})" if before else "")


def _code(text: str) -> str:
    """Keys come from the data, and must steer neither the table nor the terminal."""
    text = printable(text).replace("|", r"\|")
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if len(fence) > 1 else f"`{text}`"


JOB = Job(name="gate", about=__doc__, settings=Settings, run=run, summary=summary, failed=failed)
