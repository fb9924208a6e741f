"""What every system that can be run has."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

from ..experiment.requests import Request

# A harness or a local model takes long to start, so its rounds have at least so many prompts.
HARNESS_ROUND = 16


@dataclass(frozen=True)
class Runnable:
    version: str  # changes when the system is edited, so that its runs are not mixed with the earlier ones
    run: Callable[[Sequence[Request]], Iterable[Any]]  # for each request, what `Experiment.tell` takes
    workers: int = 1  # calls of `run` at once. With one and no executor, it is called in the caller's own thread.
    batch_size: int = 1  # the most requests in one call
    round_size: int = 1  # the least that a round should ask for
    executor: Executor | None = None

    @property
    def is_concurrent(self) -> bool:
        return self.workers > 1 or self.executor is not None
