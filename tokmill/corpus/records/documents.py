"""A corpus as documents: the text of each record, its split key and its source."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Texts, offsets_of
from tokmill.core.engine.lineage import keys_identity
from tokmill.core.read.batch import Batch, Columns
from tokmill.core.read.files import InputFile
from tokmill.core.read.template import TextTemplate, text_by_source
from tokmill.corpus.records.keys import groups_by_file, key_columns, record_keys, with_groups


@dataclass(frozen=True)
class Documents:
    texts: Texts
    hashes: Array  # of the text
    own_keys: Array  # the split keys that they would have with no group
    keys: Array
    raw_hashes: Array  # of each text before any job edited it, where that is known, and else as it is


@dataclass(frozen=True)
class DocumentReader:
    """Reads one file's documents. It is plain data, and so can be in the key of a part."""

    text: str  # a column or a template
    group: str = ""
    source_column: str | None = None
    finds_keys: bool = True  # a job that draws nothing may skip that, and then gets the texts' hashes
    stored_keys: tuple[str, ...] = ()  # the hashes of the file's lineage, if that has keys

    @classmethod
    def by_file(
        cls, files: Sequence[InputFile], text: object, group: object = None, **settings: Any
    ) -> dict[InputFile, "DocumentReader"]:
        """Return each file's reader, with its source's own text. `files` must be the whole input's, of every split."""
        texts = text_by_source(text, (file.source for file in files))
        groups = groups_by_file(files, group)
        return {
            file: cls(texts[file.source], groups[file], stored_keys=keys_identity(file), **settings) for file in files
        }

    @property
    def want(self) -> Columns:
        labels = tuple(name for name in (self.group, self.source_column) if name)
        further = key_columns if self.finds_keys and not self.stored_keys else None
        return Columns(TextTemplate(self.text).columns, labels, required=labels, text_setting=True, further=further)

    def read(self, batch: Batch) -> Documents:
        texts = TextTemplate(self.text).render(batch)
        hashes = texts.hashes()
        keys = record_keys(batch, texts, hashes) if self.finds_keys or self.stored_keys else hashes
        grouped = with_groups(keys, batch.columns[self.group] if self.group else None)
        return Documents(texts, hashes, keys, grouped, keys if batch.file.has_text_keys else hashes)


def with_rows(want: Columns) -> Columns:
    """Return the same want, with each whole record in `batch.rows` too."""
    return replace(want, further=_all_columns)


def _all_columns(names: tuple[str, ...]) -> tuple[str, ...]:
    return (*names, "text")  # never none, as a record may be {}


def rows_by_source(names: Sequence[str]) -> dict[str, Array]:
    """Return the rows of each name, ascending, in time linear in the rows however many names there are."""
    codes: dict[str, int] = {}
    coded = np.fromiter((codes.setdefault(name, len(codes)) for name in names), np.int64, len(names))
    rows = np.split(np.argsort(coded, kind="stable"), offsets_of(np.bincount(coded))[1:-1])
    return dict(zip(codes, rows, strict=False))


def source_rows(batch: Batch, column: str | None) -> dict[str, Array]:
    """Return the rows of each source. A record with no value in `column` takes its file's source."""
    if column is None:
        return {batch.file.source: np.arange(len(batch))} if len(batch) else {}
    return rows_by_source([name or batch.file.source for name in batch.columns[column].tolist()])
