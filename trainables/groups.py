"""The name of a step in an order: a task such as `kvasir`, or a group of classes such as `0&3`.

A group is a set, so it has one spelling. A task is a group with one member.
"""

import math
from collections.abc import Iterable, Sequence
from itertools import accumulate

from trainables.hashing import digest

JOINT = "&"
MAX_SHOWN = 30
"""A group whose name is longer has a short one."""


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


def short_order(order: str) -> str:
    return ">".join(map(short_step, order.split(">")))


def members_in(groups: Iterable[str]) -> list[str]:
    """The members of all these groups together, in natural order."""
    return in_natural_order(name for group in groups for name in members_of(group))
