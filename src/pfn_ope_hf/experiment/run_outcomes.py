"""What a system returned or raised, as a run. It may instead show that the system could not be reached."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from ..modeling.errors import InputError
from ..storage.runs import OWN_FIELDS, Run
from ..table.texts import as_texts
from .requests import Failure, Request

# How the usual clients say that a server is gone, is overloaded, or refuses the caller.
OUTAGE_ERRORS = {"ConnectionError", "APIConnectionError", "ConnectError", "ConnectTimeout", "ClientConnectorError"}
OUTAGE_ERRORS |= {"gaierror"}
OUTAGE_STATUSES = {401, 402, 403, 429, 502, 503, 529}
OF_A_CHAT_MESSAGE = {"role", "content", "choices"}


class Outage(NamedTuple):
    """No fault of the system's."""

    cause: str
    is_lasting: bool = False  # another try would not help


def is_outage(error: BaseException) -> bool:
    kinds = {kind.__name__ for kind in type(error).__mro__}
    statuses = [getattr(holder, "status_code", None) for holder in (error, getattr(error, "response", None))]
    if "HTTPError" in kinds:
        statuses.append(getattr(error, "code", None))
    if "APITimeoutError" in kinds:  # the server was reached, and the run took too long
        return False
    causes = [one for one in (error.__cause__, getattr(error, "reason", None)) if isinstance(one, BaseException)]
    is_refused = any(isinstance(status, int) and status in OUTAGE_STATUSES for status in statuses)
    return bool(kinds & OUTAGE_ERRORS) or is_refused or any(map(is_outage, causes))


def as_run(outcome: Any, request: Request, rewards: Sequence[str]) -> Run | Outage:
    """`rewards` are the decision's. A dict's `reward` is the first of them, and any other number keeps its name."""
    if isinstance(outcome, Run | Outage):
        return outcome
    if isinstance(outcome, BaseException):
        cause = Failure.quoting("it raised", outcome, [request]).cause
        return Outage(cause) if is_outage(outcome) else Run(error=cause)
    if isinstance(outcome, Failure):
        return Run(error=outcome.cause)
    is_a_record = isinstance(outcome, Mapping) and ("response" in outcome or not OF_A_CHAT_MESSAGE & outcome.keys())
    given = {str(name): item for name, item in outcome.items()} if is_a_record else {"response": outcome}
    spelled = {name.casefold(): name for name in rewards}
    numbers = {
        spelled.get(name.casefold(), name): float(item)
        for name, item in given.items()
        if isinstance(item, Real | np.bool_) and math.isfinite(item) and name not in OWN_FIELDS
    }
    if "reward" in numbers and "reward" not in rewards and (unnamed := [one for one in rewards if one not in numbers]):
        numbers[unnamed[0]] = numbers.pop("reward")
    if (cost := numbers.get(spelled.get("cost", "cost"))) is not None and cost < 0:
        raise InputError(f"{request.system} returned the cost {cost:g}. Return what the run cost, which is 0 or more.")
    if (response := given.get("response")) is not None:
        return Run(_text(response, request.system), numbers, cost)
    if numbers.keys() & (set(rewards) - {spelled.get("cost")} or set(rewards)):
        return Run(None, numbers, cost)
    others = sorted(given.keys() - {"reward", "cost", *rewards})
    if others and not given.keys() & {"response", "error"}:
        raise InputError(
            f"{request.system} returned a dict with {others[0]!r}, and with no 'response' or {rewards[0]!r}. "
            "Return one of those."
        )
    return Run(cost=cost, error=Failure.quoting("it gave no response", given.get("error") or "", [request]).cause)


def _text(response: Any, system: str) -> str:
    try:
        return as_texts("response", [response])[0]
    except InputError:
        raise InputError(
            f"{system} returned a response of the type {type(response).__name__}. Return text, chat messages, or a "
            'dict such as {"response": text, "reward": 1}.'
        ) from None
