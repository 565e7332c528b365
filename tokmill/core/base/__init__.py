"""What every layer stands on: errors, settings, ragged arrays and compiled kernels."""
