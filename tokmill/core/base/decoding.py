"""Bytes as text: by their byte order mark, or else in the encoding that is named, or else as UTF-8."""

import codecs

from tokmill.core.base.errors import DataError, TokmillError

_MARKS = (  # UTF-32's little-endian mark starts as UTF-16's does
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)
_UNMARKED = {"utf-8-sig": "utf-8", "utf-16": "utf-16-le", "utf-32": "utf-32-le"}  # Windows' byte order


def codec_of(head: bytes, encoding: str | None = None) -> tuple[str, int]:
    """Return the codec of a file that starts with `head`, and the length of its byte order mark."""
    for mark, codec in _MARKS:
        if head.startswith(mark):
            return codec, len(mark)
    codec = codecs.lookup(encoding or "utf-8").name
    return _UNMARKED.get(codec, codec), 0


def decode(stored: bytes, where: object, fault: type[TokmillError] = DataError) -> str:
    """Decode a whole file, such as a template or a card. A bad byte raises `fault`, with `where` and the line."""
    codec, mark = codec_of(stored)
    try:
        return stored[mark:].decode(codec)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(codec).count("\n") + 1
        raise fault(f"{where}:{line}: the bytes are not valid {codec.upper()}; save the file as UTF-8") from None
