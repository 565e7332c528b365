# Written by tokmill, and renewed by `make generate`. Edit params.yaml, not this.
vars:
- downloads: {}
  unpacked: {}
  pretrained: {}
  corpora: {}
  tokenizers: {}
  extensions: {}
  parity: {}
  sweeps: {}
  comparisons: {}
  exports: {}
  inspections: {}
  conversions: {}
  sft: {}
  shards: {}
  scores: {}
  folds: {}
  planes: {}
stages:
  download:
    foreach: ${downloads}
    do:
      cmd: python -m stages.download ${key}
      deps:
      - tokmill/__init__.py
      - tokmill/base
      - tokmill/catalog.py
      - tokmill/engine
      - tokmill/hub.py
      - tokmill/jobs/download
      - tokmill/stage.py
      - tokmill/store
      params:
      - downloads.${key}
      outs:
      - data/downloads/${key}
      metrics:
      - metrics/downloads/${key}.json:
          cache: false
  unpack:
    foreach: ${unpacked}
    do:
      cmd: python -m stages.unpack ${key}
      deps:
      - requirements.txt
      - stages/unpack.py
      - tokmill/__init__.py
      - tokmill/base
      - tokmill/catalog.py
      - tokmill/jobs/unpack.py
      - tokmill/stage.py
      - tokmill/store
      params:
      - unpacked.${key}
      outs:
      - data/unpacked/${key}
      metrics:
      - metrics/unpacked/${key}.json:
          cache: false
  pretrained:
    foreach: ${pretrained}
    do:
      cmd: python -m stages.pretrained ${key}
      deps:
      - requirements.txt
      - stages/pretrained.py
      - tokmill/__init__.py
      - tokmill/base
      - tokmill/bpe
      - tokmill/catalog.py
      - tokmill/encode
      - tokmill/hub.py
      - tokmill/jobs/pretrained.py
      - tokmill/stage.py
      - tokmill/store
      params:
      - pretrained.${key}
      outs:
      - data/pretrained/${key}
      metrics:
      - metrics/pretrained/${key}.json:
          cache: false
  count:
    foreach: ${corpora}
    do:
      cmd: python -m stages.count ${key}
      deps:
      - ${item.input}
      - requirements.txt
      - stages/count.py
      - tokmill/__init__.py
      - tokmill/base
      - tokmill/bpe
      - tokmill/catalog.py
      - tokmill/engine
      - tokmill/jobs/count.py
      - tokmill/read
      - tokmill/stage.py
      - tokmill/steps/cap.py
      - tokmill/steps/corpus.py
      - tokmill/steps/count.py
      - tokmill/steps/count_settings.py
      - tokmill/steps/documents.py
      - tokmill/steps/heldout.py
      - tokmill/store
      params:
      - corpora.${key}
      outs:
      - data/corpora/${key}
      metrics:
      - metrics/corpora/${key}.json:
          cache: false
  learn:
    foreach: ${tokenizers}
    do:
      cmd: python -m stages.learn ${key}
      deps:
      - ${item.corpus}
      - requirements.txt
      - stages/learn.py
      - tokmill/__init__.py
      - tokmill/base
      - tokmill/bpe
      - tokmill/catalog.py
      - tokmill/jobs/learn.py
      - tokmill/stage.py
      - tokmill/steps/corpus.py
      - tokmill/steps/learn.py
      - tokmill/store
      params:
      - tokenizers.${key}
      outs:
      - data/tokenizers/${key}
      metrics:
      - metrics/tokenizers/${key}.json:
          cache: false
  extend:
    foreach: ${extensions}
    do:
      cmd: python -m stages.extend ${key}
      deps:
      - ${item.input}
      - ${item.extend}
      - requirements.txt
      - stages/extend.py
      - tokmill/__init__.py
      - tokmill/base
      - tokmill/bpe
      - tokmill/catalog.py
      - tokmill/encode
      - tokmill/engine
      - tokmill/hub.py
      - tokmill/jobs/extend.py
      - tokmill/read
      - tokmill/stage.py
      - tokmill/steps/cap.py
      - tokmill/steps/corpus.py
      - tokmill/steps/count.py
      - tokmill/steps/count_settings.py
      - tokmill/steps/documents.py
      - tokmill/steps/heldout.py
      - tokmill/steps/learn.py
      - tokmill/steps/train.py
      - tokmill/store
      params:
      - extensions.${key}
      outs:
      - data/extensions/${key}
      metrics:
      - metrics/extensions/${key}.json:
          cache: false
  parity:
    foreach: ${parity}
    do:
      cmd: python -m stages.parity ${key}
      deps:
      - ${item.corpus}
      - ${item.parallel}
      - requirements.txt
      - stages/parity.py
      - tokmill/__init__.py
      - tokmill/base
      - tokmill/bpe
      - tokmill/catalog.py
      - tokmill/encode
      - tokmill/engine
      - tokmill/hub.py
      - tokmill/jobs/parity.py
      - tokmill/read
      - tokmill/stage.py
      - tokmill/steps/cap.py
      - tokmill/steps/corpus.py
      - tokmill/steps/count.py
      - tokmill/steps/count_settings.py
      - tokmill/steps/documents.py
      - tokmill/steps/heldout.py
      - tokmill/steps/learn.py
      - tokmill/steps/train.py
      - tokmill/store
      params:
      - parity.${key}
      outs:
      - data/parity/${key}
      metrics:
      - metrics/parity/${key}.json:
          cache: false
  sweep:
    foreach: ${sweeps}
    do:
      cmd: python -m stages.sweep ${key}
      deps:
      - ${item.corpus}
      - requirements.txt
      - stages/sweep.py
      - tokmill/__init__.py
      - tokmill/base
      - tokmill/bpe
      - tokmill/catalog.py
      - tokmill/encode
      - tokmill/engine
      - tokmill/hub.py
      - tokmill/jobs/sweep.py
      - tokmill/measures
      - tokmill/read
      - tokmill/report
      - tokmill/stage.py
      - tokmill/steps/cap.py
      - tokmill/steps/corpus.py
      - tokmill/steps/count.py
      - tokmill/steps/count_settings.py
      - tokmill/steps/documents.py
      - tokmill/steps/evaluate.py
      - tokmill/steps/evaluate_meter.py
      - tokmill/steps/evaluate_samples.py
      - tokmill/steps/heldout.py
      - tokmill/steps/learn.py
      - tokmill/steps/train.py
      - tokmill/store
      params:
      - sweeps.${key}
      outs:
      - data/sweeps/${key}
      metrics:
      - metrics/sweeps/${key}.json:
          cache: false
      plots:
      - plots/sweeps/${key}-curve.csv:
          cache: false
          template: linear
          x: vocab_size
          y: tokens_per_word
          title: 'Held-out fertility by vocabulary size: ${key}'
  compare:
    foreach: ${comparisons}
    do:
      cmd: python -m stages.compare ${key}
      deps:
      - ${item.input}
      - ${item.tokenizer}
      - ${item.baseline}
      - requirements.txt
      - stages/compare.py
      - tokmill/__init__.py
      - tokmill/base
      - tokmill/bpe
      - tokmill/catalog.py
      - tokmill/encode
      - tokmill/engine
      - tokmill/hub.py
      - tokmill/jobs/compare
      - tokmill/measures
      - tokmill/read
      - tokmill/report
      - tokmill/stage.py
      - tokmill/steps/corpus.py
      - tokmill/steps/documents.py
      - tokmill/steps/evaluate.py
      - tokmill/steps/evaluate_meter.py
      - tokmill/steps/evaluate_samples.py
      - tokmill/store
      params:
      - comparisons.${key}
      outs:
      - data/comparisons/${key}
      metrics:
      - metrics/comparisons/${key}.json:
          cache: false
      plots:
      - plots/comparisons/${key}-fertility.csv:
          cache: false
          template: bar_horizontal
          x: tokens_per_word
          y: source
          title: 'Fertility by source: ${key}'
      - plots/comparisons/${key}-lengths.csv:
          cache: false
          template: linear
          x: length
          y: documents
          title: 'Lengths of the documents, in tokens: ${key}'
  export:
    foreach: ${exports}
    do:
      cmd: python -m stages.export ${key}
      deps:
      - ${item.tokenizer}
      - requirements.txt
      - stages/export.py
      - tokmill/__init__.py
      - tokmill/base
      - tokmill/bpe
      - tokmill/catalog.py
      - tokmill/encode
      - tokmill/hub.py
      - tokmill/jobs/export.py
      - tokmill/stage.py
      - tokmill/store
      params:
      - exports.${key}
      outs:
      - data/exports/${key}
      metrics:
      - metrics/exports/${key}.json:
          cache: false
  inspect:
    foreach: ${inspections}
    do:
      cmd: python -m stages.inspect ${key}
      deps:
      - ${item.dataset}
      - requirements.txt
      - stages/inspect.py
      - tokmill/__init__.py
      - tokmill/base
      - tokmill/bpe
      - tokmill/catalog.py
      - tokmill/encode
      - tokmill/engine
      - tokmill/hub.py
      - tokmill/jobs/inspect
      - tokmill/read
      - tokmill/shapes
      - tokmill/stage.py
      - tokmill/steps/copies.py
      - tokmill/steps/dataset.py
      - tokmill/steps/dataset_shape.py
      - tokmill/steps/viewer.py
      - tokmill/store
      params:
      - inspections.${key}
      outs:
      - data/inspections/${key}
      metrics:
      - metrics/inspections/${key}.json:
          cache: false
  convert:
    foreach: ${conversions}
    do:
      cmd: python -m stages.convert ${key}
      deps:
      - ${item.dataset}
      - requirements.txt
      - stages/convert.py
      - tokmill/__init__.py
      - tokmill/base
      - tokmill/catalog.py
      - tokmill/engine
      - tokmill/jobs/convert
      - tokmill/read
      - tokmill/shapes
      - tokmill/stage.py
      - tokmill/steps/dataset.py
      - tokmill/steps/dataset_shape.py
      - tokmill/steps/viewer.py
      - tokmill/store
      params:
      - conversions.${key}
      outs:
      - data/conversions/${key}
      metrics:
      - metrics/conversions/${key}.json:
          cache: false
  sft:
    foreach: ${sft}
    do:
      cmd: python -m stages.sft ${key}
      deps:
      - ${item.input}
      - ${item.tokenizer}
      - requirements.txt
      - stages/sft.py
      - tokmill/__init__.py
      - tokmill/base
      - tokmill/bpe
      - tokmill/catalog.py
      - tokmill/chat
      - tokmill/encode
      - tokmill/engine
      - tokmill/hub.py
      - tokmill/jobs/sft
      - tokmill/loaders
      - tokmill/read
      - tokmill/shapes
      - tokmill/stage.py
      - tokmill/steps/tokenizer_copy.py
      - tokmill/store
      params:
      - sft.${key}
      outs:
      - data/sft/${key}
      metrics:
      - metrics/sft/${key}.json:
          cache: false
      plots:
      - plots/sft/${key}-lengths.csv:
          cache: false
          template: linear
          x: tokens
          y: examples
          title: 'Lengths of the training examples: ${key}'
  shard:
    foreach: ${shards}
    do:
      cmd: python -m stages.shard ${key}
      deps:
      - ${item.input}
      - ${item.tokenizer}
      - requirements.txt
      - stages/shard.py
      - tokmill/__init__.py
      - tokmill/base
      - tokmill/bpe
      - tokmill/catalog.py
      - tokmill/encode
      - tokmill/engine
      - tokmill/hub.py
      - tokmill/jobs/shard
      - tokmill/read
      - tokmill/stage.py
      - tokmill/steps/copies.py
      - tokmill/steps/documents.py
      - tokmill/steps/tokenizer_copy.py
      - tokmill/store
      params:
      - shards.${key}
      outs:
      - data/shards/${key}
      metrics:
      - metrics/shards/${key}.json:
          cache: false
      plots:
      - plots/shards/${key}-lengths.csv:
          cache: false
          template: linear
          x: length
          y: documents
          title: 'Lengths of the training documents, in tokens: ${key}'
  scores:
    foreach: ${scores}
    do:
      cmd: python -m stages.scores ${key}
      deps:
      - ${item.input}
      - ${item.tokenizer}
      - requirements.txt
      - stages/scores.py
      - tokmill/__init__.py
      - tokmill/base
      - tokmill/bpe
      - tokmill/catalog.py
      - tokmill/encode
      - tokmill/engine
      - tokmill/hub.py
      - tokmill/jobs/scores
      - tokmill/read
      - tokmill/stage.py
      - tokmill/store
      params:
      - scores.${key}
      outs:
      - data/scores/${key}
      metrics:
      - metrics/scores/${key}.json:
          cache: false
  folds:
    foreach: ${folds}
    do:
      cmd: python -m stages.folds ${key}
      deps:
      - ${item.input}
      - requirements.txt
      - stages/folds.py
      - tokmill/__init__.py
      - tokmill/base
      - tokmill/catalog.py
      - tokmill/engine
      - tokmill/folding
      - tokmill/jobs/folds
      - tokmill/read
      - tokmill/stage.py
      - tokmill/store
      params:
      - folds.${key}
      outs:
      - data/folds/${key}
      metrics:
      - metrics/folds/${key}.json:
          cache: false
  planes:
    foreach: ${planes}
    do:
      cmd: python -m stages.planes ${key}
      deps:
      - ${item.input}
      - requirements.txt
      - stages/planes.py
      - tokmill/__init__.py
      - tokmill/base
      - tokmill/catalog.py
      - tokmill/engine
      - tokmill/greek
      - tokmill/jobs/planes
      - tokmill/read
      - tokmill/stage.py
      - tokmill/store
      params:
      - planes.${key}
      outs:
      - data/planes/${key}
      metrics:
      - metrics/planes/${key}.json:
          cache: false
