"""`python -m benchmarks.coverage`: how often the 95% intervals hold the truth, and their width."""

from itertools import product

import numpy as np
import pandas as pd
from scipy import stats

from benchmarks.synthetic import Tree
from orchestrator.statistics import estimate_mean
from orchestrator.statistics.intervals import estimate_contrast

TREE = Tree(5)
SHAPES = {"early": (16, 8, 4, 2, 1), "even": (1, 1, 1, 1, 1), "late": (1, 2, 4, 8, 16)}
"""How the variance of the tree's noise, which is 1, is split among the five depths."""
ORDER_VARIANCES = (0, 0.25, 1, 4, 16, 64)
SEED_VARIANCES = (0, 0.25, 1, 4)


def simulate(
    orders: int, seeds: int, order_variance: float, seed_variance: float, shape: str, sweeps: int
) -> dict[str, float]:
    """Imagined sweeps whose true mean over all orders and seeds is 0."""
    cell = [orders, seeds, int(4 * order_variance), int(4 * seed_variance), *SHAPES[shape]]
    random, population = np.random.default_rng(cell), len(TREE.orders)
    effects = np.sqrt(order_variance) * TREE.order_effects(random)
    noise = TREE.noise(random, seeds * sweeps, SHAPES[shape])
    noise += random.normal(0, np.sqrt(seed_variance), seeds * sweeps)
    tables, intervals = [], []
    for each in np.split(effects[:, None] + noise, sweeps, axis=1):
        drawn = random.permutation(population)[:orders]
        branches = np.unique(TREE.stages[0][drawn], return_inverse=True)[1]
        tables.append(each[drawn])
        intervals.append(estimate_mean(each[drawn], population, branches).interval())
    low, high = np.transpose(intervals)
    error, margin = np.abs(low + high) / 2, (high - low) / 2
    floorless = [estimate_contrast([(1, x)], orders / population).interval() for x in tables]
    naive = stats.t.ppf(0.975, orders - 1) * stats.sem(np.mean(tables, axis=2), axis=1)
    return {
        "coverage": np.mean(error <= margin),
        # The factor by which the intervals could shrink and still cover 95% of the time.
        "excess_width": 1 / np.quantile(error / margin, 0.95),
        "cost_of_floor": margin.mean() / np.ptp(floorless, axis=1).mean() * 2,
        "coverage_of_t_over_orders": np.mean(error <= naive),
    }


if __name__ == "__main__":
    grid = product((120, 20), (2, 3, 5), ORDER_VARIANCES, SEED_VARIANCES, SHAPES)
    results = pd.DataFrame(
        {"orders": cell[0], "seeds": cell[1], **simulate(*cell, sweeps=2000)} for cell in grid
    )
    ranges = results.groupby(["orders", "seeds"], sort=False).agg(["min", "median", "max"])
    print(ranges.round(3).to_string())
