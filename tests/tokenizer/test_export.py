"""`export` and `pretrained`, judged by real tiktoken and real transformers. Nothing here asks OpenAI for a file."""

import hashlib
import json

import pytest
import tiktoken
import tiktoken.load
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st
from tiktoken_ext import openai_public

import tokmill
from tests.support import ROLE_TOKENS, ROOT, SENTENCES, folder_bytes, multi_script, read_json, write_jsonl
from tokmill.core.base.ragged import Texts
from tokmill.core.encode.sources import load_tokenizer

SAMPLES = ROOT / "data/samples/text"
TEXTS = [
    *(SAMPLES / "polish.txt").read_text("utf-8").splitlines(),
    *SENTENCES,
    "I'LL  pay 1234567 for camelCase\r\n\n /x <|endoftext|> नमस्ते 猫 👍🏽  ",
]
TRAININGS = {
    "gpt2": {},
    "cl100k": {"pattern": "cl100k"},
    "o200k": {"pattern": "o200k", "special": ["<|endoftext|>", *ROLE_TOKENS]},
    "gaps": {"pattern": r"\p{L}+"},
    "parity": {"objective": "parity"},
    "extended": {"extend": "gpt2", "vocab_size": 50_600},
    "nfkc": {"normalize": "nfkc"},
}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")

    def train(name):
        if not (folder / name).exists():
            tokmill.train(SAMPLES, out=folder / name, **{"vocab_size": 900} | TRAININGS[name])
        return folder / name

    return train


def in_tiktoken(path):
    """As the manual loads it."""
    beside = read_json(f"{path}.json")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TIKTOKEN_CACHE_DIR", "")
        ranks = tiktoken.load.load_tiktoken_bpe(str(path), expected_hash=beside["sha256"])
    return tiktoken.Encoding(
        "mine", pat_str=beside["pat_str"], mergeable_ranks=ranks, special_tokens=beside["special_tokens"]
    )


def ids_of(tokenizer, texts):
    return [row.tolist() for row in load_tokenizer(str(tokenizer)).encode(Texts.of(texts), specials=True).rows()]


@pytest.mark.parametrize("name", [name for name in TRAININGS if name != "nfkc"])
def test_tiktoken_gives_the_same_ids(tmp_path, trained, name):
    tokmill.export(trained(name), format="tiktoken", out=tmp_path / "out")
    encoding = in_tiktoken(tmp_path / "out/tokenizer.tiktoken")
    ids = [encoding.encode(text, allowed_special="all") for text in TEXTS]
    assert ids == ids_of(trained(name), TEXTS) and list(map(encoding.decode, ids)) == TEXTS
    assert tokmill.verify(tmp_path / "out", tokenizer=trained(name))["ok"]


@settings(max_examples=25)
@given(st.lists(multi_script, max_size=30), st.lists(multi_script), st.sampled_from(["gpt2", "cl100k", "o200k"]))
def test_tiktoken_agrees_on_any_text(tmp_path_factory, corpus, texts, pattern):
    folder = tmp_path_factory.mktemp("any")
    rows = write_jsonl(folder / "text.jsonl", [{"text": text} for text in ["aaaaaaa abab", *corpus]])
    tokmill.train(rows, out=folder / "tok", vocab_size=400, min_frequency=1, holdout=0, pattern=pattern)
    tokmill.export(folder / "tok", format="tiktoken", out=folder / "tok.tiktoken")
    encoding, texts = in_tiktoken(folder / "tok.tiktoken"), [*corpus, *texts]
    assert list(map(encoding.encode_ordinary, texts)) == ids_of(folder / "tok", texts)


def test_gpt2_exports_as_the_file_that_tiktoken_pins(tmp_path):
    tokmill.export("gpt2", format="tiktoken", out=tmp_path / "gpt2.tiktoken")
    digest = hashlib.sha256((tmp_path / "gpt2.tiktoken").read_bytes()).hexdigest()
    assert digest == "306cd27f03c1a714eca7108e03d66b7dc042abe8c258b44c199a7ed9838dd930"


def test_a_rank_file_replaces_only_an_earlier_one(tmp_path, trained):
    for name in ("gpt2", "cl100k"):
        tokmill.export(trained(name), format="tiktoken", out=tmp_path / "ours.tiktoken")
    (tmp_path / "theirs.tiktoken").write_text("IQ== 0\n")
    before = folder_bytes(tmp_path)
    with pytest.raises(tokmill.DataError, match="is in the way"):
        tokmill.export(trained("gpt2"), format="tiktoken", out=tmp_path / "theirs.tiktoken")
    with pytest.raises(tokmill.SettingsError, match="writes a folder"):
        tokmill.export(trained("gpt2"), format="hf", out=tmp_path / "tokenizer.json")
    assert folder_bytes(tmp_path) == before and len(before) == 3


def _swap_ids(document):
    vocab = document["model"]["vocab"]
    first, second = ("".join(pair) for pair in document["model"]["merges"][:2])
    vocab[first], vocab[second] = vocab[second], vocab[first]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (_swap_ids, "not in the order of its merges"),
        (lambda document: document.update(normalizer={"type": "NFC"}), "normalises text"),
        (lambda document: document["pre_tokenizer"]["pretokenizers"][1].update(add_prefix_space=True), "adds a space"),
        (lambda document: document["added_tokens"][0].update(lstrip=True), "rules about the text round it"),
        (
            lambda document: document["pre_tokenizer"]["pretokenizers"][0].update(pattern={"Regex": r"\d{1,3}+"}),
            "reads the split pattern",
        ),
        (lambda document: document.update(model=json.loads(_WORDPIECE)["model"]), "is a WordPiece tokenizer"),
    ],
)
def test_what_tiktoken_would_encode_otherwise_is_refused(tmp_path, trained, change, reason):
    document = read_json(trained("cl100k") / "tokenizer.json")
    change(document)
    (tmp_path / "odd.json").write_text(json.dumps(document))
    with pytest.raises(tokmill.DataError, match=reason):
        tokmill.export(tmp_path / "odd.json", format="tiktoken", out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


_WORDPIECE = tokenizers.Tokenizer(tokenizers.models.WordPiece({"[UNK]": 0, "a": 1})).to_str()


def in_transformers(folder):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(folder)


@pytest.mark.parametrize("name", TRAININGS)
def test_transformers_gives_the_same_ids(tmp_path, trained, name):
    size = tokmill.export(trained(name), format="hf", out=tmp_path / "out")["vocab_size"]
    for folder in (trained(name), tmp_path / "out"):
        theirs = in_transformers(folder)
        assert theirs(TEXTS)["input_ids"] == ids_of(trained(name), TEXTS) and len(theirs) == size
        assert theirs.eos_token == ("<|end|>" if name == "o200k" else "<|endoftext|>")


def test_hf_drops_what_would_change_the_ids(tmp_path, trained):
    tokenizer = tokenizers.Tokenizer.from_file(str(trained("cl100k") / "tokenizer.json"))
    tokenizer.enable_truncation(3)
    tokenizer.model.dropout = 0.5
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    config = {"tokenizer_class": "GPT2Tokenizer", "pad_token": "<new>", "model_max_length": 4096}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    (tmp_path / "chat_template.jinja").write_text("{{ messages[0].content }}")
    tokmill.export(tmp_path, format="hf", out=tmp_path / "out")
    theirs = in_transformers(tmp_path / "out")
    assert theirs(TEXTS)["input_ids"] == ids_of(trained("cl100k"), TEXTS)
    assert (len(theirs), theirs.model_max_length, theirs.chat_template) == (901, 4096, "{{ messages[0].content }}")
    assert theirs.pad_token_id == in_transformers(tmp_path).pad_token_id == 900


def test_pretrained_saves_a_hub_tokenizer(tmp_path):
    assert tokmill.pretrained("gpt2", out=tmp_path / "gpt2") == {"vocab_size": 50257}
    assert ids_of(tmp_path / "gpt2", ["Hello, world!"]) == [[15496, 11, 995, 0]]
    assert tokmill.verify(tmp_path / "gpt2")["ok"]
    with pytest.raises(tokmill.DataError, match="is no Hub id"):
        tokmill.pretrained(tmp_path / "gpt2", out=tmp_path / "again")


@pytest.mark.parametrize("pattern", ["cl100k", "o200k"])
def test_an_encoding_of_tiktoken_becomes_a_tokenizer(tmp_path, trained, monkeypatch, pattern):
    """tiktoken's own pattern and special tokens, over ranks made here in the place of its download."""
    tokmill.export(trained(pattern), format="tiktoken", out=tmp_path / "ranks.tiktoken")
    ranks, name = in_tiktoken(tmp_path / "ranks.tiktoken")._mergeable_ranks, f"{pattern}_base"
    ranks[b" camel"] = 5000  # no merge leads to it
    monkeypatch.setattr(openai_public, "load_tiktoken_bpe", lambda *_, **__: ranks)
    encoding = tiktoken.Encoding(**getattr(openai_public, name)())
    monkeypatch.setattr(tiktoken, "get_encoding", {name: encoding}.get)
    tokmill.pretrained(name, out=tmp_path / "saved")
    assert ids_of(tmp_path / "saved", TEXTS) == [encoding.encode(text, allowed_special="all") for text in TEXTS]
    assert load_tokenizer(name).end_id() == encoding.eot_token


def test_a_failed_download_is_one_message(tmp_path, monkeypatch):
    def offline(name):
        raise ConnectionError("no route")

    monkeypatch.setattr(tiktoken, "get_encoding", offline)
    with pytest.raises(tokmill.DataError, match=r"could not fetch it.*no route.*TIKTOKEN_CACHE_DIR"):
        tokmill.pretrained("o200k_base", out=tmp_path / "out")
