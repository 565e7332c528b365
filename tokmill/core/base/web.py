"""HTTP through the Hub's client, whose retries honour `Retry-After` and `RateLimit`, and the user's token.

The client drops the token when it is redirected to another host.
"""

import contextlib
import logging
import os
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from tokmill.core.base.errors import DataError, SettingsError, first_line, printable, warn
from tokmill.core.base.filesystem import without_secrets

LOG_IN = "run `hf auth login` or set HF_TOKEN"
_PATIENCE: dict[str, Any] = {"max_retries": 5, "base_wait_time": 0.5, "timeout": 60}
_LONGEST_WAIT_SECONDS = 600  # the Hub counts requests in windows of five minutes


def hub_address() -> str:
    # The client reads this variable only when it is imported.
    return os.environ.get("HF_ENDPOINT", "").rstrip("/") or "https://huggingface.co"


def get(url: str, *, with_token: bool) -> Any:
    """The last answer, whatever its status, with its body read."""
    from huggingface_hub.errors import HfHubHTTPError
    from huggingface_hub.utils import http_backoff  # type: ignore[attr-defined, unused-ignore]

    with announced_retries(url), _offline_for_the_hub_alone(url):
        try:
            return http_backoff("GET", url, headers=_headers(with_token), **_PATIENCE)
        except HfHubHTTPError as error:  # the tries are used up
            return error.response


@contextlib.contextmanager
def stream(url: str, headers: dict[str, str], *, with_token: bool) -> Iterator[Any]:
    """The last answer, whatever its status, with its body still to be read."""
    from huggingface_hub.errors import HfHubHTTPError
    from huggingface_hub.utils import http_stream_backoff  # type: ignore[attr-defined, unused-ignore]

    asking = http_stream_backoff("GET", url, headers=_headers(with_token) | headers, **_PATIENCE)
    # The client would take a fault in the body for one of the request, so it is not shown any.
    with contextlib.closing(contextlib.ExitStack()) as opened:
        with announced_retries(url), _offline_for_the_hub_alone(url):
            try:
                response = opened.enter_context(asking)
            except HfHubHTTPError as error:
                response = error.response
        yield response


@contextlib.contextmanager
def announced_retries(subject: str) -> Iterator[None]:
    """Warn of each wait of the client's, and refuse a long one. Its own log would show the keys of signed URLs."""
    cause = ""

    def announce(record: logging.LogRecord) -> bool:
        nonlocal cause
        if fault := re.match("(.*) thrown while requesting", record.getMessage(), re.DOTALL):
            cause = fault[1]
        elif wait := re.search(r"(\S+)s (before retry )?\[Retry", record.getMessage()):
            seconds = float(wait[1])
            if seconds > _LONGEST_WAIT_SECONDS:
                raise DataError(safe(f"{subject}: {cause}, and the server asks to wait {seconds:,.0f} s; try then"))
            warn(safe(f"{subject}: {cause}; trying again in {seconds:g} s"))
        return False

    logger = logging.getLogger("huggingface_hub.utils._http")
    level = logger.level
    logger.setLevel(logging.WARNING)
    logger.addFilter(announce)
    try:
        yield
    finally:
        logger.removeFilter(announce)
        logger.setLevel(level)


def token() -> str | None:
    """That of HF_TOKEN, or else of `hf auth login`."""
    from huggingface_hub.utils import get_token_to_send  # type: ignore[attr-defined, unused-ignore]

    try:
        found: str | None = get_token_to_send(None)
    except Exception as error:  # of the token's file, or of the service that issues it
        raise SettingsError(f"the Hub's token cannot be read ({first_line(error)}); {LOG_IN}") from None
    if found and not re.fullmatch("[!-~]+", found):
        raise SettingsError(f"the Hub's token holds characters that no token has; {LOG_IN} again")
    return found


def safe(message: str) -> str:
    """Without secrets or control codes. A server may quote the token that it refuses."""
    with contextlib.suppress(SettingsError):  # such a token was never sent
        message = message.replace(secret, "***") if (secret := token()) else message
    return printable(without_secrets(message))


def _headers(with_token: bool) -> dict[str, str]:
    secret = token() if with_token else None
    return {"User-Agent": "tokmill"} | ({"Authorization": f"Bearer {secret}"} if secret else {})


@contextlib.contextmanager
def _offline_for_the_hub_alone(url: str) -> Iterator[None]:
    """Under HF_HUB_OFFLINE the client refuses every address, even a server of the user's own."""
    from huggingface_hub import constants

    is_hubs = url.startswith(f"{hub_address()}/") or f".{urlsplit(url).hostname}".endswith(".huggingface.co")
    offline = constants.HF_HUB_OFFLINE
    constants.HF_HUB_OFFLINE = offline and is_hubs
    try:
        yield
    finally:
        constants.HF_HUB_OFFLINE = offline
