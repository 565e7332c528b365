"""Which column of a record plays which part, and how the record becomes an example."""
