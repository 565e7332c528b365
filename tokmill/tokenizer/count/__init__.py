"""`count`: a corpus as word counts and held-out text."""
