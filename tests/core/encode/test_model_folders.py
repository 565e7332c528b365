"""A folder's special tokens and templates are those that `AutoTokenizer` loads."""

import functools
import json
import shutil

import pytest
import tokenizers

import tokmill
from scripts import tokenizer_classes
from tests.support import SENTENCES, read_json, write_jsonl
from tokmill.core.base.ragged import Texts
from tokmill.core.encode.sources import load_tokenizer
from tokmill.core.encode.spelling import bytes_of, decode
from tokmill.core.encode.tokenizer import Tokenizer
from tokmill.posttraining.sft.pairs import encode_after

ROBERTA, XLM = "FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base"
MODELS = [
    *(ROBERTA, XLM, "facebook/bart-large-cnn", "openai-community/gpt2", "google-bert/bert-base-cased"),
    *("google-t5/t5-small", "openai/whisper-tiny", "sentence-transformers/all-mpnet-base-v2"),
    *("distilbert/distilbert-base-uncased", "HuggingFaceTB/SmolLM2-135M-Instruct"),
]
CONFIG, MAP = "tokenizer_config.json", "special_tokens_map.json"
GENERIC = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "<|end|>", "pad_token": "<|pad|>"}
FOLDERS = {
    "a model type's defaults": {"config.json": {"model_type": "roberta"}},
    "a class's defaults": {CONFIG: {"tokenizer_class": "GPT2TokenizerFast"}},
    "a class in the model's config": {"config.json": {"model_type": "gpt2", "tokenizer_class": "RobertaTokenizer"}},
    "a type that overrules the class": {CONFIG: GENERIC, "config.json": {"model_type": "qwen2"}},
    "a default struck out": {CONFIG: {"tokenizer_class": "GPT2Tokenizer", "bos_token": None}},
    "the map wins": {CONFIG: GENERIC, MAP: {"eos_token": {"content": "<|user|>"}, "bos_token": "<s>"}},
    "the map is passed over": {CONFIG: GENERIC | {"added_tokens_decoder": {}}, MAP: {"eos_token": "<|user|>"}},
    "tokens that the config adds": {
        CONFIG: GENERIC
        | {"added_tokens_decoder": {"401": {"content": "mill", "special": False}, "400": {"content": "<tool>"}}}
    },
    "added_tokens.json": {
        CONFIG: GENERIC,
        "added_tokens.json": {"<b>": 401, "<a>": 400},
        MAP: {"additional_special_tokens": ["<b>"]},
    },
    "own names": {CONFIG: GENERIC | {"image_token": "<|user|>", "extra_special_tokens": {"boi_token": "<boi>"}}},
    "extra tokens": {CONFIG: GENERIC | {"additional_special_tokens": ["<x>", "<|user|>"], "padding_side": "left"}},
    "a list of templates": {
        CONFIG: GENERIC | {"chat_template": [{"name": n, "template": n} for n in ("default", "x")]}
    },
    "files of templates": {
        CONFIG: GENERIC | {"chat_template": "config"},
        "chat_template.jinja": "plain",
        "additional_chat_templates/tool_use.jinja": "tools",
        "chat_template.json": {"chat_template": "processor"},
    },
    "only a further template": {
        CONFIG: GENERIC | {"chat_template": "config"},
        "additional_chat_templates/rag.jinja": "rag",
    },
}

loaded = functools.cache(load_tokenizer)


def folder_with(folder, model, files):
    folder.mkdir(exist_ok=True)
    shutil.copy(model / "tokenizer.json", folder)
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        content = json.dumps(content) if isinstance(content, dict) else content
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def ids(tokenizer, texts, **options):
    return [row.tolist() for row in tokenizer.encode(Texts.of(texts), **options).rows()]


def assert_as_in_transformers(ours, named):
    from transformers import AutoTokenizer

    theirs = AutoTokenizer.from_pretrained(named)
    usual = {"eos_token": "<|end|>", "pad_token": "<|pad|>"} if "<|end|>" in ours.vocabulary else {}
    assert ours.named_tokens == usual | theirs.special_tokens_map
    assert {token: ours.special_tokens[token] for token in theirs.all_special_tokens} == dict(
        zip(theirs.all_special_tokens, theirs.all_special_ids, strict=True)
    )
    templates = theirs.chat_template or {}
    assert ours.chat_templates == (templates if isinstance(templates, dict) else {"default": templates})
    assert ours.vocab_size == len(theirs)
    assert ours.config.get("padding_side", "right") == theirs.padding_side
    assert ("token_type_ids" in ours.config.get("model_input_names", ())) == (
        "token_type_ids" in theirs.model_input_names
    )
    text = "the mill " + " ".join(token.content for token in ours.added.values())
    assert ids(ours, [text], specials=True) == [theirs(text, add_special_tokens=False)["input_ids"]]
    return theirs


@pytest.mark.parametrize("name", FOLDERS)
def test_a_folder_and_its_export_load_as_in_transformers(name, small_tokenizer, tmp_path):
    folder = folder_with(tmp_path / "model", small_tokenizer, FOLDERS[name])
    ours = load_tokenizer(str(folder))
    theirs = assert_as_in_transformers(ours, folder)
    tokmill.export(folder, format="hf", out=tmp_path / "out")
    assert set(assert_as_in_transformers(ours, tmp_path / "out").all_special_ids) >= set(theirs.all_special_ids)


@pytest.mark.full
@pytest.mark.parametrize("name", MODELS)
def test_a_real_model_loads_as_in_transformers(name, tmp_path):
    theirs = assert_as_in_transformers(loaded(name), name)
    if name in MODELS[:3]:
        tokmill.export(name, format="hf", out=tmp_path / "out")
        assert set(assert_as_in_transformers(loaded(name), tmp_path / "out").all_special_ids) == set(
            theirs.all_special_ids
        )


@pytest.mark.full
def test_the_table_of_classes_is_that_of_the_pinned_transformers():
    assert read_json(tokenizer_classes.TABLE) == tokenizer_classes.table()


def test_roberta_ends_a_document_with_its_own_eos(tmp_path):
    tokmill.pretrained(ROBERTA, out=tmp_path / "saved")
    assert read_json(tmp_path / "saved/manifest.json")["details"]["commit"] == loaded(ROBERTA).commit
    text = write_jsonl(tmp_path / "text.jsonl", [{"text": "a </s> b"}])
    tokmill.shard(text, tokenizer=tmp_path / "saved", out=tmp_path / "out")
    document = tokmill.Tokens(tmp_path / "out").document(0).tolist()
    assert document.index(2) == len(document) - 1 and len(loaded(ROBERTA).commit) == 40
    alone = Tokenizer("bare", {"tokenizer.json": loaded(ROBERTA).files["tokenizer.json"]}, "bare")
    with pytest.raises(tokmill.SettingsError, match="has no EOS token"):
        alone.end_id()


def test_a_processors_template_serves_where_there_is_no_other(small_tokenizer, tmp_path):
    folder = folder_with(tmp_path, small_tokenizer, {"chat_template.json": {"chat_template": "processor"}})
    assert load_tokenizer(str(folder)).chat_templates == {"default": "processor"}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"chat_template.jinja": b"ab\xff"}, r"chat_template\.jinja.*not (valid )?UTF-8"),
        ({"config.json": "[1]"}, r"config\.json is no JSON object"),
        ({MAP: "{"}, r"special_tokens_map\.json is no JSON object"),
        ({CONFIG: {"added_tokens_decoder": {"x": 1}}}, "is malformed"),
        ({CONFIG: {"additional_special_tokens": [1]}}, "is malformed"),
        ({CONFIG: {"chat_template": [1]}}, "is no text"),
    ],
)
def test_a_damaged_file_is_named(files, message, small_tokenizer, tmp_path):
    with pytest.raises(tokmill.DataError, match=message):
        _ = load_tokenizer(str(folder_with(tmp_path, small_tokenizer, files))).chat_templates


def test_the_identity_changes_with_every_file_that_adds_a_token(small_tokenizer, tmp_path):
    plain = load_tokenizer(str(folder_with(tmp_path, small_tokenizer, {})))
    more = load_tokenizer(str(folder_with(tmp_path, small_tokenizer, {"added_tokens.json": {"mill": 400}})))
    assert plain.sha256 == more.sha256 == plain.fingerprint != more.fingerprint == more.identity["fingerprint"]


def trained(model, trainer, normalizer=None, pre_tokenizer=None, decoder=None):
    """On text with many a `</s>`, so that the model itself can spell it."""
    tokenizer = tokenizers.Tokenizer(model)
    tokenizer.normalizer, tokenizer.pre_tokenizer, tokenizer.decoder = normalizer, pre_tokenizer, decoder
    texts = [*SENTENCES, "Colour: blue sky", "< / s >", *["a </s> b", "x</s>"] * 9]
    tokenizer.train_from_iterator(texts, trainer)
    return Tokenizer("trained", {"tokenizer.json": tokenizer.to_str().encode()}, "trained")


@functools.cache
def of_kind(kind):
    models, trainers, pre, normal = (
        getattr(tokenizers, name) for name in ("models", "trainers", "pre_tokenizers", "normalizers")
    )
    usual = {"vocab_size": 200, "special_tokens": ["<unk>", "</s>"], "show_progress": False}
    bpe, marked = (models.BPE(unk_token="<unk>"), trainers.BpeTrainer(**usual)), tokenizers.decoders.Metaspace()
    if kind == "unigram":
        steps = pre.Sequence([pre.WhitespaceSplit(), pre.Metaspace()])
        return trained(models.Unigram(), trainers.UnigramTrainer(unk_token="<unk>", **usual), None, steps, marked)
    if kind == "metaspace":
        return trained(*bpe, None, pre.Metaspace(prepend_scheme="first"), marked)
    if kind == "prepend":
        unmarked = tokenizers.decoders.Replace("▁", " ")
        return trained(*bpe, normal.Sequence([normal.Prepend("▁"), normal.Replace(" ", "▁")]), None, unmarked)
    if kind == "prefix space":
        trainer = trainers.BpeTrainer(**usual | {"vocab_size": 350}, initial_alphabet=pre.ByteLevel.alphabet())
        return trained(models.BPE(), trainer, None, pre.ByteLevel(), tokenizers.decoders.ByteLevel())
    if kind == "wordpiece":
        words = models.WordPiece(unk_token="<unk>"), trainers.WordPieceTrainer(**usual)
        return trained(*words, None, pre.WhitespaceSplit(), tokenizers.decoders.WordPiece())
    return loaded(kind)


SPACED = ["unigram", "metaspace", "prepend", "prefix space", pytest.param(XLM, marks=pytest.mark.full)]


@pytest.mark.parametrize("kind", [*SPACED, "wordpiece"])
def test_a_special_tokens_text_stays_text_in_every_model(kind):
    tokenizer = of_kind(kind)
    (plain, ordinary), control = ids(tokenizer, ["a </s> b", "the mill"]), tokenizer.special_tokens["</s>"]
    assert control not in plain and decode(tokenizer, plain).strip() == "a </s> b"
    parsed, same = ids(tokenizer, ["a </s> b", "the mill"], specials=True)
    assert control in parsed and same == ordinary


@pytest.mark.parametrize("kind", SPACED)
def test_no_space_is_invented_or_lost_between_prompt_and_response(kind):
    tokenizer = of_kind(kind)
    pairs = [("Colour:", "blue sky"), ("Colour:", " blue"), ("Colour: ", "blue"), ("", "blue"), ("Colour", ":")]
    prompts, responses = map(Texts.of, zip(*pairs, strict=True))
    before, after = tokenizer.encode(prompts), encode_after(tokenizer, prompts, responses, specials=False)
    decoded = [decode(tokenizer, [*one, *two]) for one, two in zip(before.rows(), after.rows(), strict=True)]
    assert [text.removeprefix(" ") for text in decoded] == ["".join(pair) for pair in pairs]
    assert after.row(3).tolist() == ids(tokenizer, ["blue"])[0]


def test_sft_invents_no_space(tmp_path):
    (tmp_path / "tokenizer.json").write_bytes(of_kind("unigram").files["tokenizer.json"])
    rows = write_jsonl(tmp_path / "in/train.jsonl", [{"prompt": "Colour:", "response": "blue"}])
    tokmill.sft(rows, tokenizer=tmp_path, end_token="</s>", out=tmp_path / "out")
    assert tokmill.show(tmp_path / "out")["text"] == "Colour:blue</s>"


def test_an_added_token_is_spelled_and_decoded_as_it_is(small_tokenizer, tmp_path):
    tokenizer = load_tokenizer(str(folder_with(tmp_path, small_tokenizer, {"added_tokens.json": {"góra": 400}})))
    (row,) = ids(tokenizer, ["ta góra żółta"])
    assert 400 in row and bytes_of(tokenizer)(400) == "góra".encode() and decode(tokenizer, row) == "ta góra żółta"
