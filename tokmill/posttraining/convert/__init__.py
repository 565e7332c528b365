"""`convert`: a dataset as a TRL trainer takes it."""
