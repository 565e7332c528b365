"""How a CSV is written: its separator, its header and its quoting, from its first lines and the settings."""

import csv
import re
from collections import Counter
from dataclasses import dataclass, replace

from tokmill.core.base.errors import DataError
from tokmill.core.base.fields import plain_name
from tokmill.core.read.files import InputFile
from tokmill.core.read.settings import ReadSettings
from tokmill.core.read.unit import NOT_UTF8

UNDECODED = re.compile("[\udc80-\udcff]")

_SEPARATORS = ",;\t|"
_NUMBER = re.compile(r"\s*[-+]?\d+([.,]\d+)?\s*")
_MOST_TITLES = 30


@dataclass(frozen=True)
class Layout:
    separator: str
    header: list[str]
    header_end: int  # the header's last line
    quoted: bool
    padded: bool  # a space follows each separator, as in `id, text`
    may_be_unquoted: bool  # nothing says that it is quoted, and files with its separator often are not
    has_title: bool  # there is text above the header


def find_layout(
    head: list[str], above: int, file: InputFile, settings: ReadSettings, wanted: set[str]
) -> Layout | None:
    """Return a CSV's layout, or None if the file is empty.

    `head` is the lines after the first `above`. `wanted` is the plain names of the columns that are asked for.
    """
    declared = re.fullmatch(r'"?sep=(.)"?\s*', head[0], re.IGNORECASE) if head else None
    usual = "\t" if file.format == "tsv" else ","
    separators = settings.separator or (declared[1] if declared else usual + _SEPARATORS.replace(usual, ""))
    guesses = [guess for each in separators if (guess := _guess(head, each, settings.quoting, bool(declared), wanted))]
    if not guesses:
        return None
    _, layout = max(guesses, key=lambda guess: guess[0])
    layout = replace(layout, header_end=above + layout.header_end)
    if any(UNDECODED.search(name) for name in layout.header):
        raise DataError(f"{file.location}:{layout.header_end}: {NOT_UTF8}")
    if twice := [name for name, times in Counter(layout.header).items() if name and times > 1]:
        raise DataError(f"{file.location}:{layout.header_end}: two columns are named {twice[0]!r}; rename one")
    return layout


def _guess(
    head: list[str], separator: str, quoting: str | None, declared: bool, wanted: set[str]
) -> tuple[tuple[bool, int, bool, float], Layout] | None:
    """Return how well this separator fits, and the layout that it gives."""
    reader = csv.reader(head, delimiter=separator, quoting=csv.QUOTE_NONE if quoting == "none" else csv.QUOTE_MINIMAL)
    ends, rows = [], []
    try:
        for cells in reader:
            if _filled(cells) and reader.line_num > declared:
                ends.append(reader.line_num)
                rows.append(cells)
    except csv.Error:
        pass  # what was read so far will do; the row is judged with the others
    if not rows:
        return None
    hits = [len(wanted & set(map(plain_name, cells))) for cells in rows[:_MOST_TITLES]]
    at = _header_row(rows, hits)
    if not hits[at] and (named := hits.index(max(hits))) and {*map(len, rows[named:])} == {1}:
        # Over a single column, a title has several words, and is a comment or has a blank line below it.
        is_apart = ends[named] - ends[named - 1] > 1 or all(cells[0].startswith("#") for cells in rows[:named])
        at = named if is_apart and " " in rows[0][0].strip() else at
    end, header = ends[at], rows[at]
    while not header[-1].strip():
        header = header[:-1]
    below = rows[at:]
    fit = sum(len(cells) == len(rows[at]) for cells in below) / len(rows)
    padded = len(header) > 1 and header[0][:1] != " " and all(name[:1] == " " for name in header[1:])
    # A cell in quotes tells nothing, as some writers put no space before those.
    unquoted = (cells[1] for cells in below if cells[1:] and cells[1] and not set(cells[1]) & set(f'{separator}"\r\n'))
    padded = padded and all(cell.startswith(" ") for cell in unquoted)
    if padded:
        header = next(csv.reader(head[end - 1 : end], reader.dialect, skipinitialspace=True))[: len(header)]
    is_open = quoting is None and separator not in ",;" and '"' not in head[end - 1]
    quoted = _is_quoted(head[end:], separator) if is_open else quoting != "none"
    is_table = len(header) > 1 and fit > 0.5
    layout = Layout(separator, header, end, quoted, padded, is_open, has_title=at > 0)
    return (is_table and fit == 1, hits[at], is_table, fit), layout


def _header_row(rows: list[list[str]], hits: list[int]) -> int:
    """Return the header's index: the first row that is no title. A wanted word alone never makes a row the header."""
    widths = Counter(map(len, rows))
    usual = max(widths, key=lambda width: (widths[width], width))
    possible = [
        at
        for at, cells in enumerate(rows[:_MOST_TITLES])
        if len(cells) >= usual
        and not any(map(_NUMBER.fullmatch, cells[:1]))
        and all(_is_title(title, cells, usual) for title in rows[:at])
    ]
    best = max([0, *possible], key=hits.__getitem__)
    return best if hits[best] else next((at for at in possible if _filled(rows[at]) >= max(2, usual - 1)), 0)


def _is_title(cells: list[str], header: list[str], usual: int) -> bool:
    """Tell whether a row is a title, such as `Exported,2026-01-31`, which does not reach the last column."""
    is_short = len(cells) != usual or not cells[-1].strip()
    return is_short and _filled(cells) < _filled(header) and (_filled(cells) <= 2 or len(cells) < usual)


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _is_quoted(lines: list[str], separator: str) -> bool:
    """Tell whether quotes enclose cells. They do not if they parse badly, and each line is a row without them."""
    try:
        for _ in csv.reader(lines, delimiter=separator, strict=True):
            pass
    except csv.Error as error:
        return "expected after" not in str(error) or len({line.count(separator) for line in lines if line.strip()}) > 1
    return True
