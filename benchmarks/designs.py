"""python -m benchmarks.designs RUNS.csv ...

The trainings with which a balanced design is as precise as all orders with three seeds, and as
random orders with a seed each. A file has two methods on all the orders of five tasks.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.sweeps import TASKS, Table, balanced, random_orders, shared_seeds
from orchestrator.statistics.precision import width_of

SWEEPS = 100
SIZES = (10, 15, 20, 25, 30, 35, 40, 45, 50, 60, 80)


def margins(table, design, sweeps=SWEEPS):
    """For each method, the mean half-width of its interval."""
    drawn = table.sweeps(design, sweeps)
    widths = [[width_of(each.sample("final")) for each in run] for run in drawn]
    return np.ma.masked_invalid(widths).mean(0).data / 2


def main(file):
    table = Table.read(Path(file)).with_difference()
    of_all = pd.Series(margins(table, shared_seeds(120, 3), 9 * SWEEPS), table.methods)
    by_size = pd.DataFrame({size: margins(table, balanced(size)) for size in SIZES}, table.methods)
    enough = by_size.le(of_all, axis=0).apply(lambda row: row.index[row].min(), axis=1)
    rows = {"margin of all orders, 3 seeds (975 trainings)": of_all}
    rows["balanced trainings for that margin"] = enough * len(TASKS)
    for size in (10, 20, 40, 80):
        at_random = margins(table, random_orders(size))
        rows[f"margin of balanced:{size}"] = by_size[size]
        # A margin shrinks with the root of the runs.
        rows[f"balanced:{size}, trainings against random orders"] = (by_size[size] / at_random) ** 2
    print(file, pd.DataFrame(rows).T.round(2).to_string(), sep="\n")


if __name__ == "__main__":
    for name in sys.argv[1:]:
        main(name)
