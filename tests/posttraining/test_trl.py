"""Real TRL is the judge: each trainer takes a few steps on converted data, with a tiny, randomly initialised model."""

import math

import pytest

import tokmill
from tests.posttraining.post_training import ASK, GOOD, POOR, SHAREGPT, TOOLS, WITH_TOOLS, user
from tests.support import ROOT, write_jsonl

pytestmark = pytest.mark.full

SAMPLE = ROOT / "data/samples/preferences"
TEMPLATE = (
    "{% for tool in tools or [] %}<|context|>{{ tool.function.name }}<|end|>{% endfor %}"
    "{% for message in messages %}{{ '<|assistant|>' if message.role == 'assistant' else '<|user|>' }}"
    "{{ message.content }}{% for call in message.tool_calls %}{{ call.function | tojson }}{% endfor %}<|end|>"
    "{% endfor %}{{ '<|assistant|>' if add_generation_prompt }}"
)
CALLING = {"input": {"messages": WITH_TOOLS[:-1], "tools": TOOLS}, "preferred_output": [GOOD], "loser": [POOR]}
ASKING = {"input": {"messages": [ASK]}, "preferred_output": [GOOD], "loser": [POOR]}


@pytest.fixture
def trained(small_tokenizer, tmp_path, monkeypatch):
    import datasets
    import torch
    import transformers
    import trl

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)  # it would report each load
    torch.set_num_threads(1)
    torch.manual_seed(0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(small_tokenizer, eos_token="<|end|>", pad_token="<|pad|>")
    tokenizer.chat_template = TEMPLATE
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=len(tokenizer), **sizes))
    tokenizer.save_pretrained(tmp_path / "tokenizer")
    model.save_pretrained(tmp_path / "model")  # DPO and KTO load their reference model from there

    def step(method, folder, files=None, **options):
        parts = {}
        if method == "GRPO":
            options = {"num_generations": 2, "max_completion_length": 4}
            parts = {"reward_funcs": lambda completions, **_: [float(at % 2) for at in range(len(completions))]}
        settings = getattr(trl, f"{method}Config")(
            str(tmp_path / "run"),
            max_steps=3,
            per_device_train_batch_size=2,
            learning_rate=0.01,
            use_cpu=True,
            bf16=False,
            gradient_checkpointing=False,
            report_to=[],
            save_strategy="no",
            disable_tqdm=True,
            **options,
        )
        trainer = getattr(trl, f"{method}Trainer")(
            str(tmp_path / "model"),
            args=settings,
            train_dataset=datasets.load_dataset(str(folder), data_files=files, split="train"),
            processing_class=tokenizer,
            **parts,
        )
        done = trainer.train()
        assert done.global_step == 3 and math.isfinite(done.training_loss)
        assert not torch.equal(trainer.model.lm_head.weight, model.lm_head.weight)
        return trainer

    return step


@pytest.mark.parametrize("method", ["SFT", "DPO", "GRPO", "KTO"])
@pytest.mark.parametrize("rows", [None, [CALLING, ASKING]], ids=["text", "tool calls"])
def test_each_trainer_trains_on_converted_data(trained, tmp_path, method, rows):
    dataset = write_jsonl(tmp_path / "rows.jsonl", rows) if rows else SAMPLE
    tokmill.convert(dataset, to=method.lower(), out=tmp_path / "out")
    assert tokmill.inspect(tmp_path / "out")["compatibility"][method]["ready"]
    trained(method, tmp_path / "out")


def test_sft_sees_the_roles_and_the_tool_call(trained, tmp_path):
    call = {"from": "function_call", "value": '{"name": "weigh", "arguments": {"sacks": 3}}'}
    rows = [{"conversations": [SHAREGPT[0], call, {"from": "observation", "value": "9"}, SHAREGPT[1]], "tools": TOOLS}]
    tokmill.convert(write_jsonl(tmp_path / "rows.jsonl", rows), to="sft", out=tmp_path / "out")
    trainer = trained("SFT", tmp_path / "out")
    assert trainer.processing_class.decode(trainer.train_dataset[0]["input_ids"]) == (
        f"<|context|>weigh<|end|><|user|>Who grinds?<|end|><|assistant|>{call['value']}<|end|>"
        "<|user|>9<|end|><|assistant|>The miller.<|end|>"
    )


@pytest.mark.parametrize(
    ("method", "rows"),
    [
        ("KTO", [{"chosen": [ASK, GOOD], "rejected": [ASK, POOR]}]),
        ("KTO", [{"prompt": "Why?", "completion": "So.", "label": label} for label in (0, 1)]),
        ("DPO", [{"chosen": "A mill grinds grain.", "rejected": "A mill grinds water."}]),
    ],
)
def test_what_is_ready_needs_no_conversion(trained, tmp_path, method, rows):
    assert tokmill.inspect(write_jsonl(tmp_path / "in/train.jsonl", rows))["compatibility"][method]["ready"]
    trained(method, tmp_path / "in")


@pytest.mark.parametrize("job", ["convert", "sft"])
def test_sft_learns_only_the_turns_that_the_data_asks_for(trained, tmp_path, job):
    retried = {"messages": [ASK, POOR | {"train": False}, user("Again."), GOOD], "chat_template_kwargs": {"a": 1}}
    write_jsonl(tmp_path / "in/a.jsonl", [retried])
    write_jsonl(tmp_path / "in/b.jsonl", [{"instruction": "Who grinds?", "output": "The miller."}])
    if job == "convert":
        tokmill.convert(tmp_path / "in", to="sft", out=tmp_path / "out")
    else:
        tokmill.sft(tmp_path / "in", tokenizer=tmp_path / "tokenizer", format="parquet", out=tmp_path / "out")
    trainer = trained("SFT", tmp_path / "out", "train.parquet")
    labels = trainer.data_collator(list(trainer.train_dataset))["labels"]
    assert [trainer.processing_class.decode(row[row != -100]) for row in labels] == [
        "Grain.<|end|>",
        "The miller.<|end|>",
    ]


@pytest.mark.parametrize(("method", "conversational"), [("DPO", False), ("DPO", True), ("KTO", True)])
def test_the_lengths_that_convert_measures_are_trls(trained, tmp_path, method, conversational):
    settings = {"to": method.lower(), "conversational": conversational, "tokenizer": tmp_path / "tokenizer"}
    metrics = tokmill.convert(SAMPLE, split="train", out=tmp_path / "out", **settings)
    shuffled = trained(method, tmp_path / "out").train_dataset
    rows = sorted(shuffled, key=lambda row: (row["prompt_ids"], not row.get("label")))
    names = ("chosen_ids", "rejected_ids") if method == "DPO" else ("completion_ids",)
    lengths = [len(row["prompt_ids"]) + len(row[name]) for row in rows for name in names]
    pairs = list(zip(lengths[::2], lengths[1::2], strict=True))
    assert metrics["pairs"]["chosen_longer"] == sum(chosen > rejected for chosen, rejected in pairs) > 0
    limit = sorted(map(max, pairs))[8]
    for most in (limit - 1, limit):
        limited = tokmill.convert(SAMPLE, split="train", out=tmp_path / "out", max_length=most, **settings)
        assert limited["records"]["kept"] == sum(max(pair) <= most for pair in pairs)
