"""Each record's fate: its split, whether it is a copy, and how often a mixture draws it."""
