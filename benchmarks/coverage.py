"""python -m benchmarks.coverage [RUNS.csv ...] [sweeps=N]

How often the 95% intervals of a mean and of the order sd hold the truth, and how often the test of
order finds an effect where there is none. A file gives two methods and their difference, as they
are and rounded coarsely. Without a file, the tables are made up. Each cell is of the worst table.
"""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.sweeps import DESIGNS, Table, read_arguments
from orchestrator.statistics.intervals import ALPHA
from orchestrator.statistics.order_effect import order_effects, order_sd

SWEEPS = 1000
CASES = [(0, 0, "early"), (0, 1, "late"), (1, 0.25, "even"), (16, 1, "even")]
"""The variance of the orders' effects, that of a seed's shift, and the shape of the noise."""


def coverage(table: Table, design: str, sweeps: int) -> np.ndarray:
    """By [mean or order sd, method], among the sweeps that give an interval."""
    found = [
        [(each.sample("final").estimate().interval(), order_sd(each, "final")[1:3]) for each in run]
        for run in table.sweeps(DESIGNS[design], sweeps)
    ]
    low, high = np.transpose(found)
    truth = np.array([table.truth, table.order_sd])[..., None]
    holds = (low - 1e-9 <= truth) & (truth <= high + 1e-9)
    return holds.sum(-1) / np.isfinite(low).sum(-1)


def false_alarms(table: Table, design: str, sweeps: int) -> np.ndarray:
    """For each method, with the table's noise but without its effects of order."""
    drawn = table.without_order_effects().sweeps(DESIGNS[design], sweeps)
    found = [[order_effects(each, "final")["order_p"] for each in run] for run in drawn]
    return (np.array(found) < ALPHA).mean(0)


def main(files, sweeps):
    real = [Table.read(Path(file)).with_difference() for file in files]
    tables = real or [Table.made_up(*case) for case in CASES]
    of_noise = [table.without_order_effects() for table in real or tables[:2]]
    tables, of_noise = ([*each, *map(Table.coarse, each)] for each in (tables, of_noise))
    rows = {}
    for design in DESIGNS:
        covered = np.hstack([coverage(table, design, sweeps) for table in tables])
        alarms = np.hstack([false_alarms(table, design, sweeps) for table in of_noise])
        rows[design] = [*covered.min(1), alarms.max(), *np.median(covered, 1), np.median(alarms)]
    columns = [["worst", "median"], ["mean", "order sd", "false alarms"]]
    print((100 * pd.DataFrame(rows, pd.MultiIndex.from_product(columns)).T).round(1).to_string())


if __name__ == "__main__":
    main(*read_arguments(SWEEPS))
