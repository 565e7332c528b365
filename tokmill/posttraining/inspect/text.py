"""The report as plain text. Names and values are quoted as in Python, so that none can pass for a line of ours."""

from collections.abc import Iterator

from tokmill.core.base.metrics import Metrics, records_line


def report_text(report: Metrics) -> str:
    head = "\n".join(line if line.isprintable() else _escaped(line) for line in _lines(report))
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


def _escaped(line: str) -> str:
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in line)
