"""The errors that a user can mend. Each is one message: where, what was found, and what to do."""

import difflib
import logging
import re
from collections.abc import Iterable

# Control codes but for tab and line feed, and the marks that reverse the direction of what follows.
_STEERING = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class TokmillError(Exception):
    """Anything that tokmill refuses."""

    exit_code = 1

    def __str__(self) -> str:
        return for_terminal(without_secrets(super().__str__()))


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
    logging.getLogger("tokmill").warning(for_terminal(without_secrets(message)))


def without_secrets(text: str) -> str:
    """Remove the passwords and queries of URLs, where signed links keep their keys. A `:LINE:` after one stays."""
    return re.sub(r"""(://[^\s?]*)\?\S*?(?=(:\d+)?:?(['"\s]|$))""", r"\1", re.sub(r"://[^\s/]*@", "://", text))


def suggest(name: str, known: Iterable[str]) -> str:
    """Return the nearest known name as a question, or all of them where none is near."""
    names = list(known)
    nearest = difflib.get_close_matches(name.strip().lower(), names, n=1)
    return f"did you mean {nearest[0]!r}?" if nearest else f"the choices are {', '.join(names)}"


def excerpt(value: object, width: int = 60) -> str:
    """Return a value for a message: quoted, short, and without control characters."""
    shown = repr(value[: width + 1] if isinstance(value, str | bytes | list) else value)
    return shown if len(shown) <= width else shown[:width] + "..."


def some_of(names: Iterable[str], most: int = 5) -> str:
    """Return the first few names, and how many more there are."""
    listed = list(names)
    return ", ".join(map(printable, listed[:most])) + (f" and {len(listed) - most:,} more" if listed[most:] else "")


def for_terminal(lines: str) -> str:
    """Escape each character that could steer a terminal, but for tabs and line feeds. JSON stays the same JSON."""
    return _STEERING.sub(lambda found: f"\\u{ord(found[0]):04x}", lines)


def printable(text: str) -> str:
    """Return text from the data, with escapes if it could steer a terminal."""
    return text if text.isprintable() else repr(text)[1:-1]


def first_line(error: BaseException) -> str:
    """Return the start of a library's error, short enough to go inside one of ours."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)[:300]
