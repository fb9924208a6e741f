"""The experiments of the paper, on any pools: networks -> errors -> JSON -> claims and figures."""
