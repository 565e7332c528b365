"""Read the items of benchmarks, and find which of them a text holds."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import xxhash

from tokmill.core.base.errors import DataError, warn
from tokmill.core.base.job import Metrics, metric_key
from tokmill.core.base.kernel import Array, kernel
from tokmill.core.base.ragged import Ragged, Texts
from tokmill.core.engine.reading import Reading
from tokmill.core.read.batch import Batch, Columns, Rows, Want
from tokmill.core.read.files import InputFile
from tokmill.core.read.settings import ReadSettings
from tokmill.core.read.template import TextTemplate
from tokmill.core.text.distinct import among, sorted_once
from tokmill.corpus.records.tables import Table
from tokmill.corpus.signals.characters import IDEOGRAPH, UNSPACED, kinds
from tokmill.corpus.signals.minhash import gram, words_of

GRAM = 8  # words; an item with fewer is too short to look for
LEAST_MATCH = 13  # words, or all of a shorter item: one run of 8 is shared by chance
COMMON = 256  # a run of words in more items than this is a template's, however large the benchmark
THAI_LETTERS = 3  # to a word, in Thai and its like: there, 8 letters are shared by chance

_ASKS_OR_LISTS = re.compile("[?？,，、:：;；_]")
_KATAKANA = re.compile("[ァ-ヺー]+")
_LONGEST_WORD = 2048
# JSON within JSON has more backslashes. A match starts only at the first of them, which keeps the time linear.
_ESCAPE = re.compile(r"\\(?<!\\\\)\\*+(?:u([0-9a-fA-F]{4})|[nrt])")
# Arrow's names for bytes, for an image or a sound as `datasets` stores it, and for lists of those.
_MEDIA = re.compile(r"(\w*list<\w+: )*(\w*binary|struct<bytes: \w*binary, path: \w+>)>*")
_SPAN = np.uint64(31)  # the lowest bits of a gram's hash, which tell how many words or letters it spans


@dataclass(frozen=True)
class Item:
    benchmark: str
    where: str  # its file, row and field
    text: str


@dataclass(frozen=True)
class Index:
    """The 8-grams of all items. A *place* is a word's index among the words of all items."""

    grams: Array  # sorted
    places: Array  # of each gram's first word
    slots: Array  # where the grams with each value of the top bits start
    owners: Array  # of each place: its item, or -1 for a word that most items share
    sizes: Array  # of each item, in words of its own
    needed: Array  # how many of those a text must cover

    @property
    def identity(self) -> str:
        return xxhash.xxh3_128_hexdigest(b"".join(xxhash.xxh3_128_digest(each.data) for each in vars(self).values()))

    def search(self, words: Ragged) -> tuple[Ragged, Array]:
        """Return the items that each text holds, and the share of the first item's words that the text covers."""
        room, grams = len(words) + 64, grams_of(words)
        while True:
            stamps, tallies = np.zeros((len(self.owners), 2), np.int32), np.zeros((len(self.sizes), 2), np.int32)
            items, ends = np.empty(room, np.int32), np.zeros(len(words) + 1, np.int64)
            covered = np.zeros(len(words), np.float32)
            own = (self.grams, self.places, self.slots, 65 - len(self.slots).bit_length(), self.owners, self.needed)
            found = _search(grams.values, grams.offsets, *own, stamps, tallies, items, ends, covered)
            if found <= room:
                held = Ragged(items[:found], ends)
                covered[held.lengths > 0] /= self.sizes[items[ends[:-1][held.lengths > 0]]]
                return held, covered
            room = found


@dataclass(frozen=True)
class Benchmarks:
    items: list[Item]
    index: Index
    counts: dict[str, Counter[str]]  # by benchmark: items, too_short and shared
    files: dict[str, str]  # the SHA-256 of each

    def metrics(self, leaked: Array) -> Metrics:
        """Return each benchmark's counts, with how many of its items the mask `leaked` marks."""
        found = Counter(self.items[at].benchmark for at in np.flatnonzero(leaked))
        return {name: {"leaked": found[name], **counts} for name, counts in self.counts.items()}


def read_benchmarks(paths: Sequence[str], templates: Sequence[str], **limits: Any) -> Benchmarks:
    items: list[Item] = []
    counts: dict[str, Counter[str]] = {}
    files: dict[str, str] = {}
    found: list[tuple[Ragged, Array, Array, Array]] = []
    for path in dict.fromkeys(paths):
        reading = Reading(ReadSettings(input=path, **limits))
        name = _name(path, counts)
        counts[name] = tally = Counter(items=0, too_short=0, shared=0)
        for file in reading.files:
            label = file.name if file.location == path else f"{name}/{file.name}"
            fields = list(_fields(reading, file, templates))
            words, own, sizes, needed = _prepared([text for *_, text in fields], [record for record, *_ in fields])
            usable = needed > 0
            shared = int((~usable & (2 * sizes < words.lengths)).sum())
            tally.update(items=int(usable.sum()), shared=shared, too_short=int((~usable).sum()) - shared)
            items += [Item(name, f"{label}:{fields[at][1]}", fields[at][2]) for at in np.flatnonzero(usable)]
            found.append((words.take(usable), own[np.repeat(usable, words.lengths)], sizes[usable], needed[usable]))
        files |= {f"{name}/{file}": sha256 for file, sha256 in reading.inputs().items()}
        if not tally["items"]:
            raise DataError(
                f"{path}: holds no item to look for: a text of {GRAM} words or more that most records do not share. "
                "Check the file, or join its fields with --against-text '{question} {answer}'"
            )
        if templates and tally["too_short"]:
            warn(f"{path}: {tally['too_short']:,} item(s) have fewer than {GRAM} words, and are not looked for")
    all_words, *arrays = zip(*found, strict=True)
    return Benchmarks(items, _indexed(Ragged.stack(all_words), *map(np.concatenate, arrays)), counts, files)


def unescaped_words(texts: Texts) -> Ragged:
    """Return `words_of` texts that may quote JSON, which writes `ł` as `\\u0142` and a line break as `\\n`."""
    plain = words_of(texts)
    rows = np.unique(np.searchsorted(texts.offsets, np.flatnonzero(texts.values == ord("\\")), "right") - 1)
    return plain.replace(rows, words_of(Texts.of(map(_unescaped, texts.take(rows).tolist())))) if len(rows) else plain


def _unescaped(text: str) -> str:
    halves = _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else " ", text)
    return halves.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")  # joins surrogate pairs


def grams_of(words: Ragged) -> Ragged:
    """Return, for each word, the hash of the 8-gram that starts there, or 0 where the text ends too soon."""
    grams = np.zeros(len(words.values), np.uint64)
    _hash_grams(words.values, words.offsets, grams)
    return Ragged(grams, words.offsets)


def _name(path: str, taken: dict[str, Any]) -> str:
    """Name a benchmark after its file or folder. If that name is taken, add the folder above, or else a number."""
    parts = PurePosixPath(path).parts or (path,)
    name = parts[-1].partition(".")[0] or "benchmark"
    choices = (name, "_".join([*parts[-2:-1], name]), f"{name}_{len(taken) + 1}")
    return next(metric_key(choice) for choice in choices if metric_key(choice) not in taken)


def _fields(reading: Reading, file: InputFile, templates: Sequence[str]) -> Iterator[tuple[int, str, str]]:
    """Yield each text as (record's number, 'row field', text). A record that repeats an earlier one is left out."""
    rendered = {template: TextTemplate(template) for template in templates}

    def texts(batch: Batch) -> list[tuple[int, tuple[tuple[str, str], ...]]]:
        if not rendered:
            records = [tuple(pair for key, value in row.items() for pair in _texts(key, value)) for row in batch.rows]
        else:
            columns = [[(name, text) for text in each.render(batch).tolist()] for name, each in rendered.items()]
            records = list(zip(*columns, strict=True))
        return list(zip(batch.lines.tolist(), records, strict=True))

    columns = tuple(dict.fromkeys(name for template in rendered.values() for name in template.columns))
    seen: set[tuple[str, ...]] = set()
    for done in reading.map(texts, Columns(columns) if columns else _all_text(file), [file], label="benchmarks"):
        for line, record in done.value:
            if (whole := tuple(text for _, text in record if len(text) > 2 * GRAM or not text.isascii())) not in seen:
                seen.add(whole)
                yield from ((len(seen), f"{line} {name}", text) for name, text in record if text)


def _all_text(file: InputFile) -> Want:
    """Ask for whole records, less a table's columns of images or sound."""
    schema = Table(file).schema if file.is_table else ()
    names = tuple(column.name for column in schema if not _MEDIA.fullmatch(str(column.type)))
    return Columns((), further=lambda _: names) if 0 < len(names) < len(schema) else Rows(header_optional=True)


def _texts(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):  # one long word, such as an image in base64, is no item, and only tells records apart
        is_data = len(value) > _LONGEST_WORD and value.isascii() and len(value.split(maxsplit=1)) == 1
        yield name, xxhash.xxh3_128_hexdigest(value.encode()) if is_data else value
    elif isinstance(value, dict | list):
        for key, held in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _texts(f"{name}.{key}", held)


def _prepared(texts: list[str], records: list[int]) -> tuple[Ragged, Array, Array, Array]:
    """Return the texts' words, a mask of those that are no template's, and for each text two counts of such words.

    The first count is how many it has. The second is how many a match must cover, or 0 if it is too short to look for.
    """
    words = unescaped_words(Texts.of(texts))
    grams, item_of = grams_of(words).values, np.repeat(np.arange(len(words)), words.lengths)
    ordered = np.sort(grams)
    # Only a gram that comes twice can be a template's.
    starts = np.flatnonzero(among(grams, sorted_once([ordered[1:][ordered[1:] == ordered[:-1]]])) & (grams > 0))
    _, same_text, copies = np.unique(Texts.of(texts).hashes(), return_inverse=True, return_counts=True)
    # A template is in a tenth of the records. Two alone may share a passage, unless they are most of the benchmark.
    count = len(set(records))
    least = max(count / 10, 3 if count > 3 else 2)
    shared = _holders(grams[starts], np.array(records, np.int64)[item_of[starts]]) >= least
    shared |= _holders(grams[starts], same_text[item_of[starts]]) > COMMON
    own = np.ones(len(grams), bool)
    spans = grams[starts] & _SPAN
    for ahead in range(GRAM * THAI_LETTERS):
        own[starts[shared & (spans > ahead)] + ahead] = False
    sizes = np.bincount(item_of[own], minlength=len(words))
    # An ideograph is less than a word, and a URL is no more than one.
    worth = np.minimum(1, np.array(list(map(_word_count, texts))) / np.maximum(words.lengths, 1))
    needed = np.maximum(sizes // 2 + 1, np.minimum(sizes, np.ceil(LEAST_MATCH / np.maximum(worth, 1e-9))))
    # A few words of one record's own in a template are found by the runs that reach into it.
    lengths = np.where((copies[same_text] == 1) & (sizes > 0), words.lengths, sizes)
    return words, own, sizes, np.where(lengths * worth > GRAM - 1e-6, needed, 0).astype(np.int64)


def _holders(grams: Array, holders: Array) -> Array:
    """Return, for each gram, how many different holders have it."""
    distinct, numbers = np.unique(grams, return_inverse=True)
    pairs = sorted_once([(numbers << 32 | holders).view(np.uint64)]).view(np.int64)
    return np.bincount(pairs >> 32, minlength=len(distinct))[numbers]


def _word_count(text: str) -> float:
    """Return about how many words a text has in any script. A name counts for few, so that it is no item."""
    if text.isascii():
        return len(text.split())
    ideographs_a_word = 1.5
    if not _ASKS_OR_LISTS.search(text):  # it may be a name: UNESCO's has 12 ideographs, and Mozart's 18 katakana
        text, ideographs_a_word = _KATAKANA.sub("字字", text), 2 if text.endswith("。") else 3
    found = np.bincount(kinds()[np.frombuffer(text.encode("utf-32-le"), "<u4")], minlength=UNSPACED + 1)
    return len(text.split()) + float(found[IDEOGRAPH] / ideographs_a_word + found[UNSPACED] / THAI_LETTERS)


def _indexed(words: Ragged, own: Array, sizes: Array, needed: Array) -> Index:
    grams, before = grams_of(words).values, np.append(np.int32(0), np.cumsum(own, dtype=np.int32))
    places = np.flatnonzero(grams).astype(np.int32)
    places = places[before[places + (grams[places] & _SPAN).astype(np.int32)] > before[places]]
    places = places[np.argsort(grams[places], kind="stable")]
    grams, bits = grams[places], len(places).bit_length() + 2  # so that most look-ups end at an empty slot
    slots = np.zeros(2**bits + 1, np.int32)
    np.add.at(slots[1:], grams >> np.uint64(64 - bits), np.int32(1))
    owners = np.where(own, np.repeat(np.arange(len(words), dtype=np.int32), words.lengths), np.int32(-1))
    return Index(grams, places, np.cumsum(slots, out=slots), owners, sizes, needed)


@kernel
def _hash_grams(words: Array, offsets: Array, grams: Array) -> int:
    for row in range(len(offsets) - 1):
        end, lacking = offsets[row], GRAM * THAI_LETTERS
        for at in range(offsets[row], offsets[row + 1]):
            while lacking > 0 and end < offsets[row + 1]:
                lacking -= 1 if words[end] & np.uint64(1) else THAI_LETTERS
                end += 1
            if lacking <= 0:
                grams[at] = gram(words, at, end - at, np.uint64(0)) & ~_SPAN | np.uint64(end - at)
            lacking += 1 if words[at] & np.uint64(1) else THAI_LETTERS
    return 0


@kernel
def _search(
    sought: Array, offsets: Array, grams: Array, places: Array, slots: Array, shift: int, owners: Array, needed: Array,
    stamps: Array, tallies: Array, items: Array, ends: Array, covered: Array,
) -> int:  # fmt: skip
    """Fill in the items that each text holds, and return their number, which may be more than `items` has room for.

    A word's stamps are the last text that covered it, and the last that had the gram which starts there.
    A tally is an item's last text, and its words covered there.
    """
    found = 0
    for row in range(len(offsets) - 1):
        for key in sought[offsets[row] : offsets[row + 1]]:
            slot = np.int64(key >> np.uint64(shift))
            for entry in range(slots[slot], slots[slot + 1]):
                if grams[entry] != key:
                    continue
                if stamps[places[entry], 1] == row + 1:  # a text that repeats a gram covers nothing more by it
                    break
                stamps[places[entry], 1] = row + 1
                for place in range(places[entry], places[entry] + np.int64(key & _SPAN)):
                    item = owners[place]
                    if item >= 0 and stamps[place, 0] != row + 1:
                        tallies[item, 1] = tallies[item, 1] + 1 if tallies[item, 0] == row + 1 else 1
                        stamps[place, 0] = tallies[item, 0] = row + 1
                        if tallies[item, 1] == needed[item]:
                            if found < len(items):
                                items[found] = item
                            found += 1
        if ends[row] < found <= len(items):
            covered[row] = tallies[items[ends[row]], 1]
        ends[row + 1] = found
    return found
