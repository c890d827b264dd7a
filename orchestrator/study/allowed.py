"""The orders that a study's restrictions allow: counted, listed and drawn without trying others.

An order deals a study's members into steps of given sizes. Tasks are members that go one to a step,
and classes go in groups.
"""

import math
import random
from collections.abc import Iterator, Sequence
from itertools import accumulate, combinations, pairwise

from trainables import InputError, Order, count_orders, group_of, members_of

MAX_SETS = 100_000
"""The most sets of learned tasks that counting may have to tell apart."""


class AllowedOrders:
    def __init__(
        self,
        members: Sequence[str],
        first: str | None = None,
        before: Sequence[tuple[str, str]] = (),
        together: Sequence[Sequence[str]] = (),
        sizes: Sequence[int] = (),
    ) -> None:
        """The rules are only for steps of one member, which is what no `sizes` stands for."""
        self.listed, self.members, self._first = members, sorted(members), first
        self.sizes = tuple(sizes or [1] * len(members))
        self.tasks = self.dealt(self.members)
        """The steps of one order, which need not obey the rules."""
        self._earlier = {
            task: {earlier for earlier, later in before if later == task} for task in members
        }
        self._groups = [frozenset(group) for group in together]
        rules = [*before, *together, [first] if first else []]
        self._named = frozenset(task for rule in rules for task in rule)
        self._endings: dict[tuple[frozenset[str], int], int] = {}
        self.count = self._count(frozenset()) if self._named else count_orders(self.sizes)

    @property
    def is_restricted(self) -> bool:
        return self.count < count_orders(self.sizes)

    @property
    def has_groups(self) -> bool:
        return len(self.sizes) < len(self.members)

    @property
    def rotates(self) -> bool:
        """Whether any step of an order could stand in any place, as in a Latin square."""
        return not self.is_restricted and len({*self.sizes}) == 1

    def dealt(self, members: Sequence[str]) -> Order:
        """The order that takes these members in turn."""
        ends = pairwise([0, *accumulate(self.sizes)])
        return Order(group_of(members[start:end]) for start, end in ends)

    def following(self, prefix: Sequence[str]) -> list[str]:
        """The steps that can come next, and leave a way to the end."""
        if len(prefix) == len(self.sizes):
            return []
        done = frozenset(member for step in prefix for member in members_of(step))
        free = [member for member in self._next(done) if self._count(done | {member})]
        return [group_of(group) for group in combinations(free, self.sizes[len(prefix)])]

    def __contains__(self, order: tuple[str, ...]) -> bool:
        if not self._named:
            members = [member for step in order for member in members_of(step)]
            return sorted(members) == self.members and self.dealt(members) == order
        return all(task in self._next(frozenset(order[:at])) for at, task in enumerate(order))

    def all(self, prefix: tuple[str, ...] = ()) -> Iterator[Order]:
        if len(prefix) == len(self.tasks):
            yield Order(prefix)
        for task in self.following(prefix):
            yield from self.all((*prefix, task))

    def sample(self, size: int, seed: int) -> list[Order]:
        """The start of one shuffle of them all, so a larger sample holds a smaller one."""
        generator, drawn = random.Random(seed), dict[Order, None]()
        while len(drawn) < min(size, self.count):
            drawn[self.draw(generator)] = None
        return [*drawn]

    def draw(self, generator: random.Random) -> Order:
        """Each with the same chance."""
        if not self._named:
            return self.dealt(generator.sample(self.members, len(self.members)))
        order: tuple[str, ...] = ()
        while choices := self.following(order):
            ways = [self._count(frozenset((*order, task))) for task in choices]
            order = (*order, *generator.choices(choices, [number / sum(ways) for number in ways]))
        return Order(order)

    def _next(self, done: frozenset[str]) -> list[str]:
        begun = [group for group in self._groups if group & done and not group <= done]
        return [
            task
            for task in (self.members if done or not self._first else [self._first])
            if task not in done
            and self._earlier[task] <= done
            and all(task in group for group in begun)
        ]

    def _count(self, done: frozenset[str]) -> int:
        """The ways to go on. Of the tasks that no rule names, only the number matters."""
        if self._named <= done:
            return math.factorial(len(self.members) - len(done))
        key = (done & self._named, len(done))
        if key not in self._endings:
            if len(self._endings) > MAX_SETS:
                raise InputError("restrict leaves too many cases to count; name fewer tasks in it")
            self._endings[key] = sum(self._count(done | {task}) for task in self._next(done))
        return self._endings[key]
