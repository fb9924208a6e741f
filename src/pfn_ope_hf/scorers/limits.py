"""How a scorer is called, by default and at most."""

WORKERS, MAX_WORKERS = 8, 1000  # calls at once, of a scorer that waits for a server
BATCH_SIZE = 16  # responses, of a scorer that takes several
TIMEOUT, MAX_TIMEOUT = 300.0, 1_000_000  # seconds for one call
