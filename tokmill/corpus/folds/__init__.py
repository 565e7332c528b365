"""`folds`: cross-validation folds whose train, val and test share no group and no text."""
