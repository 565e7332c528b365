"""On random small tokenizers, the ids are those of `tokenizers`, on the fast path or off it."""

import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tiktoken_ext.openai_public import r50k_pat_str

from tests.support import SENTENCES
from tokmill.core.base.errors import DataError
from tokmill.core.base.ragged import Ragged, Texts
from tokmill.core.encode.agreement import SPLITS
from tokmill.core.encode.fast import FastEncoder
from tokmill.core.encode.sources import load_tokenizer
from tokmill.core.encode.tokenizer import Tokenizer
from tokmill.core.text.byte_alphabet import SYMBOLS, token_text
from tokmill.core.text.patterns import PATTERNS

BITS = [
    *"aaabbs    \n\n\r\t'''.,!/<>_1199tStdDA▁żſ猫がー٣½€\u0301\u00a0\u2003\x00\x1c\x85\u088f😀",
    *("'re", "'LL", "\r\n", "<s>", "</s>", " a", "ab", "<0x61>"),
]
ADDED = ["<s>", "</s>", "s>", "<", "ab", " a", "  ", "\n\n", "a b", "ż", "żż", "9", "▁a", "e\u0301"]
TIKTOKENS_CL100K = (
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+| ?[^\s\p{L}\p{N}]++[\r\n]*+"
    r"|\s++$|\s*[\r\n]|\s+(?!\S)|\s+"
)
PREPEND, REPLACE = {"type": "Prepend", "prepend": "▁"}, {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}


def byte_level(use_regex=False, add_prefix_space=False):
    return {"type": "ByteLevel", "add_prefix_space": add_prefix_space, "trim_offsets": True, "use_regex": use_regex}


def split(regex, behavior="Isolated", invert=False):
    return {"type": "Split", "pattern": {"Regex": regex}, "behavior": behavior, "invert": invert}


def metaspace(scheme="first", split=False):
    return {"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": split}


def added_token(content, id=0, **flags):
    plain = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized", "special"), False)
    return {"id": id, "content": content} | plain | flags


def made(symbols, merges, steps, normalizers=None, added=(), ids=None, **options):
    tokens = list(dict.fromkeys([*symbols, *(left + right for left, right in merges)]))
    vocab = dict(zip(tokens, ids(len(tokens)) if ids else range(len(tokens)), strict=True))
    document = {
        "model": {"type": "BPE", "vocab": vocab, "merges": merges, **options},
        "normalizer": None if normalizers is None else {"type": "Sequence", "normalizers": normalizers},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": steps} if steps else None,
        "added_tokens": list(added),
    }
    return Tokenizer("made", {"tokenizer.json": json.dumps(document).encode()}, "made")


def falling_back(merges=(("▁", "a"),), steps=(), normalizers=None, letters="▁a", **options):
    symbols = [*(f"<0x{byte:02X}>" for byte in range(256)), *letters]
    return made(symbols, merges, list(steps), normalizers, byte_fallback=True, **options)


def random_merges(rng, words):
    """Of neighbours in the words, so that they apply, and across the words' parts, so that a wrong split shows."""
    merges = []
    for _ in range(rng.randrange(60)):
        if len(word := rng.choice(words)) > 1:
            at = rng.randrange(len(word) - 1)
            merges.append(tuple(word[at : at + 2]))
            word[at : at + 2] = [word[at] + word[at + 1]]
    if rng.random() < 0.3:
        rng.shuffle(merges)
    return merges if rng.random() < 0.3 else list(dict.fromkeys(merges))


def random_case(rng):
    def rarely(chance=0.06):
        return rng.random() < chance

    def ids(count):
        numbers = list(range(count + 3 * rarely()))
        return rng.sample(numbers, count) if len(numbers) > count or rarely(0.2) else numbers

    texts = ["".join(rng.choices(rng.sample(BITS, rng.choice([3, 8, 40])), k=rng.randrange(40))) for _ in range(8)]
    rules = ("single_word", "lstrip", "rstrip")
    added = [
        added_token(
            token, rng.randrange(400), special=rarely(0.6), normalized=rarely(0.3), **{r: rarely() for r in rules}
        )
        for token in rng.sample(ADDED, rng.randrange(4))
    ]
    in_vocabulary = [token["content"] for token in added if rarely(0.3)]
    if rarely(0.4):
        marked = ["▁" + text.replace(" ", "▁") for text in texts]
        normalizers, steps = rng.choice(
            [
                *[(rng.choice([None, []]), [metaspace(rng.choice(["first", "always", "never"]), rarely(0.4))])] * 3,
                *[([PREPEND, REPLACE], [])] * 2,
                ([REPLACE], []),
                ([REPLACE], [split(" ", "MergedWithPrevious") | {"pattern": {"String": " "}}]),
                ([PREPEND, REPLACE], [metaspace()]),
            ]
        )
        merges = random_merges(rng, [list(text) for text in marked])
        letters = [*"▁a", *(part for merge in merges for part in merge), *in_vocabulary]
        return falling_back(merges, steps, normalizers, letters, added=added, ids=ids, ignore_merges=rarely()), texts

    regexes = rng.choice([*SPLITS, (), (), (TIKTOKENS_CL100K,)])
    how = rng.choice([*[("Isolated", False)] * 12, ("Removed", True), ("Removed", False), ("Contiguous", False)])
    steps = [*(split(regex, *how) for regex in regexes), byte_level(bool(regexes) == rarely(), rarely(0.1))]
    if rarely(0.5 if not regexes else 0.03):
        steps.insert(0, {"type": "Digits", "individual_digits": not rarely()})
    merges = random_merges(rng, [list(token_text(text.encode())) for text in texts])
    symbols = [*in_vocabulary, *(s for s in SYMBOLS if s not in "Āĉ" or not rarely(0.1))]
    symbols += [*(part for merge in merges for part in merge), *(token_text(t[:3].encode()) for t in texts if t)]
    normalizers = rng.choice([None, None, [], [{"type": "NFC"}]])
    return made(symbols, merges, steps, normalizers, added, ids, ignore_merges=rarely(0.3)), texts


def assert_equal_ids(tokenizer, texts):
    for specials in (True, False):
        theirs = tokenizer.reference(specials=specials).encode_batch(texts, add_special_tokens=False)
        ours = tokenizer.encode(Texts.of(texts), specials=specials)
        assert [row.tolist() for row in ours.rows()] == [each.ids for each in theirs]


@given(st.integers(0, 2**32))
def test_random_tokenizers(seed):
    assert_equal_ids(*random_case(random.Random(seed)))


def test_most_of_the_random_tokenizers_are_on_the_fast_path():
    assert sum(random_case(random.Random(seed))[0].is_fast for seed in range(50)) > 25


NINES = [("9", "9")]
FAST = {
    **{name: lambda name=name: made(SYMBOLS, NINES, [split(PATTERNS[name]), byte_level()]) for name in PATTERNS},
    "an empty normaliser": lambda: made(SYMBOLS, NINES, [byte_level(True)], []),
    "a gap in the ids": lambda: made(
        ["<s>", *SYMBOLS], NINES, [byte_level(True)], None, [added_token("<s>")], lambda n: range(0, 2 * n, 2)
    ),
    "an added token's id out of place": lambda: made(
        SYMBOLS, NINES, [byte_level(True)], None, [added_token("ab", 258)]
    ),
    "Llama 2": lambda: falling_back(normalizers=[PREPEND, REPLACE]),
    "Mistral": lambda: falling_back(steps=[metaspace()], added=[added_token("<s>", special=True)]),
}
SLOW = {
    "by a pattern that gigatoken lacks": lambda: made(SYMBOLS, NINES, [split(TIKTOKENS_CL100K), byte_level()]),
    "splits words by a pattern": lambda: made(SYMBOLS, NINES, [split(r50k_pat_str), byte_level(True)]),
    "its normaliser is NFKC": lambda: made(SYMBOLS, NINES, [byte_level(True)], [{"type": "NFKC"}]),
    "it marks the parts of a word": lambda: made(SYMBOLS, NINES, [byte_level(True)], end_of_word_suffix="</w>"),
    "it merges its byte tokens": lambda: falling_back([("<0x31>", "<0x31>")], [metaspace()]),
}
TEXTS = ["1199", "", "<s> a <s>ab\n", *SENTENCES]


@pytest.mark.parametrize("name", FAST)
def test_what_is_on_the_fast_path(name, caplog):
    assert_equal_ids(tokenizer := FAST[name](), TEXTS)
    assert tokenizer.is_fast and not caplog.text


@pytest.mark.parametrize("reason", SLOW)
def test_what_is_off_the_fast_path_says_why_once(reason, caplog):
    assert_equal_ids(SLOW[reason](), TEXTS)
    assert caplog.text.count("made is off the fast path, as it") == 1 and reason in caplog.text


@pytest.mark.parametrize("length", [1, 400])
def test_a_fault_that_starts_late_in_a_run_is_caught(length, monkeypatch):
    tokenizer, texts = FAST["gpt2"](), Texts.of([SENTENCES[0] * length] * (4000 // length))
    for _ in range(3):
        tokenizer.encode(texts)
    sound = FastEncoder._encode

    def faulty(*arguments, **options):
        ids = sound(*arguments, **options)
        return Ragged(ids.values // 2, ids.offsets)

    monkeypatch.setattr(FastEncoder, "_encode", faulty)
    with pytest.raises(DataError, match=r"give different ids .* TOKMILL_NO_FAST_PATH=1"):
        for _ in range(20):
            tokenizer.encode(texts)
    monkeypatch.setenv("TOKMILL_NO_FAST_PATH", "1")
    assert_equal_ids(FAST["gpt2"](), TEXTS)


@pytest.mark.full
@pytest.mark.parametrize("regexes", SPLITS, ids=range(len(SPLITS)))
def test_each_known_pattern_splits_every_class_of_character_alike(regexes):
    import unicodedata

    kinds = {}
    for character in map(chr, range(0x20000)):
        kinds.setdefault(
            (unicodedata.category(character), character.isspace(), character.casefold().isascii()), []
        ).append(character)
    characters = [c for (kind, *_), some in kinds.items() if kind != "Cs" for c in some[:: len(some) // 30 + 1]]
    texts = [f"a'{c}b A{c}{c}'S 1{c}1!{c}\n{c} {c}  {c}" for c in [*characters, *"ſKßﬅﬆİı"]]
    # With each word a token and no merges, any other split shows.
    steps = [*map(split, regexes), byte_level()]
    splitter = made(SYMBOLS, [], steps).reference(specials=True).pre_tokenizer
    words = [word for text in texts for word, _ in splitter.pre_tokenize_str(text)]
    assert_equal_ids(tokenizer := made([*SYMBOLS, *words], [], steps, ignore_merges=True), texts)
    assert tokenizer.is_fast


@pytest.mark.parametrize("name", ["google-bert/bert-base-uncased", "nfkc", "metaspace", "whole", "anything"])
def test_a_long_text_is_cut_only_where_that_changes_no_id(name, monkeypatch):
    monkeypatch.setattr("tokmill.core.encode.slow.PIECE_BYTES", 2**13)
    rng, spaced = random.Random(0), [("▁", "a"), ("a", "▁"), ("a", "b")]
    tokenizer = {
        "nfkc": lambda: made(
            SYMBOLS,
            [("Ġ", "a"), ("Ġ", "Ġ"), ("a", "Ġ"), *NINES],
            [split(PATTERNS["o200k"]), byte_level()],
            [{"type": "NFKC"}],
            [added_token("mill turns", lstrip=True)],
        ),
        "metaspace": lambda: falling_back(spaced, [metaspace("first", True)], [{"type": "NFKC"}], "▁ab"),
        "whole": lambda: falling_back(spaced, [metaspace("first", False)], [{"type": "NFKC"}], "▁ab"),
        "anything": lambda: made(SYMBOLS, NINES, [split(r"(?m:.{1,7})"), byte_level()]),
    }.get(name, lambda: load_tokenizer(name))()
    texts = ["", "".join(rng.choices([*BITS, "mill turns"], k=40_000)), "", "猫好" * 6000, "a", ""]
    assert_equal_ids(tokenizer, texts)
    assert (len(tokenizer.cutter.cut(Texts.of(texts))[0]) > len(texts)) == (name not in ("whole", "anything"))
