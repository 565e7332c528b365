# A tokenizer and supervised arrays for tool calling.
# The input is a folder of train, validation and test, whose records have a prompt and a response.

corpora:
  toolcalls:
    input: data/samples/toolcalls
    text: "{prompt}{response}<|end|>"
    special: ["<|pad|>", "<|context|>", "<|user|>", "<|assistant|>", "<|end|>"]
    special_text: count
    holdout: 0  # validation and test are the held-out text

tokenizers:
  toolcalls:
    corpus: data/corpora/toolcalls
    vocab_size: 24000
    min_frequency: 2

sft:
  toolcalls:
    input: data/samples/toolcalls
    tokenizer: data/tokenizers/toolcalls  # or any tokenizer.json
    context: 2048

gates: {}
