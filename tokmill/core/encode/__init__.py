"""Any tokenizer as ids."""
