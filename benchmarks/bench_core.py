"""train, sft and planes beside their peers."""

import statistics

from benchmarks import jobs
from benchmarks.harness import measure, peer

_GREEK = "greek/corpus.jsonl.zst"


def run(bench):
    ours = jobs.timed(bench, "train")
    for name, target in (("tokenizers", 15), ("gigatoken", 4), ("rustbpe", 1)):
        theirs = bench.time(f"train: {name}", peer(f"train_{name}", bench.corpora / "polish"), slow=name != "gigatoken")
        bench.report(f"train: times faster than {name}", theirs.seconds / ours.seconds, at_least=target)

    ours = jobs.timed(bench, "sft")
    loop = peer("sft_encode_loop", bench.corpora / "sft", jobs.toolcall_tokenizer(bench))
    theirs = bench.time("sft: encode loop", loop, slow=True)
    bench.report("sft: times faster than the encode loop", theirs.seconds / ours.seconds, at_least=18)

    # The disk's speed drifts, so each run is set against the one beside it.
    ours, theirs = jobs.planes(bench, bench.corpora / "greek"), peer("planes_parse_only", bench.corpora / _GREEK)
    jobs.timed(bench, "planes")
    bench.time("planes: parse-only loop", theirs)
    share = statistics.median(measure(ours).seconds / measure(theirs).seconds for _ in range(bench.repeats))
    bench.report("planes: share of the parse-only loop's time, as a median", share, at_most=0.75)

    for name in ("train", "sft", "planes"):
        bench.report(f"{name}: peak MB", jobs.timed(bench, name).megabytes, at_most=700)
