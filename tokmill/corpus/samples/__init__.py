"""`unpack`: the sample corpora of tokmill's own pipeline."""
