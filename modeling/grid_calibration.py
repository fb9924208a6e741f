"""Generation 2's allowance for new domains: a little that is fitted once, and the user's own track record."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .observation import Floats

MOST_TRUST = 1.5  # a track record may show that predicted gaps are too small, as well as too large
LARGEST_MISS = 6.0  # in standard deviations: one broken system in the history must not set every later width


class Adjustment(NamedTuple):
    trust: Floats  # multiplies the predicted gap
    widening: Floats  # multiplies the quantiles' distances from it


@dataclass(frozen=True)
class GridCalibration:
    """Fitted on groups of pools that the networks had not trained on. The default changes nothing without a history.

    The values for a log alone hold at one scored system, and give way to the others as 1 / systems squared falls.
    """

    doubt_alone: float = 0.0  # a predicted gap of z deviations keeps the share z^2 / (z^2 + this) of its size
    doubt: float = 0.0
    widen_alone: float = 1.0
    widen: float = 1.0
    trust_weight: float = 8.0  # the precision of the prior that true gaps are as large as the shrunken predictions
    width_weight: float = 4.0  # `widen` counts as much as this many past systems

    def adjust(self, systems: int, z_score: Floats, past_gaps: Floats, past_truths: Floats) -> Adjustment:
        """For tasks [...] with this many scored `systems`, and whose predicted gap is `z_score` deviations from 0.

        `past_gaps` and `past_truths` [..., systems] are the track record's predicted and true gaps, each over the
        deviation of its prediction, and NaN where there is no entry.
        """
        alone = 1 / systems**2
        doubt = alone * self.doubt_alone + (1 - alone) * self.doubt
        prior_widening = alone * self.widen_alone + (1 - alone) * self.widen

        def kept_share(z: Floats) -> Floats:
            return (z**2 + 1e-12) / (z**2 + 1e-12 + doubt)

        # The slope of true gaps on the shrunken predictions, by a ridge regression that is centred on 1.
        past_gaps = past_gaps * kept_share(past_gaps)
        agreement, size = np.nansum(past_gaps * past_truths, -1), np.nansum(past_gaps**2, -1)
        trust = np.clip((agreement + self.trust_weight) / (size + self.trust_weight), 0, MOST_TRUST)

        # The misses' variance, under a conjugate prior.
        misses = np.clip(past_truths - trust[..., None] * past_gaps, -LARGEST_MISS, LARGEST_MISS)
        squares = self.width_weight * prior_widening**2 + np.nansum(misses**2, -1)
        variance = squares / (self.width_weight + np.isfinite(misses).sum(-1))
        return Adjustment(trust * kept_share(z_score), np.sqrt(variance))
