"""Two cases in which either generation's network is surer than its evidence allows."""

import numpy as np
from scipy.special import stdtrit

MOSTLY_TIED = 0.97  # where this share of the known rewards is one value, they say little about any other response
TIED_DEVIATION = 0.08  # the least standard deviation of an answer from such rewards, as a share of their range
BOUND = 0.95  # the upper end of the 90% interval, at which Student's distributions are compared


def few_prompts_factor(prompts: float, fewest_in_training: int) -> float:
    """The network answers as if it had `fewest_in_training` prompts. This widens that to Student's interval."""
    student_ratio = stdtrit(max(prompts - 1, 1), BOUND) / stdtrit(fewest_in_training, BOUND)
    return float(np.sqrt(fewest_in_training / prompts) * student_ratio)
