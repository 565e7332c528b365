"""What can be measured of a tokenizer, from its tokens and their counts."""
