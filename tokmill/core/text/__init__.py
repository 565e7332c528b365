"""Text as tokenizers see it: bytes, pre-tokenizers and special tokens."""
