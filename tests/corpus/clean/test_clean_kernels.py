"""Each kernel against its plain twin."""

import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.corpus.clean import plain_clean as plain
from tests.corpus.clean.cleaning import ENGLISH, POLISH, clean, prose
from tests.support import SENTENCES, write_jsonl
from tokmill.core.base.ragged import Texts
from tokmill.corpus.clean.editing import Editor
from tokmill.corpus.signals import language
from tokmill.corpus.signals.decontamination import read_benchmarks
from tokmill.corpus.signals.junk import count_junk
from tokmill.corpus.signals.language import is_written_as
from tokmill.corpus.signals.lines import count_lines, lines_of
from tokmill.corpus.signals.minhash import permutations, shingles_of, signatures_of, words_of
from tokmill.corpus.signals.word_signals import count_words


def batches(*pieces, size=40):
    return st.lists(st.lists(st.sampled_from(pieces), max_size=size).map("".join), max_size=4)


MIXED = batches(*"aAb  \n.,:/@_'’-!1٣żŻΣς猫がกิ\u0301😀\u00a0ﬁ𠀀", "://", "the ", " of", "a b ", "ha" * 60)
LOOPS = batches("a ", "a ", "bb ", "a bb c d, ", "a a a a a ", size=30)


def rows(counts, size):
    return [{name: int(column[at]) for name, column in counts.items()} for at in range(size)]


@given(MIXED | LOOPS)
@example(["it's 3.5 at http://a.b/c?d=1, l'été... x@y.z 1,000 a,b", "😀" * 30])
def test_word_counts(texts):
    stop_words = ("the", "of", "猫")
    assert rows(count_words(Texts.of(texts), stop_words), len(texts)) == [
        plain.word_counts(t, stop_words) for t in texts
    ]


@given(batches(*"aaż1  -'’\"אב.", "tal-"))
def test_word_counts_with_marks_in_words(texts):
    for stop_words, marks in ((("a",), ()), (("tal-", "a'a"), ("-", "'’")), (("a’",), ("'’", ""))):
        expected = [plain.word_counts(text, stop_words, *marks) for text in texts]
        assert rows(count_words(Texts.of(texts), stop_words), len(texts)) == expected


@given(batches(*"a\n\n\n \r-•….。ż\u00a0", "...", "a\n\n", "long line " * 3))
def test_line_counts(texts):
    assert rows(count_lines(Texts.of(texts)), len(texts)) == list(map(plain.line_counts, texts))


@given(batches(*"a #.…\0\n\x85\ufffdÅ¼âÐРђ€™éÿ³¹ðŸż猫ВІ{", "Lorem", " ipsum", "aB3x" * 8, "4f 2a " * 5, "abc" * 9))
def test_junk_counts(texts):
    assert rows(count_junk(Texts.of(texts)), len(texts)) == list(map(plain.junk_counts, texts))


def numbered(values):
    seen = {}
    return [seen.setdefault(value, len(seen)) for value in values]


@given(MIXED)
@example(["Żółć ŻÓŁĆ z\u0307o\u0301łc\u0301 zolc", "ΟΔΟΣ οδος ﬁn FIN 한 \u1112\u1161\u11ab"])
def test_words_have_one_hash_where_they_are_spelt_alike(texts):
    found, expected = words_of(Texts.of(texts)), list(map(plain.words, texts))
    assert found.lengths.tolist() == list(map(len, expected))
    assert numbered(found.values.tolist()) == numbered(word for words in expected for word in words)


@given(batches(*"ab1  \n-−<+*(!,.👍猫\u0301", size=12))
def test_signed_words(texts):
    found, expected = words_of(Texts.of(texts), signed=True), list(map(plain.signed_words, texts))
    assert found.lengths.tolist() == list(map(len, expected))
    assert numbered(found.values.tolist()) == numbered(word for words in expected for word in words)


@given(LOOPS)
def test_shingles_and_signatures(texts):
    found = shingles_of(words_of(Texts.of(texts)), np.zeros(len(texts), np.uint64))
    sets = [set(row.tolist()) for row in found.rows()]
    for text, own, signature in zip(texts, sets, signatures_of(found), strict=True):
        twice = 1 + (len(plain.words(text)) <= 5)
        assert len(own) == twice * len(plain.shingles(text))
        lowest = [min((each * int(factor) % 2**32 for each in own), default=2**32 - 1) for factor in permutations()]
        assert signature.tolist() == [(least ^ least >> 16) & 0xFFFF for least in lowest]


@given(batches("menu\n", " menu \r\n", "menu", "a\n", "\n", "b", size=6))
def test_stripping_lines(texts):
    stripped, counts = Editor(lines=lines_of(Texts.of(["menu"])).hashes).texts(Texts.of(texts))
    assert stripped.tolist() == ["\n".join(line for line in t.split("\n") if line.strip() != "menu") for t in texts]
    assert counts[:, -1].tolist() == [sum(line.strip() == "menu" for line in t.split("\n")) for t in texts]


WORDS = prose(0, 90).split()
WINDOWS = st.tuples(st.integers(0, 14), st.integers(40, 60)).map(lambda span: " ".join(WORDS[span[0] : sum(span)]))


@settings(max_examples=15)
@given(st.lists(WINDOWS, min_size=1, max_size=12), st.sampled_from([0.6, 0.8, 0.9]))
def test_copies(tmp_path_factory, texts, similarity):
    done = clean(tmp_path_factory.mktemp("copies"), texts, similarity=similarity)
    found = {each["row"] - 1: int(each["detail"].split(",")[0].split(":")[1]) - 1 for each in done.removed}
    assert [found.get(at) for at in range(len(texts))] == plain.originals(texts, similarity)


@settings(max_examples=20)
@given(st.lists(st.lists(st.tuples(st.integers(0, 89), st.integers(5, 25)), max_size=5), max_size=4))
def test_benchmark_items(tmp_path_factory, spans):
    items = [" ".join(WORDS[start:end]) for start, end in ((0, 10), (10, 30), (22, 50), (50, 90), (70, 90))]
    path = write_jsonl(tmp_path_factory.mktemp("items") / "items.jsonl", [{"q": item} for item in items])
    texts = [" ".join(word for start, size in each for word in WORDS[start : start + size]) for each in spans]
    held, shares = read_benchmarks([str(path)], ()).index.search(words_of(Texts.of(texts)))
    for text, found, share in zip(texts, held.rows(), shares, strict=True):
        counts = [(plain.covered(item, text), len(item.split())) for item in items]
        assert sorted(found) == [at for at, (n, size) in enumerate(counts) if 2 * n > size and n >= min(size, 13)]
        assert not len(found) or share == np.float32(counts[found[0]][0] / counts[found[0]][1])


def test_a_text_may_hold_more_items_than_there_is_room_for_at_first(tmp_path):
    items = [prose(at, 14) for at in range(200)]
    index = read_benchmarks([str(write_jsonl(tmp_path / "b.jsonl", [{"q": item} for item in items]))], ()).index
    assert index.search(words_of(Texts.of([" ".join(items)])))[0].values.tolist() == list(range(200))


@given(st.lists(st.tuples(st.sampled_from([POLISH * 4, ENGLISH, *SENTENCES]), st.integers(30, 2000)), max_size=3))
def test_languages_are_py3langids(cuts):
    import py3langid

    texts = Texts.of(text[:size] for text, size in cuts)
    expected = [py3langid.classify(language.sample_of(view))[0] for view in texts.views()]
    assert [language.labels()[at] for at in language.identify(texts)] == expected


@given(batches(*"aż 1.яєλ猫がᱚ", size=6), st.sampled_from(["pl", "uk", "sr", "zh", "ja"]))
def test_scripts(texts, label):
    own = {"pl": "aż", "uk": "яє", "sr": "ażяє", "zh": "猫", "ja": "猫が"}[label]
    expected = [sum(c in own for c in t) >= max(1, sum(c in "яєλ猫がᱚ" and c not in own for c in t)) for t in texts]
    assert is_written_as(Texts.of(texts), np.zeros(len(texts), np.int16), (label,)).tolist() == expected
