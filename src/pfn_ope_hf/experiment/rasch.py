"""The `Predictor` for responses that cannot be read: a Rasch model, with an ease for each prompt and an ability for
each system. It uses only the scores, which it scales to lie between 0 and 1.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, softmax

from ..modeling.columns import numbered
from ..modeling.table import Floats, is_flat
from ..table.table import BASELINE, Table
from .prediction import FEWEST_TO_LEARN_FROM, Prediction

GRID = np.linspace(-3, 3, 21)  # of a prompt's ease, in standard deviations
EASE_DEVIATION = 2.0  # in logits
ABILITY_PRECISION = 0.1  # of its prior
STEPS = 8


class Fit(NamedTuple):
    means: Floats  # [prompts, S]
    variances: Floats


def rasch(table: Table, reward: str) -> list[Prediction]:
    gains, n = table.rewards[reward].gains, len(table.prompts)
    if len(known := gains[~np.isnan(gains)]) < FEWEST_TO_LEARN_FROM or is_flat(known):
        return [Prediction.blank(n) for _ in table.candidates]
    low, span, prompts = known.min(), np.ptp(known), numbered(table.units)
    totals, counts = np.zeros((2, prompts.max() + 1, len(table.systems)))
    for column, scores in enumerate((gains.T - low) / span):
        rows = np.flatnonzero(~np.isnan(scores))
        rows = rows[np.unique(table.cells[rows, column], return_index=True)[1]]  # a response on several rows is one
        np.add.at(totals[:, column], prompts[rows], scores[rows])
        np.add.at(counts[:, column], prompts[rows], 1)
    fit, scaled = fit_rasch(totals, counts, list(table.candidates)), (known - low) / span
    dispersion = scaled.var() / (scaled.mean() * (1 - scaled.mean()))  # 1 for pass or fail, and less for grades
    means, deviations = low + span * fit.means[prompts], span * np.sqrt(dispersion * fit.variances[prompts])
    return [Prediction(means[:, [BASELINE, one]], deviations[:, [BASELINE, one]], np.nan) for one in table.candidates]


def fit_rasch(totals: Floats, counts: Floats, candidates: list[int]) -> Fit:
    """From the sums and the counts of the scores, each [prompts, S]. A candidate starts at the baseline's ability."""
    prior = np.full(totals.shape[1], logit((totals.sum() + 0.5) / (counts.sum() + 1)))
    abilities = prior.copy()
    for _ in range(STEPS):
        chances = expit(abilities + EASE_DEVIATION * GRID[:, None])  # [grid, S]
        likelihood = totals @ np.log(chances.T) + (counts - totals) @ np.log1p(-chances.T)
        ease = softmax(likelihood - GRID**2 / 2, 1)  # [prompts, grid]
        means, prior[candidates] = ease @ chances, abilities[BASELINE]
        slope = (totals - counts * means).sum(0) - ABILITY_PRECISION * (abilities - prior)
        abilities += slope / ((counts * (ease @ (chances * (1 - chances)))).sum(0) + ABILITY_PRECISION)
    return Fit(means, means * (1 - means))
