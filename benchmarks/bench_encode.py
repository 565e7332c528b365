"""shard on the fast path and off it, for each kind of tokenizer; and the memory that one long record takes."""

import filecmp
import json

from benchmarks.harness import measure, peer, tokmill

# Each kind's end token, and a part of the corpus that `tokenizers` is through with in about 20 s.
_KINDS = {"llama2": ("</s>", "."), "mistral": ("</s>", "."), "empty-normaliser": ("<|endoftext|>", "law")}
_RECORD_MB = 10


def run(bench):
    corpus, made = bench.corpora / "polish", bench.work / "kinds"
    measure(peer("encode_tokenizers", corpus, bench.polish_tokenizer(), made))
    for kind, (end, part) in _KINDS.items():
        shard = tokmill("shard", corpus / part, "--tokenizer", made / f"{kind}.json", "--end-token", end)
        shard += ["--format", "datatrove", "--out"]
        fast = bench.time(f"encode, {kind}: fast path", [*shard, made / "fast"])
        slow = bench.time(
            f"encode, {kind}: tokenizers", [*shard, made / "slow"], slow=True, env={"TOKMILL_NO_FAST_PATH": "1"}
        )
        bench.report(f"encode, {kind}: times faster than tokenizers", slow.seconds / fast.seconds, at_least=4)
        (ours,), (theirs,) = ((made / name).glob("*.ds") for name in ("fast", "slow"))
        same = filecmp.cmp(ours, theirs, shallow=False)
        bench.report(f"encode, {kind}: the same tokens (1 is yes)", int(same), at_least=1)
    _long_record(bench)


def _long_record(bench):
    bert, sentence = bench.work / "bert", "The mill by the river turns 25 sacks of grain into flour. "
    measure(tokmill("pretrained", "google-bert/bert-base-cased", "--out", bert))
    flags = {
        "compare": ["--baseline", bert],
        "scores": ["--context-column", "text", "--summary-column", "tldr", "--out", bench.work / "long-scores"],
    }
    for job, more in flags.items():
        peaks = []
        for name, repeats in (("short", 1), ("long", _RECORD_MB * 10**6 // len(sentence))):
            record = bench.work / f"{name}.jsonl"
            record.write_text(json.dumps({"text": sentence * repeats, "tldr": "Flour.", "overall": 5}) + "\n")
            command = tokmill(job, record, "--tokenizer", bert, *more)
            peaks.append(bench.time(f"{job}, BERT: one {name} record", command, slow=True).megabytes)
        bench.report(f"{job}, BERT: peak MB for each MB of one record", (peaks[1] - peaks[0]) / _RECORD_MB, at_most=30)
