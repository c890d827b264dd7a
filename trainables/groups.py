"""An order and its steps. A step is a task such as `kvasir`, or a group of classes such as `0&3`.

A group is a set, so it has one spelling. A task is a group with one member.
"""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import accumulate

from trainables.hashing import digest

JOINT = "&"
MAX_SHOWN = 30
"""A group whose name is longer has a short one."""
SEEN = "(seen)"
"""In place of a step's name: all that has been learned so far, as a program scored it itself."""


class Order(tuple[str, ...]):
    """The steps of a run. Tables write it as `a>b>c`."""

    @staticmethod
    @lru_cache(maxsize=2**16)
    def parse(text: str) -> "Order":
        return Order(text.split(">"))

    def __str__(self) -> str:
        return ">".join(self)

    @cached_property
    def sizes(self) -> list[int]:
        """How many classes each step has. A task counts as one."""
        return [len(members_of(step)) for step in self]

    @property
    def members(self) -> list[str]:
        """Its tasks or classes, alphabetically."""
        return sorted(member for step in self for member in members_of(step))

    def positions(self, members: Sequence[str]) -> list[int]:
        """The step of each, from 0."""
        places = {member: place for place, step in enumerate(self) for member in members_of(step)}
        return [places[member] for member in members]


def in_natural_order(names: Iterable[str]) -> list[str]:
    """Numbers first and by value, so that 2 comes before 10. Then the rest, alphabetically."""

    def place(name: str) -> tuple[int, int, str]:
        return (0, int(name), name) if name.removeprefix("-").isdecimal() else (1, 0, name)

    return sorted(names, key=place)


def group_of(classes: Iterable[str]) -> str:
    return JOINT.join(in_natural_order(classes))


def members_of(step: str) -> list[str]:
    return step.split(JOINT)


def spelled(typed: object) -> str:
    """A step as someone typed it, in its one spelling: `3 & 0` gives `0&3`."""
    return group_of(name.strip() for name in members_of(str(typed)))


def count_orders(sizes: Sequence[int]) -> int:
    """The ways to deal members into steps of these sizes."""
    return math.prod(map(math.comb, accumulate(sizes), sizes))


def short_step(step: str) -> str:
    """For files and figures: `alarm&14more-3fa1c2` for a large group. A task keeps its name."""
    first, *others = members_of(step)
    if not others or len(step) <= MAX_SHOWN:
        return step
    return f"{first[:MAX_SHOWN]}{JOINT}{len(others)}more-{digest(step)[:6]}"


def spelled_order(typed: str) -> str:
    return str(Order(map(spelled, Order.parse(typed))))


def short_order(order: str) -> str:
    return str(Order(map(short_step, Order.parse(order))))


def members_in(groups: Iterable[str]) -> list[str]:
    """The members of all these groups together, in natural order."""
    return in_natural_order(name for group in groups for name in members_of(group))
