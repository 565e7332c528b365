"""The Hub's dataset viewer. This is urllib because any other client takes longer to import than a whole inspection."""

import http.client
import os
import shutil
import time
import urllib.request
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn, TypeVar
from urllib.error import HTTPError
from urllib.parse import urlencode, urlsplit

import msgspec

from tokmill.core.base.errors import DataError, SettingsError, first_line, printable, suggest, warn
from tokmill.core.base.fields import Row
from tokmill.core.base.filesystem import is_http, without_secrets

ENDPOINT = "https://datasets-server.huggingface.co"
_HUB = "https://huggingface.co"
_PAGE_ROWS = 100
_WAITS = (0.5, 1.0, 2.0, 4.0, 8.0)  # seconds before each further try
_LONGEST_WAIT = 30
_TIMEOUT_SECONDS = 60
_PASSING_CODES = ("ResponseNotReady", "AuthCheckHubRequestError")
_INSTEAD = "or fetch its files with `tokmill download`, and name their folder"
_ADVICE = {
    401: "there is no such path here, and the dataset is mistyped, private or gated; check its name, or set HF_TOKEN",
    404: "there is no such path here, and the dataset is mistyped, renamed or closed to HF_TOKEN; check both",
    501: f"the viewer does not serve this dataset; use a Parquet copy of it, {_INSTEAD}",
}

Answer = TypeVar("Answer")


@dataclass
class Listed:
    """An entry of `/splits` or `/parquet`."""

    config: str | None = None
    split: str | None = None
    url: str = ""
    size: int | None = None


@dataclass
class Listing:
    splits: list[Listed] = field(default_factory=list)
    parquet_files: list[Listed] = field(default_factory=list)
    pending: list[Listed] = field(default_factory=list)
    failed: list[Listed] = field(default_factory=list)
    partial: bool = False


@dataclass
class Feature:
    name: str
    type: Any


@dataclass
class Numbered:
    row: Row


@dataclass
class Page:
    features: list[Feature]
    rows: list[Numbered]
    num_rows_total: int
    partial: bool = False


class Viewer:
    def __init__(self, dataset: str, endpoint: str | None) -> None:
        self._dataset, self._endpoint = dataset, (endpoint or ENDPOINT).rstrip("/")
        self._token = os.environ.get("HF_TOKEN", "").strip()
        if not (self._token.isascii() and self._token.isprintable()):
            raise SettingsError("HF_TOKEN holds characters that no token has; set it again")
        if endpoint is None and os.environ.get("HF_HUB_OFFLINE", "").lower() in ("1", "true", "yes", "on"):
            self._fail("there is no such path here, and HF_HUB_OFFLINE is set; check the path, or unset that")

    def config_with(self, wanted: str, split: str | None) -> str:
        """The wanted config or, where it is not there, the first that has the split."""
        waits = iter(_WAITS)
        while True:
            listing = self._get("splits", Listing)
            is_awaited = any(entry.config == wanted or not listing.splits for entry in listing.pending)
            if not is_awaited or any(entry.config == wanted for entry in listing.splits):
                break
            self._wait(waits, "the viewer is still preparing it")
        if any(entry.config == wanted for entry in listing.failed) or not listing.splits:
            self._fail(f"the viewer could not read its config {wanted!r}; name another, {_INSTEAD}")
        own = [entry for entry in listing.splits if entry.config == wanted]
        config = next((entry.config for entry in own or listing.splits if split in (None, entry.split)), None)
        if config is None:
            known = dict.fromkeys(str(entry.split) for entry in own or listing.splits)
            self._fail(
                f"has no split {split!r}{f' in the config {wanted!r}' * bool(own)}; {suggest(str(split), known)}"
            )
        if not own:
            warn(
                self._safe(f"{self._dataset}: has no config {wanted!r}, so {config!r} is used; --config names another")
            )
        return config

    def first_rows(self, config: str, split: str, count: int) -> Page:
        def page(offset: int) -> Page:
            length = min(_PAGE_ROWS, count - offset)
            return self._get("rows", Page, config=config, split=split, offset=offset, length=length)

        whole = last = page(0)
        while last.rows and len(whole.rows) < min(count, whole.num_rows_total):
            last = page(len(whole.rows))
            whole.rows = whole.rows + last.rows
        return whole

    def parquet_files(self, config: str) -> Listing:
        return self._get("parquet", Listing, config=config)

    def save(self, file: Listed, path: Path) -> None:
        def write(response: Any) -> None:
            with path.open("wb") as saved:
                shutil.copyfileobj(response, saved)

        if not is_http(file.url):
            self._fail("the viewer lists a file that has no web address; check --endpoint")
        self._request(file.url, write)
        if file.size not in (None, path.stat().st_size):
            self._fail(f"a file of its split {file.split!r} came cut short; try again")

    def _get(self, route: str, answer: type[Answer], **query: object) -> Answer:
        url = f"{self._endpoint}/{route}?{urlencode({'dataset': self._dataset, **query}, errors='replace')}"
        body = self._request(url, lambda response: response.read())
        try:
            return msgspec.json.decode(body, type=answer)
        except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError) as error:
            self._fail(f"{self._endpoint} does not answer as a dataset viewer ({first_line(error)}); check --endpoint")

    def _request(self, url: str, read: Callable[[Any], Answer]) -> Answer:
        waits = iter(_WAITS)
        while True:
            try:
                request = urllib.request.Request(url, headers={"User-Agent": "tokmill"})
                trusted = (self._endpoint, _HUB) if self._endpoint == ENDPOINT else (self._endpoint,)
                if self._token and urlsplit(url)[:2] in [urlsplit(each)[:2] for each in trusted]:
                    request.add_unredirected_header("Authorization", f"Bearer {self._token}")
                with urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS) as response:
                    return read(response)
            except HTTPError as error:
                with error:
                    said = f"the viewer answers {error.code}, {self._safe(_message(error))[:200]!r}"
                if error.code not in (429, 502, 503, 504) and error.headers["X-Error-Code"] not in _PASSING_CODES:
                    self._fail(f"{said}: {_ADVICE.get(error.code, f'try again later, {_INSTEAD}')}")
                self._wait(waits, said, error.headers["Retry-After"] or "")
            except (OSError, http.client.HTTPException, ValueError) as error:
                if isinstance(error, OSError) and error.filename:
                    raise
                cause = first_line(getattr(error, "reason", error))
                self._fail(f"no such path here, and no answer from {url} ({cause}); check the name and the network")

    def _wait(self, waits: Iterator[float], why: str, retry_after: str = "") -> None:
        wait = next(waits, None)
        if wait is None:
            self._fail(f"{why}, also after {len(_WAITS) + 1} tries; try again later")
        wait = min(float(retry_after), _LONGEST_WAIT) if retry_after.isdecimal() else wait
        warn(self._safe(f"{self._dataset}: {why}; trying again in {wait:g} s"))
        time.sleep(wait)

    def _fail(self, message: str) -> NoReturn:
        raise DataError(self._safe(f"{self._dataset}: {message}")) from None

    def _safe(self, message: str) -> str:
        """A server may quote the token that it refuses, and names of its own go to a terminal."""
        message = without_secrets(message.replace(self._token, "***") if self._token else message)
        return printable(message)


def _message(error: HTTPError) -> str:
    try:
        return str(msgspec.json.decode(error.read(2**16))["error"])
    except (msgspec.MsgspecError, OSError, http.client.HTTPException, ValueError, KeyError, TypeError):
        return str(error.reason)
