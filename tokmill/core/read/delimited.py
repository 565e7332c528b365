"""CSV and TSV as spreadsheets save them. Every cell is text."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

from tokmill.core.base.errors import DataError, excerpt, warn
from tokmill.core.base.fields import Row, plain_name
from tokmill.core.read.batch import Batch, Reject, Want, of_records
from tokmill.core.read.files import InputFile
from tokmill.core.read.settings import ReadSettings
from tokmill.core.read.stream import TextStream, too_large
from tokmill.core.read.unit import Unit, UnitSize, cut_at, not_utf8

_SEPARATORS = ",;\t|"
_LINE_END = re.compile(rb"\n|\r(?=[^\n])")
_LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]+")
_UNDECODED = re.compile("[\udc80-\udcff]")
_LOOK_AHEAD = 200  # lines in which to find the separator and the header


@dataclass(frozen=True)
class Layout:
    separator: str
    header: list[str]
    header_end: int  # the header's last line
    quoted: bool
    padded: bool  # a space follows each separator, as in `id, text`


@dataclass(frozen=True)
class CsvUnit(Unit):
    header: list[str]
    rows: list[tuple[int, list[str] | str]]  # each line's cells, or what is wrong with it

    def load(self, want: Want) -> Batch:
        batch = of_records(self.file, [(line, self._record(line, cells)) for line, cells in self.rows], want)
        batch.tally.found = dict.fromkeys(filter(None, self.header))
        return batch

    def _record(self, line: int, cells: list[str] | str) -> Row | Reject:
        if isinstance(cells, str):
            return Reject(line, None, cells)
        if any(not cell.isascii() and _UNDECODED.search(cell) for cell in cells):
            return not_utf8(line)
        width = len(self.header)
        if len(cells) < width or any(cells[width:]):
            short = f"is {excerpt(cells[0], 30)} a note, or a row cut short?"
            advice = "put a text that holds the separator in quotes" if len(cells) > width else short
            return Reject(line, None, f"the row has {len(cells)} cells but the header has {width}; {advice}")
        return {name: cell for name, cell in zip(self.header, cells, strict=False) if name}


def units(file: InputFile, settings: ReadSettings, want: Want, size: UnitSize) -> Iterator[Unit]:
    csv.field_size_limit(max(csv.field_size_limit(), min(settings.max_record + 1, 2**31 - 1)))
    stream = TextStream(file, settings.encoding, size.bytes, verbatim=True)
    runs = (
        run.decode(errors="surrogateescape") for _, run in cut_at(_LINE_END, stream, file, settings.max_record, size)
    )
    head: list[str] = []
    while len(head) < _LOOK_AHEAD and (run := next(runs, None)) is not None:
        head += _LINE.findall(run)
    layout = _layout(head[:_LOOK_AHEAD], file, {plain_name(name) for name in (*want.needed, *want.names)})
    if layout is None:
        return
    rows: list[tuple[int, list[str] | str]] = []
    filled = 0
    body = chain(["".join(head[layout.header_end :])], runs)
    for line, cells, length in _rows(body, layout, file, settings.max_record):
        rows.append((line, cells))
        filled += length
        if filled >= size.bytes or len(rows) >= size.records:
            yield CsvUnit(file, settings, stream.position, layout.header, rows)
            rows, filled = [], 0
    yield CsvUnit(file, settings, file.size, layout.header, rows)


def _rows(
    runs: Iterator[str], layout: Layout, file: InputFile, limit: int
) -> Iterator[tuple[int, list[str] | str, int]]:
    line, length = layout.header_end + 1, 0

    quote_stays_open = _open_quote_pattern(layout.separator).fullmatch

    def measured() -> Iterator[str]:
        nonlocal length
        for run in runs:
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
        line, length = layout.header_end + reader.line_num + 1, 0
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            if "end of data" in str(error) or layout.header_end + reader.line_num > line:
                # The quote has swallowed an unknown number of records.
                raise DataError(
                    f"{file.location}:{line}: a quote opens here and does not close where a cell ends; "
                    'close it, write a quote inside a text as "", or get the file again if it is cut short'
                ) from None
            yield line, 'text follows a closing quote; quote the whole cell, and write a quote in it as ""', length
            continue
        blank = not any(cells) or (len(cells) == 1 < len(layout.header) and cells[0].isspace())
        if not blank or (cells == [""] and len(layout.header) == 1):  # that is `""`: an empty text
            yield line, cells, length


def _open_quote_pattern(separator: str) -> re.Pattern[str]:
    """Text that starts and ends within quoted cells of one row."""
    mark = re.escape(separator)
    return re.compile(rf'(?:[^"]++|""|"{mark}(?:[^"\r\n{mark}]*+{mark})*+")*+')


def _layout(head: list[str], file: InputFile, wanted: set[str]) -> Layout | None:
    declared = re.fullmatch(r'"?sep=(.)"?\s*', head[0], re.IGNORECASE) if head else None
    usual = "\t" if ".tsv" in file.name.lower() else ","
    separators = declared[1] if declared else usual + _SEPARATORS.replace(usual, "")
    guesses = [guess for separator in separators if (guess := _guess(head, separator, bool(declared), wanted))]
    if not guesses:
        return None
    _, above, layout = max(guesses, key=lambda guess: guess[0])
    if any(_UNDECODED.search(name) for name in layout.header):
        raise DataError(f"{file.location}:{layout.header_end}: {not_utf8(0).reason}")
    if twice := [name for name, times in Counter(layout.header).items() if name and times > 1]:
        raise DataError(f"{file.location}:{layout.header_end}: two columns are named {twice[0]!r}; rename one")
    if above:
        warn(f"{file.location}: line {layout.header_end} is taken as the header, and what is above it as a title")
    return layout


def _guess(
    head: list[str], separator: str, declared: bool, wanted: set[str]
) -> tuple[tuple[int, bool, float], int, Layout] | None:
    """How well this separator fits, the number of title rows, and the layout that it gives."""
    reader = csv.reader(head, delimiter=separator)
    rows = []
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells) and reader.line_num > declared:
                rows.append((reader.line_num, cells))
    except csv.Error:
        pass  # what was read so far will do; the row is judged with the others
    if not rows:
        return None
    widths = Counter(len(cells) for _, cells in rows)
    usual = max(widths, key=lambda width: (widths[width], width))
    hits = [len(wanted & {plain_name(cell) for cell in cells}) for _, cells in rows[:30]]
    filled = [sum(bool(cell.strip()) for cell in cells) if len(cells) == usual else 0 for _, cells in rows[:30]]
    # A title fills a cell or two. A header has a wanted name, or else fills most of the row.
    wide = [at for at, count in enumerate(filled) if count >= min(max(filled), max(2, usual - 1))]
    at = hits.index(max(hits)) if any(hits) else wide[0]
    end, header = rows[at]
    while not header[-1].strip():
        header = header[:-1]
    below = [cells for _, cells in rows[at:]]
    fit = sum(len(cells) == len(rows[at][1]) for cells in below) / len(rows)
    padded = len(header) > 1 and header[0][:1] != " " and all(name[:1] == " " for name in header[1:])
    # A cell in quotes tells nothing, as some writers put no space before those.
    unquoted = (cells[1] for cells in below if cells[1:] and cells[1] and not set(cells[1]) & set(f'{separator}"\r\n'))
    padded = padded and all(cell.startswith(" ") for cell in unquoted)
    if padded:
        header = next(csv.reader(head[end - 1 : end], delimiter=separator, skipinitialspace=True))[: len(header)]
    layout = Layout(separator, header, end, _is_quoted(head[end:], separator), padded)
    return (hits[at], len(header) > 1 and fit > 0.5, fit), at, layout


def _is_quoted(lines: list[str], separator: str) -> bool:
    """Tab-separated files are often written with no quoting at all: a text may then start with a quote."""
    if separator == "\t":
        try:
            for _ in csv.reader(lines, delimiter=separator, strict=True):
                pass
        except csv.Error as error:
            return "expected after" not in str(error) or len({line.count("\t") for line in lines if line.strip()}) > 1
    return True
