# A bit of everything, on small model-written samples. Point `input` at your own data, and delete what you do not need.
# Each job writes data/SECTION/NAME and metrics/SECTION/NAME.json. `tokmill COMMAND --help` lists its keys.

corpora:  # tokmill count
  text:
    input: data/samples/text
    holdout: 0.1
    special: ["<|endoftext|>"]

tokenizers:  # tokmill learn
  text:
    corpus: data/corpora/text
    vocab_size: 1024
    min_frequency: 2

gates: {}
