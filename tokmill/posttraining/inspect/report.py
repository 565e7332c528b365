"""The findings as JSON, and as plain text. There values are quoted, so that none can pass for a line of ours."""

import math
from collections.abc import Iterator
from dataclasses import fields
from typing import Any

from tokmill.core.base.errors import printable, without_secrets
from tokmill.core.base.job import Metrics, quantile, records_line
from tokmill.core.read.settings import ReadOptions
from tokmill.posttraining.inspect.settings import Inspection
from tokmill.posttraining.inspect.survey import Findings
from tokmill.posttraining.inspect.verdicts import judge
from tokmill.posttraining.trainers.mappings import METHODS

_TYPES = {"text": "string", "turns": "messages", "int": "int64", "float": "float64", "ids": "list of int64"}
_ITEMS_SHOWN = 8
_ONLY_A_PART = (
    "the viewer holds only a part; to map it, fetch its files with `tokmill download` and convert their folder"
)


def report_of(settings: Inspection, findings: Findings) -> Metrics:
    profile, survey = findings.surveyor.shapes.profile, findings.survey
    compatibility = {method: _verdict(method, findings, settings) for method in METHODS}
    ready = [method for method, verdict in compatibility.items() if verdict["ready"]]
    mapped = [method for method, verdict in compatibility.items() if verdict["can_map"] and not verdict["ready"]]
    seen_types = {name: " or ".join(_TYPES.get(kind, kind) for kind in profile.kinds(name)) for name in profile.columns}
    return {
        "dataset": without_secrets(settings.dataset),
        "config": findings.config,
        "split": settings.split,
        "total_examples": findings.total,
        "partial": findings.partial,
        "records": findings.records,
        "columns": list(profile.columns),
        "features": {name: seen or "null" for name, seen in seen_types.items()} | findings.types,
        "example": {name: _preview(value, settings.preview) for name, value in survey.examples[0].items()},
        "checks": {
            "null": {name: profile.nulls(name) for name in profile.columns if profile.nulls(name)},
            "empty": {name: counts["blank"] for name, counts in profile.columns.items() if counts["blank"]},
            **{name: survey.checks[name] for name in ("chosen_equals_rejected", "broken_role_order", "duplicates")},
        },
        "lengths": {
            name: {"p50": quantile(counts, 0.5), "p95": quantile(counts, 0.95), "max": max(counts)}
            for name, counts in survey.lengths.items()
            if counts
        },
        "compatibility": compatibility,
        "recommended_methods": [*ready, *(f"{method} (needs mapping)" for method in mapped)],
    }


def figures(report: Metrics) -> Metrics:
    """Return the report's numbers for DVC to compare, under keys that no column's name decides."""
    checks = report["checks"]
    return {
        "records": report["records"],
        "checks": checks | {name: sum(checks[name].values()) for name in ("null", "empty")},
        "compatibility": {
            method: {name: int(verdict[name]) for name in ("ready", "can_map", "usable_rows")}
            for method, verdict in report["compatibility"].items()
        },
    }


def _verdict(method: str, findings: Findings, settings: Inspection) -> Metrics:
    conversion = findings.surveyor.conversions[method]
    ready, reason, warnings = judge(conversion, findings.survey)
    kept = findings.survey.outcomes[method]["kept"]
    needs_mapping = bool(kept) and not ready
    return {
        "ready": ready,
        "can_map": bool(kept),
        "reason": reason,
        "warnings": warnings + [_ONLY_A_PART] * (needs_mapping and findings.partial),
        "usable_rows": kept or conversion.shapes.profile.rows * ready,
        "mapping": conversion.sources if kept else None,
        "code": _snippet(method.lower(), settings, findings.config) if needs_mapping and not findings.partial else None,
    }


def _snippet(to: str, settings: Inspection, config: str) -> str:
    """Return a program that converts the dataset and loads the result. A user's names go in by `repr`, as text."""
    out, usual = f"converted-{to}", ReadOptions()
    reading = {each.name: getattr(settings, each.name) for each in fields(usual) if each.name != "workers"}
    options = {name: value for name, value in (reading | {"config": config}).items() if value != getattr(usual, name)}
    endpoint = without_secrets(getattr(settings, "endpoint", None) or "")
    options |= {name: value for name, value in (("map", settings.map), ("endpoint", endpoint)) if value}
    given = {"to": to, "out": out, "split": settings.split} | options
    arguments = [repr(without_secrets(settings.dataset)), *(f"{name}={value!r}" for name, value in given.items())]
    return (
        f"import tokmill\nfrom datasets import load_dataset\n\ntokmill.convert({', '.join(arguments)})\n"
        f"dataset = load_dataset({out!r}, split={settings.split!r})\n"
    )


def _preview(value: Any, width: int, depth: int = 6) -> Any:
    if isinstance(value, list | dict) and depth:
        pairs = list(value.items() if isinstance(value, dict) else enumerate(value))
        shown = {str(key): _preview(item, width, depth - 1) for key, item in pairs[:_ITEMS_SHOWN]}
        more = f"... {len(pairs) - _ITEMS_SHOWN:,} more"
        if isinstance(value, dict):
            return shown | ({"...": more} if len(pairs) > _ITEMS_SHOWN else {})
        return [*shown.values(), *[more] * (len(pairs) > _ITEMS_SHOWN)]
    if value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    text = str(value)
    return text if len(text) <= width else f"{text[:width]}..."


def report_text(report: Metrics) -> str:
    head = "\n".join("".join(map(printable, line)) for line in _lines(report))
    snippets = [
        f"Mapping to {method}, as `tokmill convert --to {method.lower()}` applies it:\n```python\n{verdict['code']}```"
        for method, verdict in report["compatibility"].items()
        if verdict["code"]
    ]
    return "\n\n".join([head, *snippets])


def verdict_word(verdict: Metrics) -> str:
    return "ready" if verdict["ready"] else "needs mapping" if verdict["can_map"] else "incompatible"


def _lines(report: Metrics) -> Iterator[str]:
    records, total = report["records"], report["total_examples"]
    yield from (f"{name.capitalize()}: {report[name]}" for name in ("dataset", "config", "split"))
    yield f"Rows: {total:,}" + " (partial: the viewer holds only the first part of this split)" * report["partial"]
    if records["read"] != records["kept"]:
        yield records_line(records).capitalize()
    yield from ("", "Columns:", *(f"  {name!r}: {kind}" for name, kind in report["features"].items()))
    yield from ("", "Example:", *(f"  {name!r}: {value!r}" for name, value in report["example"].items()))

    judged = f"the first {records['read']:,} rows (--samples takes more)" if records["read"] < total else "all rows"
    yield from ("", f"Checks, on {judged}:")
    for check, found in report["checks"].items():
        if isinstance(found, dict):
            listed = ", ".join(f"{count:,} in {name!r}" for name, count in found.items())
            yield f"  {check} fields: {listed or 0}"
        else:
            yield f"  {check.replace('_', ' ')}: {found:,}"
    if report["lengths"]:
        yield from ("", "Lengths in tokens, with no chat template:")
    for name, length in report["lengths"].items():
        yield f"  {name!r}: median {length['p50']:,.0f}, 95th percentile {length['p95']:,.0f}, most {length['max']:,}"

    yield from ("", "Verdicts:")
    for method, verdict in report["compatibility"].items():
        yield f"  {method}: {verdict_word(verdict)}: {verdict['reason']}"
        yield from (f"    warning: {warning}" for warning in verdict["warnings"])
    none = "none; if a column's name hides its part, tell it, as in --map prompt=COLUMN completion=COLUMN"
    yield from ("", f"Recommended: {', '.join(report['recommended_methods']) or none}")
