"""What an earlier checkpoint depends on, and `gate` counts between two states: ids and groups that moved."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from tokmill.core.base.errors import DataError
from tokmill.core.engine.reading import read_back
from tokmill.core.read.batch import Columns
from tokmill.core.store.manifest import MANIFEST
from tokmill.corpus.folds.bucket_file import BUCKETS, Buckets, read_buckets
from tokmill.corpus.folds.sentences import scan
from tokmill.repository.remeasure import bytes_at, folder_at, tokenizer_at
from tokmill.repository.state import State, joined

TOKENIZERS = ("tokenizers", "extensions", "parity", "pretrained")
_READERS = ("shards", "sft", "models")  # their ids are those of their `tokenizer`
_KEYS = dict.fromkeys(TOKENIZERS + _READERS, "ids_changed") | {"folds": "groups_moved"}
_Tested = dict[int, dict[int, set[str]]]  # by a text's hash and then by bucket, the groups that have that text


def move_metrics(state: State) -> dict[str, tuple[str, str]]:
    """Return the section and name of each job and frozen tokenizer that has such a metric, by the metric's path."""
    jobs = [*state.jobs, *(job for job in state.frozen if job[0] in TOKENIZERS)]
    return {f"{section}.{name}.{_KEYS[section]}": (section, name) for section, name in jobs if section in _KEYS}


def id_origins(state: State, section: str, name: str) -> Iterator[str]:
    """Yield the `ids_changed` of each output that a job takes its ids from, such as a model's and its tokenizer's."""
    jobs = [(section, name)]
    for job in jobs:
        if job[0] in _READERS and job in state.jobs:
            match _tokenizer(state, *job).parts:
                case ("data", section, name, *_) if (section, name) not in jobs:
                    jobs.append((section, name))
                    yield f"{section}.{name}.ids_changed"


def moved(before: State, now: State, section: str, name: str) -> int:
    """Count a tokenizer's earlier ids that stand for another token or none, or the groups in another bucket."""
    out = Path("data", section, name)
    if (section, name) not in move_metrics(before).values():
        return 0
    paths = [_tokenizer(state, section, name) if section in _READERS else out for state in (before, now)]
    was, it_is = (
        state.locked_dep(section, name, str(path)) if section in _READERS else state.locked_out(out)[1]
        for state, path in zip((before, now), paths, strict=True)
    )
    if was in (None, it_is):
        return 0
    if section == "folds":
        return len(_moved_groups(*_buckets(before, out), *_buckets(now, out)))
    earlier, later = tokenizer_at(before, paths[0]).vocabulary, tokenizer_at(now, paths[1]).vocabulary
    return sum(later.get(token) != id for token, id in earlier.items())


def _tokenizer(state: State, section: str, name: str) -> Path:
    return joined(Path(), (state.params[section][name] or {}).get("tokenizer") or "")


def _moved_groups(old: Buckets, old_texts: _Tested, new: Buckets, new_texts: _Tested) -> set[str]:
    """Return the groups whose name, or one of whose texts, is in another bucket. Either may change and hide a move."""
    groups = {group for group, bucket in old.items() if new.get(group, bucket) != bucket}
    for key, was in old_texts.items():
        if (it_is := new_texts.get(key, {})).keys() - was.keys():  # a copy that only came or went is no move
            groups.update(*(was[bucket] for bucket in was.keys() - it_is.keys()))
    return groups


def _buckets(state: State, out: Path) -> tuple[Buckets, _Tested]:
    """Return each group's bucket, and the texts of each bucket. Fold k tests on bucket k, and leaves it uncut."""
    manifest = json.loads(bytes_at(state, out / MANIFEST) or b"{}")
    tests = [f"fold_{fold}/test.jsonl.zst" for fold in range(manifest.get("settings", {}).get("folds", 0))]
    tested: _Tested = defaultdict(lambda: defaultdict(set))
    with folder_at(state, out, [BUCKETS, *tests]) as folder:
        if not tests or not (folder / BUCKETS).is_file():
            raise DataError(f"{state.name} has no {out / BUCKETS}")
        text, columns = manifest["settings"]["text"], manifest["details"]["group_columns"]
        for bucket, file in enumerate(tests):
            for batch in read_back(folder / file, Columns((text,), tuple(columns))):
                keys = scan(batch.columns[text]).keys[:, 0, 0].tolist()
                for key, *names in zip(keys, *(batch.columns[column].tolist() for column in columns), strict=True):
                    tested[key][bucket].add(max(names, default="") or f"#{key:016x}")
        return read_buckets(folder / BUCKETS), tested
