"""The score table's columns, and the scores of a run. docs/results.md defines them."""

import math
from typing import get_args

import numpy as np
import pandas as pd

from orchestrator.statistics.intervals import UNBOUNDED, Bounds
from trainables import SEEN, Direction, InputError, Order, direction_of, sign_of

RUN = ["method", "seed", "order"]
SCORES = [
    *("final", "forgetting", "peak_forgetting", "forgetting_rate", "forward_transfer"),
    *("just_learned", "average_incremental"),
]
HEADLINE = ("final", "forgetting")
"""The scores that methods are compared on. The first is the primary one."""
LEVELS = ("final", "just_learned", "average_incremental")
"""The scores that are values of the metric. The others are changes in it."""
BLOCK_COLUMN = "order_block"
"""For a run of a balanced design, the number of its Latin square, or of its one random order."""
ITEMS_COLUMN = "task_items"
"""In an order of classes, how many items a group's score is of."""
DIRECTION_COLUMN = "metric_direction"
KEY_COLUMNS = [*RUN, "step", "task", "split", "metric"]
"""Together they name one score in the score table."""
REQUIRED_COLUMNS = [*KEY_COLUMNS, "value"]
COUNT_COLUMNS = ["allowed_orders", "looks", BLOCK_COLUMN, ITEMS_COLUMN]
KNOWN_COLUMNS = [*REQUIRED_COLUMNS, "order_source", *COUNT_COLUMNS, DIRECTION_COLUMN]
"""Any other column may be a swept setting."""


def direction_in(scores: pd.DataFrame, metric: str) -> Direction | None:
    """What the table says of a metric, or else what its name does, if that leaves no doubt."""
    if DIRECTION_COLUMN in scores:
        stated = {*scores[DIRECTION_COLUMN][scores.metric == metric].dropna().unique()} - {""}
        if len(stated) > 1 or not stated <= {*get_args(Direction)}:
            raise InputError(f"{DIRECTION_COLUMN} must be either minimize or maximize for {metric}")
        if stated:
            return stated.pop()
    return direction_of(metric)


def better_sign(score: str, direction: Direction) -> int:
    """1 if a higher value of a run's score is better, and -1 if a lower one is."""
    if score in LEVELS:
        return sign_of(direction)
    return 1 if score == "forward_transfer" else -1


def metric_bounds(values: pd.Series, direction: Direction) -> Bounds:
    """The range that a metric is taken to have, going by all its values in a table."""
    if not values.min() >= 0:
        return UNBOUNDED
    if direction == "minimize" or values.max() > 100:  # A loss or a distance has no upper end.
        return 0, math.inf
    return 0, (1 if values.max() <= 1 else 100)


def score_bounds(score: str, of_metric: Bounds, tasks: int) -> Bounds:
    span = of_metric[1] - of_metric[0]
    if score == "forgetting_rate":
        return 0, span * max(tasks - 1, 1)
    return of_metric if score in LEVELS else (-span, span)


def steps_in(orders: pd.Series) -> set[str]:
    """Every task, or group of classes, that some order has."""
    return {step for order in orders.unique() for step in Order.parse(order)}


def step_weights(sizes: np.ndarray, items: np.ndarray) -> np.ndarray:
    """By [run, position]: each step's items, or its classes in a run that has not counted all."""
    return np.where((items > 0).all(-1, keepdims=True), items, sizes)


def matrices_of(scores: pd.DataFrame, runs: pd.DataFrame) -> tuple[np.ndarray, ...]:
    """R[run, step, position], its `step_weights`, and the `SEEN` scores by [run, step from 1].

    `scores` are of one metric and split. `runs` has the columns that tell runs apart.
    """
    # Only one row of each run is matched by its text, since there may be millions of rows.
    keys, numbered_runs = [*runs], runs.astype(object).reset_index(names="_run")
    group = scores.groupby(keys, sort=False, dropna=False, observed=True).ngroup().to_numpy(int)
    firsts = scores[keys].iloc[np.unique(group, return_index=True)[1]].astype(object)
    run = firsts.merge(numbered_runs, "left", keys)["_run"].to_numpy(int)[group]
    order, written = pd.factorize(runs.order)
    orders, (task, names) = [*map(Order.parse, written)], pd.factorize(scores.task)
    # [order, position]: the number of each step among the names. A row has one match at most.
    numbered = pd.Index([*names]).get_indexer([step for steps in orders for step in steps])
    matches = numbered.astype(np.int32).reshape(len(orders), -1)[order[run]] == task[:, None]
    seen, is_seen = np.full((len(runs), len(orders[0]) + 1), np.nan), scores.task == SEEN
    seen[run[is_seen], scores.step[is_seen].to_numpy(int)] = scores.value[is_seen]
    is_own = matches.any(1)  # A run may have been scored on another order's groups too.
    scores, run, position = scores[is_own], run[is_own], matches.argmax(1)[is_own]
    sizes = np.array([steps.sizes for steps in orders])[order]
    matrices = np.full((len(runs), len(orders[0]) + 1, len(orders[0])), np.nan)
    matrices[run, scores.step.to_numpy(int), position] = scores.value
    items = np.zeros(sizes.shape)
    if ITEMS_COLUMN in scores:
        counts = pd.to_numeric(scores[ITEMS_COLUMN].astype(object), errors="coerce")
        items[run, position] = counts.to_numpy(float, na_value=0)
    return matrices, step_weights(sizes, items), seen[:, 1:]


def means_so_far(
    matrices: np.ndarray, weights: np.ndarray, seen: np.ndarray | None = None
) -> np.ndarray:
    """By [run, step from 1]: the mean over the positions seen so far that have a weight.

    A program's own score stands where `seen` has it, since few programs log their weights.
    """
    counts = np.tri(weights.shape[1], dtype=bool) & (weights > 0)[:, None]
    with np.errstate(invalid="ignore"):
        means = np.where(counts, matrices[:, 1:] * weights[:, None], 0).sum(2) / weights.cumsum(1)
    return means if seen is None else np.where(np.isnan(seen), means, seen)


def matrix_scores(
    matrices: np.ndarray,
    direction: Direction | None,
    weights: np.ndarray | None = None,
    seen: np.ndarray | None = None,
) -> dict[str, np.ndarray]:
    """Each score of each matrix R[run, step, position], whose step 0 is the untrained model.

    In either direction, forgetting is how much worse a task got, and transfer how much better.
    With no direction those are missing.
    A score that reads a missing (NaN) entry is missing, and so is a mean over no tasks.
    `weights` are by [run, position], and count where a score is of all that has been seen.
    """
    runs, _, tasks = matrices.shape
    weights = np.broadcast_to(1 if weights is None else weights, (runs, tasks))
    on_all_seen = means_so_far(matrices, weights, seen)
    just_learned = np.diagonal(matrices[:, 1:], axis1=1, axis2=2).mean(1)
    matrices = (sign_of(direction) if direction else np.nan) * matrices
    last, earlier = matrices[:, -1], np.arange(tasks - 1)
    peak = np.empty((runs, tasks - 1))
    for j in earlier:
        peak[:, j] = matrices[:, j + 1 : -1, j].max(1)

    def mean(values: np.ndarray) -> np.ndarray:
        return values.mean(1) if tasks > 1 else np.full(runs, np.nan)

    ahead = matrices[:, earlier + 1, earlier + 1] - matrices[:, 0, 1:]
    nothing_lost = 0 * last[:, -1]  # Keeps the sum over no tasks missing where the run is.
    return {
        "final": on_all_seen[:, -1],
        "forgetting": mean(matrices[:, earlier + 1, earlier] - last[:, :-1]),
        "peak_forgetting": mean(peak - last[:, :-1]),
        "forgetting_rate": (peak - last[:, :-1]).clip(min=0).sum(1) + nothing_lost,
        "forward_transfer": mean(ahead),
        "just_learned": just_learned,
        "average_incremental": on_all_seen.mean(1),
    }


def run_scores(scores: pd.DataFrame, metric: str, split: str = "test") -> pd.DataFrame:
    """A row for each run in a score table."""
    runs = scores[RUN].drop_duplicates(ignore_index=True)
    if runs.empty:
        return runs.assign(**dict.fromkeys(SCORES, np.nan))
    matrices, weights, seen = matrices_of(
        scores[(scores.metric == metric) & (scores.split == split)], runs
    )
    return runs.assign(**matrix_scores(matrices, direction_in(scores, metric), weights, seen))
