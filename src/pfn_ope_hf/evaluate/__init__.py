"""The benchmarks on pools and tables of scores: single estimates beside the baselines, and seasons of releases."""
