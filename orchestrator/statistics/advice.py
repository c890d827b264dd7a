"""The cheapest design that would narrow the leader's mean, and its lead."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from orchestrator.statistics.comparisons import Comparison, find_control
from orchestrator.statistics.methods import MethodRuns
from orchestrator.statistics.precision import (
    MAX_ORDERS,
    Question,
    balanced_sizes,
    expected_stages,
    first_balanced_size,
    sample_of,
    shared_seed_sizes,
    width_of,
)
from orchestrator.statistics.samples import Grid, Sample
from orchestrator.statistics.scores import HEADLINE
from trainables import Order

WIDTHS = 3
"""How many narrower intervals are offered."""
COLUMNS = [
    *("score", "arm", "against", "width_now", "width", "arguments"),
    *("orders", "seeds", "own_seeds", "trainings", "new_trainings"),
]


def precision_table(
    methods: Sequence[MethodRuns], scores: Sequence[str] = HEADLINE, compare_with: str | None = None
) -> pd.DataFrame:
    """For some round widths, the design that needs the fewest new trainings of each method."""
    control, rows = find_control(methods, compare_with), []
    for score in scores:
        comparison = Comparison(methods, score, control)
        for method in comparison.ranked[:1]:
            named = {"score": score, "arm": method.label, "against": ""}
            rows += [named | row for row in _rows(method, method.sample(score))]
        for first, second in comparison.listed()[:1]:
            if (lead := comparison.lead(first, second)).is_paired:
                named = {"score": score, "arm": first.label, "against": second.label}
                rows += [named | row for row in _rows(first, lead)]
    return pd.DataFrame(rows, columns=COLUMNS)


def _rows(method: MethodRuns, question: Question) -> Iterator[dict[str, Any]]:
    sample, now = sample_of(question), width_of(question)
    if sample.shape[0] < 2 or not sample.complete or not now > 1e-9:
        return
    for width in _round_below(now):
        designs = [*_balanced(method, question, width), *_more_of_the_same(method, question, width)]
        if designs:
            cheapest = min(designs, key=lambda design: design["new_trainings"])
            yield {"width_now": now, "width": width} | cheapest


def _balanced(method: MethodRuns, question: Question, width: float) -> Iterator[dict[str, Any]]:
    tasks, block = method.design.steps, method.design.block_size
    sample = sample_of(question)
    had = (
        sample.shape[0] if method.design.kind == "balanced" and not isinstance(sample, Grid) else 0
    )
    least = max(had + 1, first_balanced_size(block, method.design.has_groups))
    if size := balanced_sizes([question], tasks, block, least, MAX_ORDERS).cheapest(width):
        yield {
            "arguments": f"orders=balanced:{size.orders}",
            "orders": size.orders,
            "seeds": size.orders,
            "own_seeds": True,
            "trainings": size.orders * tasks,
            "new_trainings": (size.orders - had) * tasks,
        }


def _more_of_the_same(
    method: MethodRuns, question: Question, width: float
) -> Iterator[dict[str, Any]]:
    grid, tasks = sample_of(question), method.design.steps
    if not (isinstance(grid, Grid) and method.design.is_random):
        return
    if size := shared_seed_sizes([question], tasks, MAX_ORDERS).cheapest(width):
        orders = "all" if size.orders == method.design.possible else f"sample:{size.orders}"
        # Restricted orders share more than `expected_stages` knows, as these runs show.
        expected = expected_stages(np.array(grid.shape[0]), tasks, method.design.possible)
        trainings = round(size.stages * _stages(grid) / float(expected))
        yield {
            "arguments": f"orders={orders} with {size.seeds} seeds",
            "orders": size.orders,
            "seeds": size.seeds,
            "own_seeds": False,
            "trainings": trainings,
            "new_trainings": trainings - _stages(grid) * grid.shape[1],
        }


def _stages(sample: Sample) -> int:
    orders = map(Order.parse, sample.orders)
    return len({order[: depth + 1] for order in orders for depth in range(len(order))})


def _round_below(width: float) -> list[float]:
    top = math.floor(math.log10(width))
    rounded = (step * 10.0**power for power in range(top, top - 3, -1) for step in (5, 2, 1))
    return [candidate for candidate in rounded if candidate < width][:WIDTHS]
