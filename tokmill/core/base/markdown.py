"""Markdown in which the user's text stays text."""

import re
from collections.abc import Sequence

from tokmill.core.base.errors import printable


def code(text: str) -> str:
    """Return text as a code span. Keys and file names come from the data, and must steer no table or terminal."""
    text = printable(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if len(fence) > 1 else f"`{text or ' '}`"


def block(lines: Sequence[str], language: str) -> str:
    fence = "`" * (1 + max([2, *map(len, re.findall("`+", " ".join(lines)))]))
    return "\n".join([fence + language, *lines, fence])


def table(header: Sequence[str], rows: Sequence[Sequence[str]], right: Sequence[int] = ()) -> str:
    """Return a table, with the columns numbered in `right` aligned to the right."""
    rule = ["--:" if column in right else "---" for column in range(len(header))]
    escaped = ([cell.replace("|", r"\|") for cell in cells] for cells in (header, rule, *rows))
    return "\n".join(f"| {' | '.join(cells)} |" for cells in escaped)


def hash_table(hashes: dict[str, str], most: int = 100) -> str:
    """Return a table of the first files of a manifest, with their hashes."""
    rows = [[code(name), code(digest)] for name, digest in hashes.items()]
    rest = f"\n\nIts `manifest.json` lists the other {len(rows) - most:,}." if rows[most:] else ""
    return table(["File", "SHA-256"], rows[:most]) + rest
