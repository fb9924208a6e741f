"""A system that is another program, which runs a round's prompts and leaves a file that `readers` can read."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

from ..experiment.requests import Request
from ..experiment.run_outcomes import Outage
from ..modeling.errors import InputError
from ..readers.aligning import KEYS
from ..readers.log import Layout, Log, read_log
from ..readers.records import show_all
from ..readers.rows import LogRow
from ..readers.text import prompt_key
from ..storage.runs import Run
from ..table.direction import may_be_a_loss
from ..table.identity import has_text
from .system import HARNESS_ROUND, Runnable
from .version import digest

MOST_IN_A_ROUND = 1000  # prompts of one call


class Result(NamedTuple):
    """Of one call of the program."""

    outage: str = ""  # why the prompts that it has not answered are no fault of the system's
    overruled: dict[str, dict[str, Any] | Outage] = {}  # noqa: RUF012  # by prompt id: more fields, or its outage


class Context(NamedTuple):
    folder: Path  # in which a round's files last until its runs are stored
    rewards: Sequence[str]  # of the decision
    has_scorer: bool


Program = Callable[[Sequence[Request], Path], Result]  # of the requests, and a path at which to leave the results


def harness_system(version: str, program: Program, context: Context) -> Runnable:
    def run(requests: Sequence[Request]) -> Iterator[Any]:
        """A round that was killed is asked for again, and then takes up what the program had written by then."""
        folder = context.folder / f".pfn-ope-round-{digest(*(request.id for request in requests))}"
        folder.mkdir(mode=0o700, exist_ok=True)
        found, earlier = dict[str, Any](), sorted(folder.glob("*/output*"))
        for output in earlier:
            with suppress(InputError):
                found |= {id: one for id, one in _outcomes(output, requests, context).items() if "error" not in one}
        result = Result()
        if left := [request for request in requests if request.id not in found]:
            (own := folder / str(len(list(folder.iterdir())))).mkdir()
            result = program(left, output := own / "output")
            try:
                found |= _outcomes(output, left, context)
            except InputError as error:
                result = result._replace(
                    outage=result.outage or f"its results cannot be read: {str(error).rstrip('.')}"
                )
        for request in requests:
            more = result.overruled.get(request.cell.case.id, {})
            if request.id not in found:
                yield Outage(result.outage, True) if result.outage else Run(error="its results lack that prompt")
            else:
                yield more if isinstance(more, Outage) else found[request.id] | more
        if found:  # else they are kept, for the user to look at
            shutil.rmtree(folder)

    return Runnable(version, run, batch_size=MOST_IN_A_ROUND, round_size=HARNESS_ROUND)


def _outcomes(output: Path, requests: Sequence[Request], context: Context) -> dict[str, dict[str, Any]]:
    """By `Request.id`, as a function would return them."""
    named = tuple(name for name in context.rewards if name != "reward")
    log = read_log(output, Layout(needs_rewards=False, required=named if named == tuple(context.rewards) else ()))
    if not any(row.rewards for row in log.rows) and named:
        log = read_log(output, Layout(needs_rewards=False, required=("reward",)))
    has_ids = all(request.cell.case.id for request in requests) and all(row.id for row in log.rows)
    key = KEYS["id" if has_ids else "prompt"]
    found: dict[str, dict[str, Any]] = {key(row): {"error": row.reason} for row in log.left_out if row.is_failed_call}
    found |= {key(row): _outcome(row, log, context) for row in reversed(log.rows)}
    names = {one.id: one.cell.case.id if has_ids else prompt_key(one.prompt) for one in requests}
    if not found.keys() & names.values():
        raise InputError(f"{output} has none of the prompts that were asked for. Give each row its prompt_id.")
    return {id: found[name] for id, name in names.items() if name in found}


def _outcome(row: LogRow, log: Log, context: Context) -> dict[str, Any]:
    """The program's only score is the decision's reward, unless that has a name of its own or a scorer."""
    rewards = row.rewards
    if list(context.rewards) == ["reward"] and "reward" not in rewards and rewards and not context.has_scorer:
        if len(log.rewards) > 1 or may_be_a_loss(next(iter(rewards))):
            raise InputError(f"it gives {show_all(list(log.rewards))}. Say what must hold of each, with --require.")
        rewards = {"reward": next(iter(rewards.values()))}
    cost = {"cost": given} if isinstance(given := row.case.fields.get("cost"), Real) else {}
    return {"response": row.response if has_text(row.response) else None, **cost, **rewards}
