"""WARC, WET and HTML files. A page is a record, and its row counts all of the archive's records, from 1."""

import functools
import io
import operator
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from tokmill.core.base.errors import DataError, SettingsError
from tokmill.core.base.version import WEB_LIBRARIES
from tokmill.core.read.batch import Batch, Want, of_records
from tokmill.core.read.files import InputFile
from tokmill.core.read.settings import ReadSettings
from tokmill.core.read.stream import blocks_of, compression_of, naming_faults, open_arrow
from tokmill.core.read.unit import Unit, UnitSize

EXAMPLE = {"text": "A page.", "url": "https://example.com/", "date": "2000-01-01T00:00:00Z", "id": "<urn:uuid:0>"}
_BLOCK = 2**18


@dataclass(frozen=True)
class WebUnit(Unit):
    row: int  # of the first record
    records: list[Any]  # each a page, a reason why it is none, or a capture: (its other columns, content type, block)
    is_last: bool = False

    def extracted(self, call: Callable[..., Any] = operator.call) -> "WebUnit":
        """Return the unit with no capture left. `call` may run the extraction in another process."""
        from tokmill.core.read.web_pages import extract

        if not any(isinstance(record, tuple) for record in self.records):
            return self
        try:
            return replace(self, records=call(extract, self.records, self.settings.max_record))
        except ChildProcessError as error:
            raise DataError(f"{self.file.location}: no text from record {self.row:,} on: {error}") from None

    def load(self, want: Want) -> Batch:
        records = list(enumerate(self.extracted().records, self.row))
        own = {"id": self.file.name} if self.file.format == "html" else {}
        batch = of_records(self.file, [(row, each | own) for row, each in records if isinstance(each, dict)], want)
        batch.places, batch.skipped = batch.lines - self.row, {row: why for row, why in records if isinstance(why, str)}
        batch.tally.read, batch.tally.skipped = len(records), Counter(batch.skipped.values())
        batch.tally.blank.clear()  # a page with no text is no sign of a misnamed column
        return batch


@functools.cache
def library_versions() -> list[str]:
    """Return the versions of the libraries that read web pages, or say how to install them."""
    from importlib import import_module, metadata

    try:
        return [metadata.version(import_module(name).__name__) for name in WEB_LIBRARIES]
    except ImportError:
        raise SettingsError(
            "WARC, WET and HTML files need tokmill's `web` extra: in its clone, pip install '.[web]'"
        ) from None


def units(file: InputFile, settings: ReadSettings, want: Want, size: UnitSize) -> Iterator[Unit]:
    """Yield units by their bytes alone, so that what is extracted for one job serves any other."""
    library_versions()
    with naming_faults(file), open_arrow(file) as raw:
        compression, _ = compression_of(raw.read(16)), raw.seek(0)
        blocks, records, row, held = blocks_of(raw, compression, _BLOCK), list[Any](), 1, 0
        if file.format == "html":
            html = b"".join(islice(blocks, settings.max_record // _BLOCK + 1))
            records.append((dict.fromkeys(("url", "date", "id")), f"text/html; charset={settings.encoding}", html))
        for record, length in _archive(_Stream(blocks), settings.max_record) if not records else ():
            if held >= size.bytes:
                yield WebUnit(file, settings, raw.tell(), row, records)
                records, row, held = [], row + len(records), 0
            records.append(record)
            held += length + 256  # about its headers
        yield WebUnit(file, settings, file.size, row, records, is_last=True)


class _Stream(io.BytesIO):
    """Blocks as the file that FastWARC reads, from start to end. It holds one block, and remembers its last bytes."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks, self.tail = blocks, b""

    def read(self, size: int | None = -1) -> bytes:
        if not (given := super().read(size)):
            super().__init__(next(self._blocks, b""))
            given = super().read(size)
        self.tail = (self.tail + given[-128:])[-128:]
        return given


def _archive(stream: _Stream, max_bytes: int) -> Iterator[tuple[Any, int]]:
    """Yield each record with its size. FastWARC ends silently at a cut, so this checks lengths and the last bytes."""
    from fastwarc.warc import ArchiveIterator

    block, number = b"", 1
    for number, record in enumerate(ArchiveIterator(stream, parse_http=False, stream_detect=False), 1):
        length, headers, kind = record.content_length, record.headers, str(record.record_type)
        block = record.reader.read(min(length, max_bytes + 1))
        if len(block) + record.reader.consume() < length:
            raise EOFError(f"it ends within record {number:,}")
        url, content_type = headers.get("WARC-Target-URI"), headers.get("Content-Type") or ""
        columns = {"url": url and url.strip("<>"), "date": headers.get("WARC-Date"), "id": record.record_id}
        if kind == "conversion" and content_type.startswith("text/plain"):
            yield {"text": block.decode(errors="replace"), **columns} if length <= max_bytes else "too_large", length
        else:
            yield (columns, content_type, block) if kind in ("response", "resource", "conversion") else kind, length
    found, own = (len(end) - len(end.rstrip(b"\r\n")) for end in (stream.tail, block[-64:] or b"\r\n\r\n"))
    if found < own + 4:  # two CRLF end a record
        raise EOFError(f"it ends within record {number:,}")
