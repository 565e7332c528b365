"""The shapes of post-training datasets, and how each maps to what a TRL trainer takes."""
