"""GPT-2's way of writing bytes as printable characters."""

import codecs

_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_OTHERS = [byte for byte in range(256) if byte not in _PRINTABLE]

SYMBOLS = "".join(chr(byte if byte in _PRINTABLE else 256 + _OTHERS.index(byte)) for byte in range(256))
"""`SYMBOLS[byte]`: a space is `Ġ`."""

_BYTES = {ord(symbol): byte for byte, symbol in enumerate(SYMBOLS)}


def token_text(token: bytes | memoryview) -> str:
    """Write bytes in the alphabet: b' a' -> 'Ġa'."""
    return str(token, "latin-1").translate(SYMBOLS)


def token_bytes(token: str) -> bytes | None:
    """Return a token's bytes, or None if it is not written in this alphabet: 'Ġa' -> b' a'."""
    try:
        return codecs.charmap_encode(token, "strict", _BYTES)[0]
    except UnicodeEncodeError:
        return None
