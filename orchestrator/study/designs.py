"""Which orders a study runs, and with which seeds.

Every design begins with the orders that are named, each on all the study's seeds. Designs differ in
what they draw after those. To add one, subclass `OrderDesign`, and make it in `orders.py`.
"""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import ClassVar, NamedTuple

from orchestrator.study.allowed import AllowedOrders, Order
from orchestrator.wording import count
from trainables import Json


class Row(NamedTuple):
    """What every method is run on, so that the methods are paired."""

    seed: int
    order: Order
    source: str
    block: int | None = None


@dataclass(frozen=True)
class OrderDesign:
    """Draws random orders, which share the study's seeds."""

    has_own_seeds: ClassVar[bool] = False
    """Whether each order that is drawn has a seed of its own."""

    allowed: AllowedOrders
    order_seed: int = 0
    first_seed: int = 0
    orders: Mapping[Order, str] = field(default_factory=dict)
    """Orders known beforehand, and how each was chosen: all, williams, sample, list, a set."""
    size: int = 0
    """How many are drawn after those."""
    max_drawn: int = 0
    """Or how many a budget or a stopping rule may draw."""

    @property
    def max_orders(self) -> int:
        return len(self.orders) + self.size + self.max_drawn

    @property
    def block_size(self) -> int:
        """How many drawn orders make one independent unit."""
        return 1

    def drawn(self, number: int, seeds: Sequence[int]) -> list[list[Row]]:
        """The rows of each of the first orders. A larger number adds to those of a smaller one."""
        orders = self.allowed.sample(number, self.order_seed)
        return [[Row(seed, order, "sample") for seed in seeds] for order in orders]

    def rows(self, number: int, seeds: Sequence[int]) -> list[list[Row]]:
        """The same of the whole design, in which the named orders come first."""
        first = islice(self.orders.items(), number)
        named = [[Row(seed, order, source) for seed in seeds] for order, source in first]
        return named + self.drawn(min(number, self.max_orders) - len(named), seeds)

    def shortened(self, number: int) -> "OrderDesign":
        """With a few orders, taken at random since neighbours in a list begin alike."""
        shuffled = random.Random(0).sample(list(self.orders.items()), len(self.orders))
        return replace(self, orders=dict(shuffled[:number]))

    def identity(self) -> list[Json]:
        """What tells its draws from another design's, in the id of a sweep that grows."""
        return []

    def notes(self, drawn: int = 0) -> list[str]:
        """What to know beforehand, or else once a budget has ended it after so many draws."""
        return []


class BalancedOrder(NamedTuple):
    order: Order
    seed: int
    block: int


class BalancedDesign(OrderDesign):
    """`orders=balanced`: Latin squares of orders, in which every order has a seed of its own.

    In a square each task stands once in each position, so the effects of position cancel in its
    mean. Its tasks and its columns are shuffled, so each row by itself is a uniformly random order.
    In a study of classes, that shuffle also deals them into new groups for each square.
    """

    has_own_seeds = True

    @property
    def block_size(self) -> int:
        """A block is a square or, where the steps cannot change places, one random order."""
        return len(self.allowed.tasks) if self.allowed.rotates else 1

    def rounded_up(self, orders: int) -> int:
        return orders + -orders % self.block_size

    def first(self, number: int) -> list[BalancedOrder]:
        found: list[BalancedOrder] = []
        for block in range(self.rounded_up(number) // self.block_size):
            for order in self._block(random.Random(f"balanced {self.order_seed} {block}")):
                found.append(BalancedOrder(order, self.first_seed + len(found), block))
        return found[:number]

    def drawn(self, number: int, seeds: Sequence[int]) -> list[list[Row]]:
        return [[Row(seed, order, "balanced", block)] for order, seed, block in self.first(number)]

    def shortened(self, number: int) -> OrderDesign:
        return replace(self, orders={}, size=min(number, self.size))

    def identity(self) -> list[Json]:
        return [["balanced", self.size]]

    def notes(self, drawn: int = 0) -> list[str]:
        if not (drawn or self.allowed.rotates):
            cause = "restrict rules" if self.allowed.is_restricted else "Uneven groups rule"
            return [f"{cause} out Latin squares, so the orders are random, with a seed each."]
        if not (left := drawn % self.block_size):
            return []
        if left < drawn:
            return [f"The last square is unfinished, so no mean counts its {count(left, 'order')}."]
        return ["No Latin square fits the budget, so the orders are random, with a seed each."]

    def _block(self, generator: random.Random) -> list[Order]:
        tasks, size = self.allowed.draw(generator), self.block_size
        if size == 1:
            return [tasks]
        rows, columns = (generator.sample(range(size), size) for _ in range(2))
        return [tuple(tasks[(row + column) % size] for column in columns) for row in rows]
