"""The cheapest design that would narrow an interval, or tell order from noise."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from orchestrator.statistics.comparisons import Comparison, find_control
from orchestrator.statistics.methods import MethodRuns
from orchestrator.statistics.precision import (
    MAX_ORDERS,
    MIN_BALANCED_ORDERS,
    balanced_sizes,
    expected_stages,
    first_balanced_size,
    shared_seed_sizes,
    width_of,
)
from orchestrator.statistics.samples import Layout, Sample
from orchestrator.statistics.scores import HEADLINE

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
                rows += [named | row for row in _rows(first, lead.sample)]
    return pd.DataFrame(rows, columns=COLUMNS)


def with_repeats(method: MethodRuns) -> str:
    """The arguments that give orders a second seed for the fewest new trainings."""
    design, layout = method.design, method.sample("final").layout
    if design.kind == "balanced" and layout.shape[0] > 1:
        return "repeats=2"
    word, orders = "balanced", first_balanced_size(design.block_size)
    if design.has_groups:  # The grouping may be all that matters, and a square has only one.
        word, orders = "sample", min(MIN_BALANCED_ORDERS, design.possible)
    can_add_a_seed = layout.shape[0] > 1 and not layout.own_seeds
    if can_add_a_seed and (not design.is_random or _stages(layout) <= 2 * orders * design.steps):
        seeds = sorted({*map(int, layout.runs.seed)})
        return f"seeds={','.join(map(str, [*seeds, seeds[-1] + 1]))}"
    return f"orders={word}:{orders} repeats=2"


def is_by_seed(method: MethodRuns) -> bool:
    """Whether each seed may have chosen its order. Such a program can run no other design."""
    layout = method.sample("final").layout
    return method.design.kind != "balanced" and layout.own_seeds and layout.shape[1] == 1


def _rows(method: MethodRuns, sample: Sample) -> Iterator[dict[str, Any]]:
    now = float(width_of(sample))
    if sample.layout.shape[0] < 2 or not sample.layout.complete or not 1e-9 < now < math.inf:
        return
    for width in _round_below(now):
        designs = [*_balanced(method, sample, width), *_more_of_the_same(method, sample, width)]
        if designs:
            cheapest = min(designs, key=lambda design: design["new_trainings"])
            yield {"width_now": now, "width": width} | cheapest


def _balanced(method: MethodRuns, sample: Sample, width: float) -> Iterator[dict[str, Any]]:
    design, layout, by_seed = method.design, sample.layout, is_by_seed(method)
    had = layout.shape[0] if design.kind == "balanced" and layout.own_seeds else 0
    had, block = (layout.seeds, 1) if by_seed else (had, design.block_size)
    repeats = layout.shape[1] if layout.own_seeds else 1
    least = max(had + 1, first_balanced_size(block, design.has_groups))
    if size := balanced_sizes([sample], design.steps, block, least, MAX_ORDERS).cheapest(width):
        typed = f"orders=balanced:{size.orders}" + f" repeats={repeats}" * (repeats > 1)
        yield {
            "arguments": f"{size.orders} seeds, with a random order each" if by_seed else typed,
            "orders": size.orders,
            "seeds": size.orders * repeats,
            "own_seeds": True,
            "trainings": size.orders * repeats * design.steps,
            "new_trainings": (size.orders - had) * repeats * design.steps,
        }


def _more_of_the_same(method: MethodRuns, sample: Sample, width: float) -> Iterator[dict[str, Any]]:
    design, layout = method.design, sample.layout
    if layout.own_seeds or not design.is_random:
        return
    if size := shared_seed_sizes([sample], design.steps, MAX_ORDERS).cheapest(width):
        orders = "all" if size.orders == design.possible else f"sample:{size.orders}"
        # Restricted orders share more than `expected_stages` knows, as these runs show.
        expected = expected_stages(np.array(layout.shape[0]), design.steps, design.possible)
        trainings = round(size.stages * _stages(layout) / float(expected))
        yield {
            "arguments": f"orders={orders} with {size.seeds} seeds",
            "orders": size.orders,
            "seeds": size.seeds,
            "own_seeds": False,
            "trainings": trainings,
            "new_trainings": trainings - _stages(layout) * layout.seeds,
        }


def _stages(layout: Layout) -> int:
    return len({order[: depth + 1] for order in layout.orders for depth in range(len(order))})


def _round_below(width: float) -> list[float]:
    top = math.floor(math.log10(width))
    rounded = (step * 10.0**power for power in range(top, top - 3, -1) for step in (5, 2, 1))
    return [candidate for candidate in rounded if candidate < width][:WIDTHS]
