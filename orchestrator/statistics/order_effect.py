"""How much order matters: the standard deviation of the orders' true means, and a test of it.

Only an order that has two seeds tells order from noise. Without one, an effect shows only if the
task in some position explains it.
"""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtri, fdtri

from orchestrator.statistics.intervals import (
    ALPHA,
    ROUNDING,
    VarianceComponent,
    f_test,
    means_by,
    variance_within,
)
from orchestrator.statistics.methods import MethodRuns
from orchestrator.statistics.samples import ENDLESS, Sample
from trainables import Order

ORDERS_PER_TASK = 4
"""With fewer, one position's effect shows as strongly in others, and the wrong one is blamed."""


class OrderSd(NamedTuple):
    sd: float = math.nan
    low: float = math.nan
    high: float = math.nan
    noise_sd: float = math.nan
    """Of one run about its order's true mean."""
    p: float = math.nan


class PositionEffect(NamedTuple):
    p: float = math.nan
    size: float = math.nan
    """The gap between the best and the worst task in that position, less what noise adds to it."""
    position: float = math.nan
    """From 1. It is NaN if no position's effect is significant, or the orders are too few."""


def order_effects(method: MethodRuns, score: str) -> dict[str, float]:
    """The columns of summary.csv. The two tests share the error rate."""
    spread, effect = order_sd(method, score), position_effect(method.sample(score))
    return {
        "order_sd": spread.sd,
        "order_sd_low": spread.low,
        "order_sd_high": spread.high,
        "noise_sd": spread.noise_sd,
        "order_p": float(np.minimum(2 * np.fmin(spread.p, effect.p), 1)),
        "order_effect": effect.size,
        "order_position": effect.position,
    }


def order_sd(method: MethodRuns, score: str) -> OrderSd:
    """By an analysis of variance with the order as a random factor and shared seeds as blocks."""
    runs = method.runs[method.used(score)]
    if runs.seed.duplicated().any():
        # A shared seed's noise is not that of other seeds, so each order must show its own.
        runs = runs[runs.order.duplicated(keep=False)]
    numbers, written = pd.factorize(runs.order)
    if method.has_idle_seeds or not 1 < len(written) < len(runs):
        return OrderSd()
    values, orders = runs[score].to_numpy(float), [*map(Order.parse, written)]
    blocks = pd.factorize(runs.seed.where(runs.seed.duplicated(keep=False)))[0] + 1
    shared_seeds, blocks = blocks.max(), pd.factorize(blocks)[0]
    centred = values - means_by(blocks, values)[blocks]
    within, df = variance_within(numbers, centred)
    df_noise = df - blocks.max()
    if df_noise < 1:
        return OrderSd()
    # The variance of the orders' means, and the part of it that is noise.
    between = means_by(numbers, centred).var(ddof=1)
    noise = within * df / df_noise * (1 / np.bincount(numbers)).mean()
    df_between = len(orders) - 1
    if shared_seeds:  # Orders of one branch may share all their noise, and then count once.
        forks = (len({*steps}) for steps in zip(*orders, strict=True))
        df_between = next(count for count in forks if count > 1) - 1
        df_noise = df_between * (shared_seeds - 1) or df_noise
    of_means, of_noise = VarianceComponent(between, df_between), VarianceComponent(noise, df_noise)
    p = f_test(of_means, of_noise, method.seeds == "deterministic")
    low, high = _williams_tukey(of_means, of_noise, _luck_of_the_draw(method, orders))
    if noise <= ROUNDING < between and p > ALPHA:  # A few seeds may have tied by luck.
        low = high = math.nan
    variances = between - noise, low, high, variance_within(numbers, values).variance
    return OrderSd._make([*np.sqrt(np.maximum(variances, 0)).round(9), p])


def _luck_of_the_draw(method: MethodRuns, orders: list[Order]) -> float:
    """One over the degrees of freedom of these orders' true variance, or 0 if they are all."""
    design = method.design
    share_left = 1 - len(orders) / min(design.possible, ENDLESS) if design.is_random else 0
    # The orders of a square of classes have one grouping, which may be all that matters.
    drawn = len({*map(frozenset, orders)}) if design.has_groups else len(orders)
    return share_left / max(drawn - 1, 1)


def _williams_tukey(
    between: VarianceComponent, noise: VarianceComponent, luck_of_the_draw: float
) -> tuple[float, float]:
    """Their interval for `between` less `noise`, with Satterthwaite's df for `between`."""
    if between.variance <= ROUNDING:
        return 0, 0
    share = max(1 - noise.variance / between.variance, 0)
    df = 1 / max(share**2 * luck_of_the_draw + (1 - share**2) / between.df, 1e-9)
    tails = np.array([ALPHA / 2, 1 - ALPHA / 2])
    # As in the estimate, noise is at most all of it. Else luck could close the interval at zero.
    of_order = between.variance - min(noise.variance, between.variance) * fdtri(
        between.df, noise.df, 1 - tails
    )
    low, high = of_order * df / chdtri(df, tails)
    return low, high


def position_effect(sample: Sample) -> PositionEffect:
    """An F test of the task in each position, with Bonferroni's correction, and the largest effect.

    Groups of classes come again too seldom for this.
    """
    layout = sample.layout
    if sample.seeds == "idle" or not sample.values.size or layout.has_groups:
        return PositionEffect()
    effects = [
        PositionEffect(*test, position)
        for position, tasks in enumerate(layout.steps, 1)
        if (test := _of_one_position(sample, tasks))
    ]
    if not effects:
        return PositionEffect()
    significant = [effect for effect in effects if effect.p * len(effects) < ALPHA]
    largest = max(reversed(significant or effects), key=lambda effect: round(effect.size, 9))
    steps = len(layout.steps)
    is_enough = len(layout.orders) >= ORDERS_PER_TASK * steps
    if not (significant and (is_enough or len({*layout.orders}) == math.perm(steps))):
        largest = largest._replace(position=math.nan)
    return largest._replace(p=min(len(effects) * min(effect.p for effect in effects), 1))


def _of_one_position(sample: Sample, tasks: np.ndarray) -> tuple[float, float] | None:
    """The p-value and the size of the effect of grouping the orders so, if there is a test."""
    counts, means = np.bincount(tasks), means_by(tasks, sample.order_means)
    df_between, evenness = len(counts) - 1, 1.0
    if sample.layout.own_seeds:
        noise, df = variance_within(tasks, sample.order_means)
    else:
        values = sample.values.reshape(sample.layout.shape)
        by_seed = np.array([means_by(tasks, of_seed - of_seed.mean()) for of_seed in values.T])
        seeds, df = len(by_seed), df_between * (len(by_seed) - 1)
        noise = (counts * (by_seed - by_seed.mean(0)) ** 2).sum() / max(df, 1) / seeds
        # Box's correction: a large group that shares its noise is no more precise than a small one.
        evenness = counts.mean() ** 2 / (counts**2).mean()
    if not (df_between and df):
        return None
    between = (counts * (means - sample.mean) ** 2).sum() / df_between
    p = f_test(
        VarianceComponent(between, evenness * df_between),
        VarianceComponent(noise, evenness * df),
        sample.seeds == "deterministic",
    )
    return p, float(np.ptp(means) * math.sqrt(max(1 - noise / max(between, ROUNDING), 0)))
