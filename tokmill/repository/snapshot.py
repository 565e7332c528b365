"""The params, metrics and lock of a commit, of an experiment or of the workspace."""

import contextlib
import functools
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from tokmill import catalog
from tokmill.core.base.errors import warn
from tokmill.core.base.metrics import Metrics, flattened
from tokmill.core.store.revisions import commit_of
from tokmill.outputs.lock import LOCK
from tokmill.repository.graph import Reader, file_reader, lock_entries
from tokmill.repository.programs import committed, git
from tokmill.stage import GATES, PARAMS, read_params

WORKSPACE = "workspace"


@dataclass(frozen=True)
class Snapshot:
    root: Path
    name: str
    commit: str | None  # None for the workspace
    read: Reader

    @classmethod
    def of(cls, root: Path, revision: str = WORKSPACE, name: str | None = None) -> "Snapshot":
        if revision == WORKSPACE:
            return cls(root, WORKSPACE, None, file_reader(root))
        unborn = revision == "HEAD" and git(root, "rev-parse", "--quiet", "--verify", "HEAD").returncode == 1
        commit = revision if unborn else commit_of(root, revision)  # before the first commit, every file is new
        return cls(root, name or revision, commit, functools.cache(lambda path: committed(root, path, commit)))

    @functools.cached_property
    def params(self) -> dict[str, Any]:
        if self.commit is None:
            return read_params(self.root)
        try:
            return dict(YAML(typ="safe").load(self.read(PARAMS) or b"") or {})
        except (YAMLError, ValueError, TypeError):
            warn(f"{PARAMS} cannot be read at {self.name}, so it counts as empty")
            return {}

    @property
    def settings(self) -> dict[str, Any]:
        """Every param but the gates, by its dotted key."""
        params = json.loads(json.dumps(self.params, default=str, skipkeys=True))
        return flattened({key: value for key, value in params.items() if key != GATES})

    @property
    def jobs(self) -> list[tuple[str, str]]:
        """A removed job's files stay behind, so only the params tell which jobs there are."""
        sections = (section for section in catalog.SECTIONS if isinstance(self.params.get(section), dict))
        return [(section, name) for section in sections for name in self.params[section]]

    def metrics(self, section: str, name: str) -> Metrics | None:
        """None if there is no such job, or if its file is missing or damaged."""
        with contextlib.suppress(ValueError):
            stored = json.loads(self.read(f"metrics/{section}/{name}.json") or b"")
            if isinstance(stored, dict) and (section, name) in self.jobs:
                return stored
        return None

    def locked_hash(self, section: str, name: str, dep: str) -> str | None:
        """The hash that a dep of a job had when the job ran."""
        entry = lock_entries(LOCK, self.read(LOCK)).get(f"{catalog.SECTIONS[section].name}@{name}", {})
        return next((item.get("md5") for item in entry.get("deps", []) if Path(item["path"]) == Path(dep)), None)


def headline(section: str, metrics: Metrics | None) -> Metrics:
    """A job's headline metrics. They are taken from its full metrics, which commits of every age have."""
    try:
        return catalog.load(catalog.SECTIONS[section]).headline(metrics) if metrics else {}
    except (LookupError, TypeError, AttributeError, StopIteration):  # edited by hand, or of an older form
        return {}
