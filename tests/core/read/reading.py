"""An input read as a job reads it."""

import os
from unittest import mock

from tests.support import write_jsonl
from tokmill.core.base.settings import build
from tokmill.core.engine.reading import Reading
from tokmill.core.read import json_files
from tokmill.core.read.batch import Columns
from tokmill.core.read.listing import list_input
from tokmill.core.read.settings import ReadSettings
from tokmill.core.read.template import TextSettings

TEXT = Columns(("text",), ("id",))


def keep_all(batch):
    batch.count("kept", len(batch))
    return batch.columns["text"].tolist() if batch.columns else batch.rows


def read(path, want=TEXT, unit_bytes=2**22, unit_records=None, **settings):
    with mock.patch.dict(os.environ, TOKMILL_UNIT_BYTES=str(unit_bytes)):
        reading = Reading(build(ReadSettings, {"input": path, **settings}), unit_records=unit_records)
    with mock.patch.object(json_files, "_FEW_BYTES", 0):  # a test's few records stand for many
        return [value for done in reading.map(keep_all, want) for value in done.value], reading


def texts(path, **options):
    return read(path, **options)[0]


def file(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return tmp_path / name


def folder_of(root, names, card=None):
    """A file for each name, whose one record is that name. `names` may be one text, parted by spaces."""
    for name in names.split() if isinstance(names, str) else names:
        write_jsonl(root / name, [{"text": name} if ".json" in name else name])
    if card:
        (root / "README.md").write_text(f"---\n{card.strip()}\n---\n# A dataset\n", "utf-8")
    return root


def listing(path, model=TextSettings, **settings):
    return list_input(build(model, {"input": path, **settings}))


def splits(path, **settings):
    found = listing(path, **settings).by_split()
    return {split: [file.name for each in files for file in each.stored] for split, files in found.items()}
