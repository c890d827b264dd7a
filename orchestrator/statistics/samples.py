"""The runs that a mean rests on, and its error, which comes from one mean for each unit.

A *unit* is a set of runs that is independent of the other units. Orders that share a seed share the
noise of their first stages, so there the unit is the seed. Runs with a seed each are independent.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from orchestrator.statistics.intervals import (
    ALPHA,
    UNBOUNDED,
    Bounds,
    Estimate,
    VarianceComponent,
    error_of_mean,
    means_by,
)
from trainables import Order

MIN_SQUARES = 8
"""Fewer squares have too few degrees of freedom, so then their orders are the units."""
SQUARE = "Latin square"
ENDLESS = 10**15
"""More orders than this change nothing, and would not fit in an array."""

Seeds = Literal["random", "idle", "deterministic"]
"""Whether they change the scores. Idle seeds should and do not, so they give no error."""


class Units(NamedTuple):
    name: str
    numbers: np.ndarray
    """The unit of each run, from 0."""
    strata: np.ndarray | None = None
    """The stratum of each unit, where the design fixes how many units each stratum has."""
    stratified_by: str = ""
    share_left: float = 1
    """The finite-population correction."""


@dataclass(frozen=True, eq=False)
class Layout:
    """Some runs with no gaps, and how they depend on one another."""

    runs: pd.DataFrame
    """Their order, replicate and block. The index is that of the method's runs."""
    population: int
    """The number of orders that their mean speaks for."""
    complete: bool = True
    """Whether no run is missing. What finishes first, or does not fail, is no fair sample."""
    own_seeds: bool = False
    squares: int = 0
    """How many Latin squares the blocks are, or 0 if they are anything else."""

    @cached_property
    def draws(self) -> np.ndarray:
        """A number for each run's order. An order that two blocks drew counts twice."""
        return self.runs.groupby(["block", "order"], sort=False).ngroup().to_numpy(int)

    @cached_property
    def blocks(self) -> np.ndarray:
        return pd.factorize(self.runs.block)[0]

    @cached_property
    def replicates(self) -> np.ndarray:
        return pd.factorize(self.runs.replicate)[0]

    @cached_property
    def orders(self) -> list[Order]:
        """One for each draw."""
        firsts = np.unique(self.draws, return_index=True)[1]
        return [Order.parse(order) for order in self.runs.order.to_numpy()[firsts]]

    @cached_property
    def steps(self) -> np.ndarray:
        """[position, draw]: a number for the task, or the group of classes."""
        return np.array([pd.factorize(np.array(at))[0] for at in zip(*self.orders, strict=True)])

    @cached_property
    def shape(self) -> tuple[int, int]:
        """How many orders there are, and how many seeds each has at least."""
        return len(self.orders), int(min(np.bincount(self.draws), default=0))

    @property
    def seeds(self) -> int:
        return len(self.runs) if self.own_seeds else self.shape[1]

    @property
    def has_groups(self) -> bool:
        return max(self.orders[0].sizes) > 1

    @property
    def share_left(self) -> float:
        """Of the population, the share that was not run."""
        return 1 - len({*self.orders}) / min(self.population or 1, ENDLESS)

    def has_runs_of(self, other: "Layout") -> bool:
        ours, theirs = (each.runs[["order", "replicate"]].to_numpy() for each in (self, other))
        return self.population == other.population and np.array_equal(ours, theirs)

    @cached_property
    def units(self) -> list[Units]:
        """One kind, or two where a sample of orders is crossed with a sample of seeds."""
        if not self.own_seeds:
            drawn = Units("order", self.draws, share_left=self.share_left)
            return [Units("seed", self.replicates), *[drawn] * (self.share_left > 0)]
        # The orders of a square of classes share its grouping, so they are never independent.
        is_grouped = self.has_groups and self.blocks.max() < self.draws.max()
        if self.squares >= MIN_SQUARES or is_grouped:
            return [Units(SQUARE, self.blocks)]
        if self.squares > 1:
            return [Units("order", self.draws, self.steps[-1], "the last task")]
        if len({*self.orders}) == len(self.orders) >= self.population and self.shape[1] > 1:
            return [Units("run", np.arange(len(self.runs)), self.draws, "order")]
        return [Units("order", self.draws)]


@dataclass(frozen=True, eq=False)
class Sample:
    """A value for each run of a layout."""

    layout: Layout
    values: np.ndarray
    alpha: float = ALPHA
    bounds: Bounds = UNBOUNDED
    seeds: Seeds = "random"

    @cached_property
    def order_means(self) -> np.ndarray:
        """One for each draw."""
        return means_by(self.layout.draws, self.values)

    @property
    def mean(self) -> float:
        # Rounding error must not pass for a difference that no run contradicts.
        return float(self.order_means.mean().round(10)) if self.values.size else math.nan

    def estimate(self) -> Estimate:
        if not self.values.size:
            return Estimate(math.nan)
        components = []
        for units in self.layout.units:
            variance, df = error_of_mean(means_by(units.numbers, self.values), units.strata)
            components.append(VarianceComponent(units.share_left * variance, df))
        return self._estimate(self.mean, components)

    def gap(self, chosen: np.ndarray) -> Estimate:
        """The mean of the chosen draws less that of the others."""
        if chosen.all() or not chosen.any():
            return Estimate(math.nan)
        layout, means, of_runs = self.layout, self.order_means, chosen[self.layout.draws]
        gap, components = round(means[chosen].mean() - means[~chosen].mean(), 10), []
        if not layout.own_seeds:
            ours, others = (
                means_by(layout.replicates[side], self.values[side]) for side in (of_runs, ~of_runs)
            )
            components.append(error_of_mean(ours - others))
        elif not ((of_blocks := means_by(layout.blocks, of_runs)) % 1).any():
            # The orders of a square have one grouping of classes, so for that they count once.
            means, chosen = means_by(layout.blocks, self.values), of_blocks > 0
        if share_left := 1 if layout.own_seeds else layout.share_left:
            for variance, df in (error_of_mean(means[side]) for side in (chosen, ~chosen)):
                components.append(VarianceComponent(share_left * variance, df))
        return replace(self._estimate(gap, components), bounds=self.bounds_of_a_difference)

    @property
    def bounds_of_a_difference(self) -> Bounds:
        return self.bounds[0] - self.bounds[1], self.bounds[1] - self.bounds[0]

    def _estimate(self, mean: float, components: list[VarianceComponent]) -> Estimate:
        known = components if self.seeds != "idle" else []
        return Estimate(mean, known, self.alpha, self.bounds, self.seeds == "deterministic")
