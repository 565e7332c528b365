"""Corpora: fetching, sampling, cleaning and splitting them."""
