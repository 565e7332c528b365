"""A token's bytes as something that a reader can see."""

import unicodedata
from itertools import groupby

Piece = tuple[str, str]  # its kind (text, space, bytes or code), and what to show

_ESCAPES = {"\n": "\\n", "\r": "\\r", "\t": "\\t"}


def displayed(token: bytes) -> list[Piece]:
    """b' a\\xe7' -> [('space', ' '), ('text', 'a'), ('bytes', 'E7')]."""
    pieces = map(_piece, token.decode(errors="surrogateescape"))
    runs = groupby(pieces, key=lambda piece: piece[0])
    return [(kind, (" " if kind in ("bytes", "code") else "").join(text for _, text in run)) for kind, run in runs]


def is_right_to_left(text: bytes) -> bool:
    kinds = [unicodedata.bidirectional(char) for char in text.decode(errors="ignore")]
    return kinds.count("R") + kinds.count("AL") > kinds.count("L")


def _piece(char: str) -> Piece:
    if "\udc80" <= char <= "\udcff":
        return "bytes", f"{ord(char) - 0xDC00:02X}"
    if char == " ":
        return "space", char
    # Controls, direction marks and odd spaces would be unseen, or would reorder the page.
    if char.isspace() or unicodedata.category(char) in ("Cc", "Cf"):
        return "code", _ESCAPES.get(char, f"U+{ord(char):04X}")
    return "text", char
