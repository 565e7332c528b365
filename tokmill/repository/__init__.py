"""Data repositories: making, upgrading and checking them."""
