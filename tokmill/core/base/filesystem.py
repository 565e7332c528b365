"""Files by path or by fsspec URL."""

import contextlib
import hashlib
import os
from pathlib import Path
from typing import Any, BinaryIO, cast
from urllib.parse import quote

from tokmill.core.base import web
from tokmill.core.base.errors import DataError, first_line


def is_url(location: str) -> bool:
    return "://" in location


def is_http(location: str) -> bool:
    return location.startswith(("http://", "https://"))


def local_path(named: str | os.PathLike[str]) -> Path:
    """Return a path with `~` expanded. `Path.expanduser` raises on a name such as `~a.txt`."""
    return Path(os.path.expanduser(named))


def file_system(url: str) -> tuple[Any, str]:
    """Return the fsspec file system of a URL, and the path within it."""
    import fsspec

    inner, _, outer = url.partition("::")
    try:
        if is_url(inner) and is_http(outer):  # an archive on the web
            return cast(tuple[Any, str], fsspec.core.url_to_fs(inner, fo=web.open_url(outer)))
        return cast(tuple[Any, str], fsspec.core.url_to_fs(url))
    except (ImportError, ValueError) as error:
        remedy = "in tokmill's clone, pip install '.[s3]'" if url.startswith("s3://") else first_line(error)
        raise DataError(f"{url}: cannot open this kind of URL: {remedy}") from None


def url_within(folder: str, name: str) -> str:
    """Return the location of a file in a folder, which may be local, or in an archive: `zip://data::s3://all.zip`."""
    if is_http(folder):
        return f"{folder.rstrip('/')}/{quote(name)}"
    inner, link, outer = folder.partition("::") if is_url(folder) else (folder, "", "")
    return f"{inner.removesuffix('/')}/{name}{link}{outer}"


def list_url(url: str) -> tuple[bool, dict[str, dict[str, Any]]]:
    """Return whether a URL is a folder, and fsspec's facts on each file by its name within that."""
    if is_http(url):
        return web.list_url(url)
    system, path = file_system(url)
    try:
        about = system.info(path)
        if about["type"] != "directory":
            return False, {path.rstrip("/").rpartition("/")[2]: about}
        prefix = path.rstrip("/") + "/"
        found = system.find(path, withdirs=True, detail=True)
        parents = {name.rstrip("/").rpartition("/")[0] for name in found}
        files = {}
        for name, info in found.items():
            if info.get("islink") and system.isdir(name):
                raise OSError(f"{name} is a link to a folder, which only a plain path follows")
            if info["type"] != "directory" and not name.endswith("/"):  # as an object store marks a folder
                files[name.removeprefix(prefix)] = info
            elif name.rstrip("/") not in parents and "/." not in f"/{name.removeprefix(prefix)}":
                with contextlib.suppress(FileNotFoundError):  # S3's answer for an empty one
                    system.ls(name)  # `find` shows a folder that it cannot read as empty, and this raises
        return True, files
    except Exception as error:  # each file system has errors of its own
        missing = isinstance(error, FileNotFoundError)
        cause = "no such file or folder" if missing else first_line(error.__cause__ or error)
        raise DataError(f"{url}: cannot be listed: {cause} (check the URL and your access)") from None


def open_binary(location: str) -> BinaryIO:
    """Open a path or a URL for reading and seeking."""
    if not is_url(location):
        return open(location, "rb")
    if is_http(location):
        return web.open_url(location)
    system, path = file_system(location)
    file = system.open(path, "rb")
    file.kept_alive = system  # an archive closes when its file system is collected
    return cast(BinaryIO, file)


def sha256_of(location: str | os.PathLike[str]) -> str:
    digest = hashlib.sha256()
    with open_binary(os.fspath(location)) as file:
        while block := file.read(2**22):
            digest.update(block)
    return digest.hexdigest()
