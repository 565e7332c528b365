"""Markdown in which the user's text stays text."""

import re
from collections.abc import Sequence

from tokmill.core.base.errors import printable


def code(text: str) -> str:
    """Keys and file names come from the data, and must steer neither the table nor the terminal."""
    text = printable(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if len(fence) > 1 else f"`{text or ' '}`"


def block(lines: Sequence[str], language: str) -> str:
    fence = "`" * (1 + max([2, *map(len, re.findall("`+", " ".join(lines)))]))
    return "\n".join([fence + language, *lines, fence])


def table(header: Sequence[str], rows: Sequence[Sequence[str]], right: Sequence[int] = ()) -> str:
    """`right` has the columns that are aligned to the right."""
    rule = ["--:" if column in right else "---" for column in range(len(header))]
    escaped = ([cell.replace("|", r"\|") for cell in cells] for cells in (header, rule, *rows))
    return "\n".join(f"| {' | '.join(cells)} |" for cells in escaped)
