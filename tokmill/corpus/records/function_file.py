"""A user's function, loaded from the file that a setting names."""

import contextlib
import importlib
import runpy
import sys
from collections.abc import Iterator
from pathlib import Path

from tokmill.core.base.errors import SettingsError, suggest
from tokmill.corpus.records.function import Function, described


@contextlib.contextmanager
def loaded(path: Path, name: str, tracked_folder: str | None = None) -> Iterator[Function]:
    """Yield the function, which may import the modules beside its file. They are forgotten after, so an edit counts.

    Under DVC, `tracked_folder` is the only folder of the repository that it may import from.
    """
    if not path.is_file():
        raise SettingsError(f"filter: {path}: no such file; check the path")
    folder, before, wrote = path.resolve().parent, set(sys.modules), sys.dont_write_bytecode
    sys.path.insert(0, str(folder))
    sys.dont_write_bytecode = True  # __pycache__ would change the folder that DVC hashes
    importlib.invalidate_caches()
    try:
        try:
            names = runpy.run_path(str(path), run_name=f"tokmill_filter_{path.stem}")
        except (Exception, SystemExit) as error:
            raise SettingsError(f"filter: {path} cannot be loaded: {described(error)}") from error
        if not callable(function := names.get(name)):
            own = [each for each, value in names.items() if callable(value)]
            advice = suggest(name, own) if own else "define it"
            raise SettingsError(f"filter: {path} has no function {name!r}; {advice}")
        yield function
        for module in _imported_from(Path.cwd(), before) if tracked_folder else ():
            if module.partition(".")[0] not in (tracked_folder, "tokmill"):
                raise SettingsError(
                    f"filter: it imports {module}, where DVC would miss a change; move that to {tracked_folder}/"
                )
    finally:
        sys.path.remove(str(folder))
        sys.dont_write_bytecode = wrote
        for module in _imported_from(folder, before):
            if module.partition(".")[0] != "tokmill":
                del sys.modules[module]


def _imported_from(folder: Path, before: set[str]) -> list[str]:
    """Return the new modules that were found in `folder` itself, and not in an environment that lies within it."""
    files = {
        name: vars(module).get("__file__")
        for name, module in list(sys.modules.items())
        if name not in before and hasattr(module, "__dict__")
    }
    within = {
        name: Path(file).resolve().relative_to(folder)
        for name, file in files.items()
        if isinstance(file, str) and Path(file).resolve().is_relative_to(folder)
    }
    return [name for name, path in within.items() if path.parts[0].partition(".")[0] == name.partition(".")[0]]
