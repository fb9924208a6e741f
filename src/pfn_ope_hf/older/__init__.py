"""Runs the checkpoints that users stored with releases 0.1 and 0.2. It is imported for those alone."""
