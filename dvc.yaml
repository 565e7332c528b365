# `make generate` renews the stages that tokmill wrote here. Stages of your own may stand beside them.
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
- cleaned: {}
- models: {}
- classifiers: {}
stages:
  download:
    foreach: ${downloads}
    do:
      cmd: python -m stages.download ${key}
      deps:
      - tokmill/__init__.py
      - tokmill/catalog.py
      - tokmill/core/base
      - tokmill/core/engine
      - tokmill/core/read
      - tokmill/core/store
      - tokmill/corpus/download
      - tokmill/stage.py
      - tokmill/versioning
      params:
      - downloads.${key}
      outs:
      - data/downloads/${key}
      metrics:
      - headlines/downloads/${key}.json:
          cache: false
      plots:
      - metrics/downloads/${key}.json:
          cache: false
  unpack:
    foreach: ${unpacked}
    do:
      cmd: python -m stages.unpack ${key}
      deps:
      - stages/versions.txt
      - stages/unpack.py
      - tokmill/__init__.py
      - tokmill/catalog.py
      - tokmill/core/base
      - tokmill/core/engine
      - tokmill/core/read
      - tokmill/core/store
      - tokmill/corpus/samples
      - tokmill/stage.py
      - tokmill/versioning
      params:
      - unpacked.${key}
      outs:
      - data/unpacked/${key}
      metrics:
      - headlines/unpacked/${key}.json:
          cache: false
      plots:
      - metrics/unpacked/${key}.json:
          cache: false
  pretrained:
    foreach: ${pretrained}
    do:
      cmd: python -m stages.pretrained ${key}
      deps:
      - stages/versions.txt
      - stages/pretrained.py
      - tokmill/__init__.py
      - tokmill/catalog.py
      - tokmill/core/base
      - tokmill/core/encode
      - tokmill/core/engine
      - tokmill/core/read
      - tokmill/core/store
      - tokmill/core/text
      - tokmill/stage.py
      - tokmill/tokenizer/pretrained.py
      - tokmill/versioning
      params:
      - pretrained.${key}
      outs:
      - data/pretrained/${key}
      metrics:
      - headlines/pretrained/${key}.json:
          cache: false
      plots:
      - metrics/pretrained/${key}.json:
          cache: false
  count:
    foreach: ${corpora}
    do:
      cmd: python -m stages.count ${key}
      deps:
      - ${item.input}
      - stages/versions.txt
      - stages/count.py
      - tokmill/__init__.py
      - tokmill/catalog.py
      - tokmill/core/base
      - tokmill/core/encode
      - tokmill/core/engine
      - tokmill/core/read
      - tokmill/core/store
      - tokmill/core/text
      - tokmill/corpus/records
      - tokmill/corpus/schema
      - tokmill/corpus/selection
      - tokmill/stage.py
      - tokmill/tokenizer/bpe
      - tokmill/tokenizer/count
      - tokmill/versioning
      params:
      - corpora.${key}
      outs:
      - data/corpora/${key}
      metrics:
      - headlines/corpora/${key}.json:
          cache: false
      plots:
      - metrics/corpora/${key}.json:
          cache: false
  learn:
    foreach: ${tokenizers}
    do:
      cmd: python -m stages.learn ${key}
      deps:
      - ${item.corpus}
      - stages/versions.txt
      - stages/learn.py
      - tokmill/__init__.py
      - tokmill/catalog.py
      - tokmill/core/base
      - tokmill/core/encode
      - tokmill/core/engine
      - tokmill/core/read
      - tokmill/core/store
      - tokmill/core/text
      - tokmill/corpus/records
      - tokmill/corpus/schema
      - tokmill/corpus/selection
      - tokmill/stage.py
      - tokmill/tokenizer/bpe
      - tokmill/tokenizer/count
      - tokmill/tokenizer/learn.py
      - tokmill/tokenizer/parallel.py
      - tokmill/tokenizer/rare.py
      - tokmill/versioning
      params:
      - tokenizers.${key}
      outs:
      - data/tokenizers/${key}
      metrics:
      - headlines/tokenizers/${key}.json:
          cache: false
      plots:
      - metrics/tokenizers/${key}.json:
          cache: false
  extend:
    foreach: ${extensions}
    do:
      cmd: python -m stages.extend ${key}
      deps:
      - ${item.input}
      - ${item.extend}
      - stages/versions.txt
      - stages/extend.py
      - tokmill/__init__.py
      - tokmill/catalog.py
      - tokmill/core/base
      - tokmill/core/encode
      - tokmill/core/engine
      - tokmill/core/read
      - tokmill/core/store
      - tokmill/core/text
      - tokmill/corpus/records
      - tokmill/corpus/schema
      - tokmill/corpus/selection
      - tokmill/stage.py
      - tokmill/tokenizer/bpe
      - tokmill/tokenizer/count
      - tokmill/tokenizer/learn.py
      - tokmill/tokenizer/output_file.py
      - tokmill/tokenizer/parallel.py
      - tokmill/tokenizer/rare.py
      - tokmill/tokenizer/train.py
      - tokmill/versioning
      params:
      - extensions.${key}
      outs:
      - data/extensions/${key}
      - data/extensions/${key}.heldout.parquet
      - data/extensions/${key}.training_sample.parquet
      metrics:
      - headlines/extensions/${key}.json:
          cache: false
      plots:
      - metrics/extensions/${key}.json:
          cache: false
  parity:
    foreach: ${parity}
    do:
      cmd: python -m stages.parity ${key}
      deps:
      - ${item.corpus}
      - ${item.parallel}
      - stages/versions.txt
      - stages/parity.py
      - tokmill/__init__.py
      - tokmill/catalog.py
      - tokmill/core/base
      - tokmill/core/encode
      - tokmill/core/engine
      - tokmill/core/read
      - tokmill/core/store
      - tokmill/core/text
      - tokmill/corpus/records
      - tokmill/corpus/schema
      - tokmill/corpus/selection
      - tokmill/stage.py
      - tokmill/tokenizer/bpe
      - tokmill/tokenizer/count
      - tokmill/tokenizer/learn.py
      - tokmill/tokenizer/output_file.py
      - tokmill/tokenizer/parallel.py
      - tokmill/tokenizer/rare.py
      - tokmill/tokenizer/train.py
      - tokmill/versioning
      params:
      - parity.${key}
      outs:
      - data/parity/${key}
      metrics:
      - headlines/parity/${key}.json:
          cache: false
      plots:
      - metrics/parity/${key}.json:
          cache: false
  sweep:
    foreach: ${sweeps}
    do:
      cmd: python -m stages.sweep ${key}
      deps:
      - ${item.corpus}
      - parallel
      - stages/versions.txt
      - stages/sweep.py
      - tokmill/__init__.py
      - tokmill/catalog.py
      - tokmill/core/base
      - tokmill/core/encode
      - tokmill/core/engine
      - tokmill/core/read
      - tokmill/core/store
      - tokmill/core/text
      - tokmill/corpus/records
      - tokmill/corpus/schema
      - tokmill/corpus/selection
      - tokmill/stage.py
      - tokmill/tokenizer/bpe
      - tokmill/tokenizer/compare
      - tokmill/tokenizer/count
      - tokmill/tokenizer/learn.py
      - tokmill/tokenizer/output_file.py
      - tokmill/tokenizer/parallel.py
      - tokmill/tokenizer/rare.py
      - tokmill/tokenizer/report
      - tokmill/tokenizer/sweep.py
      - tokmill/tokenizer/train.py
      - tokmill/versioning
      params:
      - sweeps.${key}
      outs:
      - data/sweeps/${key}
      metrics:
      - headlines/sweeps/${key}.json:
          cache: false
      plots:
      - metrics/sweeps/${key}.json:
          cache: false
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
      - parallel
      - stages/versions.txt
      - stages/compare.py
      - tokmill/__init__.py
      - tokmill/catalog.py
      - tokmill/core/base
      - tokmill/core/encode
      - tokmill/core/engine
      - tokmill/core/read
      - tokmill/core/store
      - tokmill/core/text
      - tokmill/corpus/records
      - tokmill/corpus/schema
      - tokmill/corpus/selection
      - tokmill/stage.py
      - tokmill/tokenizer/compare
      - tokmill/tokenizer/output_file.py
      - tokmill/tokenizer/parallel.py
      - tokmill/tokenizer/report
      - tokmill/tokenizer/revisions.py
      - tokmill/versioning
      params:
      - comparisons.${key}
      outs:
      - data/comparisons/${key}
      metrics:
      - headlines/comparisons/${key}.json:
          cache: false
      plots:
      - metrics/comparisons/${key}.json:
          cache: false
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
      - stages/versions.txt
      - stages/export.py
      - tokmill/__init__.py
      - tokmill/catalog.py
      - tokmill/core/base
      - tokmill/core/encode
      - tokmill/core/engine
      - tokmill/core/read
      - tokmill/core/store
      - tokmill/core/text
      - tokmill/stage.py
      - tokmill/tokenizer/export.py
      - tokmill/tokenizer/output_file.py
      - tokmill/versioning
      params:
      - exports.${key}
      outs:
      - data/exports/${key}
      metrics:
      - headlines/exports/${key}.json:
          cache: false
      plots:
      - metrics/exports/${key}.json:
          cache: false
  inspect:
    foreach: ${inspections}
    do:
      cmd: python -m stages.inspections ${key}
      deps:
      - ${item.dataset}
      - stages/versions.txt
      - stages/inspections.py
      - tokmill/__init__.py
      - tokmill/catalog.py
      - tokmill/core/base
      - tokmill/core/encode
      - tokmill/core/engine
      - tokmill/core/read
      - tokmill/core/store
      - tokmill/core/text
      - tokmill/corpus/download
      - tokmill/corpus/records
      - tokmill/corpus/schema
      - tokmill/corpus/selection
      - tokmill/posttraining/dataset.py
      - tokmill/posttraining/features.py
      - tokmill/posttraining/inspect
      - tokmill/posttraining/trainers
      - tokmill/posttraining/viewer.py
      - tokmill/stage.py
      - tokmill/versioning
      params:
      - inspections.${key}
      outs:
      - data/inspections/${key}
      metrics:
      - headlines/inspections/${key}.json:
          cache: false
      plots:
      - metrics/inspections/${key}.json:
          cache: false
  convert:
    foreach: ${conversions}
    do:
      cmd: python -m stages.convert ${key}
      deps:
      - ${item.dataset}
      - stages/versions.txt
      - stages/convert.py
      - tokmill/__init__.py
      - tokmill/catalog.py
      - tokmill/core/base
      - tokmill/core/encode
      - tokmill/core/engine
      - tokmill/core/read
      - tokmill/core/store
      - tokmill/core/text
      - tokmill/corpus/download
      - tokmill/corpus/records
      - tokmill/corpus/schema
      - tokmill/corpus/selection
      - tokmill/posttraining/chat
      - tokmill/posttraining/convert
      - tokmill/posttraining/dataset.py
      - tokmill/posttraining/features.py
      - tokmill/posttraining/inspect
      - tokmill/posttraining/sft
      - tokmill/posttraining/trainers
      - tokmill/posttraining/viewer.py
      - tokmill/stage.py
      - tokmill/versioning
      params:
      - conversions.${key}
      outs:
      - data/conversions/${key}
      metrics:
      - headlines/conversions/${key}.json:
          cache: false
      plots:
      - metrics/conversions/${key}.json:
          cache: false
  sft:
    foreach: ${sft}
    do:
      cmd: python -m stages.sft ${key}
      deps:
      - ${item.input}
      - ${item.tokenizer}
      - templates
      - stages/versions.txt
      - stages/sft.py
      - tokmill/__init__.py
      - tokmill/catalog.py
      - tokmill/core/base
      - tokmill/core/encode
      - tokmill/core/engine
      - tokmill/core/read
      - tokmill/core/store
      - tokmill/core/text
      - tokmill/corpus/records
      - tokmill/corpus/schema
      - tokmill/corpus/selection
      - tokmill/posttraining/chat
      - tokmill/posttraining/features.py
      - tokmill/posttraining/sft
      - tokmill/posttraining/trainers
      - tokmill/stage.py
      - tokmill/versioning
      params:
      - sft.${key}
      outs:
      - data/sft/${key}
      metrics:
      - headlines/sft/${key}.json:
          cache: false
      plots:
      - metrics/sft/${key}.json:
          cache: false
      - plots/sft/${key}-lengths.csv:
          cache: false
          template: linear
          x: tokens
          y: examples
          title: 'Lengths of the training examples: ${key}'
      - plots/sft/${key}-shares.csv:
          cache: false
          template: bar_horizontal
          x: share
          y: source
          title: 'Each source''s share of train: ${key}'
  shard:
    foreach: ${shards}
    do:
      cmd: python -m stages.shard ${key}
      deps:
      - ${item.input}
      - ${item.tokenizer}
      - stages/versions.txt
      - stages/shard.py
      - tokmill/__init__.py
      - tokmill/catalog.py
      - tokmill/core/base
      - tokmill/core/encode
      - tokmill/core/engine
      - tokmill/core/read
      - tokmill/core/store
      - tokmill/core/text
      - tokmill/corpus/records
      - tokmill/corpus/schema
      - tokmill/corpus/selection
      - tokmill/pretraining
      - tokmill/stage.py
      - tokmill/versioning
      params:
      - shards.${key}
      outs:
      - data/shards/${key}
      metrics:
      - headlines/shards/${key}.json:
          cache: false
      plots:
      - metrics/shards/${key}.json:
          cache: false
      - plots/shards/${key}-lengths.csv:
          cache: false
          template: linear
          x: length
          y: documents
          title: 'Lengths of the training documents, in tokens: ${key}'
      - plots/shards/${key}-shares.csv:
          cache: false
          template: bar_horizontal
          x: share
          y: source
          title: 'Each source''s share of train: ${key}'
  scores:
    foreach: ${scores}
    do:
      cmd: python -m stages.scores ${key}
      deps:
      - ${item.input}
      - ${item.tokenizer}
      - stages/versions.txt
      - stages/scores.py
      - tokmill/__init__.py
      - tokmill/catalog.py
      - tokmill/core/base
      - tokmill/core/encode
      - tokmill/core/engine
      - tokmill/core/read
      - tokmill/core/store
      - tokmill/core/text
      - tokmill/posttraining/scores
      - tokmill/stage.py
      - tokmill/versioning
      params:
      - scores.${key}
      outs:
      - data/scores/${key}
      metrics:
      - headlines/scores/${key}.json:
          cache: false
      plots:
      - metrics/scores/${key}.json:
          cache: false
  folds:
    foreach: ${folds}
    do:
      cmd: python -m stages.folds ${key}
      deps:
      - ${item.input}
      - buckets
      - stages/versions.txt
      - stages/folds.py
      - tokmill/__init__.py
      - tokmill/catalog.py
      - tokmill/core/base
      - tokmill/core/engine
      - tokmill/core/read
      - tokmill/core/store
      - tokmill/core/text
      - tokmill/corpus/folds
      - tokmill/corpus/records
      - tokmill/corpus/schema
      - tokmill/corpus/signals
      - tokmill/stage.py
      - tokmill/versioning
      params:
      - folds.${key}
      outs:
      - data/folds/${key}
      metrics:
      - headlines/folds/${key}.json:
          cache: false
      plots:
      - metrics/folds/${key}.json:
          cache: false
  planes:
    foreach: ${planes}
    do:
      cmd: python -m stages.planes ${key}
      deps:
      - ${item.input}
      - stages/versions.txt
      - stages/planes.py
      - tokmill/__init__.py
      - tokmill/catalog.py
      - tokmill/core/base
      - tokmill/core/engine
      - tokmill/core/read
      - tokmill/core/store
      - tokmill/greek
      - tokmill/stage.py
      - tokmill/versioning
      params:
      - planes.${key}
      outs:
      - data/planes/${key}
      metrics:
      - headlines/planes/${key}.json:
          cache: false
      plots:
      - metrics/planes/${key}.json:
          cache: false
  clean:
    foreach: ${cleaned}
    do:
      cmd: python -m stages.clean ${key}
      deps:
      - ${item.input}
      - cleaning
      - data/classifiers
      - stages/versions.txt
      - stages/clean.py
      - tokmill/__init__.py
      - tokmill/catalog.py
      - tokmill/core/base
      - tokmill/core/engine
      - tokmill/core/read
      - tokmill/core/store
      - tokmill/core/text
      - tokmill/corpus/classify
      - tokmill/corpus/clean/advice.py
      - tokmill/corpus/clean/annotate.py
      - tokmill/corpus/clean/block.py
      - tokmill/corpus/clean/buckets.py
      - tokmill/corpus/clean/data_card.py
      - tokmill/corpus/clean/dedup.py
      - tokmill/corpus/clean/editing.py
      - tokmill/corpus/clean/filtering.py
      - tokmill/corpus/clean/frequent.py
      - tokmill/corpus/clean/histograms.py
      - tokmill/corpus/clean/job.py
      - tokmill/corpus/clean/ledger.py
      - tokmill/corpus/clean/likeness.py
      - tokmill/corpus/clean/masking.py
      - tokmill/corpus/clean/metrics.py
      - tokmill/corpus/clean/passages.py
      - tokmill/corpus/clean/pii.py
      - tokmill/corpus/clean/pii_kinds.py
      - tokmill/corpus/clean/quality_rules.py
      - tokmill/corpus/clean/report
      - tokmill/corpus/clean/scanning.py
      - tokmill/corpus/clean/screening.py
      - tokmill/corpus/clean/settings.py
      - tokmill/corpus/clean/shapes.py
      - tokmill/corpus/clean/sides.py
      - tokmill/corpus/clean/survey.py
      - tokmill/corpus/clean/urls.py
      - tokmill/corpus/clean/verdicts.py
      - tokmill/corpus/clean/verify.py
      - tokmill/corpus/clean/where.py
      - tokmill/corpus/clean/writing.py
      - tokmill/corpus/records
      - tokmill/corpus/schema
      - tokmill/corpus/signals
      - tokmill/stage.py
      - tokmill/versioning
      params:
      - cleaned.${key}
      outs:
      - data/cleaned/${key}
      metrics:
      - headlines/cleaned/${key}.json:
          cache: false
      plots:
      - metrics/cleaned/${key}.json:
          cache: false
  transplant:
    foreach: ${models}
    do:
      cmd: python -m stages.transplant ${key}
      deps:
      - ${item.model}
      - ${item.tokenizer}
      - stages/versions.txt
      - stages/transplant.py
      - tokmill/__init__.py
      - tokmill/catalog.py
      - tokmill/core/base
      - tokmill/core/encode
      - tokmill/core/engine
      - tokmill/core/read
      - tokmill/core/store
      - tokmill/core/text
      - tokmill/corpus/selection
      - tokmill/models
      - tokmill/stage.py
      - tokmill/versioning
      params:
      - models.${key}
      outs:
      - data/models/${key}
      metrics:
      - headlines/models/${key}.json:
          cache: false
      plots:
      - metrics/models/${key}.json:
          cache: false
  classify:
    foreach: ${classifiers}
    do:
      cmd: python -m stages.classify ${key}
      deps:
      - ${item.input}
      - stages/versions.txt
      - stages/classify.py
      - tokmill/__init__.py
      - tokmill/catalog.py
      - tokmill/core/base
      - tokmill/core/encode
      - tokmill/core/engine
      - tokmill/core/read
      - tokmill/core/store
      - tokmill/core/text
      - tokmill/corpus/classify
      - tokmill/corpus/selection
      - tokmill/corpus/signals
      - tokmill/stage.py
      - tokmill/versioning
      params:
      - classifiers.${key}
      outs:
      - data/classifiers/${key}
      metrics:
      - headlines/classifiers/${key}.json:
          cache: false
      plots:
      - metrics/classifiers/${key}.json:
          cache: false
metrics:
- headlines
