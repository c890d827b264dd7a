"""What happens to single tasks, and why orders differ: where a task stands, and what precedes it.

All of it rests on the same runs as the final score. A class has its group's score.
"""

from dataclasses import replace
from itertools import permutations, product

import numpy as np
import pandas as pd

from orchestrator.statistics.intervals import ALPHA
from orchestrator.statistics.methods import MethodRuns
from orchestrator.statistics.samples import Sample
from orchestrator.statistics.summary import noise_ranges, order_range

EFFECT = ["effect", "low", "high", "orders"]


def task_scores(method: MethodRuns) -> pd.DataFrame:
    """Each task's mean score at three moments, and the range of the last over the orders."""
    sample = method.sample("final")
    means = {
        name: [sample.with_values(of_task).mean for of_task in np.moveaxis(scores, -1, 0)]
        for name, scores in _moments(method, sample).items()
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
        estimate = replace(method.estimate(method.matrices[:, step, position]), looks=0)
        rows.append((position + 1, step, estimate.mean, *estimate.interval()))
    return pd.DataFrame(rows, columns=["position", "step", "mean", "low", "high"])


def _at_end(method: MethodRuns) -> np.ndarray:
    """The grid's last scores by [order, seed, task]. Idle seeds count as one."""
    scores = _moments(method, method.grid("final"))["at_end"]
    return scores.mean(1, keepdims=True) if method.has_idle_seeds and scores.size else scores


def _moments(method: MethodRuns, sample: Sample) -> dict[str, np.ndarray]:
    """Scores by [order, seed, task]."""
    run, position = method.rows_of(sample)[:, :, None], method.positions(sample)[:, None, :]
    return {
        "untrained": method.matrices[run, 0, position],
        "just_learned": method.matrices[run, position + 1, position],
        "at_end": method.matrices[run, -1, position],
    }


def position_effects(method: MethodRuns, score: str = "final") -> pd.DataFrame:
    """The mean of the orders that have a task in a position (from 1), less the mean of all."""
    sample = method.sample(score)
    places, rows = method.positions(sample), []
    for (column, task), position in product(
        enumerate(method.design.tasks), range(method.design.steps)
    ):
        there = places[:, column] == position
        # The mean of all orders holds those with the task there, so the gap to it is smaller.
        weight = (~there).sum() / max(len(there), 1)
        rows.append((task, position + 1, *effect_of(sample, there, weight)))
    return pd.DataFrame(rows, columns=["task", "position", *EFFECT])


def pair_effects(method: MethodRuns, score: str = "final") -> pd.DataFrame:
    """The mean of the orders with `earlier` anywhere before `later`, less that of the others."""
    sample = method.sample(score)
    places = method.positions(sample)
    rows = [
        (earlier, later, *effect_of(sample, places[:, first] < places[:, second]))
        for (first, earlier), (second, later) in permutations(enumerate(method.design.tasks), 2)
    ]
    return pd.DataFrame(rows, columns=["earlier", "later", *EFFECT])


def effect_of(
    sample: Sample, chosen: np.ndarray, weight: float = 1, alpha: float = ALPHA
) -> tuple[float, float, float, int]:
    """The columns of `EFFECT`, for the chosen orders against the others."""
    span = sample.bounds[1] - sample.bounds[0]
    estimate = replace(sample.gap(chosen, weight), bounds=(-span, span))
    return estimate.mean, *estimate.interval(alpha), int(chosen.sum())
