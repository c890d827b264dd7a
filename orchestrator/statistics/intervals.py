"""Student's t interval, and the t and F tests, with errors read from independent units."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from scipy.special import fdtrc, stdtr, stdtrit

ALPHA = 0.05
ALPHA_AFTER_STOPPING = 0.035
"""A stopping rule tends to stop when the variance is underestimated, so its intervals allow for
less error. benchmarks/stopping.py measures what they then cover."""
ROUNDING = 1e-18
"""A smaller variance is rounding error."""

Numbers = Any
"""A number; or an array of them, when many sizes of a sweep are forecast at once."""
Bounds = tuple[float, float]
UNBOUNDED = (-math.inf, math.inf)


class VarianceComponent(NamedTuple):
    """One source of error in an estimate."""

    variance: Numbers
    df: Numbers


def means_by(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """`groups` numbers the values from 0, and skips no number."""
    return np.bincount(groups, values) / np.bincount(groups)


def variance_within(groups: np.ndarray, values: np.ndarray) -> VarianceComponent:
    """Of one value about the mean of its group, pooled over the groups."""
    means = means_by(groups, values)
    df = len(values) - len(means)
    return VarianceComponent(((values - means[groups]) ** 2).sum() / df if df else math.nan, df)


def error_of_mean(values: np.ndarray, strata: np.ndarray | None = None) -> VarianceComponent:
    """Of independent values. Strata weigh alike, and what differs between them is no error."""
    strata = np.zeros(len(values), int) if strata is None else strata
    (variance, df), sizes = variance_within(strata, values), np.bincount(strata)
    return VarianceComponent(variance * (1 / sizes).sum() / len(sizes) ** 2, df)


def chance_of_ties(df: Numbers, is_deterministic: bool) -> Numbers:
    """The sign test's p-value, when every unit gives the same value.

    Coarse scores often agree by luck. Their variance is then zero, and no t or F test holds.
    """
    return 0 if is_deterministic else 0.5**df


def f_test(
    between: VarianceComponent, noise: VarianceComponent, is_deterministic: bool = False
) -> float:
    """The p-value of two mean squares."""
    if between.variance <= ROUNDING:
        return 1
    if noise.variance <= ROUNDING:
        return chance_of_ties(noise.df, is_deterministic)
    return float(fdtrc(between.df, noise.df, between.variance / noise.variance))


@dataclass(frozen=True)
class Estimate:
    mean: float
    components: Sequence[VarianceComponent] = ()
    """Empty where the error cannot be estimated, as with one seed."""
    alpha: float = ALPHA
    """The error rate of its interval. It is less where that is one of several."""
    bounds: Bounds = UNBOUNDED
    """The least and the most that the truth can be."""
    is_deterministic: bool = False
    """Whether its runs are known not to depend on their seeds, so that ties are no luck."""

    def margin(self) -> Numbers:
        """Each component has its own t quantile, as Banerjee (1961) proposed.

        Welch's pooled degrees of freedom cover too seldom with two or three seeds.
        """
        margin = self._margin_at(self.alpha)
        may_be_luck = (margin**2 <= ROUNDING) & (self._chance_of_ties > self.alpha)
        return np.where(may_be_luck, math.nan, margin)

    def interval(self) -> tuple[float, float]:
        margin = self.margin().round(12)
        low, high = np.clip([self.mean - margin, self.mean + margin], *self.bounds)
        return float(low), float(high)

    def p_value(self) -> float:
        """Corrected as the interval is, so that it is under 0.05 when that excludes zero."""
        margin, size = self._margin_at(ALPHA), abs(self.mean)
        if math.isnan(margin):
            return math.nan
        if margin**2 <= ROUNDING:
            return min((self._chance_of_ties if size else 1) * ALPHA / self.alpha, 1)
        # It lies between the p-values of t tests with each component's degrees of freedom.
        t = size / math.sqrt(sum(variance for variance, _ in self.components))
        tests = [max(2 * stdtr(df, -t), 1e-100) for _, df in self.components]
        low, high = min(tests), max(tests)
        while high / low > 1 + 1e-9:
            middle = math.sqrt(low * high)
            low, high = (middle, high) if self._margin_at(middle) > size else (low, middle)
        return float(min(high * ALPHA / self.alpha, 1))

    def _margin_at(self, alpha: float) -> Numbers:
        squares = [stdtrit(df, alpha / 2) ** 2 * variance for variance, df in self.components]
        return np.sqrt(sum(squares) if squares else math.nan)

    @property
    def _chance_of_ties(self) -> Numbers:
        df = reduce(np.minimum, [df for _, df in self.components], math.inf)
        return chance_of_ties(df, self.is_deterministic)
