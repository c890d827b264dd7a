"""Which orders a study runs, and with which seeds.

Every design begins with the orders that are named, each on all the study's seeds. Designs differ in
what they draw after those. To add one, subclass `OrderDesign`, and give it a word in `OWN_SEEDS`.
The statistics read from the rows' seeds and blocks which runs are independent.
"""

import itertools
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple

from orchestrator.study.allowed import AllowedOrders
from orchestrator.wording import count
from trainables import InputError, Json, Order

REPEAT_STEP = 1_000_000
"""Between the seeds of one order. No plan has as many orders, so no two runs share a seed."""


class Row(NamedTuple):
    """What every method is run on, so that the methods are paired."""

    seed: int
    order: Order
    source: str
    block: int | None = None


@dataclass(frozen=True)
class OrderDesign:
    """Draws random orders, which share the study's seeds unless they are repeated."""

    source: ClassVar[str] = "sample"
    """The `order_source` of what it draws."""
    is_by_seed: ClassVar[bool] = False
    """Whether a program can work out each order from its seed."""

    allowed: AllowedOrders
    order_seed: int = 0
    seeds: Sequence[int] = (0,)
    orders: Mapping[Order, str] = field(default_factory=dict)
    """Orders known beforehand, and how each was chosen: all, williams, sample, list, a set."""
    size: int = 0
    """How many are drawn after those."""
    max_drawn: int = 0
    """Or how many a budget or a stopping rule may draw."""
    repeats: int = 1

    @property
    def has_own_seeds(self) -> bool:
        """Whether each order that is drawn has seeds of its own."""
        return self.repeats > 1 or type(self) is not OrderDesign

    @property
    def max_orders(self) -> int:
        return len(self.orders) + self.size + self.max_drawn

    @property
    def block_size(self) -> int:
        """How many drawn orders make one independent unit."""
        return 1

    def first(self, number: int) -> list[Row]:
        """The first orders, with a seed each. A larger number adds to those of a smaller one."""
        orders = self.allowed.sample(number, self.order_seed)
        return [Row(seed, order, self.source) for seed, order in enumerate(orders, self.seeds[0])]

    def drawn(self, number: int, shared: Sequence[int]) -> Iterator[list[Row]]:
        """The rows of each of the first orders."""
        for row in self.first(number):
            own = range(row.seed, row.seed + self.repeats * REPEAT_STEP, REPEAT_STEP)
            yield [row._replace(seed=seed) for seed in (own if self.has_own_seeds else shared)]

    def rows(self, number: int, seeds: Sequence[int]) -> list[list[Row]]:
        """The same of the whole design, in which the named orders come first."""
        first = itertools.islice(self.orders.items(), number)
        named = [[Row(seed, order, source) for seed in seeds] for order, source in first]
        return [*named, *self.drawn(min(number, self.max_orders) - len(named), seeds)]

    def shortened(self, number: int) -> "OrderDesign":
        """With a few orders, taken at random since neighbours in a list begin alike."""
        if self.has_own_seeds:
            return replace(self, orders={}, size=min(number, self.size))
        shuffled = random.Random(0).sample(list(self.orders.items()), len(self.orders))
        return replace(self, orders=dict(shuffled[:number]))

    def identity(self) -> list[Json]:
        """What tells its draws from another design's, in the id of a sweep that grows."""
        words = [[word, self.size] for word, kind in OWN_SEEDS.items() if kind is type(self)]
        return [*words, self.repeats, self.size] if self.repeats > 1 else words

    def notes(self, drawn: int = 0) -> list[str]:
        """What to know beforehand, or else once a budget has ended it after so many draws."""
        return []


class BalancedDesign(OrderDesign):
    """`orders=balanced`: Latin squares of orders, in which every order has a seed of its own.

    In a square each task stands once in each position, so the effects of position cancel in its
    mean. Its tasks and its columns are shuffled, so each row by itself is a uniformly random order.
    In a study of classes, that shuffle also deals them into new groups for each square.
    """

    source = "balanced"

    @property
    def block_size(self) -> int:
        """A block is a square or, where the steps cannot change places, one random order."""
        return len(self.allowed.tasks) if self.allowed.rotates else 1

    def first(self, number: int) -> list[Row]:
        orders = ((block, order) for block in itertools.count() for order in self._block(block))
        return [
            Row(seed, order, self.source, block)
            for seed, (block, order) in enumerate(itertools.islice(orders, number), self.seeds[0])
        ]

    def notes(self, drawn: int = 0) -> list[str]:
        if not (drawn or self.allowed.rotates):
            cause = "restrict rules" if self.allowed.is_restricted else "Uneven groups rule"
            return [f"{cause} out Latin squares, so the orders are random, with a seed each."]
        if not (left := drawn % self.block_size):
            return []
        if left < drawn:
            return [f"The last square is unfinished, so no mean counts its {count(left, 'order')}."]
        if self.allowed.has_groups:
            return ["No Latin square fits the budget, so every order has the same groups."]
        return ["No Latin square fits the budget, so the orders are random, with a seed each."]

    def _block(self, number: int) -> list[Order]:
        generator = random.Random(f"balanced {self.order_seed} {number}")
        tasks, size = self.allowed.draw(generator), self.block_size
        if size == 1:
            return [tasks]
        rows, columns = (generator.sample(range(size), size) for _ in range(2))
        return [Order(tasks[(row + column) % size] for column in columns) for row in rows]


class BySeed(OrderDesign):
    """`orders=by_seed`: NumPy's `RandomState(seed).permutation` gives each seed's order."""

    is_by_seed = True

    def first(self, number: int) -> list[Row]:
        if self.allowed.is_restricted or self.repeats > 1:
            raise InputError("with orders=by_seed, the seeds alone decide: no restrict or repeats")
        seeds = itertools.chain(self.seeds, itertools.count(max(self.seeds) + 1))
        return [
            Row(seed, self.allowed.dealt([self.allowed.listed[at] for at in places]), self.source)
            for seed in itertools.islice(seeds, number)
            for places in [self._places(seed)]
        ]

    def identity(self) -> list[Json]:
        return [*super().identity(), *self.allowed.listed]

    def _places(self, seed: int) -> list[int]:
        from numpy.random import RandomState  # Other designs are planned without NumPy.

        return RandomState(seed).permutation(len(self.allowed.listed)).tolist()


class ByInverseSeed(BySeed):
    """For a program that gives its classes the permutation as new labels, and learns 0 first."""

    def _places(self, seed: int) -> list[int]:
        labels = super()._places(seed)
        return sorted(labels, key=labels.__getitem__)


OWN_SEEDS = {"balanced": BalancedDesign, "by_seed": BySeed, "by_seed:inverse": ByInverseSeed}
"""By their words in `orders=`."""
