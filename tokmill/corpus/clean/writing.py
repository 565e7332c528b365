"""The output files, each written on any worker from its input file and the verdicts on its records."""

import dataclasses
import functools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np

from tokmill.core.base.kernel import Array
from tokmill.core.engine.input_hashes import check_unchanged
from tokmill.core.engine.lineage import write_lineage
from tokmill.core.engine.ordered import map_on_files
from tokmill.core.engine.parts import Part
from tokmill.core.read.settings import ReadSettings
from tokmill.core.read.split_words import role_of
from tokmill.core.store.folder import Files, Folder
from tokmill.corpus.clean.card import Written
from tokmill.corpus.clean.editing import Editor
from tokmill.corpus.clean.scanning import Scanner
from tokmill.corpus.clean.shapes import RecordKind
from tokmill.corpus.clean.survey import REMOVED
from tokmill.corpus.clean.verdicts import Verdicts
from tokmill.corpus.records.writer import Plan, Rewritten, output_names, rewrite


@dataclass
class Output:
    files: list[Written] = dataclasses.field(default_factory=list)
    origins: dict[str, dict[str, str]] = dataclasses.field(default_factory=dict)
    texts: dict[int, str] = dataclasses.field(default_factory=dict)  # of the records to show


@dataclass(frozen=True)
class _Task:
    part: Part
    shape: RecordKind
    name: str | None  # with none, nothing is written
    kept: Array
    shown: list[int]


def write_outputs(
    verdicts: Verdicts,
    scanner: Scanner,
    settings: ReadSettings,
    folder: Folder,
    shown: Collection[int],
    keys: Sequence[Array],
    *,
    dry_run: bool,
) -> Output:
    """Write the data files and their lineage. `keys` has each file's split keys, where a filter has changed it."""
    ledger, output, names = (
        verdicts.ledger,
        Output(),
        list(output_names(verdicts.files, ".jsonl.zst", [REMOVED]).values()),
    )
    shown_in: dict[int, list[int]] = {}
    for record in shown:
        shown_in.setdefault(file := ledger.file_of(record), []).append(record - ledger.span(file).start)
    files = sorted(shown_in if dry_run else range(len(ledger.parts)), key=names.__getitem__)

    def tasks() -> Iterator[_Task]:
        for file in files:
            part, name = ledger.parts[file], None if dry_run else names[file]
            yield _Task(part, scanner.shapes[part.file], name, ledger.kept(ledger.span(file)), shown_in.get(file, []))

    work = functools.partial(_write, folder.for_worker(), settings, scanner.editor)
    places: set[str | Path] = {
        folder.scratch,
        *(place for part in ledger.parts for place in (part.place, str(PurePosixPath(part.file.location).parent))),
    }

    for file, (sealed, result) in zip(files, map_on_files(work, tasks(), places, settings.workers), strict=True):
        folder.adopt(sealed)
        raw, span, read = verdicts.files[file], ledger.span(file), ledger.parts[file].file
        output.texts |= {span.start + at: scanner.shapes[read].shown(row, read) for at, row in result.shown.items()}
        if not dry_run:
            kept, split = ledger.kept(span), raw.split or "train"
            lines, its_keys = ledger.lines[span][kept], keys[file] if keys else _keys_in(ledger.parts[file])
            origin = write_lineage(folder, names[file], [(raw, lines)], its_keys[kept])
            origin["keys_are_texts"] = scanner.shapes[read].has_text_keys
            output.origins[names[file]] = origin | {"source": raw.source, "split": split}
            source = None if role_of(raw.source) == split else raw.source
            output.files.append(Written(names[file], source, split, len(lines), result.types))
    return output


def _keys_in(part: Part) -> Array:
    return np.concatenate([np.zeros(0, np.uint64), *(chunk["keys"] for chunk in part.chunks("keys"))])


def _write(base: Files, settings: ReadSettings, editor: Editor, task: _Task) -> tuple[dict[str, str], Rewritten]:
    files, file = base.for_worker(), task.part.file
    places, changed = [np.zeros(0, np.int64)], [np.zeros(0, bool)]
    for chunk in task.part.chunks("places", "edits"):
        places.append(chunk["first"] + chunk["places"])
        changed.append(chunk["edits"].any(axis=1))
    shown = np.zeros(len(task.kept), bool)
    shown[task.shown] = True
    plan, path = (
        Plan(np.concatenate(places), task.kept, np.concatenate(changed), shown),
        task.name and files.path(task.name),
    )
    result = rewrite(
        file, settings, task.shape.whole_rows, plan, lambda rows: task.shape.edited(rows, editor, file), path or None
    )
    check_unchanged(file, task.part.stamp)
    return files.sealed(), result
