"""Baselines that use true target labels or a cheap judge."""

import logging
import warnings

import numpy as np
from scipy.special import stdtrit

from ..modeling.table import CANDIDATE, LOG, Floats, Table
from .answer import Answer, NotRun, point


def label_mean(table: Table, level: float = 0.9) -> Answer:
    labels, mean = _labels(table), table.scored_mean(CANDIDATE)
    half = stdtrit(len(labels) - 1, (1 + level) / 2) * labels.std(ddof=1) / np.sqrt(len(labels))
    return point(table, mean, (mean - half, mean + half))


def ppi(table: Table, level: float = 0.9) -> Answer:
    """PPI++. The prediction is the first signal, rescaled on the logs, or else the same prompt's logged reward."""
    try:
        from ppi_py import ppi_mean_ci
    except ImportError as error:
        raise NotRun("ppi-python is not installed; it comes with the `peers` extra") from error
    labels, known = _labels(table), table.scored[:, CANDIDATE]
    mean, scale = table.of_systems([LOG]).offset_and_scale()
    predicted = np.nan_to_num(table.rewards[:, LOG], nan=mean)
    if table.signals.size:
        scores = np.nan_to_num(table.signals[..., 0] - np.nanmean(table.signals[:, LOG, 0]))
        predicted = mean + scores[:, CANDIDATE] * scale / (scores[:, LOG].std() or 1)
    if known.all() or np.ptp(predicted) == 0 or np.ptp(labels) == 0:  # where the package would return NaN
        return label_mean(table, level)
    low, high = np.ravel(ppi_mean_ci(labels, predicted[known], predicted[~known], alpha=1 - level))
    return point(table, (low + high) / 2, (low, high))


def cje(table: Table, level: float = 0.9) -> Answer:
    """`cje-eval`, given the first signal as the judge's scores, every logged reward and the candidate's labels."""
    try:
        from cje import analyze_dataset
    except ImportError as error:
        raise NotRun("cje-eval is not installed; it comes with the `peers` extra") from error
    if not table.signals.size:
        raise NotRun("it needs judge scores")
    scores, truths = table.signals[..., 0], table.rewards
    draws = {
        name: [
            {"prompt_id": str(row), "judge_score": float(scores[row, side]), "oracle_label": float(truths[row, side])}
            for row in np.flatnonzero(~np.isnan(scores[:, side]))
        ]
        for name, side in (("logged", LOG), ("target", CANDIDATE))
    }
    logging.getLogger("cje").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        result = analyze_dataset(fresh_draws_data=draws)
        low, high = result.ci(1 - level)[1]
    return Answer(float(result.estimates[1]), float(result.estimates[1] - result.estimates[0]), (low, high))


def _labels(table: Table) -> Floats:
    labels = table.rewards[table.scored[:, CANDIDATE], CANDIDATE]
    if len(labels) < 2:
        raise NotRun("it needs two or more target labels")
    return labels
