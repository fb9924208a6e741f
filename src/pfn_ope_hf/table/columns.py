"""A `Table` from the columns that a program passes."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..modeling.columns import as_ids, as_list, as_numbers, as_past_system, as_range, holds_numbers, is_missing
from ..modeling.errors import InputError
from ..modeling.limits import MAX_CANDIDATES
from ..modeling.table import Floats
from .cases import Case
from .checking import make_table
from .direction import is_lower_better, stated_directions
from .identity import LOG_NAME, NOT_RUN, score_alone
from .on_demand import with_runs_to_make
from .table import BASELINE, Reward, System, Table
from .texts import as_cases, as_texts


class Columns(NamedTuple):
    """One system's, as they were passed, and what messages call them."""

    name: str
    responses: Any
    rewards: Any
    responses_argument: str
    rewards_argument: str
    may_lack_responses: bool = True


class OnDemand(NamedTuple):
    """Stands for the responses of a system that can be run."""

    version: str


NOBODY = OnDemand("")  # for the first column of a ranking, which has the prompts and no system


def estimate_table(
    prompts: Any,
    logged_responses: Any,
    rewards: Any,
    target_responses: Any,
    target_rewards: Any = None,
    *,
    logged_judge_scores: Any = None,
    target_judge_scores: Any = None,
    signals: Any = None,
    **data: Any,
) -> Table:
    """From the arguments of `Estimator.estimate`."""
    signals = _named("signals", signals, '{"judge": (logged_scores, target_scores)}')
    if (logged_judge_scores is None) != (target_judge_scores is None):
        raise InputError("Judge scores were given for one side only. Pass logged_judge_scores and target_judge_scores.")
    if logged_judge_scores is not None:
        if "judge_score" in signals:
            raise InputError("signals has judge_score, which logged_judge_scores gives too. Pass it in one way.")
        signals["judge_score"] = logged_judge_scores, target_judge_scores
    for name, pair in signals.items():
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise InputError(f"signals[{name!r}] is not a pair. Pass (logged_scores, target_scores).")
    candidate = Columns("the candidate", target_responses, target_rewards, "target_responses", "target_rewards", False)
    return _table(["reward"], prompts, logged_responses, rewards, [candidate], signals, True, maximise="reward", **data)


def decision_table(
    names: Sequence[str],
    prompts: Any,
    logged_responses: Any,
    rewards: Any,
    candidates: Any,
    candidate_rewards: Any = None,
    signals: Any = None,
    **data: Any,
) -> Table:
    """From the arguments of `Estimator.decide`. `names` are those of the required rewards."""
    if not isinstance(candidates, Mapping) or not 0 < len(candidates) <= MAX_CANDIDATES:
        raise InputError(f'Pass 1 to {MAX_CANDIDATES} candidates, as a dict such as {{"small": responses}}.')
    known = {} if candidate_rewards is None else candidate_rewards
    if not isinstance(known, Mapping) or known.keys() - candidates.keys():
        raise InputError("candidate_rewards must be a dict whose keys are among those of candidates.")
    columns = [
        Columns(name, responses, known.get(name), f"candidates[{name!r}]", f"candidate_rewards[{name!r}]")
        for name, responses in candidates.items()
    ]
    try:
        signals = {name: (old, *(new[one] for one in candidates)) for name, (old, new) in (signals or {}).items()}
    except (AttributeError, LookupError, TypeError, ValueError):
        raise InputError(
            "signals has no scores for some candidate. Pass {name: (logged_scores, {candidate: scores})}."
        ) from None
    return _table(names, prompts, logged_responses, rewards, columns, signals, False, **data)


def range_of(reward_range: Any, reward: str) -> tuple[float, float] | None:
    """`reward_range` is one for all rewards, or a dict of them."""
    return as_range(reward_range.get(reward) if isinstance(reward_range, Mapping) else reward_range, {})


def _table(
    names: Sequence[str],
    prompts: Any,
    logged_responses: Any,
    logged_rewards: Any,
    candidates: Sequence[Columns],
    signals: Mapping[str, Sequence[Any]],
    needs_rewards: bool,
    *,
    history: Any = None,
    prompt_ids: Any = None,
    clusters: Any = None,
    fields: Any = None,
    by: Any = None,
    reward_range: Any = None,
    random_subset: bool = False,
    repeats: int = 1,
    minimise: Collection[str] = (),
    maximise: Collection[str] = (),
) -> Table:
    """Every system answered the cases that the prompts and `fields` make. `signals` has no column of the history."""
    if prompts is None and prompt_ids is not None:
        prompts = [""] * len(prompt_ids := as_list("prompt_ids", prompt_ids))
    cases = as_cases(prompts, prompt_ids, fields)
    if not (n := len(cases)):
        raise InputError("The input is empty. Pass at least 2 rows, and 50 or more for a useful answer.")
    history = _named("history", history, '{"march": (responses, rewards)}')
    history = {name: as_past_system(name, entry) for name, entry in history.items()}
    given = [Columns(LOG_NAME, logged_responses, logged_rewards, "logged_responses", "rewards", bool(history))]
    given += candidates
    given += [
        Columns(name, responses, rewards, f"history[{name!r}] responses", f"history[{name!r}] rewards")
        for name, (responses, rewards, *_) in history.items()
    ]
    scores = {name: np.column_stack([_scores(one, name, names, n) for one in given]) for name in names}
    is_logged = np.any([~np.isnan(own[:, BASELINE]) for own in scores.values()], 0)  # so it must have a response
    versions = {
        column: one.responses.version
        for column, one in enumerate(given)
        if isinstance(one.responses, OnDemand) and one.responses is not NOBODY
    }
    given = [
        _with_placeholders(one, np.column_stack([own[:, column] for own in scores.values()]), column == BASELINE)
        for column, one in enumerate(given)
    ]
    systems: Sequence[System] = [
        _system(one, cases, is_logged & (column == BASELINE)) for column, one in enumerate(given)
    ]
    is_absent = np.array([[response is None for response in system.responses] for system in systems]).T
    scores = {name: np.where(is_absent, np.nan, own) for name, own in scores.items()}
    for column, name in enumerate(history, 1 + len(candidates)):
        if all(np.isnan(own[:, column]).all() for own in scores.values()):
            raise InputError(
                f"history[{name!r}] has no response with a reward. Score some of its responses, or leave it out."
            )
    failed, stated = np.zeros(is_absent.shape), stated_directions(minimise, maximise, names)
    failed[:, 1 : 1 + len(candidates)] = is_absent[:, 1 : 1 + len(candidates)] & (not random_subset)
    units = _units(cases) if prompt_ids is None else [case.id for case in cases]
    clusters = None if clusters is None else as_ids(clusters, n, "clusters")
    segments = None if by is None else as_ids([_segment(name) for name in as_list("by", by, n)], n, "by")
    rows, systems = with_runs_to_make(systems, versions, repeats)
    is_not_run = np.column_stack([system.is_not_run for system in systems])
    rewards = {
        name: Reward(
            np.where(is_not_run, np.nan, own[rows]),
            is_lower_better(name, stated.get(name), own.T[: 1 + len(candidates)]),
            name in stated,
            range_of(reward_range, name),
        )
        for name, own in scores.items()
    }
    return make_table(
        systems,
        len(candidates),
        [cases[row].prompt for row in rows],
        [units[row] for row in rows],
        failed[rows],
        rewards,
        {name: own[rows] for name, own in _signals(signals, history, n).items()},
        clusters and [clusters[row] for row in rows],
        segments and [segments[row] for row in rows],
        needs_rewards=needs_rewards,
    )


def _with_placeholders(given: Columns, scores: Floats, is_the_baseline: bool) -> Columns:
    """For a system without texts. `scores` is [n, rewards]. Blank texts that all have one score are a breakdown."""
    responses, is_scored = given.responses, ~np.isnan(scores).all(1)
    can_be_run = isinstance(responses, OnDemand)
    if responses is None and not is_scored.any():
        raise InputError(
            f"{given.responses_argument} is None. Pass the responses, a function, or {given.rewards_argument}."
        )
    if not (can_be_run or responses is None):
        responses = as_list(given.responses_argument, responses, len(scores))
        is_blank = all(is_missing(one) or (isinstance(one, str) and not one) for one in responses)
        if not is_blank or len(np.unique(np.nan_to_num(scores[is_scored]), axis=0)) < 2:
            return given._replace(responses=responses)
    gap = NOT_RUN if can_be_run or is_the_baseline else None
    placeholders = [score_alone(given.name, row) if own else gap for row, own in enumerate(np.ravel(is_scored))]
    return given._replace(responses=placeholders)


def _system(given: Columns, cases: list[Case], must_respond: Any) -> System:
    items = as_list(given.responses_argument, given.responses, len(cases))
    is_absent = [given.may_lack_responses and is_missing(item) for item in items] & ~must_respond
    texts = as_texts(given.responses_argument, ["" if gap else one for one, gap in zip(items, is_absent, strict=True)])
    responses = [None if gap else text for text, gap in zip(texts, is_absent, strict=True)]
    return System(given.name, responses, cases, argument=given.rewards_argument)


def _scores(given: Columns, reward: str, names: Sequence[str], n: int) -> Floats:
    """From a DataFrame, a dict of columns or a dict for each row. A plain column is the first reward's."""
    place, rewards = given.rewards_argument, given.rewards
    if isinstance(rewards, Mapping) or hasattr(rewards, "columns"):
        columns = {str(name): column for name, column in rewards.items()}
    elif not (rewards is None or holds_numbers(rewards)) and any(
        isinstance(row, Mapping) for row in as_list(place, rewards, n)
    ):
        rows = [row if isinstance(row, Mapping) else {} for row in as_list(place, rewards, n)]
        columns = {str(name): [row.get(name) for row in rows] for name in {name for row in rows for name in row}}
    else:
        return as_numbers(place, rewards if reward == names[0] else None, n)
    if columns and not columns.keys() & set(names):
        raise InputError(f"{place} has the columns {sorted(columns)}, and none of {list(names)}. Name them in require.")
    return as_numbers(f"{place}[{reward!r}]", columns.get(reward), n)


def _signals(signals: Mapping[str, Sequence[Any]], history: Mapping[str, Sequence[Any]], n: int) -> dict[str, Floats]:
    columns = {name: [as_numbers(f"signals[{name!r}]", one, n) for one in own] for name, own in signals.items()}
    for past, entry in history.items():
        own = _named(f"history[{past!r}] signals", entry[2] if len(entry) == 3 else None, '{"judge": scores}')
        if unknown := sorted(own.keys() - columns.keys()):
            raise InputError(
                f"history[{past!r}] has the signal {unknown[0]!r}, which the candidate lacks. "
                "Pass it in signals too, or leave it out."
            )
        for name in columns:
            columns[name].append(as_numbers(f"history[{past!r}] signals[{name!r}]", own.get(name), n))
    return {name: np.column_stack(own) for name, own in columns.items()}


def _named(place: str, columns: Any, example: str) -> dict[str, Any]:
    if columns is not None and not isinstance(columns, Mapping):
        raise InputError(f"{place} has the type {type(columns).__name__}. Pass a dict such as {example}.")
    return {str(name): column for name, column in (columns or {}).items()}


def _segment(name: Any) -> Any:
    return "(blank)" if is_missing(name) or name == "" else name


def _units(cases: list[Case]) -> list[str]:
    """Rows with one prompt are one unit, unless they differ in their system prompt, options or the like."""
    first: dict[str, Case] = {}
    several = {case.prompt for case in cases if first.setdefault(case.prompt, case) != case}
    return [case.unit if case.prompt in several else case.prompt for case in cases]
