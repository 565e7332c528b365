"""Records between jobs: their split keys, a user's function of them, and the one writer."""
