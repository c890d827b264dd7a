"""A run as a program's output describes it, and the checks that every reader's result passes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from trainables.groups import SEEN, Order, group_of, members_of, short_order, spelled
from trainables.settings import InputError, Json

EXPECTED = 'a row for each step, with a score for each step so far: {"accuracy": [[90], [80, 91]]}'
SPLITS = ("val", "test")


@dataclass(frozen=True, kw_only=True)
class LoggedRun:
    """One run's scores on one split. What the output does not say is None or empty."""

    source: str
    steps: int
    matrices: Mapping[str, np.ndarray]
    """By metric: R[step, position], NaN where there is no score. Step 0 is the untrained model."""
    seen: Mapping[str, np.ndarray]
    """By metric and step: the program's own score on all that it has learned."""
    order: list[str] | None
    """The classes or tasks, as they were learned."""
    sizes: list[int] | None
    """How many of them each step has."""
    items: list[int] | None
    """How many test items each step has."""
    split: str
    method: str
    seed: str
    dataset: str
    settings: Mapping[str, str]

    def in_steps(self, sizes: list[int]) -> Order:
        """Its order, cut into steps. Classes that it does not name are numbered."""
        members = self.order or [*map(str, range(sum(sizes)))]
        ends = [0, *accumulate(sizes)]
        return Order(group_of(members[start:end]) for start, end in pairwise(ends))

    def check_order(self, order: Order) -> None:
        """Refuse an output that is not of the order which the program was given."""
        if self.steps != len(order):
            raise InputError(
                f"{self.source} has scores for {self.steps} steps, and the order has {len(order)}. "
                f"Expected {EXPECTED}."
            )
        if self.sizes not in (None, order.sizes):
            raise InputError(f"{self.source} has steps of {self.sizes} classes, not {order.sizes}.")
        if self.order and len(self.order) != len(order.members):
            raise InputError(
                f"{self.source} has an order of {len(self.order)}, not {len(order.members)}."
            )
        if self.order and (used := self.in_steps(order.sizes)) != order:
            raise InputError(
                f"{self.source} says that the order was {short_order(str(used))}, and not "
                f"{short_order(str(order))}."
            )

    def scores(self, order: Order) -> Iterator[tuple[int, str, str, float]]:
        """The step, task, metric and value of each of its rows in a score table."""
        for metric, matrix in self.matrices.items():
            for step, position in np.argwhere(np.isfinite(matrix)).tolist():
                yield step, order[position], metric, float(matrix[step, position])
        for metric, by_step in self.seen.items():
            for step in np.flatnonzero(np.isfinite(by_step)).tolist():
                yield step, SEEN, metric, float(by_step[step])


def runs_in(found: Json, source: str, metric: str) -> list[LoggedRun]:
    """`found` is a matrix, a run's description, or a list of descriptions."""
    is_several = isinstance(found, list) and found and isinstance(found[0], dict)
    runs = []
    for one in found if is_several else [found]:
        named = one.items() if isinstance(one, dict) else [("", one)]
        one = {name or metric: value for name, value in named}
        splits = [split for split in SPLITS if isinstance(one.get(split), dict)]
        for described in [one | one[split] | {"split": split} for split in splits] or [one]:
            runs.append(_run(described, source))
    return runs


def _run(described: dict[str, Json], source: str) -> LoggedRun:
    order, sizes, items = (described.get(key) for key in ("order", "sizes", "items"))
    seen, split = described.get("seen") or {}, described.get("split", "test")
    written = {
        name: rows
        for name, rows in described.items()
        if name != "order" and isinstance(rows, list) and rows and isinstance(rows[0], list)
    }
    if not (written or seen):
        raise InputError(f"it has no matrix. Expected {EXPECTED}.")
    if split not in SPLITS:
        raise InputError(f"its split is {split!r}. Expected val or test.")
    widths = [len(row) for rows in written.values() for row in rows if isinstance(row, list)]
    steps = len(sizes) if sizes else max(widths or map(len, seen.values()))
    if order:
        order, sizes = _members_and_sizes(order, sizes, steps)
        steps = len(sizes) if sizes else steps
    for name, counts in {"sizes": sizes, "items": items}.items():
        if counts and (len(counts) != steps or any(type(n) is not int or n < 1 for n in counts)):
            raise InputError(
                f"its {name} are {counts}. Expected a count for each of {steps} steps."
            )
    matrices = {name: _matrix(name, rows, steps) for name, rows in written.items()}
    for name, values in seen.items():
        if len(values) != steps:
            raise InputError(f"it has {name} after {len(values)} steps. Expected {steps}.")
        matrices.setdefault(name, np.full((steps + 1, steps), np.nan))
    words = {key: described.get(key) for key in ("method", "seed", "dataset")}
    return LoggedRun(
        source=source,
        steps=steps,
        matrices=matrices,
        seen={name: _numbers(name, [None, *values]) for name, values in seen.items()},
        order=order or None,
        sizes=sizes or None,
        items=items or None,
        split=split,
        settings={name: str(value) for name, value in described.get("settings", {}).items()},
        **{key: "" if word is None else str(word) for key, word in words.items()},
    )


def _members_and_sizes(
    order: Json, sizes: list[int] | None, steps: int
) -> tuple[list[str], list[int] | None]:
    """An order is a list of steps, or of all the classes in turn. It may be written as text."""
    if isinstance(order, str):
        order = order.replace(",", ">").split(">")
    groups = [step if isinstance(step, list) else members_of(spelled(step)) for step in order]
    members = [str(member) for group in groups for member in group]
    if len(groups) <= steps or len(groups) < len(members) or isinstance(order[0], list):
        sizes = sizes or [*map(len, groups)]
    if len({*members}) < len(members) or (sizes and sum(sizes) != len(members)):
        raise InputError("its order must hold each class or task of its steps once.")
    return members, sizes


def _matrix(name: str, rows: list[Json], steps: int) -> np.ndarray:
    has_untrained = len(rows) == steps + 1 and len(rows[0]) in (0, steps)
    if len(rows) != steps + has_untrained or not steps:
        raise InputError(f"{name} has {len(rows)} rows for {steps} steps. Expected {EXPECTED}.")
    matrix = np.full((steps + 1, steps), np.nan)
    for step, row in enumerate(rows, 0 if has_untrained else 1):
        if not isinstance(row, list) or not step <= len(row) <= steps:
            raise InputError(f"after step {step}, {name} is {row}. Expected {EXPECTED}.")
        matrix[step, : len(row)] = _numbers(name, row)
    trained, is_ahead = matrix[1:], ~np.tri(steps, dtype=bool)
    is_filled = np.nan_to_num(trained) != 0
    # With two steps, a model that forgets all of the first may well leave the same pattern.
    may_be_forgotten = steps == 2 and trained[1, 0] == 0
    is_turned = steps > 1 and is_filled[is_ahead].all() and not is_filled[is_ahead.T].any()
    if is_turned and not may_be_forgotten:
        raise InputError(f"{name} seems to have a row for each task. Expected {EXPECTED}.")
    if np.isnan(matrix[0]).all() and not is_filled[is_ahead].any():  # Zeros pad it to a square.
        trained[is_ahead] = np.nan
    return matrix


def _numbers(name: str, values: list[Json]) -> np.ndarray:
    for value in values:
        if value is not None and type(value) not in (int, float):
            raise InputError(f"{name} has {value!r}, which is not a number. Use null for none.")
    numbers = np.array(values, float)
    return np.where(np.isfinite(numbers), numbers, np.nan)
