"""One candidate's answer: its figures, warnings, track record and verdict."""
