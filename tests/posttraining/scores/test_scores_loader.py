import functools
import pickle
import re
import sys

import numpy as np
import pytest

import tokmill
from tests.posttraining.scores.scored import BERT, ROBERTA, SAMPLES
from tests.support import ROOT, run
from tokmill import DataError, SettingsError

ITEMS = [
    ({"input_ids": [7, 8, 9], "token_type_ids": [0, 1, 1]}, [0.5]),
    ({"input_ids": [7], "token_type_ids": [1]}, [1]),
]


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    @functools.cache
    def made_with(tokenizer):
        out = tmp_path_factory.mktemp("scored")
        tokmill.scores(SAMPLES, tokenizer=tokenizer, out=out)
        return out

    return made_with


def test_the_numpy_path_works_where_torch_cannot_be_imported(scored, small_tokenizer, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    made = (
        tokmill.SummaryScores(scored(small_tokenizer), "test"),
        tokmill.ScoreCollator(small_tokenizer, return_tensors="np"),
    )
    dataset, collator = pickle.loads(pickle.dumps(made))
    batch = collator(list(dataset))
    assert np.array_equal(batch["input_ids"], np.load(scored(small_tokenizer) / "test-ids.npy"))
    assert batch["attention_mask"].sum(1).tolist() == [len(features["input_ids"]) for features, _ in dataset]
    assert (batch["labels"].dtype, batch["labels"].shape) == (np.float32, (12, 4))
    with pytest.raises(SettingsError, match="needs torch"):
        tokmill.ScoreCollator(small_tokenizer)(ITEMS)


def test_eos_pads_where_there_is_no_pad_token():
    batch = tokmill.ScoreCollator("gpt2", pad_to_multiple_of=4, drop_token_type=True, return_tensors="np")(ITEMS)
    assert {name: values.tolist() for name, values in batch.items()} == {
        "input_ids": [[7, 8, 9, 50256], [7, 50256, 50256, 50256]],
        "attention_mask": [[1, 1, 1, 0], [1, 0, 0, 0]],
        "labels": [[0.5], [1]],
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"padding": "yes"}, "padding must be"),
        ({"return_tensors": "tf"}, "return_tensors must be"),
        ({"padding": False}, "rows of 1 to 3 tokens make no batch"),
        ({"padding": "max_length", "max_length": 2}, "a larger max_length"),
        ({"tokenizer": 5}, "tokenizer must be a path"),
    ],
)
def test_the_collator_names_what_it_cannot_do(small_tokenizer, options, message):
    with pytest.raises(SettingsError, match=message):
        tokmill.ScoreCollator(**{"tokenizer": small_tokenizer, "return_tensors": "np"} | options)(ITEMS)


def test_the_dataset_refuses_a_missing_split_and_another_jobs_folder(scored, small_tokenizer):
    with pytest.raises(DataError, match="has no split 'train'; the choices are validation, test"):
        tokmill.SummaryScores(scored(small_tokenizer), "train")
    with pytest.raises(DataError, match="give one of `tokmill scores`"):
        tokmill.SummaryScores(small_tokenizer, "test")


@pytest.mark.full
@pytest.mark.parametrize(("name", "side"), [(BERT, "right"), (ROBERTA, "left")])
def test_the_collator_pads_as_transformers_does(scored, name, side):
    from transformers import AutoTokenizer

    auto, items = (
        AutoTokenizer.from_pretrained(name, padding_side=side),
        list(tokmill.SummaryScores(scored(name), "test")),
    )
    for options in (
        {"padding": True, "max_length": 8},
        {"padding": "longest", "pad_to_multiple_of": 32},
        {"padding": "max_length"},
        {"padding": "max_length", "max_length": 301, "pad_to_multiple_of": 8},
    ):
        wanted = auto.pad([features for features, _ in items], **options)
        for tokenizer in (auto, name) if side == "right" else (auto,):
            batch = tokmill.ScoreCollator(tokenizer, **options)(items)
            assert batch.pop("labels").tolist() == [labels.tolist() for _, labels in items]
            assert {key: values.tolist() for key, values in batch.items()} == dict(wanted)


@pytest.mark.full
def test_a_data_loader_with_two_workers_gives_every_item(scored):
    import torch

    dataset = tokmill.SummaryScores(scored(BERT), "validation")
    batches = list(torch.utils.data.DataLoader(dataset, 5, collate_fn=tokmill.ScoreCollator(BERT), num_workers=2))
    assert {batch["labels"].dtype for batch in batches} == {torch.float32}
    assert torch.cat([batch["labels"] for batch in batches]).tolist() == dataset.labels.tolist()
    for name in ("input_ids", "token_type_ids"):
        rows = [
            row[mask == 1] for batch in batches for row, mask in zip(batch[name], batch["attention_mask"], strict=True)
        ]
        assert [row.tolist() for row in rows] == [features[name] for features, _ in dataset]


@pytest.mark.full
def test_the_example_sees_its_loss_fall(scored, small_tokenizer):
    script = ROOT / "examples/train_summary_regressor.py"
    done = run(
        sys.executable, script, scored(small_tokenizer), small_tokenizer, env={"OMP_NUM_THREADS": "1"}, check=True
    )
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", done.stdout)]
    assert len(losses) == 30 and losses[-1] < 0.7 * losses[0]
