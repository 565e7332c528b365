"""`compare`: tokenizers measured on one text."""
