"""Files by path or by fsspec URL."""

import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, cast
from urllib.parse import quote, unquote, urlsplit

from tokmill.core.base.errors import DataError, first_line


def is_url(location: str) -> bool:
    return "://" in location


def is_http(location: str) -> bool:
    return location.startswith(("http://", "https://"))


def local_path(named: str | os.PathLike[str]) -> Path:
    """A path with `~` expanded. `Path.expanduser` raises on a name such as `~a.txt`."""
    return Path(os.path.expanduser(named))


def without_secrets(message: str) -> str:
    """URLs without their passwords and queries, where signed links keep their keys."""
    return re.sub(r"(://[^\s?]*)\?[^\s'\"]*[^\s'\":]", r"\1", re.sub(r"://[^\s/]*@", "://", message))


def file_system(url: str) -> tuple[Any, str]:
    """The fsspec file system of a URL, and the path within it."""
    import fsspec

    try:
        return cast(tuple[Any, str], fsspec.core.url_to_fs(url))
    except (ImportError, ValueError) as error:
        remedy = "pip install 'tokmill[s3]'" if url.startswith("s3://") else first_line(error)
        raise DataError(without_secrets(f"{url}: cannot open this kind of URL: {remedy}")) from None


def url_within(folder: str, name: str) -> str:
    """Also of a local folder, and of one in an archive: `zip://data::s3://bucket/all.zip`."""
    if is_http(folder):
        return f"{folder.rstrip('/')}/{quote(name)}"
    inner, link, outer = folder.partition("::") if is_url(folder) else (folder, "", "")
    return f"{inner.removesuffix('/')}/{name}{link}{outer}"


def list_url(url: str) -> tuple[bool, dict[str, dict[str, Any]]]:
    """Whether a URL is a folder, and fsspec's facts on each file by its name within that."""
    system, path = file_system(url)
    try:
        about = system.info(path)
        if not (_is_index_page(about) if is_http(url) else about["type"] == "directory"):
            name = unquote(path.partition("?")[0]) if is_http(url) else path
            return False, {name.rstrip("/").rpartition("/")[2]: about}
        if is_http(url):
            return True, dict(_linked_files(system, path.rstrip("/") + "/"))
        prefix = path.rstrip("/") + "/"
        # A name that ends in a slash is how an object store marks a folder.
        files = {name: info for name, info in system.find(path, detail=True).items() if not name.endswith("/")}
        return True, {name.removeprefix(prefix): info for name, info in files.items()}
    except Exception as error:  # each file system has errors of its own
        missing = isinstance(error, FileNotFoundError) and not (is_http(url) and error.__cause__)
        cause = "no such file or folder" if missing else first_line(error.__cause__ or error)
        raise DataError(without_secrets(f"{url}: cannot be listed: {cause} (check the URL and your access)")) from None


def _is_index_page(about: dict[str, Any]) -> bool:
    is_html = about.get("mimetype") == "text/html"
    return is_html and (urlsplit(about["url"]).path or "/").endswith("/")  # a server redirects `folder` to `folder/`


def _linked_files(system: Any, folder: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """fsspec's own `find` follows links that sort the page, and passes over a folder that it cannot list."""
    for link in system.ls(folder, detail=False, refresh=True):
        name = link.removeprefix(folder).removeprefix("./")
        if not re.fullmatch(r"[^/?#:]+/?", name) or name.rstrip("/") in (".", ".."):
            continue
        if name.endswith("/"):
            yield from ((unquote(name) + inner, info) for inner, info in _linked_files(system, folder + name))
        else:
            yield unquote(name), system.info(folder + name)


def open_binary(location: str) -> BinaryIO:
    if not is_url(location):
        return open(location, "rb")
    system, path = file_system(location)
    if is_http(location):
        asked = {"Range": "bytes=0-", "Accept-Encoding": "identity"}
        with system.open(path, "rb", block_size=0, headers=asked, timeout=None) as stream:
            if stream.r.status != 206:  # readers seek, and this server cannot
                stream.r.raise_for_status()
                copy = tempfile.TemporaryFile()  # noqa: SIM115
                shutil.copyfileobj(stream, copy)
                copy.seek(0)
                return cast(BinaryIO, copy)
    file = system.open(path, "rb")
    file.kept_alive = system  # an archive closes when its file system is collected
    return cast(BinaryIO, file)


def sha256_of(location: str | os.PathLike[str]) -> str:
    digest = hashlib.sha256()
    with open_binary(os.fspath(location)) as file:
        while block := file.read(2**22):
            digest.update(block)
    return digest.hexdigest()
