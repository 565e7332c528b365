"""The table of `tokmill experiments`, for a terminal or in Markdown."""

import shutil
import textwrap
from collections.abc import Callable, Iterator
from typing import Any

from rich.cells import cell_len, set_cell_size

from tokmill.core.base import markdown
from tokmill.core.base.errors import printable
from tokmill.core.base.metrics import Metrics
from tokmill.repository.changes import value_text
from tokmill.tokenizer.compare.bootstrap import FEW_DOCUMENTS

_Column = list[str]  # its title, then a cell for each row
_WIDEST_VALUE = 32


def experiment_table(metrics: Metrics) -> str:
    columns = _columns(metrics["rows"])
    if metrics["markdown"]:
        header, *rows = ([markdown.code(cell) if cell else "" for cell in row] for row in zip(*columns, strict=True))
        return "\n\n".join([markdown.table(header, rows), *_notes(metrics, markdown.code)])
    width = shutil.get_terminal_size((120, 0)).columns
    notes = [textwrap.fill(note, width) for note in _notes(metrics, printable)]
    return "\n\n".join([*_fitted(columns, width), *["\n".join(notes)] * bool(notes)])


def _columns(rows: list[Metrics]) -> list[_Column]:
    params = {key: [_value(row["params"][key]) for row in rows] for key in rows[0]["params"]}
    figures = {key: [_figure(row["metrics"][key]) for row in rows] for key in rows[0]["metrics"]}
    # A metric that only repeats a param, as vocab_size does, gets no column.
    figures = {
        key: cells
        for key, cells in figures.items()
        if key not in params or any(row["metrics"][key] != row["params"][key] for row in rows)
    }
    keys = [*params, *figures]
    titles = [_title(key, keys) for key in params]
    titles += [_title(key, keys) + " (result)" * (key in params) for key in figures]
    columns = [["experiment", *(row["name"] for row in rows)]]
    columns += [[title, *cells] for title, cells in zip(titles, [*params.values(), *figures.values()], strict=True)]
    for job in rows[0]["fertility"]:
        title = "fertility on one text" + f" ({job})" * (len(rows[0]["fertility"]) > 1)
        columns.append([title, "", *(_difference(row["fertility"][job]) for row in rows[1:])])
    if any(row["gates"]["checked"] for row in rows):
        columns.append(["gates", *(_verdict(row["gates"]) for row in rows)])
    return columns


def _title(key: str, keys: list[str]) -> str:
    """Return the shortest end of a dotted key that no other key has: 'a.x.n' beside 'a.y.n' -> 'x.n'."""
    words = key.split(".")
    ends = (".".join(words[start:]) for start in reversed(range(len(words))))
    return next((end for end in ends if not any(other != key and other.endswith(f".{end}") for other in keys)), key)


def _value(value: Any) -> str:
    text = value_text(value)
    return text if len(text) <= _WIDEST_VALUE else "…" + text[1 - _WIDEST_VALUE :]


def _figure(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4f}"
    return "–" if value is None else f"{value:,}" if isinstance(value, int) else _value(value)


def _difference(figures: Metrics) -> str:
    if figures["verdict"] in ("same", "not measured") or figures["change"] is None:
        return str(figures["verdict"])
    interval = "" if figures["low"] is None else f" [{100 * figures['low']:+.2f}, {100 * figures['high']:+.2f}]"
    return f"{figures['change']:+.2%}{interval} {figures['verdict']}"


def _verdict(gates: Metrics) -> str:
    return "none" if not gates["checked"] else "hold" if gates["ok"] else f"{len(gates['breaches'])} failed"


def _notes(metrics: Metrics, quoted: Callable[[str], str]) -> Iterator[str]:
    first = quoted(metrics["rows"][0]["name"])
    for job, text in metrics["texts"].items():
        if text["why_not"]:
            yield f"The tokenizers of {quoted(job)} could not be measured on one text: {quoted(text['why_not'])}"
            continue
        seen = "that no row was trained on" if text["unseen"] else "of which a flattered row was trained on some"
        few = " So few documents make the interval too narrow." * (text["documents"] < FEW_DOCUMENTS)
        yield (
            f"Fertility of {quoted(job)} against {first}, with its 95% interval, "
            f"on {text['documents']:,} documents {seen}.{few}"
        )
    for row in metrics["rows"]:
        for figures in row["fertility"].values():
            if figures.get("why_not"):
                yield f"{quoted(row['name'])} is not measured: {quoted(figures['why_not'])}"


def _fitted(columns: list[_Column], width: int) -> Iterator[str]:
    """Yield tables of at most this width. Columns that do not fit go on in the next, which repeats the names."""
    names, *others = [_padded(column) for column in columns]
    tables = [[names]]
    for column in others:
        if len(tables[-1]) > 1 and cell_len("  ".join(each[0] for each in [*tables[-1], column])) > width:
            tables.append([names])
        tables[-1].append(column)
    for table in tables:
        yield "\n".join("  ".join(row).rstrip() for row in zip(*table, strict=True))


def _padded(column: _Column) -> _Column:
    cells = list(map(printable, column))
    return [set_cell_size(cell, max(map(cell_len, cells))) for cell in cells]
