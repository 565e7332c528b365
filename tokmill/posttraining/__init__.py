"""Data for fine-tuning, preference training and quality models."""
