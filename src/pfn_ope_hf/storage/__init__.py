"""What is kept on disk: atomic writes, and the cache of embedded texts."""
