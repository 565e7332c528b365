"""`train`'s further settings: split patterns, normalisers, weights, extension and parity."""

import json
import re
import sys
from collections import Counter
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import normalizers, pre_tokenizers

import tokmill
from tests.support import ROOT, SENTENCES, folder_bytes, multi_script, read_json, write_jsonl
from tokmill.core.base.ragged import Texts
from tokmill.core.encode.sources import load_tokenizer
from tokmill.core.text import normalize
from tokmill.core.text import pretokenize_tiktoken as split_named
from tokmill.core.text.byte_alphabet import token_bytes
from tokmill.core.text.patterns import PATTERNS
from tokmill.stage import job_settings
from tokmill.tokenizer.bpe.start import from_tokenizer
from tokmill.tokenizer.compare.evaluation import gini

SAMPLES = ROOT / "data/samples/text"
BYTES = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)

# Each class and each literal that cl100k and o200k tell apart.
cased = st.lists(
    st.sampled_from([*"aAǅʰ猫\u0301ि1½ \u00a0\t\r\n/!'sSſtTdm\u212a", "'LL", "'Re", "'ve", "'l", "  ", "1234"]),
    max_size=16,
).map("".join)


def their_split(pattern):
    regex = tokenizers.Regex(PATTERNS.get(pattern, pattern))
    return pre_tokenizers.Sequence([pre_tokenizers.Split(regex, "isolated"), BYTES])


def load(folder):
    return tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))


def model(folder):
    return read_json(folder / "tokenizer.json")["model"]


def trained(folder, sources, **options):
    for name, texts in sources.items():
        write_jsonl(folder / f"in/{name}.jsonl", [{"text": text} for text in texts])
    tokmill.train(folder / "in", out=folder / "tok", holdout=0, **options)
    return folder / "tok"


def their_tokenizer(texts, pattern, size, normalizer=None, **more):
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, their_split(pattern)
    options = {"special_tokens": ["<|endoftext|>"], "initial_alphabet": BYTES.alphabet(), "show_progress": False}
    tokenizer.train_from_iterator(
        texts, tokenizers.trainers.BpeTrainer(vocab_size=size, min_frequency=2, **options | more)
    )
    return tokenizer


def assert_same_words(texts, pattern):
    ours = [bytes(word) for window in split_named.split_named(Texts.of(texts), pattern) for word in window.views()]
    split = their_split(pattern).pre_tokenize_str
    assert ours == [token_bytes(word) for text in texts for word, _ in split(text)]


@pytest.mark.parametrize("pattern", ["cl100k", "o200k", "qwen2"])
class TestNamedSplits:
    @settings(max_examples=3 * settings.default.max_examples)
    @given(texts=st.lists(cased | multi_script | st.text(), max_size=6))
    def test_words_equal_those_of_tokenizers(self, pattern, texts):
        assert_same_words(texts, pattern)

    def test_words_are_the_same_across_windows(self, pattern):
        assert_same_words(["aB c'LL  1234/\n" * 5000, "", "x y" * 9000], pattern)

    @pytest.mark.corpora
    def test_merges_equal_those_of_tokenizers_in_24_languages(self, pattern, flores, tmp_path):
        texts = [text[:8000] for text in flores.values()]
        ours = trained(tmp_path, {"all": texts}, pattern=pattern, vocab_size=3000)
        assert model(ours) == json.loads(their_tokenizer(texts, pattern, 3000).to_str())["model"]


@pytest.mark.parametrize("pattern", ["cl100k", "o200k"])
def test_the_pattern_is_that_of_tiktoken(pattern, monkeypatch):
    import regex
    from tiktoken_ext import openai_public

    monkeypatch.setattr(openai_public, "load_tiktoken_bpe", lambda *_, **__: {})  # its ranks are a download
    theirs = getattr(openai_public, f"{pattern}_base")()["pat_str"]
    text = " ".join(SENTENCES) + "I'LL camelCase HTTPServer a//\n/b \r\n\n  नमस्ते 1234567"
    assert regex.findall(PATTERNS[pattern], text) == regex.findall(theirs, text)


@pytest.mark.full
def test_the_pattern_llama3_is_that_of_a_model_with_llama_3s_tokenizer(tmp_path):
    from huggingface_hub import hf_hub_download

    theirs = read_json(hf_hub_download("HuggingFaceTB/SmolLM3-3B", "tokenizer.json"))
    ours = read_json(trained(tmp_path, {"a": SENTENCES}, pattern="llama3") / "tokenizer.json")
    assert (ours["normalizer"], ours["pre_tokenizer"]) == (theirs["normalizer"], theirs["pre_tokenizer"])


@pytest.mark.full
def test_the_pattern_qwen2_with_nfc_is_what_transformers_builds(tmp_path):
    from transformers import Qwen2Tokenizer

    theirs = json.loads(Qwen2Tokenizer().backend_tokenizer.to_str())
    ours = read_json(trained(tmp_path, {"a": SENTENCES}, pattern="qwen2", normalize="nfc") / "tokenizer.json")
    assert (ours["normalizer"], ours["pre_tokenizer"]) == (theirs["normalizer"], theirs["pre_tokenizer"])


@pytest.mark.full
def test_a_folder_with_bos_spare_tokens_a_template_and_superwords_is_ready_for_a_model(tmp_path):
    from transformers import AutoTokenizer

    options = {"special": ["<s>", "<|endoftext|>"], "bos": "<s>", "reserved": 3, "chat_template": "chatml"}
    tokmill.train(SAMPLES, out=tmp_path, vocab_size=1000, superwords=0.2, **options)
    tokenizer, text = AutoTokenizer.from_pretrained(tmp_path), " ".join(SENTENCES)
    spare = [f"<|reserved_special_token_{number}|>" for number in range(3)]
    assert tokenizer.convert_ids_to_tokens(range(7)) == ["<s>", "<|endoftext|>", "<|im_start|>", "<|im_end|>", *spare]
    assert (len(tokenizer), tokenizer.bos_token_id, tokenizer.eos_token_id) == (1000, 0, 3)
    ids = tokenizer(text)["input_ids"]
    assert ids == load(tmp_path).encode(text).ids and tokenizer.decode(ids) == "<s>" + text
    assert tokenizer.decode([*ids, 4], skip_special_tokens=True) == text
    chat = tokenizer.apply_chat_template([{"role": "user", "content": "a"}])["input_ids"]
    assert chat[:2] == [0, 2] and tokenizer.decode(chat) == "<s><|im_start|>user\na<|im_end|>\n"


def test_spare_tokens_shift_ids_as_any_special_token_does(tmp_path):
    ours = trained(tmp_path, {"a": SENTENCES}, reserved=2, bos="<|reserved_special_token_1|>", vocab_size=300)
    specials = ["<|endoftext|>", "<|reserved_special_token_0|>", "<|reserved_special_token_1|>"]
    theirs = their_tokenizer(SENTENCES, "gpt2", 300, special_tokens=specials)
    assert model(ours) == json.loads(theirs.to_str())["model"]
    assert load(ours).encode("a", "b").tokens == [specials[2], "a", specials[2], "b"]


def test_a_template_file_is_saved_with_the_tokenizer_but_is_no_param(tmp_path):
    source = "{% for m in messages %}{%- generation %}{{ m.content }}{% endgeneration %}{% break %}{% endfor %}"
    (tmp_path / "mine.jinja").write_text(source, "utf-8-sig")
    folder = trained(tmp_path, {"a": SENTENCES}, chat_template=tmp_path / "mine.jinja")
    assert (folder / "chat_template.jinja").read_text("utf-8") == source
    for section, needed in (
        ("tokenizers", {"corpus": "c"}),
        ("sweeps", {"corpus": "c", "vocab_sizes": 300}),
        ("parity", {"corpus": "c", "parallel": "p"}),
        ("extensions", {"input": "i", "extend": "e"}),
    ):
        jobs = {"text": needed | {"chat_template": source}, "file": needed | {"chat_template": "mine.jinja"}}
        (tmp_path / "params.yaml").write_text(json.dumps({section: jobs}))
        assert job_settings({section: jobs}, section, "text", tmp_path).chat_template == source
        with pytest.raises(tokmill.SettingsError, match="DVC would miss"):
            job_settings({section: jobs}, section, "file", tmp_path)


@settings(max_examples=3 * settings.default.max_examples)
@given(
    st.lists(
        st.text("ae é\u0301\u0323\u00a0ﬁ\u1100\u1161\u11a8가ｶﾞ\u0344\u09c7\u09be\u212b\u0f73😀") | st.text(), max_size=6
    ),
    st.sampled_from(list(normalize.FORMS)),
)
def test_text_is_normalised_as_tokenizers_does_it(texts, form):
    theirs = getattr(normalizers, form)().normalize_str
    assert normalize.normalized(Texts.of(texts), form).tolist() == list(map(theirs, texts))


@pytest.mark.parametrize("form", normalize.FORMS)
def test_no_stable_character_changes_or_moves_in_tokenizers(form):
    points = np.flatnonzero(normalize.unstable() & normalize.FORMS[form] == 0)
    points = points[((points < 0xD800) | (points >= 0xE000)) & ((points < 0x20000) | (points % 64 == 0))]
    # U+0345 is of the highest combining class, so any other mark would go before it.
    text = "".join(
        f"\u0345{chr(point)}" for point in points if not 0x370 <= point < 0x400 and not 0x1F00 <= point < 0x2000
    )
    assert getattr(normalizers, form)().normalize_str(text) == text


def test_every_code_point_is_cased_as_tokenizers_cases_it():
    points = np.array([point for point in range(sys.maxunicode + 1) if not 0xD800 <= point < 0xE000])
    classes = split_named.classes(255)[points]
    for bit, members in (
        (split_named.LETTER, r"\p{L}"),
        (split_named.NUMBER, r"\p{N}"),
        (split_named.SPACE, r"\s"),
        (split_named.UPPER, r"\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}"),
        (split_named.LOWER, r"\p{Ll}\p{Lm}\p{Lo}\p{M}"),
    ):
        for within, wrong in ((classes & bit > 0, f"[^{members}]"), (classes & bit == 0, f"[{members}]")):
            text = points[within].astype("<u4").tobytes().decode("utf-32-le")
            assert normalizers.Replace(tokenizers.Regex(wrong), "").normalize_str(text) == text


@given(
    st.lists(cased | multi_script | st.text("eé\u0301ﬁ² ", max_size=20), max_size=12),
    st.sampled_from(["gpt2", "cl100k", "o200k", "llama3", "qwen2", r"\p{L}+|\d", r"a*"]),
    st.sampled_from(["none", "nfc", "nfkc"]),
    st.integers(257, 320),
    st.none() | st.integers(1, 7),
)
def test_merges_and_ids_equal_those_of_tokenizers_with_the_same_split(
    tmp_path_factory, texts, pattern, form, size, most
):
    texts, limit = [*texts, "ab"], {"max_token_length": most} if most else {}
    folder, normalizer = (
        tmp_path_factory.mktemp("split"),
        None if form == "none" else getattr(normalizers, form.upper())(),
    )
    ours = trained(folder, {"a": texts}, pattern=pattern, normalize=form, vocab_size=size, **limit)
    theirs = their_tokenizer(texts, pattern, size, normalizer, **limit)
    assert model(ours) == json.loads(theirs.to_str())["model"]
    assert load(ours).encode("".join(texts)).ids == theirs.encode("".join(texts)).ids


@settings(max_examples=25)
@given(st.lists(multi_script, max_size=6), st.lists(multi_script, max_size=6), st.integers(0, 4), st.integers(1, 4))
def test_a_weight_is_as_good_as_repeating_the_source(tmp_path_factory, first, second, halves, times):
    first, second = [*first, "ab"], [*second, "cd"]
    weights = {"a.1x": halves / 2, "b": times}
    weighted = trained(tmp_path_factory.mktemp("w"), {"a.1x": first, "b": second}, weights=weights, vocab_size=300)
    repeated = {"all": first * halves + second * 2 * times}
    assert model(weighted) == model(trained(tmp_path_factory.mktemp("w"), repeated, min_frequency=4, vocab_size=300))


def test_stored_counts_keep_their_split_and_take_weights(tmp_path):
    counting, learning = {"pattern": "o200k", "normalize": "nfkc"}, {"weights": "english=2.5", "vocab_size": 400}
    tokmill.train(SAMPLES, out=tmp_path / "trained", **counting, **learning)
    tokmill.count(SAMPLES, out=tmp_path / "counts", **counting)
    tokmill.learn(tmp_path / "counts", out=tmp_path / "learned", **learning)
    assert read_json(tmp_path / "learned/tokenizer.json") == read_json(tmp_path / "trained/tokenizer.json")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pattern": "cl100K"}, "did you mean 'cl100k'"),
        ({"pattern": "(a"}, "no regular expression"),
        ({"weights": "polsih=2"}, "did you mean 'polish'"),
        ({"weights": "polish=0,english=0"}, "nothing to learn from"),
        ({"weights": "polish=1e18"}, "overflow"),
        ({"weights": "polish=2", "objective": "parity"}, "drop one"),
        ({"special": "\udc80"}, "not valid UTF-8"),
        ({"bos": "<s>"}, "bos '<s>' is not among the special tokens"),
        ({"reserved": 100, "vocab_size": 300}, "at least 357"),
        ({"chat_template": "{% if %}"}, "not valid Jinja, at its line 1"),
        ({"chat_template": "chat-ml"}, "give chatml"),
        ({"parallel": SAMPLES}, "only by objective parity"),
        ({"parallel": SAMPLES / "polish.txt", "objective": "parity"}, "no text for the source 'english'"),
        ({"extend": "gpt2", "objective": "parity"}, "cannot extend"),
        ({"extend": "gpt2", "pattern": "o200k"}, "own split"),
        ({"add": 10}, "add needs a tokenizer"),
        ({"extend": "gpt2", "add": 10, "vocab_size": 60000}, "keep one"),
        ({"extend": "gpt2", "vocab_size": 8000}, "at least 50257"),
    ],
)
def test_settings_that_cannot_be_meant_are_refused(tmp_path, options, message):
    with pytest.raises(tokmill.SettingsError, match=message):
        tokmill.train(SAMPLES, out=tmp_path / "tok", **options)
    assert not list(tmp_path.iterdir())


@given(
    st.lists(st.text("abc", min_size=1, max_size=12) | st.text("ab", min_size=126, max_size=130), min_size=1),
    st.permutations(["a a", "a b", "b a", "b c", "aa a", "a aa", "ab c", "a bc", "ab ab", "aa aa", "ba b", "c c"]),
    st.booleans(),
)
def test_counted_words_get_the_ids_of_tokenizers_whatever_the_order_of_merges(words, merges, ignore_merges):
    tokens = dict.fromkeys([*sorted(BYTES.alphabet()), "ca", *(merge.replace(" ", "") for merge in merges)])
    ids, pairs = {token: id for id, token in enumerate(tokens)}, [tuple(merge.split()) for merge in merges]
    base = tokenizers.Tokenizer(tokenizers.models.BPE(ids, pairs, ignore_merges=ignore_merges))
    base.pre_tokenizer, words = BYTES, [*words, "ca"]
    ours = from_tokenizer(base, "base", (), skip_special_text=True).encoded(Texts.of(words))
    assert [row.tolist() for row in ours.rows()] == [base.encode(word).ids for word in words]


def plain_further_merges(base, texts, count):
    """Pairs tie by their ids."""
    vocab, merges = base.get_vocab(), []
    split = base.pre_tokenizer.pre_tokenize_str
    words = [[token.value for token in base.model.tokenize(word)] for text in texts for word, _ in split(text)]
    while len(vocab) < base.get_vocab_size() + count:
        pairs = Counter(pair for word in words for pair in pairwise(word))
        best = min(pairs, key=lambda pair: (-pairs[pair], vocab[pair[0]], vocab[pair[1]]), default=None)
        if pairs[best] < 2:
            break
        merges.append(list(best))
        vocab.setdefault("".join(best), len(vocab))
        for word in words:
            for at in range(len(word)):
                if tuple(word[at : at + 2]) == best:
                    word[at : at + 2] = ["".join(best)]
    return vocab, merges


@settings(max_examples=25)
@given(st.lists(multi_script, max_size=10), st.integers(0, 30))
def test_an_extension_has_the_merges_of_a_plain_twin(tmp_path_factory, small_tokenizer, texts, count):
    base, texts = load(small_tokenizer), [*texts, "millet millet"]
    ours = model(
        trained(tmp_path_factory.mktemp("more"), {"a": texts}, extend=small_tokenizer, add=count, min_occurrences=0)
    )
    vocab, merges = plain_further_merges(base, texts, count)
    assert (ours["vocab"], ours["merges"]) == (vocab, model(small_tokenizer)["merges"] + merges)


def test_an_extension_keeps_a_models_added_tokens_split_and_config(tmp_path):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    base = load_tokenizer(name)
    tokmill.train(SAMPLES, out=tmp_path, extend=name, add=200, min_occurrences=0, special="<|tool|>")
    extended, text = load_tokenizer(str(tmp_path)), Texts.of([SENTENCES[1] + " 1234"])
    assert extended.vocabulary.items() >= base.vocabulary.items() and extended.vocab_size == base.vocab_size + 200
    assert extended.special_tokens == base.special_tokens | {"<|tool|>": base.vocab_size}
    assert (extended.named_token("eos"), extended.config["chat_template"]) == (
        "<|im_end|>",
        base.config["chat_template"],
    )
    ours, theirs = extended.encode(text).values.tolist(), base.encode(text).values.tolist()
    assert len(ours) < len(theirs) and ours[-4:] == theirs[-4:] and load(tmp_path).decode(ours) == text.tolist()[0]


@pytest.mark.full
def test_an_extension_of_roberta_has_all_its_special_tokens(tmp_path):
    from transformers import AutoTokenizer

    tokmill.train(SAMPLES, out=tmp_path, extend="FacebookAI/roberta-base", add=135, min_occurrences=0)
    ours, theirs = map(AutoTokenizer.from_pretrained, (tmp_path, "FacebookAI/roberta-base"))
    assert (ours.special_tokens_map, set(ours.all_special_ids)) == (
        theirs.special_tokens_map,
        set(theirs.all_special_ids),
    )
    assert len(ours) == 50400 and ours("a <mask>", "b")["input_ids"] == theirs("a <mask>", "b")["input_ids"]


def test_an_extension_has_seen_what_its_base_saw_or_does_not_know(tmp_path):
    first, second = (write_jsonl(tmp_path / f"{name}.txt", [f"{name} {n}" for n in range(9)]) for name in "ab")
    tokmill.train(first, out=tmp_path / "base", holdout=0)
    tokmill.export(tmp_path / "base", format="hf", out=tmp_path / "bare")
    for base, seen in (("base", 9), ("bare", None)):
        tokmill.train(second, out=tmp_path / "more", extend=tmp_path / base, holdout=0, reserved=1)
        figures = tokmill.compare(first, tokenizer=tmp_path / "more", baseline=tmp_path / base)["tokenizers"]
        assert figures["more"]["seen_documents"] == seen


def test_only_a_bpe_is_extended(tmp_path):
    with pytest.raises(tokmill.DataError, match="is a WordPiece tokenizer"):
        tokmill.train(SAMPLES, out=tmp_path, extend="google-bert/bert-base-uncased")


@pytest.mark.corpora
def test_gpt2_extended_for_polish_keeps_its_ids_and_its_english(corpora, tmp_path):
    out = tmp_path / "extended"
    tokmill.train(corpora / "polish", out=out, extend="gpt2", add=8000, save_heldout=tmp_path / "held.parquet")
    ids, gpt2 = load(out).get_vocab(), load_tokenizer("gpt2").vocabulary
    assert (len(ids), len(gpt2)) == (58257, 50257) and ids.items() >= gpt2.items()
    polish, english = (
        [figures["tokens"] for figures in tokmill.compare(text, tokenizer=out)["tokenizers"].values()]
        for text in (tmp_path / "held.parquet", corpora / "flores/eng_Latn.txt.zst")
    )
    assert polish[0] <= 0.55 * polish[1] and english[0] <= 1.005 * english[1]
    docs = (ROOT / "docs/tokenizers.md").read_text("utf-8")
    assert all(f"| {theirs:,} | {ours:,} |" in docs for ours, theirs in (polish, english))


@pytest.mark.parametrize("parallel", [False, True])
def test_parity_from_counts_learns_what_tokenizers_learns_from_the_text(tmp_path, parallel):
    sources = {path.stem: path.read_text("utf-8").splitlines() for path in sorted(SAMPLES.glob("*.txt"))}
    same = {"english": SENTENCES[0], "polish": SENTENCES[1]}
    for name, text in same.items():
        write_jsonl(tmp_path / f"same/{name}.txt", [text])
    balance = {"parallel": tmp_path / "same"} if parallel else {}
    ours = trained(tmp_path, sources, objective="parity", vocab_size=400, **balance)

    theirs = tokenizers.Tokenizer(tokenizers.models.BPE())
    theirs.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    trainer = tokenizers.trainers.ParityBpeTrainer(
        num_merges=143, min_frequency=2, initial_alphabet=BYTES.alphabet(), show_progress=False
    )
    their_balance = {"dev_iterators": [iter([text]) for text in same.values()]} if parallel else {"ratio": [1, 1]}
    trainer.train_from_iterator(theirs, list(map(iter, sources.values())), **their_balance)
    assert model(ours)["merges"] == json.loads(theirs.to_str())["model"]["merges"]

    tokmill.train(tmp_path / "in", out=tmp_path / "again", holdout=0, objective="parity", vocab_size=400, **balance)
    assert folder_bytes(tmp_path / "again") == folder_bytes(ours)


@pytest.fixture(scope="module")
def flores(corpora):
    """English first, then by name."""
    paths = sorted((corpora / "flores").glob("*.txt.zst"), key=lambda path: (path.name[:3] != "eng", path.name))
    return {path.name.split(".")[0]: pa.input_stream(str(path)).read().decode() for path in paths}


@pytest.mark.corpora
def test_parity_lowers_the_gini_of_24_languages(flores, tmp_path):
    assert len(flores) == 24
    for rank, (name, text) in enumerate(flores.items(), 1):
        middle = len(text) // 2
        for part, piece in (("train", text[: middle // rank]), ("same", text[: middle // 24]), ("test", text[middle:])):
            write_jsonl(tmp_path / f"{part}/{name}.txt", [piece])

    def ginis(**options):
        out = tmp_path / "tok"
        tokmill.train(tmp_path / "train", out=out, vocab_size=4096, pattern="o200k", holdout=0, **options)
        figures = tokmill.compare(tmp_path / "test", tokenizer=out, baseline=out)["tokenizers"]["tok"]
        return figures["gini"], gini([source["tokens"] for source in figures["sources"].values()]), figures["tokens"]

    plain, parity, parallel = ginis(), ginis(objective="parity"), ginis(objective="parity", parallel=tmp_path / "same")
    assert parity[0] < plain[0] / 3 and parallel[1] < plain[1] / 3
    docs = (ROOT / "docs/tokenizers.md").read_text("utf-8").replace("**", "")
    assert all("| {:.3f} | {:.3f} | {:,} |".format(*row) in docs for row in (plain, parity, parallel))


@pytest.mark.parametrize(
    ("token", "problem"),
    [("§", "spells a byte"), ("|", "spells a byte"), ("Ġw", "would decode as"), ("<|café|>", "would decode as")],
)
@pytest.mark.parametrize("job", [tokmill.train, tokmill.count])
def test_a_special_token_that_is_written_in_the_byte_alphabet_is_refused(job, token, problem, tmp_path):
    with pytest.raises(tokmill.SettingsError, match=f"{re.escape(repr(token))} {problem}"):
        job(SAMPLES, out=tmp_path, special=["<|endoftext|>", token])


def test_a_special_token_that_spells_a_merge_is_refused(tmp_path):
    corpus, options = write_jsonl(tmp_path / "a.txt", ["the <|im_end|>"] * 9), {"holdout": 0, "pattern": r"\S+"}
    with pytest.raises(tokmill.SettingsError, match="'the' spells a merge"):
        tokmill.train(corpus, out=tmp_path / "tok", special="the", special_text="count", **options)
    tokmill.train(corpus, out=tmp_path / "base", **options)
    for more in ({"special": "the"}, {"chat_template": "chatml"}):
        with pytest.raises(tokmill.SettingsError, match="spells a merge"):
            tokmill.train(SAMPLES, out=tmp_path / "tok", extend=tmp_path / "base", **more)
    assert not (tmp_path / "tok").exists()


def test_special_tokens_in_other_scripts_decode_as_themselves(tmp_path):
    specials = ["<|endoftext|>", "<|żółw|>", "<|終|>"]
    tokmill.train(SAMPLES, out=tmp_path, special=specials, vocab_size=300)
    assert [load(tmp_path).decode([id], False) for id in range(3)] == specials


def test_an_added_token_of_the_base_becomes_special_when_it_is_named(tmp_path):
    tokmill.train(SAMPLES, out=tmp_path / "base", vocab_size=300)
    base = load(tmp_path / "base")
    base.add_tokens(["<think>"])
    base.save(str(tmp_path / "base.json"))
    tokmill.train(SAMPLES, out=tmp_path / "tok", extend=tmp_path / "base.json", special="<think>", vocab_size=320)
    assert load_tokenizer(str(tmp_path / "tok")).special_tokens == {"<|endoftext|>": 0, "<think>": 300}
