"""train, sft and planes beside their peers."""

from benchmarks import jobs
from benchmarks.harness import peer


def run(bench):
    ours = jobs.timed(bench, "train")
    for name, target in (("tokenizers", 10), ("gigatoken", 2), ("rustbpe", 1)):
        theirs = bench.time(f"train: {name}", peer(f"train_{name}", bench.corpora / "polish"), slow=name != "gigatoken")
        bench.report(f"train: times faster than {name}", theirs.seconds / ours.seconds, at_least=target)

    ours = jobs.timed(bench, "sft")
    loop = peer("sft_encode_loop", bench.corpora / "sft", jobs.toolcall_tokenizer(bench))
    theirs = bench.time("sft: encode loop", loop, slow=True)
    bench.report("sft: times faster than the encode loop", theirs.seconds / ours.seconds, at_least=10)

    ours = jobs.timed(bench, "planes")
    theirs = bench.time("planes: parse-only loop", peer("planes_parse_only", bench.corpora / "greek/corpus.jsonl.zst"))
    bench.report("planes: share of the parse-only loop's time", ours.seconds / theirs.seconds, at_most=0.75)

    for name in ("train", "sft", "planes"):
        bench.report(f"{name}: peak MB", jobs.timed(bench, name).megabytes, at_most=700)
