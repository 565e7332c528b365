"""What training scripts import to read output folders."""
