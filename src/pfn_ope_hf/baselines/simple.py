"""The logged mean."""

import numpy as np
from scipy.special import ndtri

from ..modeling.calibration import Calibration, exposure
from ..modeling.observation import Floats, Observation
from ..modeling.quantiles import central_interval, quantile_levels
from ..protocol.answer import Answer

UNCALIBRATED = Calibration()


def logged_mean(o: Observation, level: float = 0.9, calibration: Calibration = UNCALIBRATED) -> Answer:
    """Assumes that the candidate is no different. Uncalibrated, its interval holds only the noise of sampling."""
    correction, difference = o.scale * calibration.apply(sampling_quantiles(o.scored_weights.sum()), exposure(o))
    intervals = central_interval(o.logged_mean + correction, level), central_interval(difference, level)
    return Answer(o.logged_mean, 0.0, *intervals)


def sampling_quantiles(n: float) -> Floats:
    return np.tile(ndtri(quantile_levels(100).numpy()) / np.sqrt(n), (2, 1))
