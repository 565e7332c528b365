"""A compressed file as a stream of its content. A file that is cut short, or has junk after its end, raises."""

import bz2
import lzma
import sys
import zlib
from collections.abc import Callable, Iterator
from typing import Any

_MAGIC = {
    "zstd": (b"\x28\xb5\x2f\xfd", *(bytes([first]) + b"\x2a\x4d\x18" for first in range(0x50, 0x60))),  # or skippable
    "gzip": (b"\x1f\x8b",),
    "bz2": tuple(b"BZh%d%s" % (level, rest) for level in range(1, 10) for rest in (b"1AY&SY", b"\x17rE8P")),
    "xz": (b"\xfd7zXZ\x00",),
}
_READ = 2**20


def compression_of(start: bytes) -> str | None:
    return next((name for name, magic in _MAGIC.items() if start.startswith(magic)), None)


def blocks_of(raw: Any, compression: str | None, size: int) -> Iterator[bytes]:
    """Yield a file's decompressed content in blocks of `size` bytes, and a shorter last one."""
    if compression is None:
        return iter(lambda: raw.read(size), b"")
    new: dict[str, Callable[[], Any]] = {
        "zstd": _zstd_decompressor,
        "gzip": _GzipDecompressor,
        "bz2": bz2.BZ2Decompressor,
        "xz": lambda: lzma.LZMADecompressor(lzma.FORMAT_XZ),
    }
    return _streams(raw, new[compression], size, padded=compression in ("xz", "gzip"))


class _GzipDecompressor:
    """zlib's decompressor, with the interface of those of bz2, lzma and zstd."""

    def __init__(self) -> None:
        self._zlib, self.needs_input = zlib.decompressobj(zlib.MAX_WBITS | 16), True
        self.eof, self.unused_data = False, b""

    def decompress(self, data: memoryview, most: int) -> bytes:
        content = self._zlib.decompress(data or self._zlib.unconsumed_tail, most)
        self.needs_input, self.eof, self.unused_data = len(content) < most, self._zlib.eof, self._zlib.unused_data
        return content


def _zstd_decompressor() -> Any:
    """Return a zstd decompressor. Arrow's refuses `zstd --long=31`, and `zstandard` ends silently on a cut frame."""
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    window = zstd.DecompressionParameter.window_log_max
    return zstd.ZstdDecompressor(options={window: window.bounds()[1]})


def _streams(raw: Any, new: Callable[[], Any], size: int, *, padded: bool) -> Iterator[bytes]:
    """Decompress one stream after another. `LZMAFile` and `BZ2File` end silently at one that they cannot start."""
    decompressor, waiting, fed = None, memoryview(b""), 0
    parts: list[bytes] = []
    room = size
    while True:
        given = waiting[:0]
        if decompressor is None or decompressor.needs_input:
            if not (waiting := waiting or memoryview(raw.read(_READ))):
                break
            if decompressor is None:
                if padded and not waiting[0]:  # xz and gzip allow zeros after each stream
                    waiting = memoryview(bytes(waiting).lstrip(b"\0"))
                    continue
                decompressor, fed = new(), 0
            # Little at first: what follows a stream's end is copied, and some files have a stream for each record.
            step = max(2**12, fed)
            given, waiting, fed = waiting[:step], waiting[step:], fed + step
        parts.append(decompressor.decompress(given, room))
        if not (room := room - len(parts[-1])):
            yield b"".join(parts)
            parts, room = [], size
        if decompressor.eof:
            source = memoryview(waiting.obj)  # the unused bytes are the end of what was last given
            waiting, decompressor = source[len(source) - len(waiting) - len(decompressor.unused_data) :], None
    if decompressor is not None:
        raise EOFError("it ends within a compressed stream")
    if room < size:
        yield b"".join(parts)
