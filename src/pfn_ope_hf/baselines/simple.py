"""Means of the known rewards."""

import numpy as np
from scipy.special import ndtri, stdtrit

from ..modeling.table import CANDIDATE, LOG, Floats, Indices, Table
from .answer import Answer, NotRun, point


def logged_mean(table: Table, level: float = 0.9) -> Answer:
    """Assumes that the candidate is no different. Its interval holds only the noise of sampling."""
    mean, scale = table.of_systems([LOG]).offset_and_scale()
    half = float(ndtri((1 + level) / 2) * scale / np.sqrt(table.weights @ table.scored[:, LOG]))
    return Answer(mean, 0.0, (mean - half, mean + half), (-half, half))


def history_mean(table: Table, level: float = 0.9) -> Answer:
    """The mean of the scored systems' means, with Student's prediction interval for one more system."""
    systems, means = _system_means(table)
    half = stdtrit(len(systems) - 1, (1 + level) / 2) * means.std(ddof=1) * np.sqrt(1 + 1 / len(systems))
    return point(table, means.mean(), (means.mean() - half, means.mean() + half))


def nearest_system(table: Table, level: float = 0.9) -> Answer:
    """The mean of the scored system whose responses are most like the candidate's."""
    systems, means = _system_means(table)
    embeddings = table.records["embedding"][table.responses]
    cosines = np.einsum("nsd,nd->ns", embeddings[:, systems], embeddings[:, CANDIDATE])
    return point(table, means[cosines.mean(0, where=table.present[:, systems]).argmax()])


def _system_means(table: Table) -> tuple[Indices, Floats]:
    """The scored systems, of the log and the history, and their means."""
    systems = np.flatnonzero(table.without_rewards(CANDIDATE).scored.any(0))
    if len(systems) < 2:
        raise NotRun("it needs a history")
    return systems, np.array([table.scored_mean(system) for system in systems.tolist()])
