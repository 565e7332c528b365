"""What every subject stands on: reading, encoding, running and storing."""
