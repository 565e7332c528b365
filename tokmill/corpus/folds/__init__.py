"""Folds that share no text: words, buckets, and what must be cut."""
