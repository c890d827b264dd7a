"""Intervals, and the error of a mean over orders that share their seeds.

Orders that share a prefix share its training noise, so orders are not independent samples. Seeds
are: each grows a whole tree of its own. The noise of a mean is therefore read from how the seeds'
own means differ, which needs no model of the tree. Where the orders are a random sample, the luck
of that draw is a second, independent part.

`values` always has a row for each order and a column for each seed, and no gaps.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

ALPHA = 0.05
ENDLESS = 10**15
"""More orders than this change nothing, and would not fit in an array."""
SHARE_AFTER_STOPPING = 0.7
"""A stopping rule tends to stop when the variance is underestimated, so its intervals spend only
this share of the error rate. benchmarks/stopping.py measures what they then cover."""

Numbers = Any
"""A number; or an array of them, when many sizes of a sweep are forecast at once."""
Bounds = tuple[float, float]
UNBOUNDED = (-math.inf, math.inf)


def share_of_alpha(looks: int) -> float:
    return SHARE_AFTER_STOPPING if looks else 1


class Part(NamedTuple):
    """One source of error in an estimate."""

    variance: Numbers
    freedom: Numbers


def margin_of(parts: Sequence[Part], alpha: float) -> Numbers:
    """Half an interval's width, by Banerjee's rule: each part has its own t quantile.

    Welch's pooled degrees of freedom can cover too seldom with three seeds, whose variance often
    comes out small by luck.
    """
    if not parts:
        return math.nan
    return np.sqrt(sum(stdtrit(part.freedom, alpha / 2) ** 2 * part.variance for part in parts))


def p_value_of(mean: float, parts: Sequence[Part]) -> float:
    """The `alpha` at which the margin just reaches zero."""
    if not parts:
        return math.nan
    error = math.sqrt(sum(part.variance for part in parts))
    if not error:
        return float(mean == 0)
    # It lies between the p-values of t tests with each part's degrees of freedom.
    tests = [2 * stdtr(part.freedom, -abs(mean) / error) for part in parts]
    low, high = max(min(tests), 1e-100), max(*tests, 1e-100)
    while high / low > 1 + 1e-9:
        middle = math.sqrt(low * high)
        low, high = (middle, high) if margin_of(parts, middle) > abs(mean) else (low, middle)
    return float(high)


@dataclass(frozen=True)
class Estimate:
    mean: float
    parts: tuple[Part, ...] = ()
    """Empty where the error cannot be estimated, as with one seed."""
    looks: int = 0
    """The number of interim analyses, if a stopping rule decided how many runs there are."""
    bounds: Bounds = UNBOUNDED
    """The least and the most that the truth can be."""

    def interval(self, alpha: float = ALPHA) -> tuple[float, float]:
        return self.within(margin_of(self.parts, alpha * share_of_alpha(self.looks)))

    def within(self, margin: float) -> tuple[float, float]:
        low, high = np.clip([self.mean - margin, self.mean + margin], *self.bounds)
        return float(low), float(high)

    def p_value(self) -> float:
        return float(np.minimum(p_value_of(self.mean, self.parts) / share_of_alpha(self.looks), 1))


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


def estimate_mean(values: np.ndarray, population: int) -> Estimate:
    """The mean over `population` orders that share no stage. The rows are all or a sample."""
    if not values.size or np.isnan(values).any():
        return Estimate(math.nan)
    parts = shared_seed_parts(values, population, np.arange(len(values)), *values.shape)
    return Estimate(float(values.mean().round(10)), parts)


def shared_seed_parts(
    values: np.ndarray, population: int, branches: np.ndarray, orders: Numbers, seeds: Numbers
) -> tuple[Part, ...]:
    """The error of a mean over so many orders and seeds, going by the variances in `values`.

    With the shape of `values` this is their own error, so a forecast cannot disagree with it.
    `branches` numbers the rows from 0, alike where they share a stage that not all rows share.
    """
    had_orders, had_seeds = values.shape
    if had_seeds < 2 or had_orders < min(population, 2):
        return ()
    # Rounding error must not pass for a difference that no seed contradicts.
    values = values.round(10)
    of_seed = values.mean(0).round(10).var(ddof=1)
    if had_orders < 2:
        return (Part(of_seed / seeds, seeds - 1),)
    components = variance_components(values)

    def with_more_orders(variance: float) -> Numbers:
        averaged_out = components["rest"] * (1 / had_orders - 1 / orders)
        return np.maximum(variance - averaged_out, variance * had_orders / orders)

    # A few seeds can agree by luck. The branches' own noise, read from more values, is a floor.
    t_noise = stdtrit(branches.max() * (seeds - 1), ALPHA / 2)
    floor = with_more_orders(_noise_of_a_seeds_mean(values, branches))
    floor = floor * (t_noise / stdtrit(seeds - 1, ALPHA / 2)) ** 2
    of_seeds = Part(np.maximum(with_more_orders(of_seed), floor) / seeds, seeds - 1)
    if had_orders >= population:
        return (of_seeds,)
    share_run = orders / float(min(population, ENDLESS))
    return of_seeds, Part((1 - share_run) * components["order"] / orders, orders - 1)


def _noise_of_a_seeds_mean(values: np.ndarray, branches: np.ndarray) -> float:
    """From the residuals, added up within each branch, since branches share no noise."""
    sums = np.array([np.bincount(branches, of_seed) for of_seed in residuals(values).T])
    seeds, count = sums.shape
    return (sums**2).sum() * count / ((count - 1) * (seeds - 1)) / len(values) ** 2


def estimate_contrast(groups: list[tuple[float, np.ndarray]], share_run: float) -> Estimate:
    """A weighted sum of the means of groups of orders, of which `share_run` were run."""
    if any(not values.size or np.isnan(values).any() for _, values in groups):
        return Estimate(math.nan)
    by_seed = np.sum([weight * values.mean(0) for weight, values in groups], axis=0).round(10)
    mean, seeds = float(by_seed.mean()), len(by_seed)
    fewest = min(len(values) for _, values in groups)
    if seeds < 2 or (share_run < 1 and fewest < 2):
        return Estimate(mean)
    parts = [Part(by_seed.var(ddof=1) / seeds, seeds - 1)]
    if share_run < 1:
        drawn = sum(
            weight**2 * variance_components(values)["order"] / len(values)
            for weight, values in groups
        )
        parts.append(Part((1 - share_run) * drawn, fewest - 1))
    return Estimate(mean, tuple(parts))
