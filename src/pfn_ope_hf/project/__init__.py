"""A folder that keeps a team's systems, labels and decisions from week to week."""
