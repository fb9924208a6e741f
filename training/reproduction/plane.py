"""The coverage plane: tasks, placed by how hard they are for a linear reward model. The axes are our own definition."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from pfn_ope_hf import Estimator
from pfn_ope_hf.baselines.direct import dm_ridge
from pfn_ope_hf.evaluate.score_table import figure
from pfn_ope_hf.modeling.table import CANDIDATE, LOG, Table
from pfn_ope_hf.prior import Prior

from .contest import LEVEL, Contest, Pair
from .experiments import Part, over_seeds
from .plan import FULL, NARROW, Network

ROWS = 128
TIMES = 10  # as many tasks as the other experiments have
NEIGHBOURS = 10
SPARSE_SHARE = 0.2


def uncovered(contest: Contest, pairs: list[Pair], narrow: Prior) -> NDArray[np.bool_]:
    """Marks the fifth of the tasks that lie farthest from their tenth neighbour among as many of the narrow prior's."""
    tasks = np.array([_place(task.table, task.difference) for one in pairs for task in contest.tasks(one, ROWS, TIMES)])
    examples = (
        narrow.sample_example(np.random.default_rng([contest.plan.seed, i]), ROWS, 2) for i in range(len(tasks))
    )
    drawn = np.array([_place(one.observation, one.value - one.logged_value) for one in examples])
    unit = drawn.std(0) + 1e-9
    distances = KDTree(drawn / unit).query(tasks / unit, [NEIGHBOURS])[0][:, 0]
    return distances.argsort().argsort() >= (1 - SPARSE_SHARE) * len(distances)


def coverage(
    contest: Contest, pairs: list[Pair], networks: Mapping[Network, Estimator], is_uncovered: NDArray[np.bool_]
) -> Part:
    entrants = {f"{one.prior}/{one.seed}": networks[one] for one in networks if one.prior in (NARROW, FULL)}
    errors = over_seeds(contest.errors(pairs, ROWS, entrants, TIMES))
    far, near = contest.means(errors, is_uncovered), contest.means(errors, ~is_uncovered)
    return {"far_over_near": figure(far[NARROW] / near[NARROW]), "narrow_over_full": figure(far[NARROW] / far[FULL])}


def _place(table: Table, true_gap: float) -> tuple[float, float]:
    """log10 of L, the mean target embedding's distance from the logged ones, and of B^2, a ridge probe's error.

    With d the mean target embedding less the logged one, and S the logged covariance plus its mean variance on the
    diagonal, L = d' S^-1 d. B is DM-ridge's gap less the true gap.
    """
    logged, target = (table.response_records(system)["embedding"].astype(float) for system in (LOG, CANDIDATE))
    shift, covariance = (target - logged).mean(0), np.cov(logged.T, ddof=0)
    ridge = covariance.diagonal().mean() + 1e-9  # fewer prompts than dimensions leave the covariance singular
    distance = shift @ np.linalg.solve(covariance + ridge * np.eye(len(shift)), shift)
    return np.log10(distance + 1e-3), np.log10((dm_ridge(table, LEVEL).difference - true_gap) ** 2 + 1e-6)
