"""The manual's training loops, with real models of `transformers`."""

import re
from itertools import pairwise

import pytest

import tokmill
from tests.support import ROOT, SENTENCES, write_jsonl

pytestmark = pytest.mark.full


@pytest.fixture
def home(tmp_path, small_tokenizer, monkeypatch):
    """A folder with the outputs that the manual's snippets name."""
    monkeypatch.chdir(tmp_path)
    pieces = [text[at : at + 30] for text in SENTENCES for at in range(20)]
    pairs = write_jsonl(tmp_path / "pairs.jsonl", [{"prompt": text[:9], "response": text[9:]} for text in pieces])
    tokmill.sft(pairs, tokenizer=small_tokenizer, pack=True, context=127, out="chat")
    tokmill.shard(ROOT / "data/samples/text", tokenizer=small_tokenizer, out="shards")
    return tmp_path


def tiny_model(kind="llama"):
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    more = {} if kind in ("gpt2", "bloom") else {"num_key_value_heads": 2, "intermediate_size": 32}
    config = AutoConfig.for_model(kind, vocab_size=tokmill.Supervised("chat").vocab_size, **sizes, **more)
    return AutoModelForCausalLM.from_config(config).eval()


def largest_gap(model, batch, logits):
    """Between a record's logits in its row, and those that it has alone."""
    gaps = []
    for ids, positions, together in zip(batch["input_ids"], batch["position_ids"], logits, strict=True):
        starts = (positions == 0).nonzero().flatten().tolist()[:4]
        assert len(starts) > 2
        for start, end in pairwise(starts):
            gaps.append((together[start:end] - model(ids[None, start:end]).logits[0]).abs().max().item())
    return max(gaps)


def snippets(page, word):
    found = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.DOTALL)
    return [snippet for snippet in found if word in snippet]


@pytest.mark.parametrize("kind", ["llama", "qwen3", "gpt2", "bloom"])
@pytest.mark.parametrize("page", ["shards.md", "supervised.md"])
def test_in_the_manuals_loop_a_record_has_the_logits_that_it_has_alone(home, page, kind):
    import torch

    names = {"tokmill": tokmill, "torch": torch, "model": (model := tiny_model(kind)), "epoch": 0, "rank": 1, "step": 0}
    [snippet] = snippets(page, ".loss")
    with torch.no_grad():
        exec(snippet, names)
        gap = largest_gap(model, names["batch"], model(**names["batch"]).logits)
    assert names["loss"].isfinite() and (gap < 1e-4) == (kind != "bloom")


def test_trainer_keeps_records_apart(home):
    from transformers import Trainer, TrainingArguments

    data, model = tokmill.Supervised("chat"), tiny_model()
    arguments = TrainingArguments(home / "run", max_steps=1, per_device_train_batch_size=2, use_cpu=True, report_to=[])
    trainer = Trainer(model, arguments, train_dataset=data, data_collator=data.collator("pt"))
    assert trainer.train().training_loss > 0
    batch = next(iter(trainer.get_train_dataloader()))
    model.eval().config.use_cache = True
    assert largest_gap(model, batch, model(**batch).logits) < 1e-4


def test_the_manuals_loader_of_scores_runs(home, capsys):
    tokmill.scores(ROOT / "data/samples/summaries", tokenizer="gpt2", out="scored")
    [snippet] = snippets("scores.md", "DataLoader")
    exec(snippet, {})
    assert capsys.readouterr().out.endswith("torch.Size([8, 4])\n")
