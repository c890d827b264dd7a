"""Pairs of methods, compared on the same orders and seeds."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from orchestrator.statistics.families import Lead, Leads
from orchestrator.statistics.methods import MethodRuns, largest_block
from orchestrator.statistics.samples import OwnSeeds, Sample
from orchestrator.statistics.scores import HEADLINE
from orchestrator.wording import check_names
from trainables import InputError

PAPER_ORDERS = (1, 3, 5)
DRAWS = 20_000
"""The number of simulated papers. Their share is then right to within 0.7 of a percentage point."""
MAX_METHODS = 12
"""With more, only the pairs that hold the leading method are listed."""
COLUMNS = [
    *("score", "better", "worse", "difference", "low", "high", "p", "told_apart"),
    *("orders", "seeds", "complete", "corrected_for"),
    *(f"reversed_{count}" for count in PAPER_ORDERS),
    *("primary", "paired", "own_seeds"),
]


def compare(
    methods: Sequence[MethodRuns], scores: Sequence[str] = HEADLINE, compare_with: str | None = None
) -> pd.DataFrame:
    """A row for each score and pair. `difference` is how far `better` is ahead.

    Each score's claims hold together at 95%, and the first score is the primary one. Without
    `compare_with`, the correction counts every pair, listed or not, as the data chose the leader.
    """
    control, rows = find_control(methods, compare_with), []
    for score in scores:
        comparison = Comparison(methods, score, control)
        for first, second in comparison.listed():
            rows.append(_row(comparison, first, second) | {"primary": score == scores[0]})
    return pd.DataFrame(rows, columns=COLUMNS)


def find_control(methods: Sequence[MethodRuns], name: str | None) -> MethodRuns | None:
    """The method with that label, or else the only one of that name."""
    if not name:
        return None
    found = [method for method in methods if method.label == name] or [
        method for method in methods if method.name == name
    ]
    if not found:
        check_names("method to compare with", [name], [method.label for method in methods])
    if len(found) > 1:
        raise InputError(
            f"compare_with={name} has several settings. Name one, such as '{found[0].label}'."
        )
    return found[0]


class Comparison:
    """The methods that have one score, from the best down, and then the references."""

    def __init__(
        self, methods: Sequence[MethodRuns], score: str, control: MethodRuns | None = None
    ) -> None:
        scored = [method for method in methods if method.sample(score).values.size]
        self.score, self._control = score, control
        scored.sort(key=lambda method: -method.sign(score) * method.sample(score).mean)
        self.ranked = sorted(scored, key=lambda method: method.role == "reference")
        self._leads = Leads(
            [_higher_is_better(method, score) for method in self.ranked], bool(control)
        )

    def listed(self) -> list[tuple[MethodRuns, MethodRuns]]:
        pairs = list(combinations(self.ranked, 2))
        if self._control:
            return [pair for pair in pairs if self._control in pair]
        return pairs if len(self.ranked) <= MAX_METHODS else pairs[: len(self.ranked) - 1]

    def lead(self, first: MethodRuns, second: MethodRuns) -> Lead:
        ours, theirs = first.sample(self.score), second.sample(self.score)
        if ours.has_runs_of(theirs) or type(ours) is type(theirs) is OwnSeeds:
            return self._leads.between(self.ranked.index(first), self.ranked.index(second))
        shared = _on_shared_seeds(first, second, self.score)
        return Lead(shared, shared.estimate(), self._leads.family)


def _on_shared_seeds(first: MethodRuns, second: MethodRuns, score: str) -> Sample:
    """The lead in the grids' runs. Gaps are trimmed last, or two methods could keep other seeds."""
    ours, theirs = first.cells(score).align(second.cells(score), "inner")
    leads = first.sign(score) * (ours - theirs)
    table = largest_block(leads) if leads.size else leads.iloc[:0, :0]
    population = (
        first.design.possible if first.design.is_random and second.design.is_random else len(table)
    )
    return replace(first.grid(score).minus(second.grid(score)), table=table, population=population)


def _higher_is_better(method: MethodRuns, score: str) -> Sample:
    sample, sign = method.sample(score), method.sign(score)
    low, high = sorted(sign * end for end in sample.bounds)
    return sample.with_values(sign * sample.values, (low, high))


def _row(comparison: Comparison, first: MethodRuns, second: MethodRuns) -> dict[str, Any]:
    lead = comparison.lead(first, second)
    # On the runs that they share, two methods may rank otherwise than on all of their own.
    if lead.own.mean < 0:
        first, second, lead = second, first, comparison.lead(second, first)
    shared, (low, high) = lead.sample, lead.interval()
    row = {
        "score": comparison.score,
        "better": first.label,
        "worse": second.label,
        "difference": lead.own.mean,
        "low": low,
        "high": high,
        "p": lead.p_value(),
        "told_apart": bool(low > 0),
        "orders": shared.shape[0],
        "seeds": shared.seeds,
        "complete": shared.complete,
        "corrected_for": lead.family.size,
        "paired": lead.is_paired,
        "own_seeds": isinstance(shared, OwnSeeds),
    }
    if lead.is_paired:
        # Runs with a seed each are a sample, even if they hold every order.
        population = len(shared.values) + 1 if row["own_seeds"] else shared.population
        for papers in PAPER_ORDERS:
            row[f"reversed_{papers}"] = reversal_chance(shared.values, papers, population)
    return row


def reversal_chance(lead: np.ndarray, count: int, population: int) -> float:
    """How often `count` random orders on one random seed give a mean `lead` the other sign.

    A sample stands in for the population, so it is drawn from with replacement. That needs more
    orders than the simulated paper has.
    """
    sampled = len(lead) < population
    if len(lead) < (count + 1 if sampled else count):
        return math.nan
    sign = np.sign(lead.mean().round(10))
    if not sign:
        return math.nan
    papers = lead[_draws(len(lead), count, sampled)].mean(1)
    return float((sign * papers.round(10) < 0).mean())


@lru_cache(maxsize=16)
def _draws(orders: int, count: int, may_repeat: bool) -> np.ndarray:
    if count == 1 or (not may_repeat and math.comb(orders, count) <= DRAWS):
        return np.array(list(combinations(range(orders), count)))
    # Where repeats are dropped there are at least 21 orders, so over half the draws have none.
    drawn = np.random.default_rng(0).integers(orders, size=(2 * DRAWS, count))
    return (drawn if may_repeat else drawn[np.diff(np.sort(drawn)).all(1)])[:DRAWS]
