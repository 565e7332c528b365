"""`shard`: text as token files for pretraining, and their loader."""
