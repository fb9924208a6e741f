"""Measuring estimators: one runner, for the benchmark and for the reproduction of the paper."""
