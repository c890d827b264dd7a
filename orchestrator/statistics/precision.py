"""What sweep an interval of some width needs, going by the runs so far.

A forecast is the report's own interval, with the number of orders and seeds changed.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from orchestrator.statistics.intervals import Numbers, VarianceComponent
from orchestrator.statistics.samples import ENDLESS, MIN_SQUARES, SQUARE, Sample
from orchestrator.statistics.summary import variance_components

MAX_ORDERS, MAX_SEEDS = 100_000, 1000
MIN_BALANCED_ORDERS = 10
MIN_GROUPINGS = 4
"""The error of a balanced design of classes comes from its squares, each with its own groups."""
MIN_GROWTH, MAX_GROWTH = 1.1, 1.6
"""How the cost grows from one interim analysis to the next. Each is a chance to stop by luck, so
they must not be too many; and a few runs can overstate the variance many times."""


class Size(NamedTuple):
    orders: int
    seeds: int
    """For each order."""
    stages: float
    """The trainings of one method, with shared prefixes counted once."""


def width_of(sample: Sample, forecast: Sequence[VarianceComponent] = ()) -> Numbers:
    """The interval from end to end, before it is cut to the score's range."""
    estimate = sample.estimate()
    margin = replace(estimate, components=forecast or estimate.components).margin()
    return np.nan_to_num(2 * margin, nan=math.inf)


class Sizes:
    """Sweeps of one design, from the smallest up, and the widest interval that each would give."""

    def __init__(
        self, orders: np.ndarray, seeds: np.ndarray, costs: np.ndarray, widths: np.ndarray
    ) -> None:
        self._orders, self._seeds, self._costs, self._widths = np.broadcast_arrays(
            orders, seeds, costs, widths
        )

    def cheapest(self, width: float) -> Size | None:
        return self._least(self._costs, self._widths <= width)

    def towards(self, width: float) -> Size | None:
        """The size for a stopping rule's next interim analysis. The smallest is the present one."""
        growth = self._costs / self._costs.flat[0]
        larger = growth >= MIN_GROWTH
        if not larger.any():
            larger = growth > 1
        near = larger & (growth <= max(MAX_GROWTH, growth.min(where=larger, initial=np.inf)))
        enough = self._least(self._costs, near & (self._widths <= width))
        return enough or self._least(self._widths, near)

    def _least(self, values: np.ndarray, among: np.ndarray) -> Size | None:
        if not among.any():
            return None
        at = np.flatnonzero(among)[values[among].argmin()]  # Every width may be infinite.
        return Size(int(self._orders.flat[at]), int(self._seeds.flat[at]), self._costs.flat[at])


def shared_seed_sizes(samples: Sequence[Sample], tasks: int, max_orders: int) -> Sizes:
    """The sweeps that hold the present runs, with more random orders and more seeds."""
    layout = samples[0].layout
    population = min(layout.population, ENDLESS)
    orders = _ladder(layout.shape[0], min(max_orders, population, MAX_ORDERS))[:, None]
    seeds = _ladder(layout.shape[1], MAX_SEEDS)
    widths = [width_of(sample, _on_shared_seeds(sample, orders, seeds)) for sample in samples]
    costs = seeds * expected_stages(orders, tasks, population)
    return Sizes(orders, seeds, costs, np.max(widths, axis=0))


def _on_shared_seeds(sample: Sample, orders: Numbers, seeds: Numbers) -> list[VarianceComponent]:
    values = sample.values.reshape(sample.layout.shape)
    rest = np.nan_to_num(variance_components(values)["rest"])

    def of_means(axis: int, size: Numbers) -> Numbers:
        """The variance of the means along an axis, were each of so many runs."""
        now, had = values.mean(axis).var(ddof=1), values.shape[axis]
        return np.maximum(now - rest * (1 / had - 1 / size), now * had / size)

    components = [VarianceComponent(of_means(0, orders) / seeds, seeds - 1)]
    if sample.layout.share_left:
        share_left = 1 - orders / min(sample.layout.population, ENDLESS)
        components.append(VarianceComponent(share_left * of_means(1, seeds) / orders, orders - 1))
    return components


def balanced_sizes(
    samples: Sequence[Sample], tasks: int, block: int, min_orders: int, max_orders: int
) -> Sizes:
    """Balanced designs in blocks of so many orders: squares, or single random orders."""
    orders = block * _ladder(math.ceil(min_orders / block), min(max_orders, MAX_ORDERS) // block)
    widths = [width_of(sample, [_balanced(sample, orders, block)]) for sample in samples]
    return Sizes(orders, np.ones(1), orders * tasks, np.max(widths, axis=0))


def _balanced(sample: Sample, orders: np.ndarray, block: int) -> VarianceComponent:
    layout, squares = sample.layout, orders // block
    values, steps = sample.order_means, layout.steps
    if not layout.own_seeds:
        values, steps = sample.values, steps[:, layout.draws]
    if layout.units[0].name == SQUARE:
        [(variance, _)] = sample.estimate().components
        return VarianceComponent(variance * len(values) / orders, squares - 1)
    if layout.has_groups or block == 1:
        return VarianceComponent(values.var(ddof=1) / orders, np.maximum(squares - 1, 1))
    # The effects of position cancel in a square's mean. Strata take out those of the last alone.
    has_squares = squares >= MIN_SQUARES
    variance = np.where(has_squares, _unexplained(values, steps), _unexplained(values, steps[-1:]))
    return VarianceComponent(variance / orders, np.where(has_squares, squares - 1, orders - block))


def _unexplained(values: np.ndarray, steps: np.ndarray) -> float:
    """The variance that the tasks in these positions leave, or in as many as the runs can fit."""
    for first in range(len(steps)):
        indicators = np.hstack([np.eye(tasks.max() + 1)[tasks] for tasks in steps[first:]])
        effects, _, rank, _ = np.linalg.lstsq(indicators, values, rcond=None)
        if len(values) >= 1.5 * rank:
            return ((values - indicators @ effects) ** 2).sum() / (len(values) - rank)
    return values.var(ddof=1)


def first_balanced_size(block: int, has_groups: bool = False) -> int:
    """The fewest orders whose variance is worth going by, in whole blocks."""
    return block * max(math.ceil(MIN_BALANCED_ORDERS / block), MIN_GROUPINGS if has_groups else 1)


def expected_stages(orders: np.ndarray, tasks: int, population: int) -> np.ndarray:
    """The distinct prefixes of so many random orders."""
    population = min(population, ENDLESS)
    prefixes = [min(math.perm(tasks, depth), population) for depth in range(1, tasks + 1)]
    with np.errstate(divide="ignore"):
        missed = np.log1p(-orders / population)
    return np.sum(
        [-number * np.expm1(missed * (population / number)) for number in prefixes], axis=0
    )


def _ladder(least: int, most: int) -> np.ndarray:
    """Whole numbers at most a tenth apart, with both ends."""
    most = max(least, most)
    return np.unique(np.geomspace(least, most, 2 + int(math.log(most / least, 1.08))).round())
