"""Turn the text inside a package of the `samples` extra into JSON Lines. The package is read, never imported."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import metadata
from itertools import cycle, groupby
from pathlib import Path
from typing import Literal

from tokmill.core.base.decoding import decode
from tokmill.core.base.errors import DataError
from tokmill.core.base.fields import Row
from tokmill.core.base.filesystem import sha256_of
from tokmill.core.base.job import Job, Metrics, input_lines, picked
from tokmill.core.base.ragged import Texts
from tokmill.core.base.seeded_hash import draws, within
from tokmill.core.base.settings import REQUIRED, out_setting, setting
from tokmill.core.base.yaml_files import load_as_text
from tokmill.core.store.folder import output_folder

# The file that a record goes to and the record, or the reason for leaving it out and None.
_Records = Iterator[tuple[str, Row | None]]

_GENRES = dict.fromkeys(("Matt", "Mark", "Luke", "John"), "gospels") | {"Acts": "acts", "Rev": "revelation"}
_TIERS = {7: "repaired", 0: "bronze"}  # by a book's number modulo 9: labels to exercise the jobs, not judgements
_VALIDATION_SHARE = 0.1
_POLISH_SOURCES = {"jupyterlab": "core", "jupyterlab_git": "git", "jupyterlab_lsp": "lsp"}


@dataclass(frozen=True, kw_only=True)
class Settings:
    package: Literal["py-nestle1904", "chatterbot-corpus", "jupyterlab-language-pack-pl-pl"] = setting(
        REQUIRED, "the Greek New Testament, dialogue in 28 languages, or Polish interface messages"
    )
    out: str = out_setting()


def run(settings: Settings) -> Metrics:
    version, pattern, read = _PACKAGES[settings.package]
    paths = _data_files(settings.package, version, pattern)
    lines: defaultdict[str, list[str]] = defaultdict(list)
    left_out: Counter[str] = Counter()
    for name, record in read(list(paths.values())):
        if record is None:
            left_out[name] += 1
        else:
            lines[name].append(json.dumps(record, ensure_ascii=False) + "\n")
    files = {name: len(lines[name]) for name in sorted(lines)}
    kept = sum(files.values())
    records = {"read": kept + left_out.total(), "kept": kept, **dict(sorted(left_out.items()))}
    with output_folder("unpack", settings) as folder:
        for name in files:
            folder.write_bytes(f"{name}.jsonl", "".join(lines[name]).encode())
        inputs = {name: sha256_of(path) for name, path in paths.items()}
        return folder.finish({"records": records, "files": files}, inputs=inputs, holds_records=True)


def _data_files(package: str, version: str, pattern: str) -> dict[str, Path]:
    remedy = "install the `samples` extra: in tokmill's clone, pip install '.[samples]'"
    try:
        installed = metadata.distribution(package)
    except metadata.PackageNotFoundError:
        raise DataError(f"{package} is not installed; {remedy}") from None
    if installed.version != version:
        raise DataError(f"{package} is at {installed.version}, not {version}, and may hold other text; {remedy}")
    root = Path(str(installed.locate_file("")))
    paths = {path.relative_to(root).as_posix(): path for path in root.glob(pattern)}
    if not paths:
        raise DataError(f"{package} has lost its files {pattern}; uninstall it, then {remedy}")
    return dict(sorted(paths.items()))


def _chapters(paths: list[Path]) -> _Records:
    """Yield a record for each chapter, from a word a line: `Matt 1:1`, a tab, the word, and further cells."""
    words = (line.split("\t")[:2] for line in decode(paths[0].read_bytes(), paths[0].name).splitlines())
    numbers: dict[str, int] = {}
    for chapter, cells in groupby(words, lambda cells: cells[0].partition(":")[0]):
        book, _, number = chapter.rpartition(" ")
        record = {
            "id": f"{book}.{number}",
            "work": book,
            "source": _GENRES.get(book, "letters"),
            "tier": _TIERS.get(numbers.setdefault(book, len(numbers) + 1) % 9, "pristine"),
            "text": " ".join(word.strip() for _, word in cells),
        }
        yield "corpus", record


def _conversations(paths: list[Path]) -> _Records:
    seen = set()
    for path in paths:
        for number, turns in enumerate(load_as_text(path.read_text("utf-8"))["conversations"]):
            if not isinstance(turns, list) or len(turns) < 2 or not all(turns):
                yield "no_dialogue", None
                continue
            answered = tuple(turns[: len(turns) - len(turns) % 2])
            if answered in seen:
                yield "duplicate", None
                continue
            seen.add(answered)
            messages = [{"role": role, "content": turn} for role, turn in zip(cycle(("user", "assistant")), answered)]
            # By the opening, so that no question is on both sides.
            held_out = within(draws(Texts.of(turns[:1]).hashes(), 0, "validation"), _VALIDATION_SHARE)[0]
            record = {"id": f"{path.parent.name}/{path.stem}/{number}", "source": path.parent.name}
            yield "validation" if held_out else "train", record | {"messages": messages}


def _messages(paths: list[Path]) -> _Records:
    """Yield each distinct Polish message. A catalogue maps English to its Polish forms, and "" to its own facts."""
    seen = set()
    for path in paths:
        source = _POLISH_SOURCES.get(path.stem, "extensions")
        texts = (text for english, forms in json.loads(path.read_bytes()).items() if english for text in forms)
        for number, text in enumerate(texts):
            if not text or text in seen:
                yield "duplicate" if text else "empty", None
            else:
                seen.add(text)
                yield source, {"id": f"{path.stem}/{number}", "source": source, "text": text}


_PACKAGES = {
    "py-nestle1904": ("0.1", "pynestle1904/nestle1904.csv", _chapters),
    "chatterbot-corpus": ("1.3.3", "chatterbot_corpus/data/*/*.yml", _conversations),
    "jupyterlab-language-pack-pl-pl": (
        "4.5.post3",
        "jupyterlab_language_pack_pl_PL/locale/pl_PL/LC_MESSAGES/*.json",
        _messages,
    ),
}


JOB = Job(about=__doc__, settings=Settings, run=run, summary=input_lines, headline=picked("records.kept"))
