"""How a scorer or a system is called, by default and at most."""

from numbers import Integral, Real
from typing import Any

from ..modeling.errors import InputError

WORKERS, MAX_WORKERS = 8, 1000  # calls at once, of a scorer that waits for a server
BATCH_SIZE = 16  # responses, of a scorer that takes several
TIMEOUT, MAX_TIMEOUT = 300.0, 1_000_000  # seconds for one call
RUN_TIMEOUT = 3600.0  # of a system


def checked_pace(workers: Any, timeout: Any) -> tuple[int | None, float]:
    if workers is not None and (not isinstance(workers, Integral) or not 0 < int(workers) <= MAX_WORKERS):
        raise InputError(f"workers is {workers!r}. Pass a whole number from 1 to {MAX_WORKERS}.")
    if not isinstance(timeout, Real) or not 0 < float(timeout) <= MAX_TIMEOUT:
        raise InputError(f"timeout is {timeout!r}. Pass the seconds that one call may take, up to {MAX_TIMEOUT:,}.")
    return None if workers is None else int(workers), float(timeout)
