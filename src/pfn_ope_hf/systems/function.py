"""A system that is a Python function of a prompt and perhaps the row, plain or async."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import Any

from ..experiment.requests import Request
from ..experiment.run_outcomes import as_run
from ..modeling.errors import InputError
from ..scorers.calls import is_async, result_of, taking_a_row
from ..scorers.limits import RUN_TIMEOUT, WORKERS, checked_pace
from ..scorers.timed import Timed
from .system import Runnable
from .version import version_of


def function_systems(
    functions: Mapping[str, Any], workers: Any = None, timeout: Any = None, executor: Any = None
) -> dict[str, Runnable]:
    workers, timeout = checked_pace(workers, RUN_TIMEOUT if timeout is None else timeout)
    if not isinstance(functions, Mapping):
        raise InputError('systems is no dict. Pass one such as {"july": agent}.')
    if not (executor is None or isinstance(executor, Executor)):
        raise InputError(
            f"executor has the type {type(executor).__name__}. Pass a concurrent.futures.Executor, such as Dask's "
            "client.get_executor()."
        )
    systems = {}
    for name, function in functions.items():
        if not callable(function) or inspect.isclass(function):
            raise InputError(f"The system {name!r} is no function. Pass one of a prompt, such as `def agent(prompt)`.")
        at_once = workers or (WORKERS if executor or is_async(function) else 1)
        systems[name] = Runnable(version_of(function), partial(_run, function, timeout), at_once, executor=executor)
    return systems


def _run(function: Callable[..., Any], timeout: float, requests: Sequence[Request]) -> list[Any]:
    """It may be sent to another machine. The time limit starts there, so waiting for a worker takes none of it."""
    with_row = taking_a_row(function, texts=1)

    def call(request: Request) -> Any:
        result = result_of(lambda: with_row(request.prompt, request.row), timeout)
        return as_run(result, request, ()) if isinstance(result, BaseException) else result  # which may not pickle

    return [outcome for _, outcome in Timed(call, 1, timeout).map(requests)]
