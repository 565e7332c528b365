# Summaries scored on several axes, for a model that predicts their quality.

downloads:
  feedback:
    source: openai/summarize_from_feedback
    revision: refs/convert/parquet  # the repository itself holds only a loading script
    include: "axis/*/*.parquet"

pretrained:
  roberta:
    source: FacebookAI/roberta-base

scores:
  summaries:
    input: data/downloads/feedback/axis
    tokenizer: data/pretrained/roberta
    max_length: 300
    truncation: longest_first

gates: {}
