"""What an experiment needs to know of the table's cells that are not run, or have a score alone."""

from collections.abc import Collection

import numpy as np

from ..amounts import counted
from ..modeling.errors import InputError
from ..storage.labels import Rewards
from ..storage.runs import Run
from ..table.identity import NOT_RUN, Cell
from ..table.table import BASELINE, Table
from .comparing import with_responses
from .question import Question
from .requests import Request
from .runs import Runs
from .scores import fault_of


def check_answerable(table: Table, question: Question, runs: Runs) -> None:
    """Any prompt may be drawn, so this refuses before anything is paid for."""
    is_open = np.any([np.isnan(table.rewards[name].scores) for name in question.rewards], 0) | question.pairwise
    is_open &= table.lacks_text & table.is_compared[:, None]
    for column in question.columns(table):
        system, can_be_run = table.systems[column], question.name_of(table, column) in runs.runnable
        lacking = [
            row
            for row in np.flatnonzero(is_open[:, column]).tolist()
            if not (can_be_run and system.is_not_run[row] and system.responses[row] != NOT_RUN)
            and table.cell(row, column).id not in runs.stored
        ]
        if lacking:
            case, flag = system.cases[lacking[0]], f"--run {system.name}" if column else "--run-baseline"
            gaps = (name for name in question.rewards if np.isnan(table.rewards[name].scores[lacking[0], column]))
            lacks = "no response to compare" if question.pairwise else f"neither a response nor a {next(gaps)!r}"
            raise InputError(
                f"{system.name} has {lacks} on {counted(len(lacking), 'row')} (first: "
                f"{(case.id or case.prompt)[:60]!r}), and it cannot be run there. Say how to run it with {flag} (in "
                "Python, pass its function), add its results, or leave those prompts out."
            )


def responses_of(table: Table, runs: Runs, as_pairs: bool) -> list[Cell]:
    """Those that stored runs have given for the table's cells."""
    if as_pairs:
        is_run = (table.is_not_run | table.is_not_run[:, [BASELINE]])[:, table.candidates]
        return [with_responses(table.pair(row, place + 1), runs) for row, place in np.argwhere(is_run).tolist()]
    places = np.argwhere(table.is_not_run).tolist() if runs.stored else []
    stored = ((cell.case, runs.stored.get(cell.id)) for cell in (table.cell(*place) for place in places))
    return [Cell(case, one.run.response) for case, one in stored if one and one.run.response is not None]


def own_rewards(run: Run, request: Request, table: Table, void_scores: Collection[float]) -> Rewards:
    """Those of the table's that a run came with. What it lacks must be scored, so it must have a response."""
    rewards = {name: one for name, one in run.rewards.items() if name in table.rewards and one not in void_scores}
    if fault := fault_of(rewards, table.rewards, ()):
        raise InputError(f"a run of {request.system} has a wrong reward: {fault}. Correct the system or the range.")
    lacking = [name for name in request.needs if name not in rewards]
    if lacking and run.response is None and not run.error:
        raise InputError(f"{request.system} returned neither a response nor a {lacking[0]!r}. Return one of those.")
    return rewards


def score_of_the_baseline(request: Request, table: Table, row: int) -> Rewards:
    """Empty unless the response is the baseline's own, and has the rewards that are needed."""
    scores = {name: float(table.rewards[name].scores[row, BASELINE]) for name in request.needs}
    return scores if table.cell(row, BASELINE) == request.cell and not np.isnan([*scores.values()]).any() else {}
