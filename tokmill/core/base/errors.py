"""The errors that a user can mend. Each is one message: where, what was found, and what to do."""

import difflib
import logging
from collections.abc import Iterable


class TokmillError(Exception):
    """Anything that tokmill refuses."""

    exit_code = 1


class DataError(TokmillError):
    """Bad data, or a failed check."""


class SettingsError(TokmillError):
    """Bad flags or params."""

    exit_code = 2


class BadRecord(Exception):
    """One record cannot be used. The reader adds the file and line, and `max_bad` decides whether the job goes on."""


def ensure(holds: object, broken: str) -> None:
    """Check an invariant that guards memory or the account of records. Unlike `assert`, `python -O` keeps it."""
    if not holds:
        raise AssertionError(broken)


def warn(message: str) -> None:
    logging.getLogger("tokmill").warning(message)


def suggest(name: str, known: Iterable[str]) -> str:
    """The nearest known name as a question, or all of them where none is near."""
    names = list(known)
    nearest = difflib.get_close_matches(name.strip().lower(), names, n=1)
    return f"did you mean {nearest[0]!r}?" if nearest else f"the choices are {', '.join(names)}"


def excerpt(value: object, width: int = 60) -> str:
    """A value for a message: quoted, short, and without control characters."""
    shown = repr(value[: width + 1] if isinstance(value, str | bytes | list) else value)
    return shown if len(shown) <= width else shown[:width] + "..."


def printable(text: str) -> str:
    """Text from the data, with escapes if it could steer a terminal."""
    return text if text.isprintable() else repr(text)[1:-1]


def first_line(error: BaseException) -> str:
    """A library's error, short enough to go inside one of ours."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)[:300]
