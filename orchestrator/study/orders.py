"""Which orders of the tasks a study runs."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

from orchestrator.study.allowed import AllowedOrders
from orchestrator.study.designs import OWN_SEEDS, OrderDesign
from orchestrator.study.phrases import SAMPLERS, Draw
from orchestrator.study.schema import Restrict, SweepSettings
from orchestrator.wording import check_names, unknown
from trainables import InputError, Json, Order, members_of

MAX_STAGES = 1_000_000
"""The largest plan: runs times tasks. The driver holds the whole plan and its scores in memory."""


def choose_orders(
    settings: SweepSettings, available: Sequence[str]
) -> tuple[Sequence[str], OrderDesign]:
    """The steps of one order, and the design. `available` are the tasks, or else the classes."""
    asked = settings.orders
    orders: dict[Order, str] = {}
    for part in asked.named:
        orders = _named(part, settings, available) | orders
    # Scores are comparable only between orders of the same tasks.
    first = next(iter(orders), available)
    members = settings.tasks or [name for name in available if name in first or settings.increment]
    allowed = _allowed(settings, members)
    tasks = allowed.dealt(members) if allowed.has_groups else members
    if asked.williams:
        if allowed.has_groups:
            raise InputError("orders=williams would keep one grouping; use orders=balanced:N")
        orders |= {order: "williams" for order in williams(tasks) if order not in orders}
    for order in orders:
        if not allowed.has_groups and set(order) != set(tasks):
            raise InputError(
                f"the order {'>'.join(order)} is not an order of the tasks {', '.join(tasks)}"
            )
        if order not in allowed:
            raise InputError(f"the order {'>'.join(order)} ({orders[order]}) breaks `restrict`")

    _check_limits(settings)
    return tasks, _design(settings, allowed, orders)


def _design(
    settings: SweepSettings, allowed: AllowedOrders, orders: dict[Order, str]
) -> OrderDesign:
    """`orders` are those that are named."""
    asked, most = settings.orders, _max_orders(allowed.tasks, settings)
    open_ended = bool(settings.budget or settings.until.width) and not asked.sampler
    # The last part of a design is the one that grows, and that is repeated.
    drawn, last = asked.drawn, asked.with_own_seeds
    if not last and (open_ended or settings.repeats > 1):
        drawn, last = None, drawn
    size = _size(drawn, allowed.count, False) if drawn else 0
    if max(len(orders), size) > most:
        raise _too_many(max(len(orders), size), allowed.tasks, settings)
    if drawn and drawn.word == "all":
        orders = dict.fromkeys(allowed.all(), "all")
    else:  # An order that is drawn counts as drawn, although it is named too.
        orders |= dict.fromkeys(allowed.sample(size, settings.order_seed), "sample")
    if not last:
        if settings.repeats > 1:
            raise InputError("named orders take their seeds from seeds=, so pass repeats=1")
        return OrderDesign(allowed, settings.order_seed, settings.seeds, orders)
    kind, room = OWN_SEEDS.get(last.word, OrderDesign), most - len(orders)
    design = kind(allowed, settings.order_seed, settings.seeds, orders, repeats=settings.repeats)
    if design.is_by_seed and drawn:
        raise InputError(f"orders={last.word} cannot be joined with {drawn.word}")
    if design.is_by_seed and last.size is None and not open_ended:
        last = last._replace(size=len(settings.seeds))
    if design.has_own_seeds:
        if allowed.count == 1 and settings.until.width:
            raise InputError("there is only one order to draw, so use orders=all with until.width")
        room = room * len(settings.seeds) // settings.repeats
        room -= room % design.block_size
    size = _size(last, room if asked.with_own_seeds else allowed.count, open_ended)
    size += -size % design.block_size
    if size > room and not open_ended:
        raise _too_many(size, allowed.tasks, settings)
    return replace(design, max_drawn=min(size, room)) if open_ended else replace(design, size=size)


def _size(draw: Draw, most: int, open_ended: bool) -> int:
    """The N of `sample:N` or `balanced:N`. A design that grows needs none."""
    size = most if draw.size is None and (open_ended or draw.word == "all") else draw.size
    if not size or size > most:
        raise InputError(
            f"in orders={draw.word}:N, N must be a whole number from 1 to {most:,}. Only a "
            "budget= or until.width= can take its place, and not beside a search."
        )
    return size


def _max_orders(tasks: Sequence[str], settings: SweepSettings) -> int:
    return MAX_STAGES // (len(tasks) * len(settings.methods) * len(settings.seeds))


def named_orders(settings: SweepSettings, tasks: Sequence[str]) -> dict[str, list[str]]:
    """The study's `order_sets` as `a>b>c`, without the sets that are of other tasks."""
    sets, members = {}, [member for step in tasks for member in members_of(step)]
    for name, listed in settings.order_sets.items():
        with suppress(InputError):
            sets[name] = [">".join(order) for order in _orders(listed, settings, members)]
    return sets


def williams(tasks: Sequence[str]) -> list[Order]:
    """Each task is in each position, and straight after each other task, equally often."""
    n, names = len(tasks), sorted(tasks)
    zigzag = [(place + 1) // 2 if place % 2 else -(place // 2) for place in range(n)]
    rows = [Order(names[(step + shift) % n] for step in zigzag) for shift in range(n)]
    return rows + [Order(row[::-1]) for row in rows] if n % 2 and n > 1 else rows


def _named(part: Json, settings: SweepSettings, available: Sequence[str]) -> dict[Order, str]:
    marks = ">,&" if settings.increment else ">"
    if not isinstance(part, str) or any(mark in part for mark in marks):
        return dict.fromkeys(_orders(part, settings, available), "list")
    if part not in settings.order_sets:
        kinds = ["all", "balanced:N", "williams", "sample:N", "by_seed", *SAMPLERS]
        raise unknown("orders", part, [*kinds, *settings.order_sets])
    return dict.fromkeys(_orders(settings.order_sets[part], settings, available), part)


def _orders(value: Json, settings: SweepSettings, members: Sequence[str]) -> list[Order]:
    if not settings.increment:
        return _listed(value, members)
    allowed = AllowedOrders(members, sizes=_sizes(settings, len(members)))
    orders = [_of_classes(written, allowed, members) for written in _split(value, ">")]
    if len({*orders}) < len(orders):
        raise InputError("an order is given twice: within a group, classes have no order")
    return orders


def _of_classes(written: Order, allowed: AllowedOrders, listed: Sequence[str]) -> Order:
    """Read groups, as in `0&3>1&5`, or every class in turn, as a paper lists them."""
    groups = [[name.strip() for name in members_of(step)] for step in written]
    names = [name for group in groups for name in group]
    if all(map(str.isdecimal, names)) and not any(map(str.isdecimal, allowed.members)):
        # A paper knows a class by its place in the sorted list of the data set's folders.
        if list(listed) != sorted(listed):
            raise InputError(
                "write the order with the classes' names. They are not listed alphabetically, so "
                "a number could be a place in that list or in the sorted one."
            )
        by_number = {str(at): name for at, name in enumerate(listed)}
        names = [by_number.get(name, name) for name in names]
    check_names("class", names, allowed.members)
    if len(names) < len(allowed.members):
        raise InputError(
            f"an order has {len(names):,} of the study's {len(allowed.members):,} classes, and "
            f"lacks '{min({*allowed.members} - {*names})}'. To order only some, pass classes=."
        )
    sizes = tuple(map(len, groups))
    if len(groups) < len(names) and sizes != allowed.sizes:
        raise InputError(
            f"an order has groups of {', '.join(map(str, sizes))} classes, where initial= and "
            f"increment= make {', '.join(map(str, allowed.sizes))}"
        )
    return allowed.dealt(names)


def _listed(value: Json, available: Sequence[str], joint: str = ">") -> list[Order]:
    orders = _split(value, joint)
    for order in orders:
        check_names("task", order, available)
    return orders


def _split(value: Json, joint: str) -> list[Order]:
    """Read `[[a, b], [b, a]]`, `[a>b, b>a]`, `a>b,b>a`, or the single order `[a, b]`."""
    items = value.split(",") if isinstance(value, str) else value
    if not isinstance(items, list) or not items:
        raise InputError(f"{value!r} is not a list of orders, such as [[a,b],[b,a]]")
    if not any(isinstance(item, list) or joint in str(item) for item in items):
        items = [items]
    orders: dict[Order, None] = {}
    for item in items:
        names = item if isinstance(item, list) else str(item).split(joint)
        order = Order(str(name).strip() for name in names)
        if not order:
            raise InputError("an order is empty")
        if order in orders:
            raise InputError(f"the order {joint.join(order)} is given twice")
        orders[order] = None
    return list(orders)


def _sizes(settings: SweepSettings, members: int) -> list[int]:
    """How many members each step has. The last takes what is left."""
    size = settings.increment or 1
    first = settings.initial or size
    if first > members:
        raise InputError(f"the first step takes {first:,} classes, and there are {members:,}")
    return [first, *(min(size, members - done) for done in range(first, members, size))]


def _allowed(settings: SweepSettings, tasks: Sequence[str]) -> AllowedOrders:
    restrict, sizes = settings.restrict, _sizes(settings, len(tasks))
    if max(sizes) > 1:
        if restrict != Restrict():
            raise InputError("restrict is for tasks, or for classes that come one at a time")
        return AllowedOrders(tasks, sizes=sizes)
    chains = _listed(restrict.before, tasks) if restrict.before else []
    groups = _listed(restrict.together, tasks, "+") if restrict.together else []
    if lone := [rule for rule in (*chains, *groups) if len(rule) < 2]:
        raise InputError(
            f"in restrict, '{lone[0][0]}' stands alone. Write before=a>b,c>d or together=a+b,c+d."
        )
    if restrict.first is not None:
        check_names("task", [restrict.first], tasks)
    pairs = [pair for chain in chains for pair in pairwise(chain)]
    allowed = AllowedOrders(tasks, restrict.first, pairs, groups)
    if not allowed.count:
        raise InputError("no order obeys all of `restrict`: its rules contradict each other")
    return allowed


def _check_limits(settings: SweepSettings) -> None:
    until, sampler = settings.until, settings.orders.sampler
    check_names("method", [*until.methods, *until.difference], settings.methods)
    if control := settings.compare_with:
        check_names("method to compare with", [control], settings.methods)
        if until.difference and control not in until.difference:
            raise InputError(f"with compare_with={control}, until.difference must name {control}")
    if sampler == "search" and not settings.budget:
        raise InputError("orders=search needs a budget, such as budget=48h or budget=2000")
    if sampler and until.width:
        raise InputError("searched orders give no interval, so until.width cannot end a search")
    if settings.space and (settings.budget or until.width):
        raise InputError(
            "a space is compared on fixed orders. In place of budget= or until.width=, pass "
            "orders=balanced:N or sample:N, and space.points=."
        )


def _too_many(orders: int, tasks: Sequence[str], settings: SweepSettings) -> InputError:
    stages = orders * len(tasks) * len(settings.methods) * len(settings.seeds)
    return InputError(
        f"{orders:,} orders of {len(tasks)} tasks, for every method and seed, are {stages:,} "
        f"stages; a plan holds at most {MAX_STAGES:,}. Use orders=balanced:N, which is the "
        f"cheapest way to a mean, budget=48h, orders=williams ({len(williams(tasks))} orders), "
        f"orders=sample:N (N up to {_max_orders(tasks, settings):,}), a list of orders, or fewer "
        "tasks."
    )
