"""The compared tokenizers, each under a name of its own."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tokmill.core.base.errors import SettingsError
from tokmill.core.base.filesystem import local_path
from tokmill.core.base.metrics import metric_key
from tokmill.core.encode.sources import load_tokenizer
from tokmill.core.encode.tokenizer import Tokenizer
from tokmill.tokenizer.revisions import load_at, split_revision

_NAMED = re.compile(r"([^=/]+)=(.+)", re.DOTALL)


@dataclass(frozen=True)
class _Entry:
    name: str
    chosen: bool  # by the user
    tokenizer: Tokenizer


def load_named(arguments: Sequence[str], baseline: str) -> tuple[dict[str, Tokenizer], str]:
    """The tokenizers by name, and which of them is the baseline."""
    entries = [_entry(argument) for argument in arguments]
    base = next((entry for entry in entries if entry.chosen and entry.name == _key(baseline)), None)
    if base is None and not Path(baseline).exists() and baseline != "gpt2":
        base = next((entry for entry in entries if entry.name == _key(baseline)), None)
    entries.append(base or _entry(baseline))

    claims = Counter(name for name, _ in {(entry.name, entry.tokenizer.fingerprint) for entry in entries})
    tokenizers: dict[str, Tokenizer] = {}
    for entry in entries:
        name = entry.name if entry.chosen or claims[entry.name] == 1 else _with_parent(entry)
        if tokenizers.setdefault(name, entry.tokenizer).fingerprint != entry.tokenizer.fingerprint:
            raise SettingsError(
                f"{tokenizers[name].label} and {entry.tokenizer.label} are both called {entry.name!r}; "
                "tell them apart with --tokenizer NAME=PATH"
            )
    return tokenizers, name


def _entry(argument: str) -> _Entry:
    paths = local_path(argument), *(split_revision(argument) or ())[:1]
    if not any(path.exists() for path in paths) and (named := _NAMED.fullmatch(argument)):
        return _Entry(_key(named[1]), True, _load(named[2]))
    tokenizer = _load(argument)
    return _Entry(_key(tokenizer.name), False, tokenizer)


def _load(named: str) -> Tokenizer:
    return load_at(*at_revision) if (at_revision := split_revision(named)) else load_tokenizer(named)


def _with_parent(entry: _Entry) -> str:
    """data/extensions/polish beside data/tokenizers/polish is `extensions/polish`."""
    tokenizer = entry.tokenizer
    at_revision = split_revision(tokenizer.label)
    parent = (at_revision[0] if at_revision else tokenizer.folder or Path(tokenizer.label)).parent.name
    return _key(f"{parent}/{entry.name}") if parent else entry.name


def _key(name: str) -> str:
    return metric_key(name.encode(errors="backslashreplace").decode())  # a folder's name may be no UTF-8
