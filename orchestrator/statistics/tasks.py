"""What happens to single tasks, and why orders differ: where a task stands, and what precedes it.

All of it rests on the same runs as the final score. A class has its group's score.
"""

from dataclasses import replace
from itertools import permutations, product

import numpy as np
import pandas as pd

from orchestrator.statistics.intervals import ALPHA, Estimate
from orchestrator.statistics.methods import MethodRuns
from orchestrator.statistics.summary import noise_ranges, order_range, replicates
from trainables import Order

EFFECT = ["effect", "low", "high", "orders"]


def task_scores(method: MethodRuns) -> pd.DataFrame:
    """Each task's mean score at three moments, and the range of the last over the orders."""
    means = {
        name: [method.estimate(of_task).mean for of_task in scores.T]
        for name, scores in _moments(method).items()
    }
    at_end = _at_end(method)
    spread = {"range": order_range(at_end), "noise_floor": noise_ranges(at_end).mean(0)}
    return pd.DataFrame({"task": method.design.tasks, **means, **spread})


def disparity(method: MethodRuns) -> dict[str, float]:
    """Order disparity (Yoon et al. 2020): the mean and the largest of the tasks' ranges."""
    at_end = _at_end(method)
    ranges, noise = order_range(at_end), noise_ranges(at_end)
    return {
        "mean_disparity": ranges.mean(),
        "mean_disparity_floor": noise.mean(),
        "max_disparity": ranges.max(),
        "max_disparity_floor": noise.max(1).mean(),
    }


def forgetting_curves(method: MethodRuns) -> pd.DataFrame:
    """The score, at each step, of whichever task is learned in each position (from 1).

    Every point is a mean over the same orders. A curve by time since learning would lose the late
    positions as it went, and show that change of orders as forgetting.
    """
    rows, count = [], method.design.steps
    for position, step in product(range(count), range(count + 1)):
        estimate = replace(method.estimate(method.matrices[:, step, position]), alpha=ALPHA)
        rows.append((position + 1, step, estimate.mean, *estimate.interval()))
    return pd.DataFrame(rows, columns=["position", "step", "mean", "low", "high"])


def _at_end(method: MethodRuns) -> np.ndarray:
    """The grid's last scores by [order, seed, task]. Idle seeds count as one."""
    return replicates(method, _moments(method)["at_end"][method.grid("final")])


def _moments(method: MethodRuns) -> dict[str, np.ndarray]:
    """Scores by [run, task]."""
    run = np.arange(len(method.runs))[:, None]
    position = method.positions([*map(Order.parse, method.runs.order)])
    return {
        "untrained": method.matrices[run, 0, position],
        "just_learned": method.matrices[run, position + 1, position],
        "at_end": method.matrices[run, -1, position],
    }


def position_effects(method: MethodRuns, score: str = "final") -> pd.DataFrame:
    """The mean of the orders that have a task in a position (from 1), less the mean of all."""
    sample = method.sample(score)
    places, rows = method.positions(sample.layout.orders), []
    for (column, task), position in product(
        enumerate(method.design.tasks), range(method.design.steps)
    ):
        there = places[:, column] == position
        # The mean of all orders holds those with the task there, so the gap to it is smaller.
        weight = (~there).sum() / max(len(there), 1)
        effect = weight * np.array(effect_of(sample.gap(there)))
        rows.append((task, position + 1, *effect, there.sum()))
    return pd.DataFrame(rows, columns=["task", "position", *EFFECT])


def pair_effects(method: MethodRuns, score: str = "final") -> pd.DataFrame:
    """The mean of the orders with `earlier` anywhere before `later`, less that of the others."""
    sample = method.sample(score)
    places, rows = method.positions(sample.layout.orders), []
    for (first, earlier), (second, later) in permutations(enumerate(method.design.tasks), 2):
        is_before = places[:, first] < places[:, second]
        rows.append((earlier, later, *effect_of(sample.gap(is_before)), is_before.sum()))
    return pd.DataFrame(rows, columns=["earlier", "later", *EFFECT])


def effect_of(gap: Estimate, alpha: float = ALPHA) -> tuple[float, float, float]:
    return gap.mean, *replace(gap, alpha=alpha).interval()
