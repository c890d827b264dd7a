"""Whether a method's seeds are independent samples of its training.

A program that ignores its seed repeats one lucky or unlucky training, and only the jitter of its
arithmetic tells the runs apart. An interval from that jitter would pass the luck off as certain.
"""

import numpy as np
import pandas as pd

from orchestrator.statistics.intervals import Bounds
from trainables import Order

NEXT_TO_NOTHING = 1e-3
"""As a share of a score. For an accuracy, that is the sampling error of a million test items."""


def seeds_are_idle(runs: pd.DataFrame, matrices: np.ndarray, bounds: Bounds) -> bool:
    """Whether runs that learned the same tasks in the same order agree, whatever their seed.

    Every step and task is looked at, because a final score can be steady although training is not:
    a method that forgets all but its last task ends at much the same mean with every seed. Seeds
    of which nothing can be told, since no two runs begin alike, are not idle.
    """
    if runs.seed.nunique() < 2:
        return False
    orders, is_idle = runs.order.map(Order.parse), False
    for step in range(matrices.shape[2], 0, -1):
        prefixes = pd.factorize(orders.str[:step])[0]
        learned = pd.DataFrame(matrices[:, step, :step], runs.index)
        by_prefix = learned.groupby([prefixes, runs.seed.astype(str)]).first().groupby(level=0)
        variances = by_prefix.var().to_numpy()
        is_repeated = ~np.isnan(variances)
        size = _squared_size(by_prefix.mean().to_numpy()[is_repeated], bounds).sum()
        if variances[is_repeated].sum() > NEXT_TO_NOTHING**2 * size:
            return False
        is_idle = is_idle or size > 0
    return bool(is_idle)


def _squared_size(scores: np.ndarray, bounds: Bounds) -> np.ndarray:
    """Near the top of its range a score has less room to vary, as a proportion has."""
    return np.abs(scores) * np.minimum(np.abs(scores), bounds[1] - scores)
