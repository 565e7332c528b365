"""`scores`: scored summaries for a quality model."""
