"""The runs that a mean rests on, and its error, for the two ways of giving seeds to orders.

In a `Grid` every order has the same seeds. In `OwnSeeds` no two runs share one, so the runs are
independent, as in a balanced design and in most other tools' tables.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from orchestrator.statistics.intervals import (
    UNBOUNDED,
    Bounds,
    Estimate,
    Numbers,
    Part,
    estimate_contrast,
    shared_seed_parts,
    variance_components,
)
from trainables import Order

MIN_SQUARES = 8
"""With fewer, the squares' means have too few degrees of freedom to give a useful interval."""


class RunVariances(NamedTuple):
    """The variance of one run with a seed of its own."""

    total: float
    given_last_task: float
    in_a_square: float
    """What is left when every task is in every position, which is all that a square's mean has."""
    regroups: bool = False
    """Whether each square has groups of classes of its own."""


@dataclass(frozen=True)
class Sample(ABC):
    """One score of some runs, with no gaps. The runs in a row have one order."""

    table: pd.DataFrame
    population: int
    """The number of orders that its mean speaks for."""
    complete: bool
    """Whether no run is missing. What finishes first, or does not fail, is no fair sample."""
    looks: int = 0
    bounds: Bounds = UNBOUNDED
    has_idle_seeds: bool = False
    """Whether its seeds change next to nothing. They then count as one, and give no error."""

    @cached_property
    def values(self) -> np.ndarray:
        return self.table.to_numpy(float)

    @cached_property
    def orders(self) -> tuple[str, ...]:
        """The order of each row."""
        return tuple(self.table.index.get_level_values(-1).to_numpy())

    @property
    def replicates(self) -> np.ndarray:
        """The values from which noise may be read. Idle seeds are averaged into one column."""
        is_merged = self.has_idle_seeds and self.values.size
        return self.values.mean(1, keepdims=True) if is_merged else self.values

    @property
    def tasks_by_position(self) -> np.ndarray:
        """[position, row]: a number for the task."""
        return _tasks_by_position(self.orders)

    @property
    def has_groups(self) -> bool:
        return max(Order.parse(self.orders[0]).sizes) > 1

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]:
        """How many orders there are, and how many seeds each has."""

    @property
    @abstractmethod
    def seeds(self) -> int:
        """How many different seeds its runs have."""

    @property
    @abstractmethod
    def mean(self) -> float: ...

    @property
    @abstractmethod
    def parts(self) -> tuple[Part, ...]:
        """The error of the mean."""

    @property
    @abstractmethod
    def run_variances(self) -> RunVariances:
        """What these runs say of a balanced design. They must have an error."""

    @abstractmethod
    def _gap(self, chosen: np.ndarray, weight: float) -> Estimate: ...

    def gap(self, chosen: np.ndarray, weight: float) -> Estimate:
        """The mean of the chosen rows less that of the others, times `weight`."""
        gap = self._gap(chosen, weight)
        return Estimate(gap.mean) if self.has_idle_seeds else gap

    def _unexplained(self, values: np.ndarray) -> RunVariances:
        if self.has_groups:  # Groups repeat too seldom to tell what their positions explain.
            total = values.var(ddof=1)
            return RunVariances(total, total, total, regroups=True)
        return _unexplained(values, self.tasks_by_position)

    def estimate(self) -> Estimate:
        return Estimate(self.mean, self.parts, self.looks, self.bounds)

    def with_values(self, values: np.ndarray, bounds: Bounds = UNBOUNDED) -> "Sample":
        """Other numbers of the same runs."""
        table = pd.DataFrame(values, self.table.index, self.table.columns)
        return replace(self, table=table, bounds=bounds)

    def has_runs_of(self, other: "Sample") -> bool:
        ours, theirs = self.table, other.table
        return ours.index.equals(theirs.index) and ours.columns.equals(theirs.columns)

    def minus(self, other: "Sample") -> "Sample":
        """The difference in each run that both have."""
        if self.has_runs_of(other):
            table = pd.DataFrame(self.values - other.values, self.table.index, self.table.columns)
        elif isinstance(self, OwnSeeds) and isinstance(other, OwnSeeds):
            # Arms of joined tables may give one block different numbers.
            matched = other.table.droplevel(0).reindex(self.table.index.droplevel(0))
            table = (self.table - matched.to_numpy()).dropna()
        elif type(self) is type(other):
            ours, theirs = self.table.align(other.table, "inner")
            table = ours - theirs if ours.size else self.table.iloc[:0, :0]
        else:
            table = self.table.iloc[:0, :0]
        shared = replace(self, table=table, complete=self.complete and other.complete)
        # A difference speaks for orders that were not run only if both means do.
        is_fixed = min(self.population, other.population) < max(self.population, other.population)
        population = shared.shape[0] if is_fixed else self.population
        span = self.bounds[1] - self.bounds[0]
        is_idle = self.has_idle_seeds or other.has_idle_seeds
        return replace(shared, population=population, bounds=(-span, span), has_idle_seeds=is_idle)


@dataclass(frozen=True)
class Grid(Sample):
    """Some orders (rows) on the same seeds (columns)."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.table.shape

    @property
    def seeds(self) -> int:
        return self.shape[1]

    @property
    def mean(self) -> float:
        return float(self.values.mean().round(10)) if self.values.size else math.nan

    @cached_property
    def branches(self) -> np.ndarray:
        """A number for each order's task, at the first position where the orders differ."""
        parting = (tasks for tasks in self.tasks_by_position if np.ptp(tasks))
        return next(parting, np.zeros(len(self.values), int))

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        return self.parts_at(*self.shape)

    def parts_at(self, orders: Numbers, seeds: Numbers) -> tuple[Part, ...]:
        """The error that so many orders and seeds would give."""
        if self.has_idle_seeds or not self.values.size or np.isnan(self.values).any():
            return ()
        return shared_seed_parts(self.values, self.population, self.branches, orders, seeds)

    @cached_property
    def run_variances(self) -> RunVariances:
        components = variance_components(self.values)
        noise = components["seed"] + components["rest"]
        in_means = components["rest"] / self.shape[1]
        *of_means, regroups = self._unexplained(self.values.mean(1))
        total, given_last_task, in_a_square = (
            noise + max(variance - in_means, 0) for variance in of_means
        )
        return RunVariances(total, given_last_task, in_a_square, bool(regroups))

    def _gap(self, chosen: np.ndarray, weight: float) -> Estimate:
        groups = [(weight, self.values[chosen]), (-weight, self.values[~chosen])]
        return estimate_contrast(groups, len(chosen) / max(self.population, 1))


@dataclass(frozen=True)
class OwnSeeds(Sample):
    """Independent runs, in one column. The index is the block, the replicate and the order.

    A block is a Latin square or a single order. An order's runs within a block make one *unit*.
    """

    @cached_property
    def _blocks(self) -> np.ndarray:
        return np.unique(self.table.index.codes[0], return_inverse=True)[1]

    @cached_property
    def _units(self) -> np.ndarray:
        orders = self.table.index.codes[-1].astype(int)
        pairs = self._blocks * (orders.max(initial=0) + 1) + orders
        return np.unique(pairs, return_inverse=True)[1]

    @cached_property
    def _runs(self) -> np.ndarray:
        # Rounding error must not pass for a difference that no run contradicts.
        return self.values.ravel().round(10)

    @cached_property
    def _unit_means(self) -> np.ndarray:
        return _means_by(self._units, self._runs)

    @cached_property
    def squares(self) -> int:
        """How many Latin squares the runs are, or 0 if they are anything else."""
        if not self.values.size:
            return 0
        tasks, blocks = len(self.tasks_by_position), self._blocks.max() + 1
        if tasks < 2 or len(self._runs) != tasks * blocks:
            return 0
        # [block, row, position]. In a square, every position has the steps of its first order.
        steps = np.array([*map(Order.parse, self.orders)], object)
        numbers = pd.factorize(steps.ravel())[0].reshape(steps.shape)
        if (np.bincount(self._blocks) != tasks).any():
            return 0
        cells = numbers[self._blocks.argsort(kind="stable")].reshape(blocks, tasks, tasks)
        is_latin = np.sort(cells, axis=1) == np.sort(cells[:, 0])[:, :, None]
        return int(blocks) if is_latin.all() else 0

    @property
    def shape(self) -> tuple[int, int]:
        if not self.values.size:
            return 0, 0
        return len(self._unit_means), int(np.bincount(self._units).min())

    @property
    def seeds(self) -> int:
        return self.values.size

    @property
    def mean(self) -> float:
        return float(self._unit_means.mean().round(10)) if self.values.size else math.nan

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        orders, seeds = self.shape
        if self.has_idle_seeds or orders < 2 or math.isnan(self.mean):
            return ()
        if self.squares and self.has_groups:
            # One square has one grouping, and cannot tell how far others would be from it.
            if self.squares < 2:
                return ()
            return balanced_parts(self.run_variances, orders, orders // self.squares)
        if self.squares:
            last_tasks = self.tasks_by_position[-1]
            within = _variance_within(last_tasks, self._runs) if self.squares > 1 else math.nan
            variances = RunVariances(self._runs.var(ddof=1), within, self._between_squares())
            return balanced_parts(variances, orders, orders // self.squares)
        between = Part(self._unit_means.var(ddof=1) / orders, orders - 1)
        if seeds < 2:
            return (between,)
        # Two-stage sampling: the more of the orders were run, the more only the noise is left.
        share_run = orders / max(self.population, orders)
        noise = _variance_within(self._units, self._runs) * np.mean(1 / np.bincount(self._units))
        return (
            Part((1 - share_run) * between.variance, between.freedom),
            Part(share_run * noise / orders, len(self._runs) - orders),
        )

    @cached_property
    def run_variances(self) -> RunVariances:
        variances = self._unexplained(self._runs)
        if self.squares >= (2 if variances.regroups else MIN_SQUARES):
            return variances._replace(in_a_square=self._between_squares())
        return variances

    def _between_squares(self) -> float:
        if self.squares < 2:
            return math.nan
        return _means_by(self._blocks, self._runs).var(ddof=1) * len(self._runs) / self.squares

    def _gap(self, chosen: np.ndarray, weight: float) -> Estimate:
        if chosen.all() or not chosen.any():
            return Estimate(math.nan)
        is_chosen = _means_by(self._units, chosen) > 0
        groups = self._unit_means[is_chosen], self._unit_means[~is_chosen]
        mean = weight * float(groups[0].mean() - groups[1].mean())
        if min(map(len, groups)) < 2:
            return Estimate(mean)
        parts = (Part(weight**2 * runs.var(ddof=1) / len(runs), len(runs) - 1) for runs in groups)
        return Estimate(mean, tuple(parts))


def balanced_parts(variances: RunVariances, orders: Numbers, block: int) -> tuple[Part]:
    """The error of a mean over so many orders with a seed each, in squares of `block` orders.

    The squares' means are independent, and free of the effects of position. While they are few,
    the runs are compared with others that end in the same task. That has more degrees of freedom,
    and errs on the safe side by counting the effects of the other positions as noise.
    The runs of a square of classes share its grouping, so there only the squares' means will do.
    """
    squares = orders // block if block > 1 else 0
    if variances.regroups and block > 1:
        return (Part(variances.in_a_square / orders, np.maximum(squares - 1, 1)),)
    cases = [np.greater_equal(squares, MIN_SQUARES), np.greater(squares, 1)]
    variance = np.select(cases, [variances.in_a_square, variances.given_last_task], variances.total)
    return (Part(variance / orders, np.select(cases, [squares - 1, orders - block], orders - 1)),)


def _unexplained(values: np.ndarray, tasks_by_position: np.ndarray) -> RunVariances:
    """The variance of the values, and what effects of position leave of it, if that can be told."""
    tasks, last_tasks = len(tasks_by_position), tasks_by_position[-1]
    total = values.var(ddof=1)
    given_last_task = _variance_within(last_tasks, values) if len(values) >= 2 * tasks else total
    if len(values) < 1.5 * ((tasks - 1) ** 2 + 1) + 1:
        return RunVariances(total, given_last_task, given_last_task)
    indicators = np.hstack([np.eye(tasks)[at_position] for at_position in tasks_by_position])
    effects, _, rank, _ = np.linalg.lstsq(indicators, values, rcond=None)
    left = ((values - indicators @ effects) ** 2).sum() / (len(values) - rank)
    return RunVariances(total, given_last_task, left)


def _means_by(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """`groups` numbers the values from 0, and skips no number."""
    return np.bincount(groups, values) / np.bincount(groups)


def _variance_within(groups: np.ndarray, values: np.ndarray) -> float:
    means = _means_by(groups, values)
    return ((values - means[groups]) ** 2).sum() / (len(values) - len(means))


@lru_cache(maxsize=8)
def _tasks_by_position(orders: Sequence[str]) -> np.ndarray:
    by_position = zip(*map(Order.parse, orders), strict=False)
    return np.array([np.unique(tasks, return_inverse=True)[1] for tasks in by_position])
