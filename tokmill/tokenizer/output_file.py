"""An output that is one file: it appears whole, and replaces nothing but an earlier one of its kind."""

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from tokmill.core.base.errors import DataError, SettingsError
from tokmill.core.base.filesystem import is_url, local_path
from tokmill.core.store import swap


@contextlib.contextmanager
def output_file(named: str, flag: str, is_ours: Callable[[Path], bool]) -> Iterator[Path]:
    """Give a hidden path to write, which becomes `named` if the block ends well."""
    if not named or is_url(named):
        raise SettingsError(f"{flag} must be a local file, not {named!r}")
    target = local_path(named).resolve()

    def check() -> None:
        if target.exists() and not (target.is_file() and is_ours(target)):
            raise DataError(f"{named}: is in the way, and tokmill did not write it; move it, or choose another {flag}")

    try:
        check()
        with swap.workspace(target) as place:
            yield place / "new" / target.name
            check()
            swap.flush(place / "new" / target.name)
            if target.exists():
                swap.copy_permissions(target, place / "new" / target.name)
            os.replace(place / "new" / target.name, target)
    except OSError as error:
        raise DataError(
            f"{named}: cannot be written: {error.strerror or error}; any earlier file is as it was. "
            "Check space and permissions"
        ) from None
