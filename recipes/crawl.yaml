# From web archives to the tokens of a training run. It needs tokmill's `web` extra.
# Each job writes data/SECTION/NAME and metrics/SECTION/NAME.json. `tokmill COMMAND --help` lists its keys.

cleaned:  # tokmill clean; data/cleaned/main/report.html shows what was dropped, and why
  main:
    input: data/samples/crawl  # WARC, WET or HTML files. Each is extracted once, however the rules change
    rules: basic  # safe for any language. For English, set `rules: fineweb` and `language: en`
    dedup: near
    repeated_lines: 20  # strips a line that so many pages have, such as a cookie notice
    redact: [email, ip]
    block: []  # lists of domains, URLs and ids to drop, such as [cleaning/blocked.txt]
    # where: date >= 2024-01-01  # keeps pages by their columns: url, date and id

corpora:  # tokmill count
  main:
    input: data/cleaned/main
    holdout: 0.02
    pattern: o200k  # it suits every script
    special: ["<|endoftext|>"]

tokenizers:  # tokmill learn
  main:
    corpus: data/corpora/main
    vocab_size: 32768
    min_frequency: 2

shards:  # tokmill shard
  main:
    input: data/cleaned/main
    # A new archive changes this tokenizer, and so every token. To fix it, run `tokmill freeze tokenizers.main`.
    tokenizer: data/tokenizers/main
    format: npy
    holdout: 0.02  # as under corpora, so that the tokenizer has not seen the validation text
    shuffle: 0

gates:  # tokmill gate
  cleaned.main.kept_share:
    max_fall: 5%
