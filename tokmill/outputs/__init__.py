"""Commands over any job's output folder."""
