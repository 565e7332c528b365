"""A text file as blocks of UTF-8, whatever its compression, byte order mark or encoding."""

import codecs
import contextlib
import lzma
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import pyarrow as pa

from tokmill.core.base.errors import DataError, TokmillError, first_line, warn
from tokmill.core.base.filesystem import is_url, open_binary
from tokmill.core.base.settings import size_text
from tokmill.core.read.files import InputFile

_HEAD = 2**16
_MAGIC = {
    "zstd": (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18"),  # pzstd starts with a skippable frame
    "gzip": (b"\x1f\x8b",),
    "bz2": tuple(b"BZh%d%s" % (level, rest) for level in range(1, 10) for rest in (b"1AY&SY", b"\x17rE8P")),
    "xz": (b"\xfd7zXZ\x00",),
}
_MARKS = (  # UTF-32's little-endian mark starts as UTF-16's does
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)
_NOT_TEXT = {
    b"PK\x03\x04": "it is a zip file or an Excel workbook; unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "it is an Excel workbook; save it as CSV",
    b"PAR1\x15": "it is a Parquet file; name it .parquet",
    b"%PDF-": "it is a PDF; extract its text first",
    b"{\\rtf": "it is rich text; save it as plain text",
}


def open_arrow(file: InputFile) -> Any:
    """The raw file for Arrow, which reads a local one without the GIL."""
    if is_url(file.location) or not file.location.isascii():
        raw = pa.PythonFile(open_binary(file.location), "r")
    else:
        raw = pa.OSFile(file.location)
    if raw.read(40).startswith(b"version https://git-lfs"):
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
    """Iterates over UTF-8 blocks. Bytes that the encoding lacks come out as invalid UTF-8: a bad record later."""

    def __init__(self, file: InputFile, encoding: str | None, block_bytes: int, *, verbatim: bool = False) -> None:
        self._file, self._encoding, self._block_bytes, self._verbatim = file, encoding, block_bytes, verbatim
        self.position = 0  # in the file as stored

    def __iter__(self) -> Iterator[bytes]:
        with naming_faults(self._file), open_arrow(self._file) as raw:
            read = self._decompressor(raw)
            head = read(max(_HEAD, self._block_bytes))
            blocks = self._as_utf8(head, iter(lambda: read(self._block_bytes), b""))
            first = next(blocks)
            old_mac = not self._verbatim and b"\n" not in first[:_HEAD] and b"\r" in first[: _HEAD - 1]
            for block in chain([first], blocks):
                self.position = raw.tell()
                block = block.replace(b"\r", b"\n") if old_mac else block
                for start in range(0, len(block), self._block_bytes):
                    yield block[start : start + self._block_bytes]

    def _decompressor(self, raw: Any) -> Callable[[int], bytes]:
        start = raw.read(16)
        raw.seek(0)
        found = next((name for name, magic in _MAGIC.items() if start.startswith(magic)), None)
        if found is None and self._file.compression:
            raise DataError(
                f"{self._file.location}: not {self._file.compression} data; "
                "download it again or, if it is already unpacked, drop the suffix"
            )
        # Arrow raises on a cut zstd frame, where `zstandard` ends silently.
        stream = lzma.LZMAFile(raw) if found == "xz" else pa.CompressedInputStream(raw, found) if found else raw  # noqa: SIM115
        read: Callable[[int], bytes] = stream.read
        return read

    def _as_utf8(self, head: bytes, rest: Iterator[bytes]) -> Iterator[bytes]:
        mark, encoding = next((pair for pair in _MARKS if head.startswith(pair[0])), (b"", self._encoding or "utf-8"))
        encoding = codecs.lookup(encoding).name
        wide = encoding.startswith(("utf-16", "utf-32"))
        if not mark:
            self._check_is_text(head[:_HEAD], encoding, wide)
        blocks = chain([head[len(mark) :]], rest)
        if encoding in ("utf-8", "utf-8-sig"):
            yield from blocks
            return
        if encoding in ("utf-16", "utf-32"):  # with no mark, Windows' order
            encoding += "-le"
        decoder = codecs.getincrementaldecoder(encoding)("surrogatepass" if wide else "surrogateescape")
        for block in blocks:
            yield decoder.decode(block).encode(errors="surrogatepass")
        yield decoder.decode(b"", final=True).encode(errors="surrogatepass")

    def _check_is_text(self, head: bytes, encoding: str, wide: bool) -> None:
        where = self._file.location
        for magic, advice in _NOT_TEXT.items():
            if head.startswith(magic):
                raise DataError(f"{where}: not a text file: {advice}")
        if not wide and len(head) > 3 and head.count(0) * 16 > len(head):
            even, odd = head[::2].count(0), head[1::2].count(0)
            if min(even, odd) * 8 < max(even, odd) > 2:
                name = "utf-16-be" if even > odd else "utf-16-le"
                raise DataError(f"{where}: looks like UTF-16 without a byte order mark; pass --encoding {name}")
        if not wide and not encoding.startswith("utf-8") and not head.isascii():
            with contextlib.suppress(UnicodeDecodeError):
                codecs.getincrementaldecoder("utf-8")().decode(head)
                warn(f"{where}: is read as {encoding}, but looks like UTF-8; if it is, leave out --encoding")
