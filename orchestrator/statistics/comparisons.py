"""Pairs of methods, by paired t tests with Bonferroni's correction.

Each pair has its own error. Methods differ in their noise, so a pooled one would flatter some.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import combinations, pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from orchestrator.statistics.design import Design
from orchestrator.statistics.intervals import ALPHA, Estimate
from orchestrator.statistics.methods import MethodRuns
from orchestrator.statistics.order_effect import order_sd
from orchestrator.statistics.samples import Sample, Seeds
from orchestrator.statistics.scores import BLOCK_COLUMN, HEADLINE, SCORES
from orchestrator.statistics.summary import spread
from orchestrator.wording import check_names
from trainables import InputError

PAPER_ORDERS = (1, 3, 5)
DRAWS = 20_000
"""The number of simulated papers. Their share is then right to within 0.7 of a percentage point."""
MAX_METHODS = 12
"""With more, only the pairs that hold the leading method are listed."""
RARE = 40
"""A ranking that fewer than one order in so many would reverse is said to hold."""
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


class Lead(NamedTuple):
    """How far one method is ahead of another."""

    sample: Sample
    """The difference in each run that they share."""
    estimate: Estimate
    is_paired: bool = True


class Comparison:
    """The methods that have one score, from the best down, and then the references."""

    def __init__(
        self, methods: Sequence[MethodRuns], score: str, control: MethodRuns | None = None
    ) -> None:
        scored = [method for method in methods if method.sample(score).values.size]
        self.score, self._control = score, control
        scored.sort(key=lambda method: -method.sign(score) * method.sample(score).mean)
        self.ranked = sorted(scored, key=lambda method: method.role == "reference")
        self.tests = len(scored) - 1 if control else math.comb(len(scored), 2)

    def listed(self) -> list[tuple[MethodRuns, MethodRuns]]:
        pairs = list(combinations(self.ranked, 2))
        if self._control:
            return [pair for pair in pairs if self._control in pair]
        return pairs if len(self.ranked) <= MAX_METHODS else pairs[: len(self.ranked) - 1]

    def lead(self, first: MethodRuns, second: MethodRuns) -> Lead:
        ours, theirs = first.sample(self.score), second.sample(self.score)
        if ours.layout.has_runs_of(theirs.layout):
            layout, values = ours.layout, ours.values - theirs.values
        else:
            shared = _difference(first, second).sample(self.score)
            layout, values = shared.layout, shared.values
        sign, alpha = first.sign(self.score), ours.alpha / self.tests
        seeds, bounds = _seeds_of(first, second), ours.bounds_of_a_difference
        sample = Sample(layout, sign * values, alpha, bounds, seeds)
        are_drawn = first.design.is_random and second.design.is_random
        are_drawn &= ours.layout.own_seeds and theirs.layout.own_seeds
        share_few = 2 * values.size < min(ours.values.size, theirs.values.size)
        if not (are_drawn and share_few) or seeds == "idle":
            return Lead(sample, sample.estimate())
        # Each method drew its own orders, and the few that both met would waste the rest.
        components = [*ours.estimate().components, *theirs.estimate().components]
        apart = Estimate(sign * (ours.mean - theirs.mean), components, alpha, bounds)
        return Lead(sample, apart, is_paired=False)


def _seeds_of(first: MethodRuns, second: MethodRuns) -> Seeds:
    kinds = {first.seeds, second.seeds}
    return "idle" if "idle" in kinds else "random" if "random" in kinds else "deterministic"


def _difference(first: MethodRuns, second: MethodRuns) -> MethodRuns:
    """The first's scores less the second's, in the runs that both have."""
    ours, theirs = (each.runs[each.runs.counted] for each in (first, second))
    keys, design = ["order", "seed"], first.design
    if all(each.design.own_seeds and each.design.kind != "balanced" for each in (first, second)):
        ours, theirs = map(design.with_replicates, (ours, theirs))
        keys = ["order", "replicate"]  # Runs on one order are paired, whatever their seeds.
    runs = ours.merge(theirs, on=keys, suffixes=("", "_2"))
    runs = runs.assign(**{score: runs[score] - runs[f"{score}_2"] for score in SCORES})
    if len(runs) and design != second.design:
        # A difference speaks for orders that were not run only if both means do.
        source = "sample" if design.is_random and second.design.is_random else "list"
        runs.loc[runs.order_source != runs.order_source_2, "order_source"] = source
        runs[BLOCK_COLUMN] = runs[BLOCK_COLUMN].where(runs[f"{BLOCK_COLUMN}_2"].notna())
        design = Design.of(runs, design.allowed_orders, design.looks)
    return replace(first, design=design, runs=runs, seeds=_seeds_of(first, second))


def _row(comparison: Comparison, first: MethodRuns, second: MethodRuns) -> dict[str, Any]:
    lead = comparison.lead(first, second)
    # On the runs that they share, two methods may rank otherwise than on all of their own.
    if lead.estimate.mean < 0:
        first, second, lead = second, first, comparison.lead(second, first)
    layout, (low, high) = lead.sample.layout, lead.estimate.interval()
    row = {
        "score": comparison.score,
        "better": first.label,
        "worse": second.label,
        "difference": lead.estimate.mean,
        "low": low,
        "high": high,
        "p": lead.estimate.p_value(),
        "told_apart": bool(low > 0),
        "orders": layout.shape[0],
        "seeds": layout.seeds,
        "complete": all(each.sample(comparison.score).layout.complete for each in (first, second)),
        "corrected_for": comparison.tests,
        "paired": lead.is_paired,
        "own_seeds": layout.own_seeds,
    }
    if lead.is_paired:
        # Runs with a seed each are a sample, even if they hold every order.
        values = lead.sample.values.reshape((-1, 1) if layout.own_seeds else layout.shape)
        population = len(values) + 1 if layout.own_seeds else layout.population
        for papers in PAPER_ORDERS:
            row[f"reversed_{papers}"] = reversal_chance(values, papers, population)
    return row


class Swap(NamedTuple):
    """Whether on some orders the second of two methods is truly ahead of the first."""

    first: str
    second: str
    answer: Literal["yes", "no", "unknown"]


def swaps(methods: Sequence[MethodRuns]) -> Iterator[Swap]:
    """For neighbours in the ranking, by a normal model of the orders' true differences.

    They are often skewed, as when one last task ruins a method, so the worst order must agree.
    """
    comparison = Comparison(methods, "final")
    for first, second in pairwise(comparison.ranked):
        lead, difference = comparison.lead(first, second), _difference(first, second)
        sd, extremes = order_sd(difference, "final"), spread(difference, "final")
        reach = -ndtri(1 / min(2 * max(lead.sample.layout.population, 1), RARE))
        worst = [extremes.get(name, math.nan) for name in ("worst", "worst_held_out")]
        if np.fmax(*np.multiply(first.sign("final"), worst)) < 0:
            is_real = sd.p * (len(comparison.ranked) - 1) < ALPHA
            reverses = is_real and lead.estimate.mean < reach * sd.low
            yield Swap(first.label, second.label, "yes" if reverses else "unknown")
        else:
            holds = lead.estimate.interval()[0] >= reach * sd.high or _leads_on_all(lead.sample)
            yield Swap(first.label, second.label, "no" if holds else "unknown")


def _leads_on_all(lead: Sample) -> bool:
    """Whether every order was run and has a significant lead. All must, so none is corrected."""
    by_order = pd.Series(lead.values).groupby(lead.layout.runs.order.to_numpy())
    low = by_order.mean() + stdtrit(by_order.size() - 1, ALPHA / 2) * by_order.sem()
    return not lead.layout.share_left and lead.estimate().interval()[0] > 0 and (low > 0).all()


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
