"""What keeps the versions of a data repository: git, DVC and the pinned packages."""
