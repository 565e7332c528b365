"""The commands that several benchmarks time."""

from benchmarks.harness import measure, own_packages, peer, tokmill

TOKENIZERS_1, SENTENCEPIECE = ("tokenizers==1.0.1",), ("sentencepiece==0.2.3",)
_ROLES = ["<|pad|>", "<|context|>", "<|user|>", "<|assistant|>", "<|end|>"]


def toolcall_tokenizer(bench):
    out = bench.work / "toolcalls"
    if not out.exists():
        settings = ["--vocab-size", "24000", "--text", "{prompt}{response}<|end|>", "--special-text", "count"]
        measure(tokmill("train", bench.corpora / "sft", "--out", out, *settings, "--special", *_ROLES))
    return out


def sentencepiece(bench):
    """Return the model that SentencePiece learns from the Polish corpus, and how long that took."""
    command = peer("train_sentencepiece", bench.corpora / "polish", model := bench.work / "sentencepiece.model")
    return model, bench.time("train: SentencePiece", command, slow=True, env=own_packages(SENTENCEPIECE))


def tokenizers(bench):
    """Return the tokenizer that `tokenizers` learns from the Polish corpus, and how long that took."""
    command = peer("train_tokenizers", bench.corpora / "polish", path := bench.work / "tokenizers.json")
    return path, bench.time("train: tokenizers", command, slow=True)


def train(bench, input):
    return tokmill("train", input, "--out", bench.work / "trained", "--holdout", "0")


def sft(bench, input):
    return tokmill("sft", input, "--tokenizer", toolcall_tokenizer(bench), "--out", bench.work / "sft")


def planes(bench, input):
    return tokmill("planes", input, "--out", bench.work / "planes")


def shard(bench, input, *flags):
    out = bench.work / "sharded"
    return tokmill(
        "shard", input, "--tokenizer", bench.polish_tokenizer(), "--out", out, "--format", "datatrove", *flags
    )


def compare(bench, input):
    return tokmill("compare", input, "--tokenizer", bench.polish_tokenizer(), "--baseline", bench.polish_tokenizer())


# Each job's command, and its corpus.
MAIN = {"train": (train, "polish"), "sft": (sft, "sft"), "planes": (planes, "greek"), "shard": (shard, "polish")}


def timed(bench, name):
    command, corpus = MAIN[name]
    return bench.time(f"{name}: tokmill", command(bench, bench.corpora / corpus))


def tenfold(bench, corpus, *kind):
    folder = bench.work / "-".join(["tenfold", corpus, *kind])
    if not folder.exists():
        measure(peer("tenfold", bench.corpora / corpus, folder, *kind))
    return folder
