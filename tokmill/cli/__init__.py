"""The command line: flags in, summary out."""
