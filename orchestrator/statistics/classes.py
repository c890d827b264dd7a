"""Why orders of classes differ: which classes come early or late, and together or apart.

There are many more classes and pairs than runs, so some effect always looks large. The intervals
of a table therefore hold for all its rows at once, by Bonferroni's correction.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from orchestrator.statistics.intervals import ALPHA
from orchestrator.statistics.methods import MethodRuns
from orchestrator.statistics.samples import Sample
from orchestrator.statistics.tasks import EFFECT, effect_of

MIN_GROUPINGS = 5
"""A pair is judged only if so many groupings have it together, and so many have it apart."""


def late_effects(method: MethodRuns, score: str = "final") -> pd.DataFrame:
    """The mean of the orders that have a class in their later half, less that of the others."""
    sample = method.sample(score)
    is_late = method.positions(sample.layout.orders) >= method.design.steps / 2
    return _effects(sample, is_late, [(name,) for name in method.design.tasks], ["class"])


def together_effects(method: MethodRuns, score: str = "final") -> pd.DataFrame:
    """The mean of the orders that have two classes in one group, less that of the others."""
    sample = method.sample(score)
    layout = sample.layout
    places = method.positions(layout.orders)
    # The orders of a square have one grouping, so they count once.
    groupings = places[layout.draws[np.unique(layout.blocks, return_index=True)[1]]]
    pairs, columns = [], []
    for first, second in combinations(range(len(method.design.tasks)), 2):
        together = (groupings[:, first] == groupings[:, second]).sum()
        if MIN_GROUPINGS <= together <= len(groupings) - MIN_GROUPINGS:
            pairs.append((method.design.tasks[first], method.design.tasks[second]))
            columns.append(places[:, first] == places[:, second])
    chosen = np.array(columns, bool).reshape(len(pairs), len(places)).T
    return _effects(sample, chosen, pairs, ["first", "second"])


def _effects(
    sample: Sample, chosen: np.ndarray, names: Sequence[tuple[str, ...]], columns: Sequence[str]
) -> pd.DataFrame:
    """`chosen` is [order, name]."""
    rows = [
        (*name, *effect_of(sample.gap(of_name), ALPHA / len(names)), of_name.sum())
        for name, of_name in zip(names, chosen.T, strict=True)
    ]
    return pd.DataFrame(rows, columns=[*columns, *EFFECT])
