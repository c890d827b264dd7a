"""Each method's scores over the orders: their mean, their spread, and what noise alone would give.

`values` has a row for each order and a column for each seed, and no gaps.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from orchestrator.statistics.intervals import ROUNDING
from orchestrator.statistics.methods import MethodRuns
from orchestrator.statistics.order_effect import order_effects
from orchestrator.statistics.scores import SCORES

COLUMNS = [
    *("method", "score", "mean", "low", "high", "orders", "seeds", "design", "complete"),
    *("sd", "range", "noise_floor", "worst_order", "worst", "worst_held_out"),
    *("best_order", "best", "best_held_out", "worst_tenth", "worst_tenth_held_out"),
    *("order_share", "seed_share", "rest_share", "arm"),
    *("own_seeds", "spread_orders", "spread_seeds", "order_p", "order_effect", "order_position"),
    *("seeds_per_order", "order_sd", "order_sd_low", "order_sd_high", "noise_sd"),
]


def summarise(methods: Sequence[MethodRuns]) -> pd.DataFrame:
    """summary.csv: a row for each method and score."""
    rows = [
        {
            **method.settings,
            "method": method.name,
            "arm": method.label,
            "design": method.design.kind,
        }
        | {"score": score, **_mean(method, score), **spread(method, score)}
        | order_effects(method, score)
        for method in methods
        for score in SCORES
    ]
    return pd.DataFrame(rows, columns=[*COLUMNS, *(methods[0].settings if methods else ())])


def _mean(method: MethodRuns, score: str) -> dict[str, Any]:
    sample = method.sample(score)
    (low, high), layout = sample.estimate().interval(), sample.layout
    return {
        "mean": sample.mean,
        "low": low,
        "high": high,
        "orders": layout.shape[0],
        "seeds": layout.seeds,
        "seeds_per_order": layout.shape[1],
        "own_seeds": layout.own_seeds,
        "complete": layout.complete,
    }


def spread(method: MethodRuns, score: str) -> dict[str, Any]:
    direction = method.sign(score)
    values = replicates(method, method.runs[score].to_numpy(float)[method.grid(score)])
    orders, seeds = values.shape
    row: dict[str, Any] = {"spread_orders": orders, "spread_seeds": seeds}
    if orders < 2:
        return row
    by_order = method.order_means(score)
    means = by_order.to_numpy(float)
    row |= {
        "sd": means.std(ddof=1),
        "range": float(np.ptp(means)),
        "noise_floor": noise_ranges(values).mean(),
    }
    for name, sign, count in (
        ("worst", direction, 1),
        ("best", -direction, 1),
        ("worst_tenth", direction, math.ceil(orders / 10)),
    ):
        picked = lowest(sign * means[:, None], count)
        row[name] = means[picked].mean()
        row[f"{name}_order"] = by_order.index[picked[0]]
        row[f"{name}_held_out"] = sign * lowest_held_out(sign * values, count)
    components = variance_components(values)
    total = sum(components.values())
    if total > ROUNDING:
        row |= {f"{name}_share": variance / total for name, variance in components.items()}
    return row


def order_table(method: MethodRuns) -> pd.DataFrame:
    """A row for each order, with its means over seeds.

    An order `in_statistics` is averaged over the seeds that the statistics use, and any other over
    the seeds that it has.
    """
    shown = runs_by_order(method)
    finished = shown[shown.final.notna()].groupby("order")[SCORES]
    means = finished.mean().where(finished.count().eq(finished.size(), axis=0))
    about = shown.groupby("order").agg(
        order_source=("order_source", "first"),
        in_statistics=("used", "any"),
        seeds=("final", "count"),
    )
    return about.join(means).reset_index()


def runs_by_order(method: MethodRuns) -> pd.DataFrame:
    """The runs that `order_table` averages, and whether the statistics `used` each."""
    runs, used = method.runs, method.used("final")
    return runs.assign(used=used)[used | ~runs.order.isin(runs.order[used])]


def replicates(method: MethodRuns, values: np.ndarray) -> np.ndarray:
    """The values from which noise may be read. Idle seeds are averaged into one column."""
    return values.mean(1, keepdims=True) if method.has_idle_seeds and values.size else values


def residuals(values: np.ndarray) -> np.ndarray:
    """What neither the order nor the seed explains. Further axes are carried along."""
    centred = values - values.mean(0)
    return centred - centred.mean(1, keepdims=True)


def variance_components(values: np.ndarray) -> dict[str, float]:
    """The variance of one run's score that is due to its order, its seed, and the rest."""
    orders, seeds = values.shape
    if orders < 2 or seeds < 2:
        return dict.fromkeys(("order", "seed", "rest"), math.nan)
    rest = (residuals(values) ** 2).sum() / ((orders - 1) * (seeds - 1))
    return {
        "order": max(values.mean(1).var(ddof=1) - rest / seeds, 0),
        "seed": max(values.mean(0).var(ddof=1) - rest / orders, 0),
        "rest": rest,
    }


def order_range(values: np.ndarray) -> np.ndarray:
    """Best less worst order, each averaged over seeds. Further axes are carried along."""
    if len(values) < 2:
        return np.full(values.shape[2:], np.nan)
    return np.ptp(values.mean(1), axis=0)


def noise_ranges(values: np.ndarray) -> np.ndarray:
    """For each seed, an `order_range` as it would be if the order had no effect.

    One seed's residuals, scaled, vary as much as the noise in a mean over seeds and are correlated
    along the tree as it is. A formula for independent orders would put the floor too high.
    """
    orders, seeds = values.shape[:2]
    if orders < 2 or seeds < 2:
        return np.full((1, *values.shape[2:]), np.nan)
    return np.ptp(residuals(values), axis=0) / math.sqrt(seeds - 1)


def lowest(values: np.ndarray, count: int) -> np.ndarray:
    """The rows of the `count` orders with the lowest means over seeds."""
    return values.mean(1).argsort(kind="stable")[:count]


def lowest_held_out(values: np.ndarray, count: int) -> float:
    """Pick the lowest orders without one seed and score them on it; the mean over such seeds.

    An order that is picked for its score was also lucky or unlucky, and a fresh seed is neither.
    """
    orders, seeds = values.shape
    if orders < 2 or seeds < 2:
        return math.nan
    picks = (lowest(np.delete(values, seed, axis=1), count) for seed in range(seeds))
    return float(np.mean([values[rows, seed].mean() for seed, rows in enumerate(picks)]))
