"""Byte-level BPE on arrays: splitting, counting and merging."""
