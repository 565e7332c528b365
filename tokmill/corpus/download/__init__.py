"""`download`: Hub repositories and URLs, resumed and checked."""
