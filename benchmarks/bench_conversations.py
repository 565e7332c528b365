"""20,000 conversations beside `apply_chat_template`, a record at a time."""

from benchmarks.harness import measure, peer, tokmill


def run(bench):
    rows, tokenizer = bench.work / "conversations.jsonl", bench.work / "smol"
    measure(peer("conversations_made", bench.corpora / "sft/train.jsonl.zst", rows))
    measure(tokmill("pretrained", "HuggingFaceTB/SmolLM2-135M-Instruct", "--out", tokenizer))
    command = tokmill("sft", rows, "--tokenizer", tokenizer, "--context", "8192", "--out", bench.work / "chat")
    ours = bench.time("conversations: tokmill", command)
    theirs = bench.time("conversations: apply_chat_template", peer("conversations_applied", rows, tokenizer), slow=True)
    bench.report("conversations: times faster than apply_chat_template", theirs.seconds / ours.seconds, at_least=3)
