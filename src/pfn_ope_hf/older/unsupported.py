"""What becomes of the belief about a candidate that is unlike anything scored."""

from dataclasses import replace

import numpy as np

from ..modeling.features import Features
from ..modeling.quantiles import quantile_levels
from ..modeling.table import CANDIDATE
from .belief import Belief
from .error_bars import ErrorBars
from .habits import LOWEST_FLOOR

# These only widen the interval. A candidate with any other doubt is never called better without labels.
MILD_DOUBTS = {"unusual_length", "other_language", "less_relevant"}
UNSUPPORTED_DEVIATION, UNSUPPORTED_FREEDOM = 0.5, 4  # of the error that is added, in the rewards' standard deviations
FLAGGED = 0.99  # a fault's flag is 0 or 1, but that of an echo is a degree
FLOOR_CELLS = 3  # that a broken response scores at the floor counts as much as this many scored broken ones
USUAL_DROP, DROP_DEVIATION = 0.8, 0.3  # the share of the way to the floor that broken responses go
LEAST_CHANCE_WORSE = 0.2  # of a candidate with a sign of damage


def with_doubts(belief: Belief, task: Features, doubts: dict[str, float]) -> Belief:
    if not doubts or not belief.open_share:
        return belief
    is_off_topic = {"unrelated_responses", "less_relevant"} <= doubts.keys()
    if broken_share := 1.0 if is_off_topic else doubts.get("broken_responses"):
        belief = _taken_to_score_badly(belief, task, min(broken_share, belief.open_share), is_off_topic)
    else:
        added = ErrorBars(0, belief.errors, (UNSUPPORTED_DEVIATION * belief.open_share) ** 2, UNSUPPORTED_FREEDOM)
        belief = replace(belief, errors=added.quantiles(quantile_levels(len(belief.errors)).numpy()))
    return _never_surely_better(belief, task) if doubts.keys() - MILD_DOUBTS else belief


def _taken_to_score_badly(belief: Belief, task: Features, share: float, is_off_topic: bool) -> Belief:
    """This `share` of the rows falls most of the way to the floor. The other rows keep any predicted lead.

    The floor is the lowest known reward, moved towards the rewards of scored responses with the candidate's faults,
    which show whether this scorer minds them.
    """
    rewards, faults = belief.standardised(task["raw_rewards"]), task["flags"] > FLAGGED
    shares_a_fault = (faults & faults[:, CANDIDATE].any(0)).any(2) & (not is_off_topic)
    faulty_rewards = rewards[shares_a_fault & ~np.isnan(rewards)]
    lowest = max(float(np.nanmin(rewards)), LOWEST_FLOOR)
    floor = (FLOOR_CELLS * lowest + faulty_rewards.sum()) / (FLOOR_CELLS + len(faulty_rewards))
    full_drop = share * float(belief.share @ belief.logged - floor)
    if belief.is_flat or full_drop <= 0:
        return belief
    sound_share = 1 - share / belief.open_share  # of the open rows
    lead = float(belief.share @ (belief.rewards - belief.logged))  # over the log
    new_lead = min(lead, sound_share * max(lead, 0) - USUAL_DROP * full_drop)  # the network may be gloomier still
    bars = ErrorBars(0, sound_share * belief.errors, (DROP_DEVIATION * full_drop) ** 2, UNSUPPORTED_FREEDOM * 2)
    errors = bars.quantiles(quantile_levels(len(belief.errors)).numpy())
    errors = np.minimum(errors, np.where(errors < 0, belief.errors, np.inf))  # the lower tail never gets shorter
    return replace(belief, predicted=belief.predicted + (new_lead - lead) / belief.open_share, errors=errors)


def _never_surely_better(belief: Belief, task: Features) -> Belief:
    """Its lead over the log is capped at the best scored system's, and its lower tail is stretched to reach the log."""
    leads = belief.standardised(task["raw_rewards"]) - belief.logged[:, None]
    weights = task["weights"][:, None] * ~np.isnan(leads)
    best_lead = ((weights * np.nan_to_num(leads)).sum(0) / (weights.sum(0) + 1e-9)).max()
    lead = belief.share @ (belief.rewards - belief.logged)
    reach = -belief.errors[int(LEAST_CHANCE_WORSE * len(belief.errors))]  # from the estimate down to that quantile
    stretch = max(min(lead, best_lead) / (reach + 1e-9), 1)
    return replace(
        belief,
        predicted=belief.predicted - max(lead - best_lead, 0) / belief.open_share,
        errors=np.where(belief.errors < 0, stretch * belief.errors, belief.errors),
    )
