"""scores beside a call of the tokenizer on each row."""

from benchmarks.harness import measure, peer, tokmill


def run(bench):
    rows = bench.corpora / "summaries/axis"
    for repo in ("google-bert/bert-base-uncased", "FacebookAI/roberta-base"):
        name = repo.split("/")[1]
        tokenizer = bench.work / name  # a local copy: neither side waits for the Hub
        measure(tokmill("pretrained", repo, "--out", tokenizer))
        settings = ["--tokenizer", tokenizer, "--truncation", "longest_first", "--out", bench.work / "scores"]
        ours = bench.time(f"scores, {name}: tokmill", tokmill("scores", rows, *settings))
        theirs = bench.time(f"scores, {name}: row by row", peer("scores_row_by_row", rows, tokenizer), slow=True)
        bench.report(f"scores, {name}: times faster than row by row", theirs.seconds / ours.seconds, at_least=5)
