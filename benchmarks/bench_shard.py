"""shard beside datatrove, `tokenizers` 1.0 and SentencePiece, and beside gigatoken, which writes nothing."""

import filecmp

from benchmarks import jobs
from benchmarks.harness import measure, own_packages, peer, tokmill


def run(bench):
    corpus, tokenizer = bench.corpora / "polish", bench.polish_tokenizer() / "tokenizer.json"
    ours = jobs.timed(bench, "shard")
    bench.report("shard: peak MB", ours.megabytes, at_most=700)
    bare = bench.time("shard: gigatoken encode_files", peer("shard_gigatoken", corpus, tokenizer))
    bench.report("shard: times as long as gigatoken's bare encode_files", ours.seconds / bare.seconds, at_most=1.25)
    measure(jobs.shard(bench, corpus))  # another part may have timed it, and then written over its output

    datatrove = peer("shard_datatrove", corpus, tokenizer, bench.work / "datatrove")
    theirs = bench.time("shard: datatrove", datatrove, slow=True)
    bench.report("shard: times faster than datatrove", theirs.seconds / ours.seconds, at_least=20)
    _report_same(bench, "datatrove", *(bench.work / "datatrove").glob("*.ds"))

    ids = bench.work / "ids"
    batches = peer("shard_tokenizers", corpus, tokenizer, ids)
    theirs = bench.time("shard: tokenizers 1.0", batches, env=own_packages(jobs.TOKENIZERS_1))
    bench.report("shard: times faster than tokenizers 1.0", theirs.seconds / ours.seconds)
    _report_same(bench, "tokenizers 1.0", ids)

    # SentencePiece takes only a model of its own, so both use that.
    (model, _), env = jobs.sentencepiece(bench), own_packages(jobs.SENTENCEPIECE)
    measure(peer("sentencepiece_as_json", model, converted := bench.work / "sentencepiece.json"), env)
    flags = ("--end-token", "</s>", "--format", "datatrove", "--out", bench.work / "sharded")
    ours = bench.time(
        "shard: tokmill, SentencePiece's model", tokmill("shard", corpus, "--tokenizer", converted, *flags)
    )
    theirs = bench.time("shard: SentencePiece", peer("shard_sentencepiece", corpus, model, ids), slow=True, env=env)
    bench.report("shard: times faster than SentencePiece", theirs.seconds / ours.seconds, at_least=2)
    _report_same(bench, "SentencePiece", ids)


def _report_same(bench, name, theirs):
    (ours,) = (bench.work / "sharded").glob("*.ds")
    bench.report(f"shard: the same tokens as {name} (1 is yes)", filecmp.cmp(ours, theirs, shallow=False), at_least=1)
