"""Byte-level BPE on arrays: counting words, and learning merges."""
