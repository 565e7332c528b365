"""shard beside datatrove's DocumentTokenizer, and beside gigatoken encoding the same files and writing nothing."""

import filecmp

from benchmarks import jobs
from benchmarks.harness import peer


def run(bench):
    corpus, tokenizer = bench.corpora / "polish", bench.polish_tokenizer() / "tokenizer.json"
    ours = jobs.timed(bench, "shard")
    bare = bench.time("shard: gigatoken encode_files", peer("shard_gigatoken", corpus, tokenizer))
    datatrove = peer("shard_datatrove", corpus, tokenizer, bench.work / "datatrove")
    theirs = bench.time("shard: datatrove", datatrove, slow=True)
    bench.report("shard: times faster than datatrove", theirs.seconds / ours.seconds, at_least=20)
    bench.report("shard: times as long as gigatoken's bare encode_files", ours.seconds / bare.seconds, at_most=1.25)
    bench.report("shard: peak MB", ours.megabytes, at_most=700)

    (our_file,), (their_file,) = ((bench.work / name).glob("*.ds") for name in ("sharded", "datatrove"))
    same = filecmp.cmp(our_file, their_file, shallow=False)
    bench.report("shard: the same tokens as datatrove (1 is yes)", int(same), at_least=1)
