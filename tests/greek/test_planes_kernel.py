import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.greek.plain_planes import NAMES, plain_planes
from tokmill.core.base.ragged import Texts
from tokmill.greek import tables
from tokmill.greek.encode import to_planes
from tokmill.greek.loader import to_text


def alike_in_unicode_14(character):
    """The twin asks the interpreter, and a newer one knows more characters."""
    point = ord(character)
    newer = point < tables.LIMIT and tables.classes()[point] == tables.UNASSIGNED
    return unicodedata.unidata_version == "14.0.0" or not newer


pieces = st.one_of(
    st.sampled_from([*"αβεσςΣΩϲϹϐϑϴ\u2126\u1fbe", "λόγος", "ἀρχῇ", "ᾯ", "ΐ"]),
    st.sampled_from("\u0301\u0300\u0342\u0302\u0313\u0314\u0345\u0308\u0304\u0344\u0343\u0340\u20dd"),
    st.sampled_from(" \n\x1c\x00,:.;!?\u00b7\u0387\u037e\u061f\u02bc\u1fbd\u1fcd\u0385azZéİ\u212a7²ϝϚ≠\U0002f800😀"),
    st.characters(min_codepoint=0x300, max_codepoint=0x3FF),
    st.characters(min_codepoint=0x1F00, max_codepoint=0x1FFF),
    st.characters(codec="utf-8").filter(alike_in_unicode_14),
)
texts = st.lists(st.lists(pieces, max_size=60).map("".join), max_size=8)


def fast_planes(texts, min_greek=0.95, rows=None):
    encoded = to_planes(Texts.of(texts), np.arange(len(texts)) if rows is None else np.array(rows, int), min_greek)
    planes = {name: plane.tolist() for name, plane in zip(NAMES, encoded.planes, strict=True)}
    lengths = {index: length for index, length in enumerate(encoded.lengths.tolist()) if length > 0}
    return planes, lengths, encoded.stats.report()


def test_the_worked_example():
    for encode in (fast_planes, plain_planes):
        assert encode(["Ἐν ἀρχῇ, λόγος·"])[0] == {
            "chars": [4, 12, 0, 16, 21, 6, 10, 14, 2, 14, 17],
            "cap": [1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0],
            "boundary": [0, 1, 0, 0, 0, 1, 0, 0, 0, 0, 2],
            "punct": [0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 2],
            "dia": [4, 0, 4, 0, 0, 38, 0, 12, 0, 0, 0],
        }


@given(texts, st.sampled_from([0, 0.5, 0.95, 1]))
def test_planes_and_stats_equal_the_plain_twin(texts, min_greek):
    assert fast_planes(texts, min_greek) == plain_planes(texts, min_greek)


@given(texts, st.data())
def test_only_the_chosen_rows_count(texts, data):
    rows = [row for row in range(len(texts)) if data.draw(st.booleans())]
    assert fast_planes(texts, 0.5, rows) == plain_planes([texts[row] for row in rows], 0.5)


@given(texts, st.sampled_from(["NFC", "NFD"]))
def test_the_normal_form_of_the_input_does_not_show(texts, form):
    assert fast_planes([unicodedata.normalize(form, text) for text in texts], 0.5) == fast_planes(texts, 0.5)


@given(texts)
def test_rebuilt_text_gives_the_same_letters_and_marks(texts):
    for text in texts:
        planes = fast_planes([text], 0)[0]
        again = fast_planes([to_text(*(np.array(planes[name], np.uint8) for name in NAMES))], 0)[0]
        assert all(again[name] == planes[name] for name in ("chars", "dia", "cap", "punct"))


def test_every_code_point_does_what_the_twin_says():
    points = [*range(0xD800), *range(0xE000, 0x20100), 0x2F800, 0xE0100, 0x10FFFF]
    text = "".join(f"α{character}" for character in filter(alike_in_unicode_14, map(chr, points))) + "ω"
    assert fast_planes([text], 0) == plain_planes([text], 0)


def test_a_mark_newer_than_unicode_14_is_ignored_on_any_python():
    stats = fast_planes(["α\u0ece\U00010efdβ"])[2]
    assert (stats["stripped"], stats["other_marks"]) == ({"0": 2}, {})


@pytest.mark.parametrize(("greek", "kept"), [(18, 0), (19, 1)])
def test_exactly_the_least_share_of_greek_is_enough(greek, kept):
    assert fast_planes(["α" * greek + "a"])[2]["records_kept"] == kept


def test_a_mark_past_a_space_or_a_latin_letter_still_attaches():
    planes, _, stats = fast_planes(["\u0301α \u0301è\u0314\u0313β"], 0)
    assert (planes["dia"], stats["mark_conflicts"], stats["orphan_marks"]) == ([12 * 2 + 4 * 2, 0], 2, 1)
