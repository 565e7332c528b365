"""train, sft and planes beside their peers."""

import json
import statistics

from benchmarks import jobs
from benchmarks.harness import measure, own_packages, peer

_GREEK = "greek/corpus.jsonl.zst"


def run(bench):
    _train(bench)
    _sft(bench)
    _planes(bench)
    for name in ("train", "sft", "planes"):
        bench.report(f"{name}: peak MB", jobs.timed(bench, name).megabytes, at_most=700)


def _train(bench):
    ours, polish = jobs.timed(bench, "train"), bench.corpora / "polish"
    learned, tokenizers = jobs.tokenizers(bench)
    for name, theirs, target in (
        ("tokenizers", tokenizers, 15),
        ("gigatoken", bench.time("train: gigatoken", peer("train_gigatoken", polish)), 4),
        ("rustbpe", bench.time("train: rustbpe", peer("train_rustbpe", polish), slow=True), 1),
        ("SentencePiece", jobs.sentencepiece(bench)[1], 2),
    ):
        bench.report(f"train: times faster than {name}", theirs.seconds / ours.seconds, at_least=target)
    same = _merges(bench.polish_tokenizer() / "tokenizer.json") == _merges(learned)
    bench.report("train: the same merges as tokenizers (1 is yes)", same, at_least=1)


def _merges(path):
    return json.loads(path.read_bytes())["model"]["merges"]


def _sft(bench):
    ours, given = jobs.timed(bench, "sft"), (bench.corpora / "sft", jobs.toolcall_tokenizer(bench))
    theirs = bench.time("sft: encode loop", peer("sft_encode_loop", *given), slow=True)
    bench.report("sft: times faster than the encode loop", theirs.seconds / ours.seconds, at_least=18)
    bare = bench.time("sft: tokenizers 1.0", peer("sft_encode_batch", *given), env=own_packages(jobs.TOKENIZERS_1))
    bench.report("sft: times as long as the bare encode_batch of tokenizers 1.0", ours.seconds / bare.seconds)


def _planes(bench):
    # The disk's speed drifts, so each run is set against the one beside it.
    ours, theirs = jobs.planes(bench, bench.corpora / "greek"), peer("planes_parse_only", bench.corpora / _GREEK)
    pairs = [(measure(ours), measure(theirs)) for _ in range(1 + bench.repeats)][1:]
    bench.note("planes: tokmill", [job for job, _ in pairs])
    bench.note("planes: parse-only loop", [loop for _, loop in pairs])
    share = statistics.median(job.seconds / loop.seconds for job, loop in pairs)
    bench.report("planes: share of the parse-only loop's time, as a median", share, at_most=0.75)
