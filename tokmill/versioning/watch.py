"""Fail a stage whose deps or params change while it runs. DVC hashes them afterwards, and would lock the old result.

`python -m tokmill.versioning.watch ARGUMENTS` is the `dvc` command, with every stage watched.
"""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from tokmill.core.base.errors import DataError, some_of
from tokmill.core.engine.input_hashes import stamp_of
from tokmill.core.store.swap import files_within
from tokmill.versioning import dvc_adapter
from tokmill.versioning.git import repository_root


@contextlib.contextmanager
def watched(deps: Sequence[str], params: Callable[[], dict[str, Any]]) -> Iterator[None]:
    """Raise after the block if a file of `deps` was written, added or removed, or a value of `params()` differs."""
    stamps, values = _stamps(deps), params()
    yield
    written = sorted({path for path, _ in stamps ^ _stamps(deps)})
    changed = [os.path.relpath(path) for path in written and dvc_adapter.not_ignored(repository_root(), written)]
    later = params()
    if changed := changed + [key for key in values | later if repr(values.get(key)) != repr(later.get(key))]:
        raise DataError(
            f"{some_of(changed, 1)}: changed while the stage ran, so its result is out of date; run it again"
        )


def watch_deps() -> contextlib.AbstractContextManager[None]:
    """Fail a stage of your own if its deps or params change during this block. Outside DVC it does nothing."""
    return watched(*dvc_adapter.running_stage_inputs())


def _stamps(deps: Sequence[str]) -> set[tuple[str, str | None]]:
    """Return each file with its size and times. No file is read."""
    files = (Path(dep, name) for dep in deps for name in (files_within(Path(dep)) if os.path.isdir(dep) else [""]))
    return {(path, stamp_of(path)) for path in map(os.path.abspath, files)}


if __name__ == "__main__":
    sys.exit(dvc_adapter.main(sys.argv[1:], watched))
