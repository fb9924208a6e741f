"""How far a system's runs of one prompt differ."""

import numpy as np
import pandas as pd

from ..results.decision import Repeats
from ..table.table import BASELINE
from .candidate import CANDIDATE, Candidate
from .sequential_test import SequentialTest

FEWEST_PROMPTS = 5  # with several scored runs, to tell a share from


def repeats_of(test: SequentialTest) -> dict[str, Repeats]:
    if len(set(test.table.units)) == len(test.table.units):
        return {}
    sides = {test.question.baseline: (test.candidates[0], BASELINE)}
    sides |= {candidate.name: (candidate, CANDIDATE) for candidate in test.candidates}
    return {name: found for name, side in sides.items() if (found := _repeats(test, *side))}


def _repeats(test: SequentialTest, candidate: Candidate, side: int) -> Repeats | None:
    """None where it has one response to each prompt. A failed run counts as the worst reward."""
    scale, cases = test.labels.scale(0), test.table.systems[BASELINE].cases
    rewards = np.where(candidate.run_failed(0), scale.worst if scale else np.nan, candidate.rewards(0))[:, side]
    names = [cases[row].id or cases[row].prompt for row in candidate.rows.tolist()]
    runs = pd.DataFrame({"unit": candidate.units, "name": names, "cell": candidate.cells[:, side], "reward": rewards})
    if runs.groupby("unit")["cell"].nunique().max() < 2:
        return None
    runs = runs.dropna().drop_duplicates(["unit", "cell", "reward"])
    variances = runs.groupby(["unit", "name"])["reward"].var().dropna().sort_values(ascending=False, kind="stable")
    share = float(min(variances.mean() / (runs["reward"].var() or 1), 1)) if len(variances) >= FEWEST_PROMPTS else None
    return Repeats(len(variances), share, [name for _, name in variances[variances > 0].index])
