"""What each TRL trainer takes, and how a dataset's records map to it."""
