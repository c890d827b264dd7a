"""What happens to single tasks. All of it rests on the same runs as the final score."""

from itertools import product

import numpy as np
import pandas as pd

from orchestrator.statistics.arms import Arm
from orchestrator.statistics.intervals import estimate_mean
from orchestrator.statistics.spread import noise_ranges, order_range


def task_scores(arm: Arm) -> pd.DataFrame:
    """Each task's mean score at three moments, and the range of the last over the orders."""
    moments = _moments(arm)
    at_end = moments["at_end"]
    means = {name: v.mean((0, 1)) if v.size else np.nan for name, v in moments.items()}
    spread = {"range": order_range(at_end), "noise_floor": noise_ranges(at_end).mean(0)}
    return pd.DataFrame({"task": arm.tasks, **means, **spread})


def disparity(arm: Arm) -> dict[str, float]:
    """Order disparity (Yoon et al. 2020): the mean and the largest of the tasks' ranges."""
    at_end = _moments(arm)["at_end"]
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
    grid, count = arm.grid("final"), len(arm.tasks)
    matrices = arm.matrices[arm.rows_of(grid)]
    rows = [
        (position + 1, step, estimate.mean, *estimate.interval())
        for position, step in product(range(count), range(count + 1))
        for estimate in [
            estimate_mean(matrices[..., step, position], grid.population, grid.branches)
        ]
    ]
    return pd.DataFrame(rows, columns=["position", "step", "mean", "low", "high"])


def _moments(arm: Arm) -> dict[str, np.ndarray]:
    """Scores by [order, seed, task]."""
    grid = arm.grid("final")
    run, position = arm.rows_of(grid)[:, :, None], arm.positions(grid)[:, None, :]
    return {
        "untrained": arm.matrices[run, 0, position],
        "just_learned": arm.matrices[run, position + 1, position],
        "at_end": arm.matrices[run, -1, position],
    }
