"""Calls a scorer's function: several at once where it allows that, and each within a time limit."""

import asyncio
import inspect
import math
import signal
import threading
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import cache
from itertools import islice
from typing import Any

from .ledger import IN_PYTHON
from .limits import TIMEOUT, WORKERS
from .purchases import Scorer
from .requests import Failure, Request, Score

_INTERRUPT = getattr(signal, "SIGUSR2", None)  # not SIGALRM, with which scorers of code set limits of their own


class _OutOfTime(BaseException):
    """Not an `Exception`, which the scorer might catch and turn into a score."""


class Calls(Scorer):
    """A scorer that is a function of a request."""

    is_by_people = False

    def __init__(self, function: Callable[[Request], Score | Failure], workers: int, timeout: float) -> None:
        self._function, self.workers, self._timeout = function, workers, timeout
        self._late = Failure(f"it gave no answer in {timeout:g} s; see --timeout")

    def begin(self, *_: object) -> None:
        """A function needs no preparation."""

    def score(self, requests: Iterable[Request]) -> Iterator[tuple[Request, Score | Failure]]:
        if self.workers == 1 and _INTERRUPT and threading.current_thread() is threading.main_thread():
            return ((request, self._call_here(request, _INTERRUPT)) for request in requests)
        return self._call_in_threads(iter(requests))

    def _call_here(self, request: Request, interrupt: int) -> Score | Failure:
        """In the caller's own thread, to which the scorer's database connections and signals may be tied."""

        def out_of_time(*_: object) -> None:
            if is_running:
                raise _OutOfTime

        is_running, previous = True, signal.signal(interrupt, out_of_time)
        timer = threading.Timer(self._timeout, signal.pthread_kill, (threading.get_ident(), interrupt))
        started = time.monotonic()
        try:
            timer.start()
            outcome, is_running = self._function(request), False
            return outcome if time.monotonic() - started < self._timeout else self._late  # it may have caught that
        except _OutOfTime:
            return self._late
        finally:
            is_running = False
            timer.cancel()
            timer.join()
            signal.signal(interrupt, previous)

    def _call_in_threads(self, queue: Iterator[Request]) -> Iterator[tuple[Request, Score | Failure]]:
        """A call that runs out of time is abandoned. Python would wait at exit for a thread of an executor."""
        running: dict[Future[Score | Failure], tuple[Request, float]] = {}
        while True:
            for request in islice(queue, self.workers - len(running)):
                running[self._start(request)] = request, time.monotonic() + self._timeout
            if not running:
                return
            wait(running, min(deadline for _, deadline in running.values()) - time.monotonic(), FIRST_COMPLETED)
            for future, (request, deadline) in list(running.items()):
                if future.done() or deadline <= time.monotonic():
                    del running[future]
                    yield request, future.result() if future.done() else self._late

    def _start(self, request: Request) -> Future[Score | Failure]:
        future: Future[Score | Failure] = Future()

        def call() -> None:
            try:
                future.set_result(self._function(request))
            except BaseException as error:
                future.set_exception(error)

        threading.Thread(target=call, daemon=True).start()
        return future


def scorer_name(function: Callable[..., Any]) -> str:
    return IN_PYTHON + getattr(function, "__qualname__", type(function).__qualname__)


def function_scorer(function: Callable[..., Any], workers: int | None = None, timeout: float = TIMEOUT) -> Calls:
    """For `function(prompt, response)` or `function(prompt, response, row)`, plain or async."""
    row_parameter = _row_parameter(function)

    def call(request: Request) -> Score | Failure:
        arguments: list[Any] = [request.prompt, request.response]
        named = {}
        if row_parameter and row_parameter.kind is row_parameter.POSITIONAL_ONLY:
            arguments.append(request.cell.case.row)
        elif row_parameter:
            named[row_parameter.name] = request.cell.case.row
        try:
            result = function(*arguments, **named)
            if inspect.isawaitable(result):
                result = _awaited(result, timeout)
        except (Exception, SystemExit) as error:  # an exit with 0 must not read as a verdict
            return Failure(f"it raised {error!r}")
        return _as_score(result)

    is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
    return Calls(call, workers or (WORKERS if is_async else 1), timeout)


def _as_score(result: Any) -> Score | Failure:
    """A number, or a dict of them. Its other items, such as a reason, are passed over."""

    def number(item: Any) -> float:
        try:
            return float(item)
        except (TypeError, ValueError, OverflowError):
            return math.nan

    if isinstance(result, Mapping):
        return Score({str(name): number(item) for name, item in result.items() if not math.isnan(number(item))})
    return (
        Failure(f"it returned {result!r}, which is no number") if math.isnan(number(result)) else Score(number(result))
    )


def _row_parameter(function: Callable[..., Any]) -> inspect.Parameter | None:
    """The one called `row`, or else a third that has no default. Any other is the function's own option."""
    try:
        later = list(inspect.signature(function).parameters.values())[2:]
    except ValueError:  # a built-in
        return None
    later = [one for one in later if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)]
    wanted = [one for one in later if one.name == "row"] or [one for one in later[:1] if one.default is one.empty]
    return next(iter(wanted), None)


def _awaited(result: Awaitable[Any], timeout: float) -> Any:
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
