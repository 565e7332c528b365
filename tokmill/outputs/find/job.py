"""Find a passage in any input, or in an output of `shard` or `sft`, and say where each hit came from.

Case, spacing and the tokenizer make no difference. As with grep, the exit code is 1 for no hit, and 2 for an error.
"""

import contextlib
import dataclasses
import functools
import itertools
import os
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tokmill import catalog
from tokmill.core.base.errors import SettingsError, TokmillError, printable, warn
from tokmill.core.base.filesystem import is_url, local_path
from tokmill.core.base.job import Job, Metrics
from tokmill.core.base.ragged import Ragged, Texts
from tokmill.core.base.settings import REQUIRED, path_setting, setting
from tokmill.core.encode.sources import read_tokenizer_copy
from tokmill.core.encode.spelling import token_table
from tokmill.core.engine.ordered import thread_map
from tokmill.core.engine.origins import origin_text, raw_files, raw_rows
from tokmill.core.engine.reading import Reading
from tokmill.core.read import record_ids
from tokmill.core.read.batch import Batch, Rows
from tokmill.core.read.files import SPLITS
from tokmill.core.read.listing import NoDataFile
from tokmill.core.read.settings import ReadOptions, ReadSettings
from tokmill.core.store.manifest import MANIFEST, Manifest, is_ours, open_output, read_manifest
from tokmill.outputs.find.passage import Passage, folded

_SHOWN = 20  # hits in the summary
_AFFIXES = ("continuing_subword_prefix", "end_of_word_suffix")
_BYTES = Texts.of_bytes([bytes([byte]) for byte in range(256)])  # as the tokens of plain text

_Hits = Iterator[tuple[str, int, Any]]  # each one's split and index, and a function that returns its origin


@dataclass(frozen=True, kw_only=True)
class Settings(ReadOptions):
    text: str = setting(REQUIRED, "the passage", positional=True)
    path: str = path_setting("any input, an output of `shard` or `sft`, or a folder of such", positional=True)
    max_hits: int = setting(10_000, "the most hits to list; all are counted", least=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not folded(self.text):
            raise SettingsError("text is blank; give the passage to find")


def run(settings: Settings) -> Metrics:
    try:
        found = ((path, *hit) for path, hits in _places(settings) for hit in hits)
        hits = [
            {"split": split, "index": index, "origin": origin()} | ({"path": path} if path != settings.path else {})
            for path, split, index, origin in itertools.islice(found, settings.max_hits)
        ]
        return {"count": len(hits) + sum(1 for _ in found), "hits": hits}
    except TokmillError as error:
        error.exit_code = 2
        raise
    except OSError as error:
        raise SettingsError(f"{error.filename or settings.path}: {error.strerror or error}") from None


def _places(settings: Settings) -> Iterator[tuple[str, _Hits]]:
    """Yield each thing to search, with its hits. Reading a folder leaves out the outputs in it that are no records."""
    outputs = {} if is_url(settings.path) else dict(_outputs(local_path(settings.path)))
    for folder, manifest in outputs.items():
        path = settings.path if folder == local_path(settings.path) else str(folder)
        if manifest["details"].get("phases"):  # each is an output of its own
            continue
        if loader := catalog.job_of(manifest).loader:
            yield path, _in_tokens(settings, folder, loader)
        elif manifest["job"] in ("scores", "planes"):
            warn(f"{folder}: is not searched; search what `{manifest['job']}` read")
        elif manifest["job"] == "count":
            yield from _in_counts(settings, folder, manifest)
    if not outputs or local_path(settings.path) not in outputs:
        with contextlib.suppress(*[NoDataFile] * bool(outputs)):
            yield settings.path, _in_records(settings, settings.path)


def _in_counts(settings: Settings, folder: Path, manifest: Manifest) -> Iterator[tuple[str, _Hits]]:
    """Yield the files in which `count` keeps held-out text and samples of the rest, with their hits."""
    for path in (folder / name for name in manifest["outputs"]):
        if path.name.endswith(("heldout.parquet", "sample.parquet")):
            yield str(path), _in_records(settings, str(path))
        elif path.name.endswith("sample.npz"):
            rows = _plain_passage(settings.text).rows_in(Texts.of_bytes([path.read_bytes()]))
            yield str(path), (("train", row, lambda: None) for row in rows)


def _outputs(folder: Path) -> Iterator[tuple[Path, Manifest]]:
    """Yield each output at or within a path that holds no records."""
    for parent, inner, _ in os.walk(folder):
        inner[:] = sorted(name for name in inner if not name.startswith("."))
        if is_ours(Path(parent, MANIFEST)) and not (manifest := read_manifest(parent)).get("holds_records"):
            yield Path(parent), manifest


def _in_tokens(settings: Settings, folder: Path, loader: Callable[[Path, str], Any]) -> _Hits:
    manifest, tokenizer = open_output(folder), read_tokenizer_copy(folder)
    reference = tokenizer.reference(specials=True)
    # WordPiece's ## and BPE's </w> mark where a word goes on or ends, and are no text.
    start, end = ((getattr(reference.model, name, "") or "").encode() for name in _AFFIXES)
    raw = [token.removeprefix(start).removesuffix(end) for token in token_table(tokenizer)]
    text = settings.text
    if reference.normalizer:  # the tokens hold the text as that left it
        text = b"".join(raw[id] for id in reference.encode(text, add_special_tokens=False).ids).decode(errors="replace")
    passage = Passage.of(text if folded(text) else settings.text, Texts.of_bytes(raw))
    splits = manifest["details"].get("shards") or manifest["details"]["splits"]
    for split in (name for name in SPLITS if name in splits):
        data, first = loader(folder, split), 0
        for rows, size in thread_map(lambda ids: (passage.rows_in(ids), len(ids)), data.blocks(), settings.workers):
            yield from ((split, first + row, functools.partial(data.origin, first + row)) for row in rows)
            first += size


def _in_records(settings: Settings, path: str) -> _Hits:
    """List the input at once, and return its hits as they are found."""
    options = {field.name: getattr(settings, field.name) for field in dataclasses.fields(ReadOptions)}
    reading = Reading(ReadSettings(input=path, **options), traced=True)

    def hits() -> _Hits:
        firsts, work = Counter[str](), functools.partial(_in_batch, settings.text)
        for done in reading.map(work, Rows(names=("text",)), label="searching"):
            split, (origins, size) = done.file.split or "train", done.value
            yield from ((split, firsts[split] + row, origin.copy) for row, origin in origins.items())
            firsts[split] += size
        reading.warn_of_rejects()

    return hits()


def _in_batch(text: str, batch: Batch) -> tuple[dict[int, dict[str, Any]], int]:
    """Return the origin of each record that has the passage in any field, by its index, and the number of records."""
    batch.count("kept", len(batch))
    texts: Ragged = Texts.of_bytes([b"\0".join(_texts_in(row)) for row in batch.rows])
    rows = np.array(_plain_passage(text).rows_in(texts), np.int64)
    (raws, files), lines = raw_files(batch.file, batch.lines[rows]), raw_rows(batch.file, batch.lines[rows]).tolist()
    ids = map(record_ids.value_of, map(bytes, batch.record_ids().take(rows).views()))
    origins = (
        {"source": raws[file][0], "file": raws[file][1], "row": line} for file, line in zip(files, lines, strict=True)
    )
    return {row: origin | {"id": id} for row, origin, id in zip(rows.tolist(), origins, ids, strict=True)}, len(batch)


@functools.lru_cache(1)
def _plain_passage(text: str) -> Passage:
    return Passage.of(text, _BYTES)


def _texts_in(value: Any) -> Iterator[bytes]:
    if isinstance(value, str | bytes):
        yield value if isinstance(value, bytes) else value.encode(errors="replace")
    elif isinstance(value, dict | list | tuple):
        for held in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(held)


def summary(found: Metrics) -> str:
    lines = [
        f"{printable(hit['path']) + ': ' if 'path' in hit else ''}{hit['split']} --index {hit['index']}"
        + (f": {origin_text(hit['origin'])}" if hit["origin"] else "")
        for hit in found["hits"][:_SHOWN]
    ]
    more = "; --json lists more" if found["count"] > len(lines) else ""
    return "\n".join([*lines, f"{found['count']:,} hit(s){more}"])


JOB = Job(about=__doc__, settings=Settings, run=run, summary=summary, failed=lambda found: not found["count"])
