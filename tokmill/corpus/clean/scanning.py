"""The steps that measure each file once. What they store is all that the verdicts need."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Ragged, Texts
from tokmill.core.engine.origins import keys_identity
from tokmill.core.engine.part_store import Chunk
from tokmill.core.engine.parts import Step, rows_in
from tokmill.core.read.batch import Batch, Want
from tokmill.core.read.files import InputFile
from tokmill.corpus.classify.model import Classifier
from tokmill.corpus.clean.editing import Editor, strippable
from tokmill.corpus.clean.masking import mask_tally, masked_ids, masked_label
from tokmill.corpus.clean.quality_rules import Rules
from tokmill.corpus.clean.shapes import DocumentKind, RecordKind, View
from tokmill.corpus.clean.urls import url_in
from tokmill.corpus.signals import language
from tokmill.corpus.signals.code import without_licences
from tokmill.corpus.signals.decontamination import Index, unescaped_words
from tokmill.corpus.signals.lines import lines_of
from tokmill.corpus.signals.minhash import shingles_of, signatures_of, words_of
from tokmill.corpus.signals.quality import SIGNALS, signals_of

# A language or signal that only the report needs comes from each file's first rows, and one in so many of the rest.
FIRST_ROWS, ONE_IN = 32, 32
REPLY = 1  # the side that a document's text is
_BY_SLOT = ("shingles", "signatures", "sums", "line_hashes")  # a chunk's other entries have a row for each record


@dataclass(frozen=True)
class Scanner:
    shapes: dict[InputFile, RecordKind]
    rules: dict[InputFile, Rules]
    editors: dict[InputFile, Editor]
    all_languages: bool
    all_signals: bool  # else only where a rule limits one
    near_copies: bool  # whether any are looked for: their shingles and signatures are most of a part
    benchmarks: Index | None
    classifiers: dict[str, Classifier]  # by their signal's name

    @property
    def classifier_hashes(self) -> dict[str, str]:
        return {name: classifier.sha256 for name, classifier in self.classifiers.items()}

    def measuring(self) -> Step:
        shared = [self.all_languages, language.model_hash(), self.benchmarks and self.benchmarks.identity]
        key = functools.partial(self._key, [*shared, self.classifier_hashes])
        return Step("clean", self._measure, self.want, key, self._cut)

    def listing_lines(self) -> Step:
        return Step("clean lines", self._list_lines, self.want, functools.partial(self._key, []), self._cut)

    def want(self, file: InputFile) -> Want:
        return self.shapes[file].want

    def _key(self, shared: list[Any], file: InputFile) -> Any:
        rules = self.rules[file]
        measured = rules.stop_words, rules.measures_code, self._is_code(file), self._needs_signals(file)
        own = self.shapes[file], measured, self.editors[file].identity
        return [*own, keys_identity(file), self.near_copies, shared]

    def _is_code(self, file: InputFile) -> bool:
        return self.rules[file].preset == "code"

    def _needs_signals(self, file: InputFile) -> bool:
        return self.all_signals or any(limit[4:] in SIGNALS for limit in self.rules[file].limits)

    def _measure(self, batch: Batch) -> Chunk:
        shape, editor = self.shapes[batch.file], self.editors[batch.file]
        view = shape.view(batch, editor)
        chunk, distinct = self._for_copies(batch, view)
        slots, texts = chunk["slots"], view.whole.take(distinct)
        chunk |= {
            "sizes": view.sizes,
            "edited_sizes": view.edited_sizes,
            "edits": view.edits,
            "ids": masked_ids(batch.record_ids(), editor.redact) if editor.redact else batch.record_ids(),
            "keys": view.keys,
        }
        for name in shape.url:
            urls = batch.columns[name] if batch.columns else Texts.of(url_in(row, [name]) for row in batch.rows)
            chunk["urls"] = (
                Texts.of(masked_label(url, editor.redact) for url in urls.tolist()) if editor.redact else urls
            )
        weights = np.where(chunk["hashes"][:, 1] % np.uint64(ONE_IN) == 0, ONE_IN, 0).astype(np.uint8)
        weights[batch.lines <= FIRST_ROWS] = 1
        if isinstance(shape, DocumentKind):
            rules, signals = self.rules[batch.file], np.full((len(texts), len(SIGNALS)), np.nan, np.float32)
            chunk["signal_weights"] = np.ones_like(weights) if self._needs_signals(batch.file) else weights
            asked = np.bincount(slots, chunk["signal_weights"], len(texts)) > 0
            signals[asked] = signals_of(texts.take(asked), rules.stop_words, of_code=rules.measures_code)
            chunk["signals"] = signals[slots]
        if self.classifiers:
            chunk["scores"] = {name: each.scores(texts)[slots] for name, each in self.classifiers.items()}
        if view.preferences is not None:
            chunk["preferences"] = view.preferences

        weights = np.ones_like(weights) if self.all_languages else weights
        asked = np.bincount(slots, weights, len(texts)) > 0
        languages = np.zeros(len(texts), np.int16)
        languages[asked] = language.identify(texts.take(asked))
        chunk |= {"languages": languages[slots], "language_weights": weights}

        if self.benchmarks is not None:
            chunk["items"], chunk["covered"] = self.benchmarks.search(unescaped_words(view.unedited))
        return chunk

    def _list_lines(self, batch: Batch) -> Chunk:
        view = self.shapes[batch.file].view(batch, Editor())
        chunk, distinct = self._for_copies(batch, view)
        lines = lines_of(texts := view.whole.take(distinct))
        counted = strippable(texts, lines)
        owners, hashes = lines.texts[counted], lines.hashes[counted]
        order = np.lexsort((hashes, owners))
        owners, hashes = owners[order], hashes[order]
        new = np.append(True, (hashes[1:] != hashes[:-1]) | (owners[1:] != owners[:-1]))[: len(hashes)]
        return chunk | {"line_hashes": Ragged(hashes[new], np.searchsorted(owners[new], np.arange(distinct.sum() + 1)))}

    def _cut(self, chunk: Chunk, batch: Batch, rows: slice) -> Chunk:
        """Return one small file's share of a chunk that was made of several. Each record gets a slot of its own."""
        if redact := self.editors[batch.file].redact:
            mask_tally(batch.tally, redact, self.want(batch.file))
        slots, own = chunk["slots"][rows], {"slots": np.arange(len(batch)), "places": batch.places}
        for name in (name for name in _BY_SLOT if name in chunk):
            own[name] = chunk[name].take(slots) if isinstance(chunk[name], Ragged) else chunk[name][slots]
        return {name: own[name] if name in own else rows_in(value, rows) for name, value in chunk.items()}

    def _for_copies(self, batch: Batch, view: View) -> tuple[Chunk, Array]:
        """Account for the records. Return what `drop_copies` reads, and a mask of the distinct ones, to be measured.

        A record's `slot` is its index among those.
        """
        batch.count("kept", len(batch))
        if redact := self.editors[batch.file].redact:
            mask_tally(batch.tally, redact, self.want(batch.file))
        _, firsts, numbers = np.unique(view.hashes.view("V16")[:, 0], return_index=True, return_inverse=True)
        distinct = np.zeros(len(batch), bool)
        distinct[firsts] = True
        slots = (np.cumsum(distinct) - 1)[firsts][numbers]
        chunk = {"lines": batch.lines, "places": batch.places, "hashes": view.hashes, "slots": slots}
        empty = np.ones(len(batch), bool)
        if self.near_copies:
            chunk |= _for_near_copies(view, distinct, self._is_code(batch.file))
            chunk["has_words"] = chunk["shingles"].lengths[slots] > 0
            empty = ~chunk["has_words"]
        empty[empty] = [not text.strip() for text in view.whole.take(empty).tolist()]
        return chunk | {"empty": empty}, distinct


def _shingles(texts: Texts, seeds: Array, is_code: bool) -> Ragged:
    found = [Ragged.from_lists([])]
    for piece in texts.pieces(2**19):  # so that its words stay in the processor's cache
        words = words_of(without_licences(piece) if is_code else piece, signed=True, is_code=is_code)
        found.append(shingles_of(words, seeds[: len(piece)]))
        seeds = seeds[len(piece) :]
    return Ragged.stack(found)


def _for_near_copies(view: View, distinct: Array, is_code: bool) -> Chunk:
    """Return the shingles and the signature of each record in the mask."""
    sides = [_shingles(side.take(distinct), view.contexts[distinct], is_code) for side in view.sides]
    for number, side in enumerate(sides, REPLY if len(sides) == 1 else 0):  # its lowest bits tell a shingle's side
        np.bitwise_or(side.values & np.uint32(0xFFFFFFFC), np.uint32(number), out=side.values)
    if len(sides) == 1:
        return {"shingles": sides[0], "signatures": signatures_of(sides[0])}
    # What is asked and what is replied each have half of a signature.
    shingles, signatures = Ragged.join(sides), signatures_of(Ragged.join(sides[0::2]))
    signatures[:, 1::2] = signatures_of(Ragged.join(sides[1::2]))[:, 1::2]
    # Equal for records with the same shingles. Their squares fill 64 bits.
    sums = Ragged(shingles.values.astype(np.uint64) ** 2, shingles.offsets).sums()
    return {"shingles": shingles, "signatures": signatures, "sums": sums}
