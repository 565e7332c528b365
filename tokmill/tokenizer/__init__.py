"""One module a job: its `Settings`, its `run` and its `summary`."""
