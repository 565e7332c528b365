"""CSV and TSV as spreadsheets save them. Every cell is text."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

from tokmill.core.base.errors import DataError, excerpt
from tokmill.core.base.fields import Row, plain_name
from tokmill.core.read.batch import Batch, Reject, Want, of_records
from tokmill.core.read.delimited_layout import UNDECODED, Layout, find_layout
from tokmill.core.read.files import InputFile
from tokmill.core.read.settings import ReadSettings
from tokmill.core.read.stream import TextStream, too_large
from tokmill.core.read.unit import Unit, UnitSize, cut_at, not_utf8

_LINE_END = re.compile(rb"\n|\r(?=[^\n])")
_LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]+")
_BLANK_LINES = re.compile(r"[\s,;|]*[\r\n]", re.ASCII)
_UNQUOTED = "If no cell of the file is in quotes, pass --quoting none"
_LOOK_AHEAD = 200  # lines in which to find the separator and the header


@dataclass(frozen=True)
class CsvUnit(Unit):
    layout: Layout
    rows: list[tuple[int, list[str] | str]]  # each line's cells, or what is wrong with it

    def load(self, want: Want) -> Batch:
        batch = of_records(self.file, [(line, self._record(line, cells)) for line, cells in self.rows], want)
        batch.tally.found = dict.fromkeys(filter(None, self.layout.header))
        if self.layout.has_title:
            line = self.layout.header_end
            batch.tally.warnings.append(f"line {line} is taken as the header, and what is above it as a title")
        return batch

    def _record(self, line: int, cells: list[str] | str) -> Row | Reject:
        if isinstance(cells, str):
            return Reject(line, None, cells)
        if any(not cell.isascii() and UNDECODED.search(cell) for cell in cells):
            return not_utf8(line)
        width = len(self.layout.header)
        if len(cells) < width or any(cells[width:]):
            short = f"is {excerpt(cells[0], 30)} a note, or a row cut short?"
            advice = "put a text that holds the separator in quotes" if len(cells) > width else short
            return Reject(line, None, f"the row has {len(cells)} cells but the header has {width}; {advice}")
        return {name: cell for name, cell in zip(self.layout.header, cells, strict=False) if name}


def units(file: InputFile, settings: ReadSettings, want: Want, size: UnitSize) -> Iterator[Unit]:
    csv.field_size_limit(max(csv.field_size_limit(), min(settings.max_record + 1, 2**31 - 1)))
    stream = TextStream(file, settings.encoding, size.bytes, verbatim=True)
    runs = (
        run.decode(errors="surrogateescape") for _, run in cut_at(_LINE_END, stream, file, settings.max_record, size)
    )
    head: list[str] = []
    above = 0  # blank lines at the start, which may be more than are looked at
    while len(head) < _LOOK_AHEAD and (run := next(runs, None)) is not None:
        if not head and (blank := _BLANK_LINES.match(run)):
            above, run = above + _line_count(blank[0]), run[blank.end() :]
        head += _LINE.findall(run)
    wanted = {plain_name(name) for name in (*want.needed, *want.names)}
    layout = find_layout(head[:_LOOK_AHEAD], above, file, settings, wanted)
    if layout is None:
        return
    rows: list[tuple[int, list[str] | str]] = []
    filled = 0
    body = chain(["".join(head[layout.header_end - above :])], runs)
    for line, cells, length in _rows(body, layout, file, settings.max_record):
        rows.append((line, cells))
        filled += length
        if filled >= size.bytes or len(rows) >= size.records:
            yield CsvUnit(file, settings, stream.position, layout, rows)
            rows, filled = [], 0
    yield CsvUnit(file, settings, file.size, layout, rows)


def _rows(
    runs: Iterator[str], layout: Layout, file: InputFile, limit: int
) -> Iterator[tuple[int, list[str] | str, int]]:
    before = layout.header_end  # lines that `reader` is not given
    line, length = before + 1, 0

    quote_stays_open = _open_quote_pattern(layout.separator).fullmatch

    def measured() -> Iterator[str]:
        nonlocal before, line, length
        for run in runs:
            if not length and run.isspace() and not run.strip("\r\n"):
                before += (blank := _line_count(run))
                line += blank
                continue
            # An endless quote is refused by the run: `csv` would go a line at a time, in four bytes a character.
            held, ahead = [run], 0
            while length and held[-1] and quote_stays_open(held[-1]) and length + ahead <= limit + 2:
                ahead += len(held[-1])
                held.append(next(runs, ""))
            if length + ahead > limit + 2:
                raise too_large(file, line, limit)
            for text in chain.from_iterable(map(_LINE.findall, held)):
                length += len(text)
                if length > limit + 2:
                    raise too_large(file, line, limit)
                yield text

    reader = csv.reader(
        measured(),
        delimiter=layout.separator,
        quoting=csv.QUOTE_MINIMAL if layout.quoted else csv.QUOTE_NONE,
        skipinitialspace=layout.padded,
        strict=True,
    )
    while True:
        line, length = before + reader.line_num + 1, 0
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            if "end of data" in str(error) or before + reader.line_num > line:
                # The quote has swallowed an unknown number of records.
                raise DataError(
                    f"{file.location}:{line}: a quote opens here and does not close where a cell ends; "
                    'close it, write a quote inside a text as "", or get the file again if it is cut short. '
                    + _UNQUOTED
                ) from None
            advice = f'quote the whole cell, and write a quote in it as "". {_UNQUOTED}'
            yield line, f"text follows a closing quote; {advice}", length
            continue
        if layout.may_be_unquoted and (last := before + reader.line_num) > line and _are_rows(cells, layout):
            raise DataError(
                f"{file.location}:{line}: a quote opens here and closes on line {last}, so these lines are one row, "
                "or each is a row with a quote in its text; pass --quoting minimal for one, or --quoting none for each"
            )
        blank = not any(cells) or (len(cells) == 1 < len(layout.header) and cells[0].isspace())
        if not blank or (cells == [""] and len(layout.header) == 1):  # that is `""`: an empty text
            yield line, cells, length


def _are_rows(cells: list[str], layout: Layout) -> bool:
    """Tell whether the first and last lines of a row would each be a whole row, if its quotes were text."""
    lines: list[str] = _LINE.findall(layout.separator.join(cells) + " ")
    return min(lines[0].count(layout.separator), lines[-1].count(layout.separator)) >= len(layout.header) - 1


def _line_count(text: str) -> int:
    return text.count("\n") + text.count("\r") - text.count("\r\n")


def _open_quote_pattern(separator: str) -> re.Pattern[str]:
    """Return a pattern for text that starts and ends within quoted cells of one row."""
    mark = re.escape(separator)
    return re.compile(rf'(?:[^"]++|""|"{mark}(?:[^"\r\n{mark}]*+{mark})*+")*+')
