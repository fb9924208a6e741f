"""What is kept on disk: atomic writes, locks, caches, and the files of labels and runs."""
