"""The user's cache: compiled kernels and other things that can always be made again."""

import contextlib
import os
import threading
from pathlib import Path

import xxhash


def cache_folder() -> Path:
    if named := os.environ.get("TOKMILL_CACHE"):
        return Path(named)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "tokmill"


def recall(name: str) -> bytes | None:
    """Return what `remember` stored, or None if it is gone or damaged."""
    try:
        stored = (cache_folder() / name).read_bytes()
    except OSError:
        return None
    return stored[8:] if stored[:8] == xxhash.xxh3_64_digest(stored[8:]) else None


def remember(name: str, content: bytes) -> None:
    path = cache_folder() / name
    partial = path.with_name(f"{path.name}.{os.getpid()}.{threading.get_ident()}")
    # A cache that cannot be written costs time, never the result.
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.write_bytes(xxhash.xxh3_64_digest(content) + content)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
