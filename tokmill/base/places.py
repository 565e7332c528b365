"""Files by path or by fsspec URL."""

import hashlib
import os
from typing import Any, BinaryIO, cast

from tokmill.base.errors import DataError, first_line


def is_url(location: str) -> bool:
    return "://" in location


def file_system(url: str) -> tuple[Any, str]:
    """The fsspec file system of a URL, and the path within it."""
    import fsspec

    try:
        return cast(tuple[Any, str], fsspec.core.url_to_fs(url))
    except (ImportError, ValueError) as error:
        raise DataError(f"{url}: cannot open this kind of URL: {first_line(error)}") from None


def open_binary(location: str) -> BinaryIO:
    if not is_url(location):
        return open(location, "rb")
    system, path = file_system(location)
    return cast(BinaryIO, system.open(path, "rb"))


def sha256_of(location: str | os.PathLike[str]) -> str:
    digest = hashlib.sha256()
    with open_binary(os.fspath(location)) as file:
        while block := file.read(2**22):
            digest.update(block)
    return digest.hexdigest()
