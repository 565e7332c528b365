"""What a reviewer reads: the verdict of the gates, what was changed, and what that did."""

from collections.abc import Iterator
from typing import Any

from tokmill.core.base.metrics import Metrics
from tokmill.repository.changes import value_text
from tokmill.repository.markdown import code, table
from tokmill.stage import GATES, PARAMS

_MOST_ROWS = 25
_DIFFERENT = "different texts"


def report(metrics: Metrics) -> str:
    return "\n\n".join([*_checks(metrics), *_rules(metrics), *_texts(metrics), *_changes(metrics)])


def _checks(metrics: Metrics) -> Iterator[str]:
    rows = sorted(metrics["checks"], key=lambda row: not row["breach"])
    if not rows:
        yield f"{PARAMS} has no `{GATES}`, so nothing was checked."
        return
    breaches = sum(bool(row["breach"]) for row in rows)
    yield f"**Gates: {breaches} of {len(rows)} failed.**" if breaches else f"Gates: {len(rows)} of {len(rows)} hold."
    cells = []
    for row in rows:
        result = f"**breach**: {row['breach']}" if row["breach"] else "ok"
        if row["nearest"]:
            result += f"; did you mean {code(row['nearest'])}?"
        cells.append([code(row["metric"]), *_figures(row, row["text"] == "different"), row["limits"], result])
    yield table(["Metric", code(metrics["rev"]), "Now", "Change", "Limits", "Result"], cells, (1, 2, 3))
    is_acceptable = any(row["breach"] == "is gone" or (row["breach"] and row["text"] == "different") for row in rows)
    if is_acceptable and not metrics["accepted"]:
        yield "If a metric is meant to be gone or on other text, a reviewer can accept that with `--accept-rules`."


def _rules(metrics: Metrics) -> Iterator[str]:
    if metrics["rules"]:
        state = "That is accepted." if metrics["accepted"] else "They apply until accepted with `--accept-rules`."
        yield f"**Rules were removed or loosened since {code(metrics['rev'])}.** {state}"
        rows = [[code(rule["metric"]), rule["limit"], rule["change"]] for rule in metrics["rules"]]
        yield table(["Gate", "Limit", "Now"], rows)


def _texts(metrics: Metrics) -> Iterator[str]:
    for job, text in metrics["texts"].items():
        if text["why_not"]:
            yield f"The text of {code(job)} changed, and its figures cannot be compared: {code(text['why_not'])}."
        else:
            yield (
                f"The text of {code(job)} changed, so the old and the new tokenizers were measured again, "
                f"on the {text['documents']:,} documents of the new text that neither was trained on."
            )


def _changes(metrics: Metrics) -> Iterator[str]:
    def values(changes: dict[str, Any]) -> list[list[str]]:
        return [[code(key), *(code(value_text(value)[:80]) for value in both)] for key, both in changes.items()]

    def figures(rows: list[Metrics]) -> list[list[str]]:
        different = {job for job, text in metrics["texts"].items() if text["why_not"]}
        return [[code(row["job"]), code(row["name"]), *_figures(row, row["job"] in different)] for row in rows]

    files = [[code(path), how] for path, how in metrics["inputs"].items()]
    worst_first = sorted(metrics["fertility"], key=lambda row: -(row["now"] or 0) / (row["before"] or 1e-9))
    for title, header, rows in (
        ("Changed params", ["Param", "Before", "Now"], values(metrics["params"])),
        ("Changed versions", ["Package", "Before", "Now"], values(metrics["versions"])),
        ("Changed input files", ["File", "Change"], files),
        ("Headline metrics", ["Job", "Metric", "Before", "Now", "Change"], figures(metrics["headlines"])),
        ("Fertility by source", ["Job", "Source", "Before", "Now", "Change"], figures(worst_first)),
    ):
        if rows:
            yield f"### {title}"
            yield table(header, rows[:_MOST_ROWS], (2, 3, 4) if len(header) == 5 else ())
            if len(rows) > _MOST_ROWS:
                yield f"And {len(rows) - _MOST_ROWS:,} more, which `--json` lists."


def _figures(row: Metrics, texts_differ: bool) -> list[str]:
    before, now = row["before"], row["now"]
    return [_shown(before), _shown(now), _DIFFERENT if texts_differ else _change(before, now)]


def _shown(value: Any, sign: str = "") -> str:
    if not isinstance(value, int | float):
        return "–" if value is None else code(value_text(value))
    return f"{value:{sign},.9f}".rstrip("0").rstrip(".")


def _change(before: Any, now: Any) -> str:
    if not isinstance(before, int | float) or not isinstance(now, int | float):
        return "new" if before is None and now is not None else "–"
    if now == before:
        return "0"
    return _shown(now - before, "+") + (f" ({(now - before) / abs(before):+.2%})" if before else "")
