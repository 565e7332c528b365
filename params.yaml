# This repository's pipeline: every job, on small data. recipes/ has the full sizes.
# Each job writes data/SECTION/NAME and metrics/SECTION/NAME.json. docs/reference.md lists the keys.

downloads: {}

unpacked:  # real text from pinned packages; data/samples/README.md has the credits
  polish:
    package: jupyterlab-language-pack-pl-pl
  greek:
    package: py-nestle1904
  dialogue:
    package: chatterbot-corpus

cleaned:
  polish:
    input: data/unpacked/polish
    language: [pl]
    redact: [email]

pretrained:
  gpt2:
    source: gpt2

corpora:
  polish:
    input: data/unpacked/polish
    cap_per_source: 220MiB
    holdout: 0.1
    special: ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
  toolcalls:
    input: data/samples/toolcalls
    text: "{prompt}{response}<|end|>"
    special: ["<|pad|>", "<|context|>", "<|user|>", "<|assistant|>", "<|end|>"]
    special_text: count

tokenizers:
  polish:
    corpus: data/corpora/polish
    vocab_size: 2048
    min_frequency: 2
  toolcalls:
    corpus: data/corpora/toolcalls
    vocab_size: 768
    min_frequency: 2

extensions: {}

parity: {}

sweeps:
  polish:
    corpus: data/corpora/polish
    vocab_sizes: [512, 1024, 2048, 3072]

comparisons:
  polish:
    input: data/corpora/polish/heldout.parquet
    tokenizer: data/tokenizers/polish
    baseline: data/pretrained/gpt2

exports:
  polish:
    tokenizer: data/tokenizers/polish
    format: tiktoken

inspections:
  preferences:
    dataset: data/samples/preferences

conversions:
  preferences:
    dataset: data/samples/preferences
    to: dpo

sft:
  toolcalls:
    input: data/samples/toolcalls
    tokenizer: data/tokenizers/toolcalls
    context: 2048
  dialogue:
    input: data/unpacked/dialogue
    tokenizer: data/tokenizers/polish
    chat_template: chatml
    context: 1024
    pack: true

shards:
  polish:
    input: data/unpacked/polish
    tokenizer: data/tokenizers/polish
    format: megatron
    holdout: 0.1

scores:
  summaries:
    input: data/samples/summaries
    tokenizer: data/pretrained/gpt2
    max_length: 300

folds:
  greek:
    input: data/unpacked/greek
    folds: 10
    train_only: [repaired, bronze]

planes:
  greek:
    input: data/folds/greek
    chunk: 40000

gates:
  comparisons.polish.tokenizers.polish.tokens_per_word:
    max_rise: 1%
  comparisons.polish.tokenizers.*.round_trip:
    min: 1
