"""A corpus as documents: the text of each record, its source, and whether it is held out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Texts, offsets_of
from tokmill.core.base.seeded_hash import draws, within
from tokmill.core.read.batch import Batch, Columns
from tokmill.core.read.files import InputFile
from tokmill.core.read.template import TextTemplate, text_by_source


@dataclass(frozen=True)
class Documents:
    texts: Texts
    hashes: Array  # of the text
    group_hashes: Array  # of the group, or of the text where there is none

    def held_out(self, share: float, seed: int) -> Array:
        return within(self.holdout_draws(seed), share)

    def holdout_draws(self, seed: int) -> Array:
        return draws(self.group_hashes, seed, "holdout")


@dataclass(frozen=True)
class DocumentReader:
    text: object  # the setting: `by_file` gives the reader of each file where it is set by source
    group: str | None = None
    source_column: str | None = None

    def by_file(self, files: Sequence[InputFile]) -> dict[InputFile, "DocumentReader"]:
        """The reader of each file, with its source's own text. `files` must be the whole input's, of every split."""
        texts = text_by_source(self.text, (file.source for file in files))
        return {file: replace(self, text=texts[file.source]) for file in files}

    @property
    def want(self) -> Columns:
        labels = tuple(name for name in (self.group, self.source_column) if name)
        return Columns(TextTemplate(self.text).columns, labels, required=labels, text_setting=True)

    def read(self, batch: Batch) -> Documents:
        texts = TextTemplate(self.text).render(batch)
        hashes = group_hashes = texts.hashes()
        if self.group:
            groups = batch.columns[self.group]
            group_hashes = np.where(groups.lengths > 0, groups.hashes(), hashes)
        return Documents(texts, hashes, group_hashes)


def rows_by_source(names: Sequence[str]) -> dict[str, Array]:
    """The rows of each name, ascending, in time linear in the rows however many names there are."""
    codes: dict[str, int] = {}
    coded = np.fromiter((codes.setdefault(name, len(codes)) for name in names), np.int64, len(names))
    rows = np.split(np.argsort(coded, kind="stable"), offsets_of(np.bincount(coded))[1:-1])
    return dict(zip(codes, rows, strict=False))


def source_rows(batch: Batch, column: str | None) -> dict[str, Array]:
    """The rows of each source, by its name as written. A record with no value in `column` takes its file's source."""
    if column is None:
        return {batch.file.source: np.arange(len(batch))} if len(batch) else {}
    return rows_by_source([name or batch.file.source for name in batch.columns[column].tolist()])
