"""A user's scorer, as `decide` calls it: a function of one response, or an object that scores a batch."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple, Protocol, runtime_checkable

from ..experiment.requests import COMPARE, ONLY_COMPARES, Failure, Request, Score, as_outcome
from ..table.identity import BY_THE_SYSTEMS, IN_PYTHON
from .limits import BATCH_SIZE, TIMEOUT, WORKERS
from .scorer import Scorer
from .timed import Timed, awaited


class Item(NamedTuple):
    """A response that is to be scored."""

    prompt: str
    response: str
    row: dict[str, Any]  # the source's other fields: id, reference, system prompt, metadata


@runtime_checkable
class BatchScorer(Protocol):
    """It may also have a `batch_size`, and a `name` that is kept with each label."""

    def score_batch(self, items: Sequence[Item]) -> Any:
        """For each item a number, a dict of numbers, or else None or an exception. It may be async."""


class Calls(Scorer):
    """A scorer that is a function of a request."""

    def __init__(self, function: Callable[[Request], Score | Failure], workers: int, timeout: float) -> None:
        self._calls, self.workers = Timed(function, workers, timeout), workers

    def score(self, requests: Iterable[Request]) -> Iterator[tuple[Request, Score | Failure]]:
        return self._calls.map(requests)


class BatchedScorer(Scorer):
    """A scorer that is a function of several requests. The time limit is for a batch."""

    def __init__(
        self, function: Callable[[list[Request]], Sequence[Score | Failure]], size: int, timeout: float
    ) -> None:
        self._calls, self.workers = Timed(function, 1, timeout), size

    def score(self, requests: Iterable[Request]) -> Iterator[tuple[Request, Score | Failure]]:
        queue = iter(requests)
        for batch, outcomes in self._calls.map(iter(lambda: list(islice(queue, self.workers)), [])):
            yield from zip(batch, [outcomes] * len(batch) if isinstance(outcomes, Failure) else outcomes, strict=True)


def scorer_name(scorer: Any) -> str:
    if scorer is None:
        return BY_THE_SYSTEMS
    own = getattr(scorer, "name", None)
    return IN_PYTHON + (own if isinstance(own, str) else getattr(scorer, "__qualname__", type(scorer).__qualname__))


def function_scorer(
    score: Callable[..., Any] | None, workers: int | None, timeout: float, compare: Callable[..., Any] | None = None
) -> Calls:
    """For `score(prompt, response)` and `compare(prompt, first, second)`, plain or async, and perhaps with the row."""
    of_one, of_two = score and taking_a_row(score), compare and taking_a_row(compare, texts=3)

    def call(request: Request) -> Score | Failure:
        function, texts = (
            (of_two, [request.first, request.second]) if request.kind == COMPARE else (of_one, [request.response])
        )
        if not function:
            return ONLY_COMPARES
        return as_outcome(result_of(lambda: function(request.prompt, *texts, request.row), timeout), [request])

    return Calls(call, workers or (WORKERS if all(map(is_async, filter(None, (score, compare)))) else 1), timeout)


def is_async(function: Callable[..., Any]) -> bool:
    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))


def batch_scorer(scorer: BatchScorer, size: int | None = None, timeout: float = TIMEOUT) -> BatchedScorer:
    def call(requests: list[Request]) -> list[Score | Failure]:
        items = [Item(one.prompt, one.response, one.row) for one in requests]
        results = result_of(lambda: scorer.score_batch(items), timeout)
        if isinstance(results, BaseException):
            return [as_outcome(results, requests)] * len(items)
        if isinstance(results, Mapping) or not hasattr(results, "__len__") or len(results) != len(items):
            return [Failure(f"score_batch did not return a list with one result for each of {len(items)} items")] * len(
                items
            )
        return [as_outcome(result, requests) for result in results]

    return BatchedScorer(call, size or getattr(scorer, "batch_size", BATCH_SIZE), timeout)


def taking_a_row(function: Callable[..., Any], texts: int = 2) -> Callable[..., Any]:
    """A function of so many texts and then the row, whether or not the user's takes the row."""
    if not (parameter := _row_parameter(function, texts)):
        return lambda *given: function(*given[:texts])
    if parameter.kind is parameter.POSITIONAL_ONLY:
        return function
    return lambda *given: function(*given[:texts], **{parameter.name: given[texts]})


def result_of(call: Callable[[], Any], timeout: float) -> Any:
    """What the user's code returns, or else what it raises."""
    try:
        result = call()
        return awaited(result, timeout) if inspect.isawaitable(result) else result
    except (Exception, SystemExit) as error:  # an exit with 0 must not read as a verdict
        return error


def _row_parameter(function: Callable[..., Any], texts: int) -> inspect.Parameter | None:
    """The one called `row`, or else the next after the texts if it has no default. Any other is an option."""
    try:
        later = list(inspect.signature(function).parameters.values())[texts:]
    except ValueError:  # a built-in
        return None
    later = [one for one in later if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)]
    wanted = [one for one in later if one.name == "row"] or [one for one in later[:1] if one.default is one.empty]
    return next(iter(wanted), None)
