"""Greek text to character planes, and back."""
