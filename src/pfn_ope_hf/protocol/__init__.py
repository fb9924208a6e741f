"""Tasks whose true values are known, and the scores of answers to them. Training and the benchmark share both."""
