import functools
import pickle

import pytest
import tokenizers
from hypothesis import given
from hypothesis import strategies as st

from tests.posttraining.scores.scored import BERT, ROBERTA
from tests.support import multi_script
from tokmill.core.encode.sources import load_tokenizer
from tokmill.core.encode.tokenizer import CONFIG, MODEL, Tokenizer
from tokmill.posttraining.scores import pairs
from tokmill.posttraining.scores.pairs import PairEncoder, padding_id

texts = multi_script | st.lists(st.sampled_from(["mill ", "a", " ", "[SEP]", "</s>", "<mask>", "<|end|>"])).map("".join)


@functools.cache
def loaded(name, side="right"):
    """Ours, and a `tokenizers` one of its own to truncate with."""
    ours = load_tokenizer(name)
    if side == "left":
        ours = Tokenizer(name, ours.files | {CONFIG: b'{"truncation_side": "left"}'}, name)
    return ours, tokenizers.Tokenizer.from_buffer(ours.files[MODEL])


def plain_pair(reference, first, second, max_length, truncation, side):
    reference.no_truncation()
    whole = reference.encode(first, second)
    room = max_length - reference.num_special_tokens_to_add(True)
    fits = whole.sequence_ids.count(1) < room
    reference.enable_truncation(max_length, strategy=truncation if fits else "longest_first", direction=side)
    cut = reference.encode(first, second)
    return cut.ids, cut.type_ids, *(cut.sequence_ids.count(at) < whole.sequence_ids.count(at) for at in (0, 1))


@pytest.mark.parametrize(("name", "side"), [(BERT, "right"), (ROBERTA, "right"), (None, "right"), (None, "left")])
@given(
    rows=st.lists(st.tuples(texts, texts), max_size=4),
    max_length=st.integers(6, 40),
    truncation=st.sampled_from(["only_first", "longest_first"]),
)
def test_pairs_equal_those_of_tokenizers(small_tokenizer, name, side, rows, max_length, truncation):
    ours, reference = loaded(name or str(small_tokenizer), side)
    rows += [(second, first) for first, second in rows]
    found = PairEncoder(ours, max_length, truncation).encode([row[0] for row in rows], [row[1] for row in rows])
    ids, types = ([row.tolist() for row in part.rows()] for part in (found.ids, found.types))
    assert list(zip(ids, types, found.first_cut, found.second_cut, strict=True)) == [
        plain_pair(reference, *row, max_length, truncation, side) for row in rows
    ]


def test_a_text_is_encoded_once_while_it_is_remembered(small_tokenizer, monkeypatch):
    tokenizer, met = load_tokenizer(str(small_tokenizer)), []
    assert tokenizer.is_fast
    encode = tokenizer.encode
    monkeypatch.setattr(tokenizer, "encode", lambda texts, **how: met.extend(texts.tolist()) or encode(texts, **how))
    encoder = PairEncoder(tokenizer, 20, "only_first")
    first = encoder.encode(["mill", "mill"], ["a", "b"])
    encoder.encode(["mill"], ["c"])
    assert met == ["mill", "a", "b", "c"]
    monkeypatch.setattr(pairs, "_REMEMBERED_TEXTS", 3)
    for each in (encoder, pickle.loads(pickle.dumps(encoder))):
        assert each.encode(["mill", "mill"], ["a", "b"]).ids.values.tolist() == first.ids.values.tolist()
    assert met[4:] == ["mill", "a", "b"]


@pytest.mark.parametrize(("name", "pad", "has_types"), [(BERT, 0, True), (ROBERTA, 1, False), ("gpt2", 50256, False)])
def test_what_only_the_code_of_transformers_states(name, pad, has_types):
    tokenizer, _ = loaded(name)
    assert (padding_id(tokenizer), PairEncoder(tokenizer, 9, "only_first").has_types) == (pad, has_types)
