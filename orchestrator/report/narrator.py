"""All that is said of a sweep's findings, worded once.

The terminal, the page and verdict.md, which MLflow shows, each print parts of one `Narration`.
"""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

import pandas as pd

from orchestrator.report.findings import UNFAIR, Findings
from orchestrator.report.formats import Table, cells_of, listing, percent, without_gaps
from orchestrator.report.verdict import verdict
from orchestrator.statistics.comparisons import PAPER_ORDERS
from orchestrator.wording import count

ORDER_SD = (
    "Order sd is the standard deviation of the orders' true means, and noise sd that of one "
    "order's seeds."
)
MAX_SPELLED = 10**15
"""A larger number of orders is written with an exponent."""


class Narration(NamedTuple):
    basis: str
    """The runs that it rests on."""
    warnings: Sequence[str]
    """What a reader must know before the verdict."""
    verdict: Sequence[str]
    limits: Sequence[str] = ()
    """What the verdict does not cover."""

    def then(self, other: "Narration") -> "Narration":
        lists = ([*ours, *theirs] for ours, theirs in zip(self[1:], other[1:], strict=True))
        return Narration(f"{self.basis} {other.basis}", *lists)


def narrate(findings: Findings) -> Narration:
    warnings, limits = [*_warnings(findings)], [*_limits(findings)]
    return Narration(_basis(findings), warnings, verdict(findings), limits)


def for_terminal(findings: Findings) -> str:
    """The scores, and then the warnings and the verdict."""
    lines, told = [], narrate(findings)
    if len(findings.by_final):
        table = overview(findings)
        heading = f"{findings.about.split.capitalize()} {findings.metric.label}. {told.basis}"
        lines = [heading.strip(), table.cells.to_string(index=False), table.caption]
    lines += [findings.about.disclaimer, *told.warnings, *told.verdict]
    return "\n".join(filter(None, lines))


def overview(findings: Findings) -> Table:
    final = findings.as_listed(findings.summary[findings.summary.score == "final"])
    rows = final.assign(
        method=final.arm.map(findings.with_role),
        runs=final.seeds.where(final.own_seeds, final.orders * final.seeds),
        final=final["mean"],
        forgetting=final.arm.map(findings.rows("forgetting").set_index("arm")["mean"]),
    )
    shown = ["method", "runs", "final", "low", "forgetting", "order_sd", "noise_sd"]
    key = ORDER_SD if final.order_sd.notna().any() else ""
    return without_gaps(Table("overview", "", key, cells_of(rows, shown, findings.digits)))


def coverage(findings: Findings) -> str:
    """The runs that the best method's mean rests on."""
    row, design = findings.ranked.iloc[0], findings.design
    tasks, seeds = f"{design.steps} tasks", count(row.seeds_per_order, "seed")
    if design.has_groups:
        tasks = f"{len(design.tasks):,} classes in {count(design.steps, 'step')},"
    elif design.steps == 1:
        return f"the one task with {seeds}"
    if row.own_seeds and row.seeds > row.orders * row.seeds_per_order:
        seeds = f"{row.seeds:,} seeds among them"
    elif row.own_seeds:
        seeds = "a seed each" if row.seeds_per_order == 1 else f"{seeds} of their own each"
    order = "allowed order" if design.is_restricted else "order"
    if row.design == "balanced":
        return f"{count(row.orders, order)} of {tasks} with {seeds}"
    every = count(design.possible, order)
    if design.possible > MAX_SPELLED:
        every = f"{Decimal(design.possible):.0e} orders"
    if row.orders == design.possible:
        orders = f"all {every}" if design.possible > 1 else f"the {every}"
    elif row.design == "sample" and row.complete:
        orders = f"a random {row.orders:,} of the {every}"
    else:
        orders = f"{row.orders:,} of the {every}"
    return f"{orders} of {tasks} with {seeds}"


def _basis(findings: Findings) -> str:
    if findings.ranked.empty:
        return ""
    return f"Over {coverage(findings)}. {further_runs(findings)}".strip()


def further_runs(findings: Findings) -> str:
    """A sentence on the runs that stand beside a balanced design, if there are any."""
    if not findings.design.has_shared_seed_runs:
        return ""
    best = findings.ranked.iloc[0]
    orders, seeds = count(best.spread_orders, "order"), count(best.spread_seeds, "shared seed")
    return f"The spread over orders also uses {orders} with {seeds}."


def _warnings(findings: Findings) -> Iterator[str]:
    final, shown = findings.rows("final"), findings.shown
    if not findings.complete and findings.has_unsearched_scores:
        yield (
            f"{UNFAIR} The sweep is still running, was stopped, or lost runs to failures, and "
            "the runs that exist may differ from the rest. Every number here is provisional."
        )
    # Independent runs on random orders estimate the same mean, whichever orders they met.
    are_drawn = final.own_seeds.all() and all(method.design.is_random for method in shown)
    layouts = (method.sample("final").layout for method in shown)
    run_sets = {frozenset(layout.runs.order + " " + layout.runs.replicate) for layout in layouts}
    if len(run_sets) > 1 and not are_drawn:
        yield (
            "The methods were not all scored on the same orders and seeds, so their means are "
            "not comparable. The paired comparisons use only the runs that two methods share."
        )
    if ((final.design == "unstated") & (final.orders > 1)).any():
        yield (
            "The table holds only some of the orders and does not say how they were chosen "
            "(order_source). They are taken as a random sample. If they were picked by hand, "
            "or are those that a running sweep finished first, they are not a fair sample."
        )
    if idle := [method for method in findings.methods if method.has_idle_seeds]:
        names = ",".join(dict.fromkeys(method.name for method in idle))
        yield (
            f"The seeds of {listing([method.label for method in idle])} change next to nothing, so "
            "they count as one seed, which gives no interval and no test. Make the program "
            f"use its seed or, if it does or has no use for one, pass trust_seeds={names}."
        )


def _limits(findings: Findings) -> Iterator[str]:
    final = findings.ranked
    if len(final):
        yield from _reversal(findings)
    shared = final[~final.own_seeds.astype(bool)]
    if one_seed := [*shared.arm[shared.seeds == 1]]:
        which = f" for {listing(one_seed)}" if len(one_seed) < len(final) else ""
        yield f"With one seed there is no interval{which}: orders share their training noise."
    elif (final.low.isna() & (final.orders == 1) & (final.design != "fixed")).any():
        yield "One order cannot give an interval for the mean over all orders."
    elif final.low.isna().any():
        yield "A mean has no interval where too few independent runs differ."
    elif (shared.seeds == 2).any():
        yield "With two seeds, an interval can be far too wide or too narrow; add a third."
    if findings.design.steps > 1 and (picked := [*final.arm[final.design == "fixed"]]):
        whose = f" of {listing(picked)}" if len(picked) < len(final) else ""
        yield (
            f"The orders{whose} are marked neither `all` nor `sample`, so the numbers speak only "
            "for those orders."
        )
    if final.low.notna().any():
        yield "A difference that is not significant may still be real."
        yield f"Intervals leave out the sampling of the {findings.about.split} set."
        if looks := findings.design.looks:
            yield (
                f"A stopping rule set the size of this sweep, at interim analysis {looks}. The "
                "intervals of means and differences are widened to allow for that."
            )
    left_out = findings.runs[~findings.runs.counted.astype(bool)]
    for is_searched, runs in left_out.groupby(left_out.order_source == "search"):
        how = "found by an order search" if is_searched else "named beside the sample"
        yield (
            f"Every mean and interval leaves out {count(len(runs), 'run')} of orders {how}, "
            "which the table of orders lists."
        )


def _reversal(findings: Findings) -> Iterator[str]:
    """How often a smaller experiment would have ranked the first two methods the other way."""
    leader = findings.ranked.arm.iloc[0]
    for rival, lead in findings.leads.head(1).query("difference > 0").iterrows():
        chances = pd.Series({str(size): lead[f"reversed_{size}"] for size in PAPER_ORDERS}).dropna()
        if len(chances) and chances.iloc[0] > 0:
            yield (
                f"A paper with one of these seeds and {listing([*chances.index], 'or')} of these "
                f"orders, drawn at random, would have put {rival} ahead of {leader} "
                f"{listing([*map(percent, chances)], 'or')} of the time."
            )
