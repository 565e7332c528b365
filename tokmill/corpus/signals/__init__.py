"""What is measured of each text: its quality signals, shingles, language and benchmark items."""
