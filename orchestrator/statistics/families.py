"""Intervals for many paired differences that all hold together: Tukey's, or Dunnett's.

With three seeds, a pair's own error has two degrees of freedom, and correcting it for many pairs
leaves nothing significant. So methods with the same runs pool their error: that of the blocked
model, in which each seed, square or order is a block. Methods differ in their noise, though, so the
margin is kept between limits that the pair's own error sets.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from orchestrator.statistics.intervals import (
    ALPHA,
    Estimate,
    Numbers,
    Part,
    margin_of,
    p_value_of,
    share_of_alpha,
)
from orchestrator.statistics.samples import OwnSeeds, Sample

PartsOf = Callable[[Sample], Sequence[Part]]
"""Gives a sample's error: as it is, or as it would be in a sweep of another size."""
BORROWED_FREEDOM = 1
"""A noisy pair among quiet ones is judged by its own error, with so many degrees of freedom more.
More would find more differences, and more false ones. benchmarks/families.py counts those."""
ALONE_SHARE = 0.25
"""A quiet pair among noisy ones is significant if its own test is, by Bonferroni's correction, at
this share of the error rate."""
DUNNETT_POINTS = 20_000
FORECAST_FREEDOMS = (1000, 10, 5, 3, 2)


class Family(NamedTuple):
    """All the pairs of some methods, or each of them against one."""

    methods: int
    has_control: bool = False

    @property
    def size(self) -> int:
        return self.methods - 1 if self.has_control else math.comb(self.methods, 2)

    def corrected(self, p: float, freedom: int) -> float:
        """The chance that some pair's t test, with a pooled error, gives a p-value as small."""
        from scipy import stats  # It is slow to load, and two methods do not need it.

        if not 1e-6 < p < 1:  # Integration is too coarse there, and Bonferroni is nearly exact.
            return min(p * self.size, 1)
        t = -stdtrit(freedom, p / 2)
        if self.has_control:
            # Any two differences from the control have its noise in common, which is half of each.
            shape, limits = (1 + np.eye(self.size)) / 2, np.full(self.size, t)
            chance = 1 - stats.multivariate_t(shape=shape, df=freedom).cdf(
                limits, lower_limit=-limits, maxpts=DUNNETT_POINTS, random_state=0
            )
        else:
            chance = stats.studentized_range.sf(t * math.sqrt(2), self.methods, freedom)
        return float(np.clip(chance, p, p * self.size))

    def p_value(self, mean: float, parts: Sequence[Part]) -> float:
        return self.corrected(p_value_of(mean, parts), int(_least_freedom(parts)))

    def margin(self, parts: Sequence[Part], alpha: float) -> Numbers:
        freedom = _least_freedom(parts)
        if np.ndim(freedom) == 0:
            return margin_of(parts, _alpha_of_a_pair(self, alpha, int(freedom)))
        # The level is slow to find, so a forecast of many sizes interpolates it.
        known = sorted({int(freedom.flat[0]), *FORECAST_FREEDOMS}, reverse=True)
        levels = [_alpha_of_a_pair(self, alpha, number) for number in known]
        return margin_of(parts, np.interp(1 / freedom, 1 / np.array(known), levels))


def _least_freedom(parts: Sequence[Part]) -> Numbers:
    return reduce(np.minimum, [part.freedom for part in parts])


@cache
def _alpha_of_a_pair(family: Family, alpha: float, freedom: int) -> float:
    """The level of each pair's t test at which the family's error rate is `alpha`."""
    from scipy.optimize import brentq

    def excess(t: float) -> float:
        return family.corrected(2 * stdtr(freedom, -t), freedom) - alpha

    plain, bonferroni = -stdtrit(freedom, np.array([alpha, alpha / family.size]) / 2)
    return 2 * stdtr(freedom, -brentq(excess, 0.99 * plain, 1.01 * bonferroni, xtol=1e-5))


@dataclass(frozen=True)
class Lead:
    """How far one method is ahead of another."""

    sample: Sample
    """The difference in each run that they share."""
    own: Estimate
    """With the pair's own error, and no correction."""
    family: Family
    pool: Sequence[Sample] = ()
    """For each method with the same runs, how far it is from the mean of them all."""
    is_paired: bool = True

    def interval(self) -> tuple[float, float]:
        return self.own.within(self.margin())

    def margin(self, parts_of: PartsOf | None = None) -> Numbers:
        alpha = ALPHA * share_of_alpha(self.own.looks)
        own = parts_of(self.sample) if parts_of else self.own.parts
        if not (self.pool and own):
            return margin_of(own, alpha / self.family.size)
        errors = self._errors(own, parts_of)
        together = np.maximum(*(self.family.margin(error, alpha) for error in errors))
        return np.minimum(together, margin_of(own, alpha * ALONE_SHARE / self.family.size))

    def p_value(self) -> float:
        """The error rate of the family at which the interval just reaches zero."""
        mean, own = self.own.mean, self.own.parts
        p = p_value_of(mean, own) * self.family.size
        if self.pool and own:
            together = max(self.family.p_value(mean, error) for error in self._errors(own, None))
            p = min(together, p / ALONE_SHARE)
        return float(np.minimum(p / share_of_alpha(self.own.looks), 1))

    def _errors(self, own: Sequence[Part], parts_of: PartsOf | None) -> list[list[Part]]:
        """The blocked model's error of a difference, and the pair's own. The wider one counts."""
        of_methods = [parts_of(sample) if parts_of else sample.parts for sample in self.pool]
        others = len(self.pool) - 1
        pooled = [
            Part(
                2 * sum(parts[at].variance for parts in of_methods) / others, part.freedom * others
            )
            for at, part in enumerate(own)
        ]
        return [pooled, [Part(variance, freedom + BORROWED_FREEDOM) for variance, freedom in own]]


class Leads:
    """The comparisons of one score. In each sample, higher must be better."""

    def __init__(self, samples: Sequence[Sample], has_control: bool = False) -> None:
        self._samples, self.family = samples, Family(len(samples), has_control)
        self._pools: list[list[Sample]] = []

    def between(self, first: int, second: int) -> Lead:
        ours, theirs = self._samples[first], self._samples[second]
        shared = ours.minus(theirs)
        if ours.has_runs_of(theirs):
            return Lead(shared, shared.estimate(), self.family, self._pool_of(ours))
        if _is_drawn(ours) and _is_drawn(theirs) and 2 * shared.values.size < ours.values.size:
            # Each method drew its own orders, and the few that both met would waste the rest.
            parts = (*ours.parts, *theirs.parts)
            apart = replace(shared.estimate(), mean=ours.mean - theirs.mean, parts=parts)
            return Lead(shared, apart, self.family, is_paired=False)
        return Lead(shared, shared.estimate(), self.family)

    def _pool_of(self, sample: Sample) -> Sequence[Sample]:
        for pool in self._pools:
            if pool[0].has_runs_of(sample) and pool[0].population == sample.population:
                return pool
        alike = [
            other
            for other in self._samples
            if other.has_runs_of(sample) and not other.has_idle_seeds
        ]
        if len(alike) < 3 or len({other.population for other in alike}) > 1:
            return ()
        mean = np.mean([other.values for other in alike], axis=0)
        self._pools.append([other.with_values(other.values - mean) for other in alike])
        return self._pools[-1]


def _is_drawn(sample: Sample) -> bool:
    """Whether it is of independent runs on some of many orders."""
    is_part = sample.shape[0] < sample.population
    return isinstance(sample, OwnSeeds) and is_part and bool(sample.parts)
