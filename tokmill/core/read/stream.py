"""A text file as blocks of UTF-8, whatever its compression, byte order mark or encoding."""

import codecs
import contextlib
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import pyarrow as pa

from tokmill.core.base.decoding import codec_of
from tokmill.core.base.errors import DataError, TokmillError, first_line
from tokmill.core.base.filesystem import is_url, open_binary
from tokmill.core.base.settings import size_text
from tokmill.core.read.decompress import blocks_of, compression_of
from tokmill.core.read.files import InputFile

_HEAD = 2**16
_LFS_POINTER = re.compile(rb"version https://git-lfs\S+\r?\n(oid |ext-|$)")
_NOT_TEXT = {  # only to word the message for a file that has a NUL
    b"PK\x03\x04": "it is a zip file or an Excel workbook; unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "it is an Excel workbook; save it as CSV",
    b"PAR1": "it is a Parquet file; name it .parquet",
    b"%PDF-": "it is a PDF; extract its text first",
}


def open_arrow(file: InputFile) -> Any:
    """Open the raw file for Arrow, which reads a local one without the GIL."""
    if is_url(file.location) or not file.location.isascii():
        raw = pa.PythonFile(open_binary(file.location), "r")
    else:
        raw = pa.OSFile(file.location)
    if _LFS_POINTER.match(raw.read(80)):
        raise DataError(f"{file.location}: this is a Git LFS pointer, not the data; run `git lfs pull`")
    raw.seek(0)
    return raw


@contextlib.contextmanager
def naming_faults(file: InputFile) -> Iterator[None]:
    """Turn what a decompressor, Arrow or a file system raises within the block into a message about the file."""
    try:
        yield
    except TokmillError:
        raise
    except PermissionError:
        raise DataError(f"{file.location}: permission denied; make the file readable") from None
    except Exception as error:
        if type(error) is MemoryError:  # Arrow's own kind comes from a size that a damaged file claims
            raise
        cause = first_line(error)
        raise DataError(f"{file.location}: cut short or corrupt ({cause}); download or write it again") from None


def too_large(file: InputFile, line: int, limit: int) -> DataError:
    return DataError(
        f"{file.location}:{line}: a record is larger than {size_text(limit)}; "
        "split it, or raise max_record (--max-record)"
    )


class TextStream:
    """Iterates over UTF-8 blocks. Bytes that the encoding lacks come out as invalid UTF-8: a bad record later.

    Unless `verbatim`, each CRLF and CR comes out as LF, as in Python's text files.
    """

    def __init__(self, file: InputFile, encoding: str | None, block_bytes: int, *, verbatim: bool = False) -> None:
        self._file, self._encoding, self._block_bytes, self._verbatim = file, encoding, block_bytes, verbatim
        self.position = 0  # in the file as stored

    def __iter__(self) -> Iterator[bytes]:
        with naming_faults(self._file), open_arrow(self._file) as raw:
            blocks = self._as_utf8(blocks_of(raw, self._compression(raw), max(_HEAD, self._block_bytes)))
            for block in blocks if self._verbatim else _with_line_feeds(blocks):
                self.position = raw.tell()
                for start in range(0, len(block), self._block_bytes):
                    yield block[start : start + self._block_bytes]

    def _compression(self, raw: Any) -> str | None:
        found = compression_of(raw.read(16))
        raw.seek(0)
        if found is None and self._file.compression:
            raise DataError(
                f"{self._file.location}: not {self._file.compression} data; "
                "download it again or, if it is already unpacked, drop the suffix"
            )
        return found

    def _as_utf8(self, stored: Iterator[bytes]) -> Iterator[bytes]:
        head = next(stored, b"")
        codec, mark = codec_of(head, self._encoding)
        if not (is_wide := codec.startswith(("utf-16", "utf-32"))):
            self._check_is_text(head[:_HEAD])
        blocks = chain([head[mark:]], stored)
        if codec == "utf-8":
            return blocks
        decoded = codecs.iterdecode(blocks, codec, "surrogatepass" if is_wide else "surrogateescape")
        return (text.encode(errors="surrogatepass") for text in decoded)

    def _check_is_text(self, head: bytes) -> None:
        """Refuse a file that is full of NULs, or that has one and starts as a known binary format does."""
        nuls, where = head.count(0), self._file.location
        for magic, advice in _NOT_TEXT.items():
            if nuls and head.startswith(magic):
                raise DataError(f"{where}: not a text file: {advice}")
        if nuls > max(2, len(head) / 16) and self._encoding != "utf-8":
            raise DataError(
                f"{where}: is full of NUL bytes; name its encoding, such as --encoding utf-16-le, "
                "or pass --encoding utf-8 if the NULs are meant"
            )


def _with_line_feeds(blocks: Iterator[bytes]) -> Iterator[bytes]:
    after_return = False
    for block in filter(None, blocks):
        rest = block.removeprefix(b"\n") if after_return else block
        after_return = block.endswith(b"\r")
        yield rest.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in rest else rest
