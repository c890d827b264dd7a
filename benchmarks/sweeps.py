"""Sweeps that cost nothing: runs that are drawn from a table of all orders, real or made up."""

import copy
import sys
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import chain, permutations
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.synthetic import Tree
from orchestrator.statistics import Design, MethodRuns
from orchestrator.statistics.intervals import UNBOUNDED
from orchestrator.statistics.scores import SCORES
from orchestrator.study.allowed import AllowedOrders
from orchestrator.study.designs import BalancedDesign, BySeed, OrderDesign, Row

SHAPES = {"early": (16, 8, 4, 2, 1), "even": (1, 1, 1, 1, 1), "late": (1, 2, 4, 8, 16)}
"""How the variance of the tree's noise, which is 1, is split among the five depths."""
TASKS = "abcde"
ALLOWED = AllowedOrders(TASKS)
ORDERS = pd.Index([">".join(order) for order in permutations(TASKS)])
TREE = Tree(len(TASKS))
MADE_UP_SEEDS = 2000


@cache
def shared_seeds(orders: int, seeds: int):
    return lambda draw: [*chain(*OrderDesign(ALLOWED, draw).drawn(orders, range(seeds)))]


@cache
def balanced(orders: int, repeats: int = 1):
    return lambda draw: [*chain(*BalancedDesign(ALLOWED, draw, repeats=repeats).drawn(orders, ()))]


@cache
def random_orders(orders: int):
    """With a seed each, as in the usual loop."""
    return lambda draw: BySeed(ALLOWED, seeds=[draw * orders]).first(orders)


def all_and_balanced(draw: int) -> list[Row]:
    return [Row(-1, order, "all") for order in ALLOWED.all()] + balanced(40)(draw)


DESIGNS = {
    "all orders, 2 seeds": shared_seeds(120, 2),
    "all orders, 3 seeds": shared_seeds(120, 3),
    "20 orders, 3 seeds": shared_seeds(20, 3),
    "balanced:10": balanced(10),
    "balanced:20": balanced(20),
    "balanced:40": balanced(40),
    "balanced:10 repeats=2": balanced(10, 2),
    "balanced:20 repeats=2": balanced(20, 2),
    "all+balanced:40": all_and_balanced,
    "20 random orders, a seed each": random_orders(20),
}


class Table:
    """Final scores by [method, order, seed]. A drawn sweep never gives an order one seed twice."""

    def __init__(self, finals: np.ndarray, methods: Sequence[str] = ()) -> None:
        self.finals, self.methods = finals, methods or [*map(str, range(len(finals)))]
        self.truth = finals.mean((1, 2))
        self.order_sd = finals.mean(2).std(1, ddof=1)
        self.random = np.random.default_rng(0)

    @staticmethod
    def read(path: Path) -> "Table":
        """A runs.csv of all the orders of five tasks."""
        runs = pd.read_csv(path)
        finals = runs.pivot(index=["method", "order"], columns="seed", values="final")
        methods = list(runs.method.unique())
        ranked = sorted(runs.order.unique(), key=lambda order: order.split(">"))
        return Table(np.array([finals.loc[name].loc[ranked] for name in methods]), methods)

    @staticmethod
    def made_up(
        order_variance: float, seed_variance: float, shape: str, scales: Sequence[float] = (1,)
    ) -> "Table":
        """A method for each scale, with effects and noise of its own. Every true mean is 0."""
        generator, finals = np.random.default_rng(1), []
        for scale in scales:
            noise = TREE.noise(generator, MADE_UP_SEEDS, SHAPES[shape])
            noise += generator.normal(0, np.sqrt(seed_variance), MADE_UP_SEEDS)
            noise -= noise.mean(1, keepdims=True)
            effects = np.sqrt(order_variance) * TREE.order_effects(generator, pair_share=0.3)
            finals.append(scale * (effects[:, None] + noise))
        return Table(np.array(finals))

    def with_difference(self) -> "Table":
        finals = np.array([*self.finals, self.finals[1] - self.finals[0]])
        return Table(finals, [*self.methods, "difference"])

    def without_order_effects(self) -> "Table":
        return Table(self.finals - self.finals.mean(2, keepdims=True), self.methods)

    def coarse(self) -> "Table":
        """Rounded to steps of twice the noise's standard deviation, so that many scores tie."""
        step = 2 * np.sqrt(self.finals.var(2).mean(1))[:, None, None]
        return Table((self.finals / step).round() * step, self.methods)

    def sweeps(self, design, number: int) -> Iterator[list[MethodRuns]]:
        """The runs of each method, in so many sweeps of a design."""
        for sweep in range(number):
            planned = _planned(design, sweep)
            orders = ORDERS.get_indexer(planned.runs.order)
            finals = self.finals[:, orders, self._seeds(planned.runs, orders)]
            yield [_scored(planned, *each) for each in zip(self.methods, finals, strict=True)]

    def _seeds(self, runs: pd.DataFrame, orders: np.ndarray) -> np.ndarray:
        """A real table has fewer seeds than some sweeps, so different orders may meet the same."""
        seeds, known = pd.factorize(runs.seed)[0], self.finals.shape[2]
        if len(seeds) > seeds.max() + 1 <= known:  # They are shared.
            return self.random.permutation(known)[seeds]
        drawn = self.random.integers(known, size=seeds.max() + 1)
        while (twice := pd.Index(orders * known + drawn[seeds]).duplicated(keep="first")).any():
            drawn[seeds[twice]] = self.random.integers(known, size=twice.sum())
        return drawn[seeds]


@lru_cache(maxsize=1000)
def _planned(design, draw: int) -> MethodRuns:
    """Laying out the runs is the slow part, so all tables get the same draws of orders."""
    runs = pd.DataFrame(design(draw), columns=["seed", "order", "order_source", "order_block"])
    runs = runs.assign(order=runs.order.map(str), counted=True, **dict.fromkeys(SCORES, 0.0))
    of_runs, unused = Design.of(runs), [np.empty(0)] * 3
    planned = MethodRuns("", {}, of_runs, runs, *unused, "maximize", UNBOUNDED, "random")
    planned.sample("final")  # Its copies then share the layout.
    return planned


def _scored(planned: MethodRuns, name: str, finals: np.ndarray) -> MethodRuns:
    method = copy.copy(planned)
    vars(method).update(name=name, runs=planned.runs.assign(final=finals))
    return method


def read_arguments(sweeps: int) -> tuple[list[str], int]:
    """The command's files, and the N of its sweeps=N or else that default."""
    files = [word for word in sys.argv[1:] if not word.startswith("sweeps=")]
    given = [int(word.removeprefix("sweeps=")) for word in sys.argv[1:] if word not in files]
    return files, [sweeps, *given][-1]
