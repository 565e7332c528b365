"""One file, fetched from where an earlier attempt stopped, and checked.

The Hub's own client keeps a second copy of each file, and does not compare what arrives with its hash.
"""

import hashlib
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from tokmill.core.base import hub
from tokmill.core.base.errors import DataError, TokmillError, first_line
from tokmill.core.base.filesystem import is_http, open_binary, sha256_of, without_secrets
from tokmill.corpus.download.listing import Remote

_WAITS_SECONDS = (0.25, 1, 4, 15)  # before each further attempt that has gained no byte
_SILENCE_SECONDS = 60

_Blocks = Iterator[tuple[int, bytes]]  # each with its place in the file


class _Passing(Exception):
    """A failure that another attempt may not meet."""


def partial_name(file: Remote) -> str:
    """Another version of the file gets another name, so the two are never spliced. A signed URL's query may change."""
    identity = (file.url if file.version is None else file.url.partition("?")[0], file.name, file.size, file.version)
    return hashlib.sha256(repr((*identity, file.sha256)).encode()).hexdigest()


def fetch(file: Remote, partial: Path, advance: Callable[[int], None]) -> None:
    """Complete `partial`. A file that fails its check is removed."""
    if not (file.version or file.sha256):  # nothing would tell that it has changed since
        partial.unlink(missing_ok=True)
    partial.touch()
    advance(furthest := partial.stat().st_size)
    waits = iter(_WAITS_SECONDS)
    while file.size is None or partial.stat().st_size < file.size:
        try:
            _append(file, partial, advance)
            break
        except _Passing as failure:
            if partial.stat().st_size > furthest:
                furthest, waits = partial.stat().st_size, iter(_WAITS_SECONDS)
            if (wait := next(waits, None)) is None:
                raise _refusal(file, f"the download broke off ({failure}); run it again to resume") from None
            time.sleep(wait)
    if fault := mismatch(file, partial):
        partial.unlink()
        raise _refusal(file, f"{fault}, so it was discarded; fetch it again, or check the source and the hash")


def mismatch(file: Remote, path: Path) -> str | None:
    size = path.stat().st_size
    if file.size not in (None, size):
        return f"it has {size:,} bytes, not {file.size:,}"
    if file.sha256 and (found := sha256_of(path)) != file.sha256:
        return f"its SHA-256 is {found}, not {file.sha256}"
    if file.git_sha1:
        with path.open("rb") as stored:
            found = hashlib.file_digest(stored, lambda: hashlib.sha1(b"blob %d\0" % size)).hexdigest()
        if found != file.git_sha1:
            return f"its git hash is {found}, not {file.git_sha1}"
    return None


def _append(file: Remote, partial: Path, advance: Callable[[int], None]) -> None:
    with partial.open("ab") as stored:
        end = stored.tell()
        for place, block in _blocks(file, end):
            if place != end:  # the server starts anew
                stored.truncate(place)
            stored.write(block)
            advance(place + len(block) - end)
            end = place + len(block)
            if file.size is not None and end > file.size:
                return
    if file.size is not None and end < file.size:
        raise _Passing(f"it ended after {end:,} of {file.size:,} bytes")


def _blocks(file: Remote, start: int) -> _Blocks:
    try:
        yield from (_http_blocks if is_http(file.url) else _fsspec_blocks)(file, start)
    except TokmillError:
        raise
    except (FileNotFoundError, PermissionError) as error:
        raise _refusal(file, f"cannot be read ({first_line(error)}); check your access") from None
    except Exception as error:  # each transport has errors of its own
        raise _Passing(first_line(error)) from None


def _fsspec_blocks(file: Remote, start: int) -> _Blocks:
    with open_binary(file.url) as source:
        source.seek(start)
        while block := source.read(2**22):
            yield start, block
            start += len(block)


def _http_blocks(file: Remote, start: int) -> _Blocks:
    # This client drops the token when it is redirected to another host.
    from huggingface_hub import get_session

    headers = (hub.request_headers() if file.on_hub else {}) | {"Accept-Encoding": "identity"}
    if start and file.size is not None and (file.version or file.sha256):
        headers["Range"] = f"bytes={start}-"
        if not file.on_hub and file.version and not file.version.startswith("W/"):
            headers["If-Range"] = file.version
    with get_session().stream("GET", file.url, headers=headers, timeout=_SILENCE_SECONDS) as response:
        status = response.status_code
        if status in (408, 429) or status >= 500:
            raise _Passing(f"HTTP {status}")
        if status not in (200, 206):
            advice = "accept any terms on the Hub and set HF_TOKEN" if file.on_hub else "check the URL and your access"
            raise _refusal(file, f"the server answers HTTP {status}; {advice}")
        place = start if status == 206 else 0
        for block in response.iter_raw():
            yield place, block
            place += len(block)


def _refusal(file: Remote, problem: str) -> DataError:
    return DataError(hub.without_token(without_secrets(f"{file.url}: {problem}")))
