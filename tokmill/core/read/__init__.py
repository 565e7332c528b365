"""Any input as batches of records, each of them accounted for."""
