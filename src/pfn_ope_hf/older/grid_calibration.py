"""Generation 2's allowance for new domains: a little that is fitted once, and the user's own track record."""

from dataclasses import dataclass

import numpy as np

from ..modeling.table import Floats

MOST_TRUST = 1.5  # a track record may show that predicted gaps are too small, as well as too large
LARGEST_MISS = 6.0  # in standard deviations: one broken system in the history must not set every later width
# The pooled ridge's part in the answer before any track record, and the precision of that prior.
RIDGE_SHARE, RIDGE_SHARE_PRECISION = 0.3, 6.0


def prior_ridge_share(systems: int) -> float:
    """The ridge learns from the differences between scored systems, so it has no say with one."""
    return RIDGE_SHARE * (1 - 1 / systems)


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

    def adjust(
        self, systems: int, z_score: float, past_gaps: Floats, past_truths: Floats, past_ridges: Floats
    ) -> tuple[float, float, float]:
        """The factor on a gap that is `z_score` deviations from 0, that on its errors, and the pooled ridge's share.

        The arrays are the track record's gaps, each over the deviation of its prediction, and NaN without an entry.
        """
        alone = 1 / systems**2
        doubt = alone * self.doubt_alone + (1 - alone) * self.doubt
        prior_widening = alone * self.widen_alone + (1 - alone) * self.widen

        def kept_share(z: Floats | float) -> Floats:
            return (np.square(z) + 1e-12) / (np.square(z) + 1e-12 + doubt)

        # The slope of true gaps on the shrunken predictions, by a ridge regression that is centred on 1.
        past_gaps = past_gaps * kept_share(past_gaps)
        agreement, size = np.nansum(past_gaps * past_truths), np.nansum(past_gaps**2)
        trust = np.clip((agreement + self.trust_weight) / (size + self.trust_weight), 0, MOST_TRUST)
        by_network = trust * past_gaps

        # The pooled ridge's share, by the same kind of regression: of the network's misses on the ridge's dissent.
        misses, dissent = past_truths - by_network, np.nan_to_num(past_ridges - by_network)
        agreement = np.nansum(dissent * misses) + RIDGE_SHARE_PRECISION * prior_ridge_share(systems)
        ridge_share = np.clip(agreement / (dissent @ dissent + RIDGE_SHARE_PRECISION), 0, 1)

        # The misses' variance, under a conjugate prior.
        misses = np.clip(misses - ridge_share * dissent, -LARGEST_MISS, LARGEST_MISS)
        squares = self.width_weight * prior_widening**2 + np.nansum(misses**2)
        variance = squares / (self.width_weight + np.isfinite(misses).sum())
        return float(trust * kept_share(z_score)), float(np.sqrt(variance)), float(ridge_share)
