"""What a part's key holds of the program."""

import functools
import sys
from importlib import metadata
from pathlib import Path

import xxhash

_LIBRARIES = ("gigatoken", "jinja2", "msgspec", "numba", "numpy", "pyarrow", "tokenizers", "xxhash")


@functools.cache
def code_key() -> str:
    digest = xxhash.xxh3_128(repr([sys.version_info[:2], *map(metadata.version, _LIBRARIES)]).encode())
    for path in sorted(Path(__file__).parents[2].rglob("*")):
        if path.suffix in (".py", ".json"):
            digest.update(path.read_bytes())
    return digest.hexdigest()
