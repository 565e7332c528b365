"""Whole-or-nothing folders, manifests and array files."""
