"""Calls a function: several times at once where it allows that, and each time within a limit."""

import asyncio
import signal
import threading
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import cache, partial
from itertools import islice
from typing import Any, Generic, TypeVar

from ..experiment.requests import Failure

_INTERRUPT = getattr(signal, "SIGUSR2", None)  # not SIGALRM, with which scorers of code set limits of their own

Given = TypeVar("Given")
Result = TypeVar("Result")


class _OutOfTime(BaseException):
    """Not an `Exception`, which the scorer might catch and turn into a score."""


class Timed(Generic[Given, Result]):
    def __init__(self, function: Callable[[Given], Result], workers: int, timeout: float) -> None:
        self._function, self._workers, self._timeout = function, workers, timeout
        self._late = Failure(f"it gave no answer in {timeout:g} s; see --timeout")

    def map(self, items: Iterable[Given]) -> Iterator[tuple[Given, Result | Failure]]:
        if self._workers == 1 and _INTERRUPT and threading.current_thread() is threading.main_thread():
            return ((item, self._call_here(item, _INTERRUPT)) for item in items)
        return self._call_in_threads(iter(items))

    def _call_here(self, item: Given, interrupt: int) -> Result | Failure:
        """In the caller's own thread, to which the scorer's database connections and signals may be tied."""

        def out_of_time(*_: object) -> None:
            if is_running:
                raise _OutOfTime

        is_running, previous = True, signal.signal(interrupt, out_of_time)
        timer = threading.Timer(self._timeout, signal.pthread_kill, (threading.get_ident(), interrupt))
        started = time.monotonic()
        try:
            timer.start()
            outcome, is_running = self._function(item), False
            return outcome if time.monotonic() - started < self._timeout else self._late  # it may have caught that
        except _OutOfTime:
            return self._late
        finally:
            is_running = False
            timer.cancel()
            timer.join()
            signal.signal(interrupt, previous)

    def _call_in_threads(self, queue: Iterator[Given]) -> Iterator[tuple[Given, Result | Failure]]:
        """A call that runs out of time is abandoned. Python would wait at exit for a thread of an executor."""
        running: dict[Future[Result], tuple[Given, float]] = {}
        while True:
            for item in islice(queue, self._workers - len(running)):
                running[in_a_thread(partial(self._function, item))] = item, time.monotonic() + self._timeout
            if not running:
                return
            wait(running, min(deadline for _, deadline in running.values()) - time.monotonic(), FIRST_COMPLETED)
            for future, (item, deadline) in list(running.items()):
                if future.done() or deadline <= time.monotonic():
                    del running[future]
                    yield item, future.result() if future.done() else self._late


def in_a_thread(function: Callable[[], Result]) -> Future[Result]:
    future: Future[Result] = Future()

    def call() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    return future


def awaited(result: Awaitable[Any], timeout: float) -> Any:
    async def run() -> tuple[Any, BaseException | None]:
        try:
            async with asyncio.timeout(timeout):
                return await result, None
        except (SystemExit, KeyboardInterrupt) as error:  # which would end the loop
            return None, error

    value, error = asyncio.run_coroutine_threadsafe(run(), _event_loop()).result()
    if error:
        raise error
    return value


_LOOP_LOCK = threading.Lock()


def _event_loop() -> asyncio.AbstractEventLoop:
    with _LOOP_LOCK:
        return _started_loop()


@cache
def _started_loop() -> asyncio.AbstractEventLoop:
    """One for the process, since async clients are tied to their loop; in a thread, since a notebook runs its own."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop
