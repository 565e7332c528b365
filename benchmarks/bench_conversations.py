"""20,000 conversations beside `apply_chat_template`, a record at a time; and at ten times the input."""

from benchmarks.harness import measure, peer, tokmill


def run(bench):
    rows, tokenizer = bench.work / "conversations.jsonl", bench.work / "smol"
    measure(peer("conversations_made", bench.corpora / "sft/train.jsonl.zst", rows))
    measure(tokmill("pretrained", "HuggingFaceTB/SmolLM2-135M-Instruct", "--out", tokenizer))
    options = ("--tokenizer", tokenizer, "--context", "8192", "--out", bench.work / "chat")
    ours = bench.time("conversations: tokmill", tokmill("sft", rows, *options))
    theirs = bench.time("conversations: apply_chat_template", peer("conversations_applied", rows, tokenizer), slow=True)
    bench.report("conversations: times faster than apply_chat_template", theirs.seconds / ours.seconds, at_least=8)

    larger = bench.work / "conversations-tenfold.jsonl"
    with larger.open("wb") as file:
        for _ in range(10):
            file.write(rows.read_bytes())
    tenfold = bench.time("conversations: tokmill, tenfold", tokmill("sft", larger, *options), slow=True)
    bench.report("conversations, tenfold: times as long", tenfold.seconds / ours.seconds, at_most=11)
    bench.report("conversations, tenfold: times the memory", tenfold.megabytes / ours.megabytes, at_most=1.5)
