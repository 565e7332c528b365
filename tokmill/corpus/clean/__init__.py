"""`tokmill clean`: filter, deduplicate and decontaminate a corpus."""
