"""Measuring tokenizers on the same documents, overall and by source.

    evaluation = Evaluation({"4096": small, "8192": large}, detailed=False)
    evaluation.read_heldout(corpus.heldout_parquet)  # or .read(reading)
    evaluation.metrics()["tokenizers"]["4096"]["tokens_per_word"]

Without `detailed` it only counts tokens, which gives the lengths, `gini` and the ratio to a baseline.
"""

import functools
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, compress, groupby, islice, zip_longest

import numpy as np

from tokmill.core.base.job import Metrics, metric_key, ratio, rounded, source_keys
from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Texts
from tokmill.core.encode.tokenizer import Tokenizer
from tokmill.core.engine.ordered import thread_map
from tokmill.core.engine.reading import Reading
from tokmill.core.read.batch import Batch, Columns
from tokmill.core.read.template import TextTemplate, text_by_source
from tokmill.corpus.records.keys import rows_by_source, source_rows
from tokmill.corpus.selection.copies import Seen, seen_by
from tokmill.tokenizer.compare.bootstrap import Rows, ratio_interval, resampled_sums
from tokmill.tokenizer.compare.meter import COUNTS, Meter
from tokmill.tokenizer.compare.word_spans import word_spans
from tokmill.tokenizer.report.figures import FEWER

SOURCE = "source"
FILLED = "training_passages"  # the key that marks a source whose figures are partly of training text

_SIZES = ("documents", "words", "chars", "bytes")
_PIECE_BYTES = 2**19
_RENYI_ALPHA = 2.5

_Candidate = tuple[bool, int, str]  # too short, the document's hash, its opening
_SENTENCES = 6  # that a report shows token by token
_LEAST_BYTES, _MOST_CHARS = 40, 150  # of each
_FIRST_SENTENCE = re.compile(r".{50,}?(?:[.!?؟।](?=\s)|。)|.{50,}(?=\s)", re.DOTALL)


@dataclass(frozen=True)
class _Source:
    sizes: Array  # as in _SIZES
    counts: Array  # a row a tokenizer, as in COUNTS
    samples: list[_Candidate]

    def __add__(self, other: "_Source") -> "_Source":
        samples = sorted({*self.samples, *other.samples})[:_SENTENCES]
        return _Source(self.sizes + other.sizes, self.counts + other.counts, samples)

    @property
    def tokens(self) -> Array:
        return self.counts[:, 0]


@dataclass(frozen=True)
class _Part:
    sources: dict[str, _Source]
    tokens: Array  # a row a document, a column a tokenizer
    words: Array
    rows_of: Mapping[str, Array]  # each source's documents
    hashes: Array
    uses: Sequence[Array]  # by tokenizer, of each id


class Evaluation:
    """Sums the figures of tokenizers, whose names must be fit for metric keys.

    With `by_source` it also keeps what an interval for one source needs.
    """

    def __init__(
        self,
        tokenizers: Mapping[str, Tokenizer],
        *,
        detailed: bool = True,
        by_source: bool = False,
        workers: int | None = None,
    ):
        self._names, self._detailed, self._workers = list(tokenizers), detailed, workers
        self._meters = [Meter(tokenizer, detailed) for tokenizer in tokenizers.values()]
        self._sources: dict[str, _Source] = {}
        self._filled: dict[str, _Source] = {}  # training text, which counts for its source alone
        self._tokens = Rows(len(tokenizers))
        self._rows: dict[str, Rows] | None = defaultdict(lambda: Rows(len(tokenizers) + 1)) if by_source else None
        self._resampled: dict[str | None, Array] = {}
        self._lengths_by_power = np.zeros((len(tokenizers), 64), np.int64)
        self._uses = [np.zeros(tokenizer.highest_id + 1, np.int64) for tokenizer in tokenizers.values()]
        known = {at: seen_by(meter.tokenizer) for at, meter in enumerate(self._meters)}
        self._trained_on = {at: seen for at, seen in known.items() if seen is not None}
        self._seen = dict.fromkeys(self._trained_on, 0)

    def read(
        self, reading: Reading, text: object = "text", source_column: str = SOURCE, *, unseen: bool = False
    ) -> None:
        """Measure the documents of an input. It may lack the column `source`, but no other that is named.

        With `unseen`, a document that any of the tokenizers was trained on is left out.
        """
        texts = text_by_source(text, (file.source for file in reading.files))
        seen = list(self._trained_on.values()) if unseen else []
        for setting, files in groupby(reading.files, lambda file: texts[file.source]):
            template = TextTemplate(setting)
            by_file = not source_column or (source_column == SOURCE and SOURCE in template.columns)
            labels = () if by_file else (source_column,)
            want = Columns(template.columns, labels, () if source_column == SOURCE else labels, text_setting=True)
            work = functools.partial(_measure_batch, self._meters, template, None if by_file else source_column, seen)
            for done in reading.map(work, want, list(files), label="measuring"):
                self._add(done.value)

    def read_heldout(self, parquet: bytes, *, unseen: bool = False) -> None:
        """Measure the documents of a `heldout.parquet` that is in memory."""
        for part in self._parts(parquet, unseen):
            self._add(part)

    def fill_up(self, parquet: bytes) -> None:
        """Measure the training text that `count` kept of sources with few held-out documents. Totals leave it out."""
        for part in self._parts(parquet, unseen=False):
            self._add_sources(self._filled, part)

    def resampled(self, name: str, source: str | None = None) -> Array:
        """Return a tokenizer's tokens in each draw of the bootstrap, overall or in a source. Draws are paired."""
        return self._sums(source)[:, self._names.index(name)]

    def resampled_words(self, source: str) -> Array:
        return self._sums(source)[:, -1]

    def _sums(self, source: str | None) -> Array:
        if source not in self._resampled:
            table = (self._tokens if source is None else (self._rows or {})[source]).table
            self._resampled[source] = resampled_sums(table) if len(table) > 1 else table[:0]
        return self._resampled[source]

    def _parts(self, parquet: bytes, unseen: bool) -> Iterator[_Part]:
        import pyarrow as pa
        import pyarrow.parquet as pq

        units, seen = [], list(self._trained_on.values()) if unseen else []
        for batch in pq.ParquetFile(pa.BufferReader(parquet), pre_buffer=False).iter_batches(use_threads=False):
            texts = Texts.from_arrow(batch["text"])
            kept = ~_known_to(seen, texts)
            names = compress(batch[SOURCE].to_pylist(), kept)
            for piece in texts.take(kept).pieces(_PIECE_BYTES):
                units.append((piece, rows_by_source(list(islice(names, len(piece))))))
        return thread_map(lambda unit: _measure(self._meters, *unit), units, self._workers)

    def metrics(self, baseline: str | None = None) -> Metrics:
        """Return the figures so far, with ratios to the tokenizer that `baseline` names."""
        nothing = _Source(np.zeros(len(_SIZES), np.int64), np.zeros((len(self._names), len(COUNTS)), np.int64), [])
        whole = sum(self._sources.values(), nothing)
        base = None if baseline is None else self._names.index(baseline)
        intervals = [{}] * len(self._names) if base is None else self._intervals(base)
        keys = source_keys(self._sources | self._filled)
        sources = {keys[name]: self._sources.get(name, nothing) + self._filled.get(name, nothing) for name in keys}
        filled = {keys[name]: {FILLED: int(source.sizes[0])} for name, source in self._filled.items()}
        tokenizers = {
            name: {
                "vocab_size": self._meters[at].tokenizer.vocab_size,
                **self._lengths(whole, at, base),
                **intervals[at],
                **self._detail(whole, at),
                "gini": rounded(gini([source.tokens[at] / source.sizes[-1] for source in self._sources.values()])),
                "sources": {
                    key: self._lengths(sources[key], at, base) | filled.get(key, {}) for key in sorted(sources)
                },
            }
            for at, name in enumerate(self._names)
        }
        return {"text": dict(zip(_SIZES, whole.sizes.tolist(), strict=True)), "tokenizers": tokenizers}

    def documents(self) -> dict[str, int]:
        """Return the number of documents of each source that has any, by its key in the metrics."""
        return {metric_key(name): int(source.sizes[0]) for name, source in self._sources.items() if source.sizes[0]}

    def sentences(self) -> list[tuple[str, dict[str, list[bytes]]]]:
        """Return a sentence from each source in turn, with its source and its tokens under each tokenizer."""
        largest_first = sorted(self._sources.items(), key=lambda item: (-item[1].sizes[-1], item[0]))
        rounds = zip_longest(*([(name, text) for _, _, text in source.samples] for name, source in largest_first))
        chosen = list(filter(None, chain.from_iterable(rounds)))[:_SENTENCES]
        texts = Texts.of(text for _, text in chosen)
        tokens = {name: meter.tokens(texts) for name, meter in zip(self._names, self._meters, strict=True)}
        return [(source, {name: rows[at] for name, rows in tokens.items()}) for at, (source, _) in enumerate(chosen)]

    def superwords(self) -> dict[str, list[tuple[bytes, int]]]:
        """Return each tokenizer's tokens that span several words, commonest first, with their counts."""
        found = map(Meter.superwords, self._meters, self._uses)
        return {name: tokens for name, tokens in zip(self._names, found, strict=True) if tokens}

    def histogram(self, name: str) -> list[tuple[int, int]]:
        """Return each power of two, with the number of documents that have from so many tokens up to the next."""
        counts = np.trim_zeros(self._lengths_by_power[self._names.index(name)], "b").tolist()
        return [(2**power // 2, documents) for power, documents in enumerate(counts) if power or documents]

    def _add(self, part: _Part) -> None:
        self._add_sources(self._sources, part)
        self._tokens.add(part.tokens)
        for counts, lengths in zip(self._lengths_by_power, part.tokens.T, strict=True):
            counts += np.bincount(np.frexp(lengths)[1], minlength=len(counts))
        self._uses = list(map(np.add, self._uses, part.uses))
        for at, seen in self._trained_on.items():
            self._seen[at] += int(np.count_nonzero(seen.holds(part.hashes)))

    def _add_sources(self, sources: dict[str, _Source], part: _Part) -> None:
        self._resampled.clear()
        for name, source in part.sources.items():
            sources[name] = sources[name] + source if name in sources else source
            if self._rows is not None:
                rows = part.rows_of[name]
                self._rows[metric_key(name)].add(np.column_stack([part.tokens[rows], part.words[rows]]))

    def _lengths(self, source: _Source, at: int, base: int | None) -> Metrics:
        (_, words, chars, size), (tokens, unknown, lost, _, _) = source.sizes.tolist(), source.counts[at].tolist()
        losses = {"unknown_share": ratio(unknown, tokens), "lost_bytes": lost, "lost_share": ratio(lost, size)}
        return {
            "tokens": tokens,
            "tokens_per_word": ratio(tokens, words),
            "tokens_per_char": ratio(tokens, chars),
            "bytes_per_token": ratio(size, tokens),
            **(losses if self._detailed else {}),
            **({} if base is None else {FEWER: ratio(int(source.tokens[base]), tokens)}),
        }

    def _detail(self, whole: _Source, at: int) -> Metrics:
        uses, meter = self._uses[at], self._meters[at]
        if meter.spelling is None:
            return {}
        (documents, words, *_), (tokens, *_, continued, round_trips) = whole.sizes.tolist(), whole.counts[at].tolist()
        seen = self._seen.get(at)
        is_partial = seen is not None and seen < documents and not self._trained_on[at].complete
        return {
            "continued_words": ratio(continued, words),
            "renyi_efficiency": rounded(renyi_efficiency(uses, meter.tokenizer.vocab_size)),
            # Six decimals would leave a short text's share of a large vocabulary with two digits.
            "vocab_used": round(int(np.count_nonzero(uses)) / max(meter.tokenizer.vocab_size, 1), 9),
            "split_characters": ratio(int(uses[meter.spelling.partial].sum()), tokens),
            "round_trip": ratio(round_trips, documents),
            **({"seen_documents": None, "seen_documents_at_least": seen} if is_partial else {"seen_documents": seen}),
        }

    def _intervals(self, base: int) -> list[Metrics]:
        sums = self._sums(None)
        bounds = [ratio_interval(sums[:, base], column) for column in sums.T]
        return [{f"{FEWER}_low": rounded(low), f"{FEWER}_high": rounded(high)} for low, high in bounds]


def _known_to(seen: Sequence[Seen], texts: Texts) -> Array:
    known = np.zeros(len(texts), bool)
    for each in seen:
        known |= each.holds(texts.hashes())
    return known


def _measure_batch(
    meters: Sequence[Meter], template: TextTemplate, column: str | None, seen: Sequence[Seen], batch: Batch
) -> _Part:
    texts = template.render(batch)
    texts = texts.take(batch.drop("empty", texts.lengths == 0))
    if seen:
        texts = texts.take(batch.drop("seen", _known_to(seen, texts)))
    batch.count("kept", len(batch))
    return _measure(meters, texts, source_rows(batch, column))


def _measure(meters: Sequence[Meter], texts: Texts, rows_of: Mapping[str, Array]) -> _Part:
    (spans, chars), hashes = word_spans(texts), texts.hashes()
    each, uses = zip(*(meter.measure(texts, spans) for meter in meters), strict=True)
    sizes = np.column_stack([np.ones_like(chars), spans.lengths, chars, texts.lengths])
    counts = np.stack(each, axis=1)
    sources = {
        name: _Source(sizes[rows].sum(0), counts[rows].sum(0), _candidates(texts, hashes, rows))
        for name, rows in rows_of.items()
    }
    return _Part(sources, counts[:, :, 0], spans.lengths, rows_of, hashes, uses)


def _candidates(texts: Texts, hashes: Array, rows: Array) -> list[_Candidate]:
    """Return the sentences that a report may show of these rows: by lowest hash, so that no unit's bounds show."""
    rows = rows[np.unique(hashes[rows], return_index=True)[1]]
    short = texts.offsets[rows + 1] - texts.offsets[rows] < _LEAST_BYTES
    best = np.argsort(short, kind="stable")[:_SENTENCES]
    return [(bool(short[at]), int(hashes[rows[at]]), _opening(texts.row(rows[at]))) for at in best]


def _opening(document: Array) -> str:
    text = document[: 4 * _MOST_CHARS + 4].tobytes().decode(errors="ignore")
    if len(text) <= _MOST_CHARS:
        return text
    sentence = _FIRST_SENTENCE.match(text[:_MOST_CHARS])
    return sentence[0] if sentence else text[:_MOST_CHARS]


def renyi_efficiency(counts: Array, vocab_size: int, alpha: float = _RENYI_ALPHA) -> float:
    """Return the Rényi entropy of the ids' shares over its highest value, or NaN: [4, 2, 1, 1] of 4 -> 0.730167."""
    if not counts.any() or vocab_size < 2:
        return math.nan
    shares = counts[counts > 0] / counts.sum()
    entropy = -np.sum(shares * np.log2(shares)) if alpha == 1 else np.log2(np.sum(shares**alpha)) / (1 - alpha)
    return abs(float(entropy)) / math.log2(vocab_size)  # a single id would give -0.0


def gini(costs: Sequence[float]) -> float:
    """Return the mean difference between two costs over twice the mean cost, or NaN: [1, 2, 3] -> 0.222222."""
    count = len(costs)
    if count < 2 or not any(costs):
        return math.nan
    gaps, below = np.diff(np.sort(costs)), np.arange(1, count)
    return float(np.sum(gaps * below * (count - below)) / (count * math.fsum(costs)))
