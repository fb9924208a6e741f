"""Where few of the log's own responses are scored, no number of the candidates' labels can settle the difference."""

import numpy as np

from ..decide.identity import Cell
from ..table.rows import Rows


def log_rows_to_label(rows: Rows, candidates: int, budget: int, seed: int) -> list[int]:
    """A random few rows without a logged reward.

    They bring the log up to as many labels as the rest of the budget can buy for each candidate.
    """
    is_scored = ~np.isnan(rows.rewards)
    scored, unscored = (
        {Cell(rows.logged_cases[row], rows.logged[row]): int(row) for row in np.flatnonzero(among)}
        for among in (is_scored, ~is_scored & rows.in_log)
    )
    choices = [row for cell, row in unscored.items() if cell not in scored]
    choices.sort(key=lambda row: (rows.units[row], rows.logged[row]))
    fair_share = (budget + len(scored)) // (candidates + 1)  # of all scores, for the log and for each candidate
    count = max(fair_share - len(scored), 0)
    order = np.random.default_rng([seed, 1]).permutation(len(choices))
    return [choices[place] for place in order[:count]]
