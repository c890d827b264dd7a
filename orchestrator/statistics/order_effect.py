"""Whether order matters: a test of the task in each position, corrected for the positions.

An F test of all the orders at once would count as independent those that share a training, or a
seed's luck with some task. Orders are instead grouped by the task in one position. The groups'
means then have alike noise, however it is shared, and the seeds measure it.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from orchestrator.statistics.intervals import ALPHA
from orchestrator.statistics.samples import OwnSeeds, Sample

MIN_MEAN_SQUARE = 1e-18
"""Below that it is rounding error."""
ORDERS_PER_TASK = 4
"""With fewer, one position's effect shows as strongly in others, and the wrong one is blamed."""


class OrderEffect(NamedTuple):
    p: float = math.nan
    size: float = math.nan
    """The gap between the best and the worst task in that position, less what noise adds to it."""
    position: float = math.nan
    """From 1. That of the largest effect, among the significant ones if there are any.

    It is NaN if the orders are too few to tell the positions apart.
    """


def order_effect(sample: Sample) -> OrderEffect:
    if sample.has_idle_seeds or not sample.values.size:
        return OrderEffect()
    effects = []
    groupings: dict[int, bytes] = {}
    for position, tasks in reversed(list(enumerate(sample.tasks_by_position, 1))):
        # With few orders, two positions can group them alike, and are then one test.
        grouping = np.unique(tasks, return_index=True)[1][tasks].tobytes()
        if grouping not in groupings.values() and (test := _f_test(sample, tasks)):
            effects.append(OrderEffect(*test, position))
        groupings[position] = grouping
    if not effects:
        return OrderEffect()
    significant = [effect for effect in effects if effect.p * len(effects) < ALPHA]
    largest = max(significant or effects, key=lambda effect: effect.size)
    is_alone = [*groupings.values()].count(groupings[int(largest.position)]) == 1
    has_enough = is_alone and sample.shape[0] >= ORDERS_PER_TASK * len(groupings)
    if not has_enough and len({*sample.orders}) < math.factorial(len(groupings)):
        largest = largest._replace(position=math.nan)
    return largest._replace(p=min(len(effects) * min(effect.p for effect in effects), 1))


def _f_test(sample: Sample, tasks: np.ndarray) -> tuple[float, float] | None:
    """The p-value and the size of the effect of grouping the rows so, if there is a test."""
    values, counts = sample.values - sample.values.mean(0), np.bincount(tasks)
    groups, seeds = len(counts), values.shape[1]
    by_seed = np.array([np.bincount(tasks, of_seed) / counts for of_seed in values.T])
    means = by_seed.mean(0)
    evenness = 1.0
    if isinstance(sample, OwnSeeds):
        error, freedom = ((values[:, 0] - means[tasks]) ** 2).sum(), len(values) - groups
    else:
        error, freedom = (counts * (by_seed - means) ** 2).sum(), (groups - 1) * (seeds - 1)
        # Box's correction: a large group that shares its noise is no more precise than a small one.
        evenness = counts.mean() ** 2 / (counts**2).mean()
    if groups < 2 or not freedom:
        return None
    between = seeds * (counts * means**2).sum() / (groups - 1)
    if between < MIN_MEAN_SQUARE:
        return 1, 0
    f = between / max(error / freedom, MIN_MEAN_SQUARE)
    p = fdtrc(evenness * (groups - 1), evenness * freedom, f)
    return float(p), float(np.ptp(means) * math.sqrt(max(1 - 1 / f, 0)))
