"""Before a verdict stands, the known scores that speak for it are rechecked."""

import math
from collections.abc import Sequence

import numpy as np

from ..results.verdicts import WORSE
from ..table.identity import LOG_NAME
from ..table.table import BASELINE
from .candidate import CANDIDATE
from .known_rewards import KnownRewards
from .look import Status
from .recheck import RecheckResult
from .sequential_test import SequentialTest

DECISIVE_CELLS = 3  # of a coarse reward
# Once the scorer may have changed, enough of each side are rechecked that a change which would explain the gain is
# missed only this often.
MISSED_CHANGE, MOST_DECISIVE_CELLS = 0.03, 48
LUCK_OF_THE_STOP = 1.5  # in deviations: a sample that ships early tends to overstate the gain, by up to half of it


def choose_last_rechecks(test: SequentialTest, known: Sequence[KnownRewards], scorer_may_have_changed: bool) -> None:
    """For the candidate that would ship, or else for a "worse" that claims to be exact. They become due."""
    exactly_worse = [
        place
        for place in test.with_status(Status.FAILS)
        if (look := test.standing(place).whole[0]).verdict == WORSE and not (look.left or test.question.population)
    ]
    if not (places := (passed := test.with_status(Status.PASSES)) or exactly_worse):
        return
    candidate = test.candidates[places[0]]
    for reward, (own, requirement) in enumerate(zip(known, test.question.requirements, strict=True)):
        look, rewards = test.standing(places[0]).whole[reward], candidate.rewards(reward)
        lead = look.difference + (requirement.margin or 0)
        lead = max(lead - LUCK_OF_THE_STOP * look.deviation, lead / 2)
        gains = np.nan_to_num(rewards[:, CANDIDATE] - rewards[:, BASELINE]) * (1 if passed else -1)
        by_gain = np.lexsort([candidate.lots, -gains])
        rows, sides = candidate.rows[by_gain[gains[by_gain] > 0]].tolist(), (BASELINE, candidate.column)
        if own.rechecker.noise.variance:
            rests_on_the_log = candidate.is_scored_apart[reward] & ~np.isnan(candidate.known[reward, :, BASELINE])
            if passed and LOG_NAME in own.sources and own.finding(LOG_NAME) is RecheckResult.CONFIRMED:
                share = np.average(rests_on_the_log, weights=candidate.weights)
                own.sources[LOG_NAME].decisive_shift = lead / share if share else np.inf
        elif passed and rows and own.is_rechecked and (scorer_may_have_changed or own.has_another_version):
            own.rechecker.turn_to([*own.sources.values(), *filter(None, [own.saved])])
            is_known = ~np.isnan(rewards).any(1) | ~candidate.is_scored_apart[reward]
            share = float(np.clip(lead / np.maximum(gains, 0)[is_known].mean(), 1e-3, 0.5))  # of the gains
            count = min(math.ceil(math.log(MISSED_CHANGE) / math.log(1 - share)), MOST_DECISIVE_CELLS)
            for column in sides:
                cells = (own.cell(row, column) for row in rows if not own.is_by_this_scorer(row, column))
                own.rechecker.target(cells, count)
            own.must_finish = True
        elif own.is_coarse:
            own.rechecker.target((own.cell(row, column) for row in rows for column in sides), DECISIVE_CELLS)
