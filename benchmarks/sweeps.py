"""Sweeps that cost nothing: runs that are drawn from a table of all orders, real or made up."""

import random
import sys
from collections.abc import Sequence
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.synthetic import Tree
from orchestrator.statistics.samples import Grid, OwnSeeds
from orchestrator.study.allowed import AllowedOrders
from orchestrator.study.designs import BalancedDesign

SHAPES = {"early": (16, 8, 4, 2, 1), "even": (1, 1, 1, 1, 1), "late": (1, 2, 4, 8, 16)}
"""How the variance of the tree's noise, which is 1, is split among the five depths."""
TASKS = "abcde"
ORDERS = pd.Index([">".join(order) for order in permutations(TASKS)])
TREE = Tree(len(TASKS))
MADE_UP_SEEDS = 2000


class Table:
    """Final scores by [method, order, seed]. Seeds are drawn from it with replacement."""

    def __init__(self, finals: np.ndarray, methods: Sequence[str] = ()) -> None:
        self.finals, self.methods = finals, methods
        self.truth = finals.mean((1, 2))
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

    def shared_seeds(self, orders: int, seeds: int) -> list[Grid]:
        """`orders=sample:N`, for each method."""
        rows = self.random.permutation(len(ORDERS))[:orders]
        cells = np.ix_(rows, self._seeds(seeds))
        tables = (pd.DataFrame(finals[cells], ORDERS[rows]) for finals in self.finals)
        return [Grid(table, len(ORDERS), True) for table in tables]

    def balanced(self, orders: int) -> list[OwnSeeds]:
        design = BalancedDesign(AllowedOrders(TASKS), int(self.random.integers(2**32)), 0)
        chosen = design.first(orders)
        return self._own_seeds([row.block for row in chosen], [row.order for row in chosen])

    def random_orders(self, orders: int) -> list[OwnSeeds]:
        """With a seed each, as in the usual loop."""
        generator = random.Random(int(self.random.integers(2**32)))
        drawn = [generator.sample(TASKS, len(TASKS)) for _ in range(orders)]
        return self._own_seeds(range(orders), drawn)

    def _own_seeds(self, blocks: Sequence[int], orders: Sequence[Sequence[str]]) -> list[OwnSeeds]:
        rows = ORDERS.get_indexer([">".join(order) for order in orders])
        numbers = np.arange(len(rows))
        index = pd.MultiIndex([numbers, numbers, ORDERS], [blocks, numbers, rows])
        runs = self.finals[:, rows, self._seeds(len(rows))]
        return [OwnSeeds(pd.DataFrame(values, index), len(ORDERS), True) for values in runs]

    def _seeds(self, number: int) -> np.ndarray:
        return self.random.integers(self.finals.shape[2], size=number)


DESIGNS = {
    "all orders, 2 seeds": lambda table: table.shared_seeds(120, 2),
    "all orders, 3 seeds": lambda table: table.shared_seeds(120, 3),
    "20 orders, 3 seeds": lambda table: table.shared_seeds(20, 3),
    "20 orders, 5 seeds": lambda table: table.shared_seeds(20, 5),
    "balanced:5": lambda table: table.balanced(5),
    "balanced:10": lambda table: table.balanced(10),
    "balanced:20": lambda table: table.balanced(20),
    "balanced:40": lambda table: table.balanced(40),
    "20 random orders, a seed each": lambda table: table.random_orders(20),
}


def read_arguments(sweeps: int) -> tuple[list[str], int]:
    """The command's files, and the N of its sweeps=N or else that default."""
    files = [word for word in sys.argv[1:] if not word.startswith("sweeps=")]
    given = [int(word.removeprefix("sweeps=")) for word in sys.argv[1:] if word not in files]
    return files, [sweeps, *given][-1]
