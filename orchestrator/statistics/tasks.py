"""What happens to single tasks, and why orders differ: where a task stands, and what precedes it.

All of it rests on the same runs as the final score. A class has its group's score.
"""

from dataclasses import replace
from itertools import permutations, product

import numpy as np
import pandas as pd

from orchestrator.statistics.intervals import ALPHA
from orchestrator.statistics.methods import Arm
from orchestrator.statistics.samples import Sample
from orchestrator.statistics.summary import noise_ranges, order_range

EFFECT = ["effect", "low", "high", "orders"]


def task_scores(arm: Arm) -> pd.DataFrame:
    """Each task's mean score at three moments, and the range of the last over the orders."""
    sample = arm.sample("final")
    means = {
        name: [sample.with_values(of_task).mean for of_task in np.moveaxis(scores, -1, 0)]
        for name, scores in _moments(arm, sample).items()
    }
    at_end = _at_end(arm)
    spread = {"range": order_range(at_end), "noise_floor": noise_ranges(at_end).mean(0)}
    return pd.DataFrame({"task": arm.design.tasks, **means, **spread})


def disparity(arm: Arm) -> dict[str, float]:
    """Order disparity (Yoon et al. 2020): the mean and the largest of the tasks' ranges."""
    at_end = _at_end(arm)
    ranges, noise = order_range(at_end), noise_ranges(at_end)
    return {
        "mean_disparity": ranges.mean(),
        "mean_disparity_floor": noise.mean(),
        "max_disparity": ranges.max(),
        "max_disparity_floor": noise.max(1).mean(),
    }


def forgetting_curves(arm: Arm) -> pd.DataFrame:
    """The score, at each step, of whichever task is learned in each position (from 1).

    Every point is a mean over the same orders. A curve by time since learning would lose the late
    positions as it went, and show that change of orders as forgetting.
    """
    rows, count = [], arm.design.steps
    for position, step in product(range(count), range(count + 1)):
        estimate = replace(arm.estimate(arm.matrices[:, step, position]), looks=0)
        rows.append((position + 1, step, estimate.mean, *estimate.interval()))
    return pd.DataFrame(rows, columns=["position", "step", "mean", "low", "high"])


def _at_end(arm: Arm) -> np.ndarray:
    """The grid's last scores by [order, seed, task]. Idle seeds count as one."""
    scores = _moments(arm, arm.grid("final"))["at_end"]
    return scores.mean(1, keepdims=True) if arm.has_idle_seeds and scores.size else scores


def _moments(arm: Arm, sample: Sample) -> dict[str, np.ndarray]:
    """Scores by [order, seed, task]."""
    run, position = arm.rows_of(sample)[:, :, None], arm.positions(sample)[:, None, :]
    return {
        "untrained": arm.matrices[run, 0, position],
        "just_learned": arm.matrices[run, position + 1, position],
        "at_end": arm.matrices[run, -1, position],
    }


def position_effects(arm: Arm, score: str = "final") -> pd.DataFrame:
    """The mean of the orders that have a task in a position (from 1), less the mean of all."""
    sample = arm.sample(score)
    places, rows = arm.positions(sample), []
    for (column, task), position in product(enumerate(arm.design.tasks), range(arm.design.steps)):
        there = places[:, column] == position
        # The mean of all orders holds those with the task there, so the gap to it is smaller.
        weight = (~there).sum() / max(len(there), 1)
        rows.append((task, position + 1, *effect_of(sample, there, weight)))
    return pd.DataFrame(rows, columns=["task", "position", *EFFECT])


def pair_effects(arm: Arm, score: str = "final") -> pd.DataFrame:
    """The mean of the orders with `earlier` anywhere before `later`, less that of the others."""
    sample = arm.sample(score)
    places = arm.positions(sample)
    rows = [
        (earlier, later, *effect_of(sample, places[:, first] < places[:, second]))
        for (first, earlier), (second, later) in permutations(enumerate(arm.design.tasks), 2)
    ]
    return pd.DataFrame(rows, columns=["earlier", "later", *EFFECT])


def effect_of(
    sample: Sample, chosen: np.ndarray, weight: float = 1, alpha: float = ALPHA
) -> tuple[float, float, float, int]:
    """The columns of `EFFECT`, for the chosen orders against the others."""
    span = sample.bounds[1] - sample.bounds[0]
    estimate = replace(sample.gap(chosen, weight), bounds=(-span, span))
    return estimate.mean, *estimate.interval(alpha), int(chosen.sum())
