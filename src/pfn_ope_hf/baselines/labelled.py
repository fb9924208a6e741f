"""Baselines that use true target labels or a cheap judge."""

import logging
import warnings

import numpy as np
from scipy.special import stdtrit

from ..modeling.observation import Floats, Observation
from ..protocol.answer import Answer, NotRun, point


def label_mean(o: Observation, level: float = 0.9) -> Answer:
    labels = _labels(o)
    mean = np.average(labels, weights=o.weights[~np.isnan(o.labels)])
    half = stdtrit(len(labels) - 1, (1 + level) / 2) * labels.std(ddof=1) / np.sqrt(len(labels))
    return point(o, mean, (mean - half, mean + half))


def ppi(o: Observation, level: float = 0.9) -> Answer:
    """PPI++. The prediction is the judge's score, rescaled on the logs, or else the same prompt's logged reward."""
    try:
        from ppi_py import ppi_mean_ci
    except ImportError as error:
        raise NotRun("ppi-python is not installed; it comes with the `peers` extra") from error
    labels, known = _labels(o), ~np.isnan(o.labels)
    predicted = np.nan_to_num(o.rewards, nan=o.logged_mean)
    if o.judge is not None:
        scores = np.nan_to_num(o.judge - np.nanmean(o.judge[0]))
        predicted = o.logged_mean + scores[1] * o.scale / (scores[0].std() or 1)
    if known.all() or np.ptp(predicted) == 0 or np.ptp(labels) == 0:  # where the package would return NaN
        return label_mean(o, level)
    low, high = np.ravel(ppi_mean_ci(labels, predicted[known], predicted[~known], alpha=1 - level))
    return point(o, (low + high) / 2, (low, high))


def cje(o: Observation, level: float = 0.9) -> Answer:
    """`cje-eval`, given both policies' judge scores, every logged reward and the target's labels."""
    try:
        from cje import analyze_dataset
    except ImportError as error:
        raise NotRun("cje-eval is not installed; it comes with the `peers` extra") from error
    if o.judge is None:
        raise NotRun("it needs judge scores")
    draws = {
        name: [
            {"prompt_id": str(row), "judge_score": float(scores[row]), "oracle_label": float(truths[row])}
            for row in np.flatnonzero(~np.isnan(scores))
        ]
        for name, scores, truths in (("logged", o.judge[0], o.rewards), ("target", o.judge[1], o.labels))
    }
    logging.getLogger("cje").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        result = analyze_dataset(fresh_draws_data=draws)
        low, high = result.ci(1 - level)[1]
    return Answer(float(result.estimates[1]), float(result.estimates[1] - result.estimates[0]), (low, high))


def _labels(o: Observation) -> Floats:
    labels = o.labels[~np.isnan(o.labels)]
    if len(labels) < 2:
        raise NotRun("it needs two or more target labels")
    return labels
