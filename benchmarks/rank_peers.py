"""Other ways to pick the best of several systems. Each pays once for identical responses, as `rank` does.

`rewards` and `cells` are [n, K], and a cell's number is negative where a past system has scored that response.
"""

import runpy
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import optuna
import scipy.stats
from numpy.random import Generator

from pfn_ope_hf.modeling.table import Floats, Indices

# Tuned on the training pools: the pruner's threshold, and a trial's prompts as a multiple of an even share.
P_THRESHOLD, PROMPTS_A_TRIAL = 0.3, 1.5

Picker = Callable[[Floats, Indices, int, Generator], int]


def paid(cells: Indices) -> int:
    return len(np.unique(cells[cells >= 0]))


def halving(rewards: Floats, cells: Indices, budget: int, rng: Generator) -> int:
    """Sequential halving (Karnin, Koren and Somekh 2013), on shared prompts."""
    rows, alive, drawn = rng.permutation(len(rewards)), np.arange(rewards.shape[1]), 0
    stages, is_scored = int(np.ceil(np.log2(len(alive)))), np.zeros(rewards.shape, bool)
    for stage in range(1, stages + 1):
        for row in rows[drawn:]:
            if drawn and paid(np.append(cells[is_scored], cells[row, alive])) > budget * stage / stages:
                break
            is_scored[row, alive], drawn = True, drawn + 1
        means = rewards[rows[:drawn]][:, alive].mean(0) + 1e-9 * rng.random(len(alive))
        alive = alive[np.argsort(-means)[: (len(alive) + 1) // 2]]
    return int(alive[0])


def even_means(rewards: Floats, cells: Indices, budget: int, rng: Generator) -> Floats:
    """Every system on the same random prompts."""
    rows = rng.permutation(len(rewards))
    costs = np.cumsum([paid(own) for own in cells[rows]])
    return rewards[rows[: max((costs <= budget).sum(), 1)]].mean(0) + 1e-9 * rng.random(rewards.shape[1])


# With ties, SciPy's exact test of a dozen pairs takes most of a second.
@patch("scipy.stats.wilcoxon", partial(scipy.stats.wilcoxon, method="asymptotic"))
def wilcoxon(rewards: Floats, cells: Indices, budget: int, rng: Generator) -> int:
    """Optuna's `WilcoxonPruner`: a trial for each system, until the budget is spent."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(direction="maximize", pruner=optuna.pruners.WilcoxonPruner(p_threshold=P_THRESHOLD))
    count = round(PROMPTS_A_TRIAL * budget * len(cells) / max(paid(cells), 1))
    rows, is_scored = rng.permutation(len(rewards))[:count].tolist(), np.zeros(rewards.shape, bool)
    for system in rng.permutation(rewards.shape[1]).tolist():
        trial = study.ask()
        trial.set_user_attr("system", system)
        for row in rows:
            is_scored[row, system] = True
            trial.report(rewards[row, system], row)
            if paid(cells[is_scored]) > budget or trial.should_prune():
                study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                break
        else:
            study.tell(trial, rewards[rows, system].mean())
    return int(study.best_trial.user_attrs["system"])


def sysrs(source: Path) -> Picker:
    """From `bai_algs.py` of github.com/zifanlyu/llm-bandits-sysrs. Its budget is raised by what it gets free."""
    rejects = runpy.run_path(str(source))["smart_successive_rejects_wo_replacement_no_budget_limit"]

    def pick(rewards: Floats, cells: Indices, budget: int, rng: Generator) -> int:
        rows, systems = rng.permutation(len(rewards)), rng.permutation(rewards.shape[1])
        shuffled = rewards[np.ix_(rows, systems)].T
        rejects.__globals__["model_accuracies"] = (shuffled - shuffled.min()) / np.ptp(shuffled)
        counts = rejects(budget, k=1, verbose=False, track_means=True)[3][:, 0]
        cost = paid(cells[np.ix_(rows, systems)][np.arange(len(rows))[:, None] < counts])
        return int(
            systems[rejects(min(round(budget * counts.sum() / max(cost, 1)), rewards.size), k=1, verbose=False)[0]]
        )

    return pick
