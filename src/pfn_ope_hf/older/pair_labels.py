"""Generation 1's use of labels, the true rewards of a few target responses. The network's answer is their prior."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from .bayes import student_posterior
from .calibration import DIFFERENCE
from .observation import Floats
from .quantiles import centre, deviation

NOISE_LABELS = 12.0  # the network's own figure for a label's variance counts as much as this many labels
SLOPE_PRECISION = 15.0  # of the prior that true rewards rise one for one with predicted ones: a deviation of 0.26


@dataclass(frozen=True)
class Evidence:
    """One task's rows, in standardised rewards whose logged mean is 0."""

    weights: Floats
    logged: Floats
    predicted: Floats  # target rewards
    labels: Floats  # NaN where unknown
    noise: float  # the variance that the network expects of a label around its prediction


def condition(quantiles: Floats, levels: Floats, rows: Evidence, unscored_variance: float) -> Floats:
    """Both heads' quantiles [2, K], given the labels. With every row labelled, they are centred on the labels' mean.

    `unscored_variance` is what missing logged rewards add to the variance of the difference.
    """
    is_labelled = ~np.isnan(rows.labels)
    prompts, labels = rows.weights.sum(), rows.weights[is_labelled].sum()  # how many there are of each
    share, label_share = rows.weights / prompts, rows.weights[is_labelled] / labels

    # Regress the labels on the predictions, with the slope drawn towards 1, and extend the line over all rows.
    label_mean = label_share @ rows.labels[is_labelled]
    x, y = rows.predicted - label_share @ rows.predicted[is_labelled], rows.labels[is_labelled] - label_mean
    penalty = SLOPE_PRECISION * max(rows.noise, label_share @ y**2 / 2) / labels
    slope = (label_share @ (x[is_labelled] * y) + penalty) / (label_share @ x[is_labelled] ** 2 + penalty)
    fitted = label_mean + slope * x
    freedom = max(labels - 1, 0) + NOISE_LABELS
    noise = (labels * label_share @ (y - slope * x[is_labelled]) ** 2 + NOISE_LABELS * rows.noise) / freedom
    mean, variance = share @ fitted, 0.0

    # That estimates the mean target reward of these rows. Weigh it against the network's.
    if not is_labelled.all():
        network_variance = float(deviation(quantiles[DIFFERENCE])) ** 2
        prior_variance = max(network_variance - noise / prompts, network_variance / 2)  # less that of sampling prompts
        noise_inflation = max(1, noise / (2 * rows.noise))  # labels far noisier than expected discredit it
        label_variance = noise * (1 / labels - 1 / prompts)  # of a sample without replacement
        prior_mean = float(centre(quantiles[DIFFERENCE]))
        mean, variance = student_posterior(prior_mean, prior_variance * noise_inflation, mean, label_variance, freedom)

    # The rows are themselves a sample of the prompts.
    row_variances = np.array([share @ (side - share @ side) ** 2 for side in (fitted, fitted - rows.logged)])
    variances = variance + (row_variances + noise) / prompts + [0, unscored_variance]
    return mean + np.sqrt(variances)[:, None] * stdtrit(freedom, levels)
