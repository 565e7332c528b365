"""A comparison of tokenizers for people to read: in the terminal, and as one HTML file."""
