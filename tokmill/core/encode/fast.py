"""Encoding through gigatoken, the texts on which it could differ from `tokenizers`, and a running check of the rest."""

import codecs
import functools
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from tokmill.core.base.errors import ensure
from tokmill.core.base.kernel import Array, kernel
from tokmill.core.base.kernel_intrinsics import load64
from tokmill.core.base.ragged import Ragged, Texts
from tokmill.core.base.utf8 import HIGH_BITS, code_point, load_table
from tokmill.core.encode.agreement import Agreed
from tokmill.core.text.byte_alphabet import SYMBOLS
from tokmill.core.text.pretokenize_gpt2 import cut_at_digits
from tokmill.core.text.pretokenize_tiktoken import cut_numbers
from tokmill.core.text.special_tokens import holding
from tokmill.core.text.tokenizer_json import pre_tokenizer_for

# Bits of doubtful.json. The two libraries have different Unicode tables, which agree on all else.
UNASSIGNED = 1  # in Unicode 14
COMPOSABLE = 2  # NFC may change or move it

# Texts are joined by a token of our own, and encoded as one. Handing gigatoken a list instead would import
# awkward, 0.14 s. As U+10FFFF is unassigned, a text that holds it is doubtful, and never joined.
_JOINT = "\U0010ffff"
_JOINT_BYTES = np.frombuffer(_JOINT.encode(), np.uint8)
_SPELLED = SYMBOLS[:255] + " "  # with superwords, pieces are joined by the byte that no UTF-8 has, written as a space

_CHECKED_SHARE = 2048  # one byte in so many: `tokenizers` is a hundred times slower
_CHECKED_FIRST_BYTES = 4096
_EXCERPT_BYTES = 2048


class FastEncoder:
    def __init__(self, form: Agreed, added: dict[int, Any]) -> None:
        self._form, self._added, self._joint_id = form, added, form.free_id
        self._doubts = UNASSIGNED | (COMPOSABLE if form.composes else 0)
        self._lock = threading.Lock()
        self._engines: dict[tuple[bool, bool], Any] = {}
        contents = (token.content for token in added.values() if form.most_digits)
        self._cuttable = [text for text in contents if any(each.isnumeric() or each.isspace() for each in text)]
        self._cuttable += [token.content for token in added.values() if form.junctions]
        self._all_special = all(token.special for token in added.values())
        self._special = _flags([id for id, token in added.items() if token.special], self._joint_id)
        self._suspect = _flags(form.suspect_ids, self._joint_id) if form.suspect_ids else None

    def encode(self, texts: Texts, specials: bool) -> tuple[Ragged, Array]:
        """Return the ids, and the indexes of the texts whose ids are not to be trusted."""
        doubtful = np.zeros(len(texts), bool)
        if self._form.byte_level:
            _mark_doubtful(texts.values, texts.offsets, _doubtful_code_points(), self._doubts, doubtful)
        if self._cuttable:  # a cut could fall within such a token
            doubtful |= holding(texts, self._cuttable)
        if doubtful.any():
            texts = Texts.from_runs(texts.values, texts.offsets[:-1], np.where(doubtful, 0, texts.lengths))
        ids = self._encode(texts, specials=True)
        if self._suspect is not None:
            doubtful |= _holding(ids, self._suspect)
        if not specials and (spelled := self.holding_specials(ids)).any():
            if self._all_special:
                ids = ids.replace(np.flatnonzero(spelled), self._encode(texts.take(spelled), specials=False))
            else:  # `tokenizers` lets a special token's text hide another added token
                doubtful |= spelled
        return ids, np.flatnonzero(doubtful)

    def holding_specials(self, ids: Ragged) -> Array:
        return _holding(ids, self._special)

    def _encode(self, texts: Texts, *, specials: bool) -> Ragged:
        if not len(texts):
            return Ragged.from_lists([])
        if not self._form.byte_level:  # the start of a text may be marked, so texts cannot be joined
            layout = self._engine(specials=specials).encode_batch(texts.tolist()).layout
            return Ragged(np.asarray(layout.content.data), np.asarray(layout.offsets.data, np.int64))
        if self._form.most_digits:
            pieces, firsts, apart = cut_numbers(texts, self._form.most_digits, apart=self._form.sets_numbers_apart)
            ids = self._encode_joined(pieces, specials)
            if len(apart):
                ids = ids.replace(apart, self._encode_joined(pieces.take(apart), specials=False, whole_numbers=True))
        elif self._form.cuts_digits or self._form.junctions:
            pieces, firsts = self._form.junctions.cut(texts) if self._form.junctions else cut_at_digits(texts)
            ids = self._encode_joined(pieces, specials)
        else:
            return self._encode_joined(texts, specials)
        return Ragged(ids.values, ids.offsets[firsts])

    def _encode_joined(self, texts: Texts, specials: bool, whole_numbers: bool = False) -> Ragged:
        import gigatoken

        if not len(texts):
            return Ragged.from_lists([])
        if self._form.junctions:
            data = Texts.join([texts, np.array([255], np.uint8)]).values.data
            joined = gigatoken.BytesSource(codecs.charmap_decode(data, "strict", _SPELLED)[0].encode())
        else:
            joined = gigatoken.BytesSource(Texts.join([texts, _JOINT_BYTES]).values.tobytes())
        # Only on its own threads does gigatoken let go of the GIL.
        ids = self._engine(specials=specials, whole_numbers=whole_numbers).encode_batch_padded(joined, 0)[0][0]
        ends = np.flatnonzero(ids == self._joint_id)
        ensure(len(ends) == len(texts), "gigatoken lost the border between two texts")
        starts = np.concatenate([[0], ends[:-1] + 1])
        return Ragged.from_runs(ids, starts, ends - starts)

    def _engine(self, *, specials: bool, whole_numbers: bool = False) -> Any:
        import gigatoken

        with self._lock:
            if (key := (specials, whole_numbers)) not in self._engines:
                contents = {id: token.content for id, token in self._added.items() if specials}
                contents |= {self._joint_id: _JOINT} if self._form.byte_level else {}
                added = [{"id": id, "content": content} for id, content in contents.items() if not self._form.junctions]
                split = {"pre_tokenizer": pre_tokenizer_for("gpt2")} if whole_numbers else {}
                document = msgspec.json.encode(self._form.document | split | {"added_tokens": added})
                self._engines[key] = gigatoken.Tokenizer.from_json(document)
            return self._engines[key]


class Recheck:
    """Compares gigatoken with `tokenizers` on the first few texts, and then on a fixed share of the bytes."""

    def __init__(self, encode_slowly: Callable[[Texts], Ragged]) -> None:
        self._encode_slowly = encode_slowly
        self._owed = float(_CHECKED_FIRST_BYTES)
        self._lock = threading.Lock()

    def differing(
        self, texts: Texts, ids: Ragged, encode_fast: Callable[[Texts], Ragged], comparable: Callable[[Ragged], Array]
    ) -> str | None:
        """Return a sampled text that `tokenizers` encodes otherwise, or None. `comparable` masks rows of its ids."""
        with self._lock:
            self._owed += len(texts.values) / _CHECKED_SHARE
            if self._owed <= 0 or not len(texts.values):
                return None
            usual = min(len(texts.values) / len(texts), _EXCERPT_BYTES)
            count = min(len(texts), int(self._owed / usual) + 1)
            places = (2 * np.arange(count) + 1) * len(texts.values) // (2 * count)
            rows, firsts = np.unique(np.searchsorted(texts.offsets, places, "right") - 1, return_index=True)
            self._owed -= int(np.minimum(texts.lengths[rows], _EXCERPT_BYTES).sum())

        # Of a long text, an excerpt goes through both.
        sample, ours = texts.take(rows), ids.take(rows)
        if len(long := np.flatnonzero(sample.lengths > _EXCERPT_BYTES)):
            starts = np.minimum(places[firsts], texts.offsets[rows + 1] - _EXCERPT_BYTES)[long]
            cut = (texts.values[at : at + _EXCERPT_BYTES].tobytes() for at in starts)
            excerpts = Texts.of(each.decode(errors="ignore") for each in cut)
            sample, ours = sample.replace(long, excerpts), ours.replace(long, encode_fast(excerpts))
        theirs = self._encode_slowly(sample)
        for row in np.flatnonzero(comparable(theirs)).tolist():
            if not np.array_equal(ours.row(row), theirs.row(row)):
                return sample.row(row).tobytes().decode()
        return None


@functools.cache
def _doubtful_code_points() -> Array:
    return load_table(Path(__file__).with_name("doubtful.json"))


def _flags(ids: list[int], highest: int) -> Array:
    flags = np.zeros(highest + 1, np.uint8)
    flags[ids] = 1
    return flags


def _holding(ids: Ragged, flags: Array) -> Array:
    found = np.zeros(len(ids), bool)
    _mark_holding(ids.values, ids.offsets, flags, found)
    return found


@kernel
def _mark_holding(ids: Array, offsets: Array, flags: Array, found: Array) -> int:
    for row in range(len(found)):
        seen = 0
        for id in ids[offsets[row] : offsets[row + 1]]:
            seen |= flags[id]
        found[row] = seen != 0
    return 0


@kernel
def _mark_doubtful(data: Array, offsets: Array, table: Array, doubts: int, doubtful: Array) -> int:
    for row in range(len(doubtful)):
        at, end = offsets[row], offsets[row + 1]
        while at < end:
            if at + 8 <= end:
                # Nothing below U+0300 is doubtful: skip eight bytes that are all below its lead byte, 0xCC.
                eight = load64(data, at)
                if not eight & ((eight & ~HIGH_BITS) + np.uint64(0x3434343434343434)) & HIGH_BITS:
                    at += 8
                    continue
            if data[at] < 0xCC:
                at += 1
                continue
            point, at = code_point(data, at)
            if table[point] & doubts:
                doubtful[row] = True
                break
    return 0
