"""Runs that write to the same place take turns."""

import sys
from pathlib import Path

from filelock import BaseFileLock, Timeout


def wait_for(lock: BaseFileLock, place: Path) -> None:
    """Acquires the lock, and says so if that takes waiting."""
    try:
        lock.acquire(blocking=False)
    except Timeout:
        print(f"Waiting for another run that uses {place}.", file=sys.stderr)
        lock.acquire()
