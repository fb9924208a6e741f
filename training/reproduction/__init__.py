"""The paper's experiments, for training/miniature.py."""
