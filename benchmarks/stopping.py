"""python -m benchmarks.stopping [RUNS.csv ...] [sweeps=N]

Whether the stopping rule's last interval holds the truth, and what it spends against the cheapest
sweep of its design that someone who knew the variances would run.
"""

from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.sweeps import ORDERS, TASKS, Table, balanced, read_arguments, shared_seeds
from orchestrator.samplers.stopping import FIRST_ORDERS, FIRST_SEEDS
from orchestrator.statistics.intervals import ALPHA_AFTER_STOPPING, Estimate, VarianceComponent
from orchestrator.statistics.precision import (
    balanced_sizes,
    expected_stages,
    first_balanced_size,
    shared_seed_sizes,
    width_of,
)
from orchestrator.statistics.summary import variance_components

SWEEPS, MOST, MOST_SEEDS = 400, 500, 200
WIDTHS = (0.4, 0.75, 1.5)
"""In standard deviations of one run."""
SIDE = len(TASKS)


def stop(whole, width: float) -> tuple[tuple[float, float], float]:
    """The last interval, and the trainings. The rule takes the first runs of a large sample."""
    runs, is_balanced = whole.layout.runs.sort_index(), whole.layout.own_seeds
    values, places = pd.Series(whole.values, whole.layout.runs.index), pd.factorize(runs.order)[0]
    orders, seeds = (first_balanced_size(SIDE), 1) if is_balanced else (FIRST_ORDERS, FIRST_SEEDS)
    while True:
        taken = runs[:orders] if is_balanced else runs[(places < orders) & (runs.seed < seeds)]
        layout = replace(whole.layout, runs=taken, squares=is_balanced * orders // SIDE)
        sample = replace(whole, layout=layout, values=values[taken.index].to_numpy())
        sample = replace(sample, alpha=ALPHA_AFTER_STOPPING)
        if width_of(sample) <= width:
            break
        if is_balanced:
            size = balanced_sizes([sample], SIDE, SIDE, orders, MOST).towards(width)
        else:
            size = shared_seed_sizes([sample], SIDE, len(ORDERS)).towards(width)
        if not size or size.seeds > MOST_SEEDS:
            break
        orders, seeds = size.orders, size.seeds
    trainings = orders * SIDE if is_balanced else _trainings(np.array(orders), seeds)
    return sample.estimate().interval(), trainings


def needed(table: Table, width: float, is_balanced: bool) -> float:
    if is_balanced:
        [[method]] = table.sweeps(balanced(4 * MOST), 1)
        sizes = balanced_sizes([method.sample("final")], SIDE, SIDE, 2 * SIDE, MOST)
        return sizes.cheapest(width).stages
    known = variance_components(table.finals[0])
    orders, seeds = np.ogrid[FIRST_ORDERS : len(ORDERS) + 1, FIRST_SEEDS:MOST]
    of_seeds = VarianceComponent((known["seed"] + known["rest"] / orders) / seeds, seeds - 1)
    of_orders = VarianceComponent((1 - orders / len(ORDERS)) * known["order"] / orders, orders - 1)
    return _trainings(orders, seeds)[2 * Estimate(0, [of_seeds, of_orders]).margin() <= width].min()


def _trainings(orders, seeds):
    return seeds * expected_stages(orders, SIDE, len(ORDERS))


def simulate(table: Table, width: float, is_balanced: bool, sweeps: int) -> dict[str, float]:
    asked = width * table.finals.std()
    design = balanced(MOST) if is_balanced else shared_seeds(len(ORDERS), MOST_SEEDS)
    ends = [stop(method.sample("final"), asked) for [method] in table.sweeps(design, sweeps)]
    return {
        "coverage": np.mean([low <= table.truth[0] <= high for (low, high), _ in ends]),
        "spent / needed": np.mean([end[1] for end in ends]) / needed(table, asked, is_balanced),
    }


def main(files, sweeps):
    real = [Table.read(Path(file)).with_difference() for file in files]
    tables = [Table(finals[None]) for table in real for finals in table.finals] or [
        Table.made_up(*variances, "even") for variances in [(0, 0), (1, 0.25), (1, 1), (16, 0)]
    ]
    results = pd.DataFrame(
        {"balanced": is_balanced, "width": width, **simulate(table, width, is_balanced, sweeps)}
        for is_balanced, table, width in product((True, False), tables, WIDTHS)
    )
    for keys in (["balanced", "width"], ["balanced"]):
        ranges = results.groupby(keys)[["coverage", "spent / needed"]].agg(["min", "mean", "max"])
        print(ranges.round(3).to_string())


if __name__ == "__main__":
    main(*read_arguments(SWEEPS))
