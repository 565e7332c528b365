"""Training, comparing and exporting tokenizers."""
