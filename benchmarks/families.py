"""python -m benchmarks.families [RUNS.csv ...] [sweeps=N]

How often any of eight equal methods is called better than another. Without a file, the tables are
made up. With one, each method is one of the file's, less its mean, with its seeds shuffled.
"""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.sweeps import DESIGNS, Table, read_arguments
from orchestrator.statistics.comparisons import Comparison

SWEEPS, METHODS = 500, 8
TWO_NOISY = [4, 4, *[1] * (METHODS - 2)]
CASES = {
    "equal noise": (1, [1] * METHODS),
    "noise from 1 to 5": (0.25, np.geomspace(1, 5, METHODS)),
    "two 4 times as noisy": (0, TWO_NOISY),
    "the same, mostly by seed": (1, TWO_NOISY),
}
"""The variance of the shift that a seed gives one method, and the scale of each method's scores."""
CHOSEN = ["all orders, 3 seeds", "20 orders, 3 seeds", "balanced:20", "balanced:40"]


def false_claims(table: Table, design: str, sweeps: int) -> dict[str, float]:
    """The share of sweeps with one, among all pairs and among those with the first method."""
    found = [
        [_claims_any(Comparison(methods, "final", control)) for control in (None, methods[0])]
        for methods in table.sweeps(DESIGNS[design], sweeps)
    ]
    return dict(zip(("all pairs", "compare_with"), np.mean(found, axis=0), strict=True))


def _claims_any(comparison):
    return any(comparison.lead(*pair).estimate.interval()[0] > 0 for pair in comparison.listed())


def _equal_methods(table):
    centred = table.finals - table.truth[:, None, None]
    copies = (centred[number % len(centred)] for number in range(METHODS))
    return Table(np.array([table.random.permutation(finals, axis=1) for finals in copies]))


def main(files, sweeps):
    tables = {file: _equal_methods(Table.read(Path(file))) for file in files} or {
        name: Table.made_up(1, shift, "even", scales) for name, (shift, scales) in CASES.items()
    }
    rows = {
        (design, name): false_claims(table, design, sweeps)
        for design in CHOSEN
        for name, table in tables.items()
    }
    print((100 * pd.DataFrame(rows).T).round(1).to_string())


if __name__ == "__main__":
    main(*read_arguments(SWEEPS))
