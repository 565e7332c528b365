# A Polish tokenizer, measured against GPT-2 on held-out text.

downloads:
  dynaword:
    source: SlayerLab/polish-dynaword
    revision: main
    include: "data/*/*.parquet"

corpora:
  polish:
    input: data/downloads/dynaword/data
    cap_per_source: 220MiB  # so that the legal sources do not own the vocabulary
    holdout: 0.02
    special: ["<|endoftext|>"]

tokenizers:
  polish:
    corpus: data/corpora/polish
    vocab_size: 32768
    min_frequency: 2

pretrained:
  gpt2:
    source: gpt2

comparisons:
  polish:
    input: data/corpora/polish/heldout.parquet
    tokenizer: data/tokenizers/polish
    baseline: data/pretrained/gpt2

gates:
  comparisons.polish.tokenizers.polish.tokens_per_word:
    max_rise: 1%
