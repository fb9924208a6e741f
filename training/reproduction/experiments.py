"""The paper's experiments but for the coverage plane. Each gives its part of the results.

A `ratio` is the best baseline's MSE over a network's, so above 1 is in the network's favour.
"""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from pfn_ope_hf import Estimator
from pfn_ope_hf.evaluate.runner import Entrants
from pfn_ope_hf.evaluate.score_table import BEST, figure, figures

from .contest import Contest, Pair
from .plan import FULL, NARROW, PRIORS, Network

SMALL, LARGE = 0.2, 0.8  # corrections, in deviations of the logged rewards
BINS = (0, 0.1, SMALL, 0.4, LARGE, np.inf)
FEWEST_IN_A_BIN = 10
EFFECTS = {  # the MSE under the first prior over that under the second
    "policies_on_one": (NARROW, "one_shifted"),
    "policies_on_combined": ("combined_direct", FULL),
    "rewards_on_direct": (NARROW, "combined_direct"),
    "rewards_on_shifted": ("one_shifted", FULL),
}

Part = dict[str, Any]


def contests(contest: Contest, suites: dict[str, list[Pair]], networks: Entrants) -> Part:
    """Reward shift, unseen targets, the size of the correction, and the number of rows."""
    entrants = {**networks, **contest.baselines}
    errors = {name: contest.errors(pairs, contest.plan.rows, entrants) for name, pairs in suites.items()}
    unseen_pairs = zip(suites["shift"], errors["shift"].groupby("pair", sort=False), strict=True)
    return {
        "rewards": {name: _compared(contest.means(table)) for name, table in errors.items()},
        "pairs": {f"{pair.log} to {pair.target}": _compared(contest.means(part)) for pair, (_, part) in unseen_pairs},
        "corrections": _by_correction(contest, pd.concat(errors.values(), join="inner")),
        "rows": {name: _by_rows(contest, suites[name], entrants, errors[name]) for name in ("seen", "shift")},
    }


def two_by_two(contest: Contest, pairs: list[Pair], networks: Mapping[Network, Estimator]) -> Part:
    """`effects` are geometric means over the numbers of rows.

    An interval is stretched to hold each seed's own estimate, so seeds that disagree show no clear effect.
    """
    entrants = {f"{network.prior}/{network.seed}": estimator for network, estimator in networks.items()}
    by_rows = {}
    for rows in (rows for rows in contest.plan.row_counts if rows <= contest.plan.rows):
        by_rows[rows] = contest.means(over_seeds(contest.errors(pairs, rows, entrants)))
    mean = np.exp(sum(map(np.log, by_rows.values())) / len(by_rows))
    effects = {}
    for effect, (a, b) in EFFECTS.items():
        estimate, *ends = figure(mean[a] / mean[b])
        ends += [figure(mean[f"{a}/{seed}"] / mean[f"{b}/{seed}"])[0] for seed in contest.plan.prior_seeds]
        effects[effect] = [estimate, min(ends), max(ends)]
    of_policies = EFFECTS["policies_on_one"], EFFECTS["policies_on_combined"]
    effects["policies_at_worst"] = min(figure(at[a] / at[b]) for at in by_rows.values() for a, b in of_policies)
    return {"effects": effects, "mse": {rows: figures(at) for rows, at in by_rows.items()}}


def over_seeds(errors: pd.DataFrame) -> pd.DataFrame:
    """With a column PRIOR that is the mean of the columns PRIOR/SEED."""
    return errors.assign(**{prior: errors.filter(like=f"{prior}/").mean(axis=1) for prior in PRIORS}).dropna(axis=1)


def _compared(means: pd.DataFrame) -> Part:
    return {"mse": figures(means), "ratio": figures(_ratios(means))}


def _ratios(means: pd.DataFrame) -> pd.DataFrame:
    return means.drop(columns=BEST).rdiv(means[BEST], axis=0)


def _by_correction(contest: Contest, errors: pd.DataFrame) -> Part:
    """Each bin by its lower edge. `widening` is the ratio in the last bin over that in the first above 0.2."""
    sizes = errors.index.get_level_values("correction")
    inside = {low: (low <= sizes) & (sizes < high) for low, high in pairwise(BINS)}
    means = {low: contest.means(errors, tasks) for low, tasks in inside.items() if tasks.sum() >= FEWEST_IN_A_BIN}
    found: Part = {"bins": {f"{low:g}": {"tasks": int(inside[low].sum())} | _compared(means[low]) for low in means}}
    if {SMALL, LARGE} <= means.keys():
        found["widening"] = figures(_ratios(means[LARGE]) / _ratios(means[SMALL]))
    if (sizes < SMALL).sum() >= FEWEST_IN_A_BIN and (direct := list(errors.filter(regex="^dm_"))):
        easy = contest.means(errors[direct], sizes < SMALL)
        found["worst_direct_when_small"] = figure(easy[easy.loc[0].idxmax()])
    return found


def _by_rows(contest: Contest, pairs: list[Pair], entrants: Entrants, errors: pd.DataFrame) -> Part:
    """On the third of the tasks in `errors` whose correction is largest."""
    third = errors.sort_index(level="correction").index[-(len(errors) // 3) :].droplevel("correction")
    counts = contest.plan.row_counts
    means = {rows: contest.means(contest.errors(pairs, rows, entrants, only=third)) for rows in counts}
    return {
        "by_rows": {rows: _compared(at) for rows, at in means.items()},
        "fewest_against_most": figures(means[min(counts)].rdiv(means[max(counts)][BEST], axis=0)),
    }
