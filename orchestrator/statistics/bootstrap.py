"""How far the final scores would move with another test set: a paired bootstrap over groups.

A group, such as a patient, is drawn with all its items, and one draw serves every method and task.
Groups get random weights (Rubin's Bayesian bootstrap), so that no draw leaves a task without items.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from orchestrator.statistics.intervals import ALPHA
from orchestrator.statistics.methods import MethodRuns
from orchestrator.statistics.scores import RUN

DRAWS, DRAWS_AT_ONCE = 2000, 100
COLUMNS = ["method", "against", "mean", "margin", "items", "groups"]


def bootstrap_items(
    items: pd.DataFrame, methods: Sequence[MethodRuns] | None = None, split: str = "test"
) -> pd.DataFrame:
    """A row for each method's mean final score, and then for each method less another.

    `margin` is half the width of the 95% interval. With `methods`, only the runs count that their
    means rest on. An item with no `group` is a group of its own.
    """
    if "step" in items:
        items = items[items.step == items.step.max()]
    means = _item_means(items[items.split == split], methods)
    if means.empty:
        return pd.DataFrame(columns=COLUMNS)
    tasks, groups = (pd.factorize(means.index.get_level_values(at))[0] for at in ("task", "group"))
    moves, counts = _moves(means.to_numpy(), tasks, groups)
    finals = means.groupby(level="task").mean().mean()
    moves_of = dict(zip(means.columns, moves, strict=True))
    rows = [(name, "", finals[name], _margin(moves_of[name], counts)) for name in means]
    for first, second in combinations(means, 2):
        margin = _margin(moves_of[first] - moves_of[second], counts)
        rows.append((first, second, finals[first] - finals[second], margin))
    return pd.DataFrame([(*row, len(means), groups.max() + 1) for row in rows], columns=COLUMNS)


def _item_means(items: pd.DataFrame, methods: Sequence[MethodRuns] | None) -> pd.DataFrame:
    """[item, method]: the mean over runs, of the items that every method has."""
    if methods is not None:
        items = items[_is_counted(items, methods)]
    items = items.dropna(subset="value")
    if items.empty:
        return pd.DataFrame()
    keys = ["task", "group", "item", "method"]
    by_item = items.reindex(columns=[*keys, "value"]).groupby(keys, observed=True, dropna=False)
    means = by_item.value.mean().astype(float).reset_index().astype(dict.fromkeys(keys, object))
    has_group = means.group.notna() & (means.group != "")
    means["group"] = means.group.where(has_group, means["item"]).astype(str)
    return means.set_index(keys).value.unstack()[list(items.method.unique())].dropna()


def _is_counted(items: pd.DataFrame, methods: Sequence[MethodRuns]) -> np.ndarray:
    counted = {
        (method.name, str(run.seed), run.order)
        for method in methods
        for run in method.runs[method.in_mean].itertuples()
    }
    runs = items.groupby(RUN, observed=True)  # There may be millions of rows, but few runs.
    found = [tuple(map(str, name)) in counted for name in runs.size().index]
    return np.array(found, bool)[runs.ngroup().to_numpy(int)]


def _moves(
    values: np.ndarray, tasks: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """[method, task, draw]: what each task adds to the error of the final score. And its groups."""
    summed = []
    for task in range(tasks.max() + 1):
        own = pd.DataFrame(values[tasks == task])
        by_group = (own - own.mean()).groupby(groups[tasks == task])
        sizes = by_group.size()
        summed.append((sizes.index, sizes.to_numpy()[:, None], by_group.sum().to_numpy()))
    random, draws = np.random.default_rng(0), []
    for _ in range(DRAWS // DRAWS_AT_ONCE):
        weights = random.exponential(size=(DRAWS_AT_ONCE, groups.max() + 1))
        draws.append([weights[:, at] @ sums / (weights[:, at] @ size) for at, size, sums in summed])
    counts = np.array([len(sizes) for _, sizes, _ in summed])
    # Weights vary a mean of few groups less than fresh groups would.
    scale = np.sqrt((counts + 1) / np.maximum(counts - 1, 1)) / len(counts)
    return np.concatenate(draws, axis=1).transpose(2, 0, 1) * scale[:, None], counts


def _margin(moves: np.ndarray, counts: np.ndarray) -> float:
    """By Student's t, with Satterthwaite's degrees of freedom. One group shows no spread."""
    variances = moves.var(1)
    if counts.min() < 2:
        return np.nan
    if variances.sum() < 1e-20:
        return 0.0
    freedom = variances.sum() ** 2 / (variances**2 / (counts - 1)).sum()
    return float(-stdtrit(freedom, ALPHA / 2) * moves.sum(0).std())
