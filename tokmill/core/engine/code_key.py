"""The code's share of a stored part's key: the modules and tables that a step can reach, and the libraries."""

import functools
import io
import pickle
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np
import xxhash

from tokmill.core.base.version import LIBRARIES

_PACKAGE = Path(__file__).parents[2]
_ALWAYS = ("core/read", "core/engine")
# Parsing each module would take 0.1 s. A test holds this pattern to what import-linter finds.
_IMPORT = re.compile(r"(?:from|import) (tokmill[\w.]*)(?: import (\([^)]*\)|.*))?")


def modules_held_by(work: object) -> frozenset[str]:
    """Return the modules of the functions, classes and objects that `work` would take with it to a worker."""
    pickler = _ModuleLister()
    pickler.dump(work)
    return frozenset(pickler.modules)


@functools.cache
def code_key(modules: frozenset[str]) -> str:
    """Hash the code that these modules, the reader and the engine can reach, with its tables and libraries."""
    from importlib import metadata  # 0.02 s, which a run with no parts saves

    always = [path for folder in _ALWAYS for path in (_PACKAGE / folder).glob("[!.]*.py")]
    code = reached([*always, *files_of(modules)])
    tables = {table for folder in {path.parent for path in code} for table in folder.glob("[!.]*.json")}
    # Python's version counts, as it brings its own Unicode tables.
    digest = xxhash.xxh3_128(repr((sys.version_info[:2], list(map(metadata.version, LIBRARIES)))).encode())
    for path in sorted(code | tables):
        digest.update(path.relative_to(_PACKAGE).as_posix().encode() + xxhash.xxh3_128_digest(path.read_bytes()))
    return digest.hexdigest()


def reached(files: Iterable[Path]) -> set[Path]:
    """Return these files of tokmill's and all that they import, directly or not, also within a function."""
    found = set(files)
    while more := set[Path]().union(*map(_imported_by, found)) - found:
        found |= more
    return found


def files_of(modules: Iterable[str]) -> list[Path]:
    """Return the source files of those modules that are tokmill's, with the `__init__.py` of their subpackages."""
    return [file for module in modules if module.startswith("tokmill.") for file in _files_of(module)]


@functools.cache
def _files_of(module: str) -> list[Path]:
    stem = _PACKAGE.joinpath(*module.split(".")[1:])
    own = [file for file in (stem.with_name(f"{stem.name}.py"), stem / "__init__.py") if file.is_file()]
    return own + files_of([module.rpartition(".")[0]])


@functools.cache
def _imported_by(file: Path) -> list[Path]:
    modules = []
    for module, names in _IMPORT.findall(file.read_text("utf-8")):
        is_package = _PACKAGE.joinpath(*module.split(".")[1:]).is_dir()  # so that the names may be modules
        modules += [module, *(f"{module}.{name}" for name in re.findall(r"\w+", names) if is_package)]
    return files_of(modules)


class _ModuleLister(pickle.Pickler):
    def __init__(self) -> None:
        super().__init__(io.BytesIO())
        self.modules: set[str] = set()

    def reducer_override(self, value: Any) -> Any:
        is_code = isinstance(value, type | FunctionType)
        self.modules.add(value.__module__ if is_code else type(value).__module__)
        if value is not list and (is_code or isinstance(value, np.ndarray)):
            # An empty list stands in for it, as a local function does not pickle and an array may be large.
            return list, (), [cell.cell_contents for cell in getattr(value, "__closure__", None) or ()]
        return NotImplemented
