"""Statistics of labels: plain functions of arrays, with no torch."""
