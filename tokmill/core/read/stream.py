"""A text file as blocks of UTF-8, whatever its compression, byte order mark or encoding."""

import codecs
import contextlib
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import pyarrow as pa

from tokmill.core.base.decoding import codec_of
from tokmill.core.base.errors import DataError, TokmillError, first_line, warn
from tokmill.core.base.filesystem import is_url, open_binary
from tokmill.core.base.settings import size_text
from tokmill.core.read.decompress import blocks_of, compression_of
from tokmill.core.read.files import InputFile

_HEAD = 2**16
_LFS_POINTER = re.compile(rb"version https://git-lfs\S+\r?\n(oid |ext-|$)")
_NOT_TEXT = {  # only to word the message for a file that does not decode
    b"PK\x03\x04": "it is a zip file or an Excel workbook; unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "it is an Excel workbook; save it as CSV",
    b"PAR1": "it is a Parquet file; name it .parquet",
    b"%PDF-": "it is a PDF; extract its text first",
}


def open_arrow(file: InputFile) -> Any:
    """The raw file for Arrow, which reads a local one without the GIL."""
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
    """Whatever a decompressor, Arrow or a file system raises here is a bad file."""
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
        wide = codec.startswith(("utf-16", "utf-32"))
        if not mark and not wide:
            self._check_is_text(head[:_HEAD], codec)
        blocks = chain([head[mark:]], stored)
        if codec == "utf-8":
            yield from blocks
            return
        decoder = codecs.getincrementaldecoder(codec)("surrogatepass" if wide else "surrogateescape")
        for block in blocks:
            yield decoder.decode(block).encode(errors="surrogatepass")
        yield decoder.decode(b"", final=True).encode(errors="surrogatepass")

    def _check_is_text(self, head: bytes, codec: str) -> None:
        where = self._file.location
        for magic, advice in _NOT_TEXT.items():
            if head.startswith(magic) and (b"\0" in head or not _decodes(head, codec)):
                raise DataError(f"{where}: not a text file: {advice}")
        # UTF-16 is often valid UTF-8 as well, so the user must say which it is.
        if self._encoding is None and len(head) > 3 and head.count(0) * 16 > len(head):
            even, odd = head[::2].count(0), head[1::2].count(0)
            if min(even, odd) * 8 < max(even, odd) > 2:
                name = "utf-16-be" if even > odd else "utf-16-le"
                raise DataError(
                    f"{where}: looks like UTF-16 without a byte order mark; pass --encoding {name}, "
                    "or --encoding utf-8 if its NULs are meant"
                )
        if codec != "utf-8" and not head.isascii() and _decodes(head, "utf-8"):
            warn(f"{where}: is read as {codec}, but looks like UTF-8; if it is, leave out --encoding")


def _decodes(head: bytes, codec: str) -> bool:
    try:
        codecs.getincrementaldecoder(codec)().decode(head)
    except UnicodeDecodeError:
        return False
    return True


def _with_line_feeds(blocks: Iterator[bytes]) -> Iterator[bytes]:
    after_return = False
    for block in filter(None, blocks):
        rest = block.removeprefix(b"\n") if after_return else block
        after_return = block.endswith(b"\r")
        yield rest.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in rest else rest
