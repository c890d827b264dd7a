"""The report's tables, with captions that can stand in a paper."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from orchestrator.report.class_tables import class_tables
from orchestrator.report.findings import Findings
from orchestrator.report.formats import (
    ABSENT,
    INTERVAL,
    Table,
    cells_of,
    fixed,
    listed,
    p_value,
    percent,
    significance,
    without_gaps,
)
from orchestrator.report.main_tables import main_tables
from orchestrator.statistics import bootstrap_items, precision_table
from orchestrator.statistics.arms import HEADLINE
from orchestrator.statistics.comparisons import PAPER_ORDERS
from orchestrator.statistics.scores import SCORES
from orchestrator.wording import duration

NOISE = "The noise floor is the range that training noise alone would give."
NAMED = {"score": "score", "arm": "method"}
RANGE = {"range": "range", "noise_floor": "noise floor"}


def make_tables(
    findings: Findings, data: Mapping[str, pd.DataFrame], items: pd.DataFrame | None = None
) -> list[Table]:
    """The report's tables, without those that would be empty."""
    margins = None
    if items is not None and len(findings.ranked):
        margins = bootstrap_items(items, findings.arms, findings.about.split)
    tables = [
        *main_tables(findings, data.get("tasks"), margins),
        *_of_methods(findings, margins),
        *_of_orders(findings),
        *(class_tables if findings.has_groups else _of_tasks)(findings, data),
    ]
    return [_stamped(without_gaps(table), findings) for table in tables if len(table.cells)]


def _stamped(table: Table, findings: Findings) -> Table:
    scores = f"Scores are {findings.about.split} {findings.metric.label}."
    sentences = [table.caption, "" if table.name == "metrics" else scores, findings.stamp]
    caption = " ".join(filter(None, sentences))
    return replace(table, caption=caption, disclaimer=findings.about.disclaimer)


def _of_methods(findings: Findings, margins: pd.DataFrame | None) -> Iterator[Table]:
    digits, pairs = findings.digits, findings.comparisons
    left_out = f"Intervals leave out the sampling of the {findings.about.split} set."
    if (findings.summary.design == "fixed").any():
        left_out += " Orders marked neither all nor sample speak only for themselves."
    drop = "drop" if findings.direction == "maximize" else "rise"
    rows = _summary_of(findings, SCORES)
    yield Table(
        "summary",
        "Every score's mean",
        "Means over orders and seeds. Final is the mean score over the tasks after the last one, "
        "and is the primary score. Just learned is the mean of each task straight after it was "
        f"learned. Forgetting is the mean {drop} from then to the end, without the "
        f"last task. Peak forgetting is that {drop} from the task's best step, and the forgetting "
        "rate is its sum over tasks. Average incremental is the mean over the steps of the "
        "score on all that has been seen. Forward transfer is what a task has gained over the "
        f"untrained model just before it is learned. {left_out}",
        cells_of(rows, digits, {**NAMED, "mean": "mean", **INTERVAL}, "orders", "seeds"),
        text_columns=2,
        numbers=_numbers(rows, "mean", "low", "high", "orders", "seeds"),
    )
    family = pairs.corrected_for.max()
    leader_only = "Only the leader's pairs are listed. " if family > pairs.primary.sum() else ""
    test = "Dunnett" if findings.about.compare_with else "Tukey"
    corrected = (
        f" Each score's {family} comparisons are corrected together ({test})." if family > 1 else ""
    )
    paired = (
        "on the same orders and seeds"
        if pairs.paired.all()
        else "in pairs of runs, where they share any"
    )
    yield Table(
        "comparisons",
        "Paired comparisons",
        f"Methods compared {paired}. Final is the primary score, and forgetting "
        f"is secondary.{corrected} Reversed is the chance that a paper with one seed and "
        f"{', '.join(map(str, PAPER_ORDERS))} of these orders, drawn at random, ranks the two the "
        f"other way. {leader_only}{left_out}",
        _comparisons(pairs, digits + 1),
        text_columns=3,
        numbers=pairs,
    )
    if margins is not None:
        yield _test_set(findings, margins)
    yield _precision(findings)


def _comparisons(pairs: pd.DataFrame, digits: int) -> pd.DataFrame:
    chances = pairs[[f"reversed_{orders}" for orders in PAPER_ORDERS]].to_numpy()
    rows = pairs.assign(
        p=pairs.p.map(p_value),
        significant=significance(pairs),
        reversed=[", ".join(map(percent, row)) for row in chances],
    )
    names = {"score": "score", "better": "method", "worse": "against", "difference": "better by"}
    return cells_of(rows, digits, names | INTERVAL, "p", "significant", "reversed")


def _test_set(findings: Findings, rows: pd.DataFrame) -> Table:
    """Each method's margin, and those of its difference from the control or the leader."""
    labels = {arm.method: arm.label for arm in findings.listed}
    chosen = [method for method in labels if labels[method] == findings.control]
    rows = rows[(rows.against == "") | rows.method.isin(chosen) | rows.against.isin(chosen)]
    return Table(
        "test_set",
        "What another test set would change",
        "How far the final score, or a difference in it, could move with other items drawn like "
        "these: half the width of a 95% interval, from a paired bootstrap over groups of items. "
        "The other intervals leave this out, and no number of runs narrows it.",
        cells_of(
            rows.replace({"method": labels, "against": labels}),
            findings.digits,
            {"method": "method", "against": "less", "mean": "final", "margin": "±"},
            *("items", "groups"),
        ),
        text_columns=2,
        numbers=rows.assign(complete=findings.complete),
    )


def _precision(findings: Findings) -> Table:
    """What narrower intervals would take, of the best method and of its lead over the next."""
    arms = findings.arms if findings.complete else []
    rows = precision_table(arms, HEADLINE, findings.about.compare_with if arms else None)
    seconds = {arm.label: findings.about.stage_seconds.get(arm.method) for arm in arms}
    cells = []
    for row in rows.itertuples():
        names = [name for name in (row.arm, row.against) if name]
        times = [seconds[name] or 0 for name in names]
        cells.append(
            {"score": row.score, "of": " against ".join(names), "design": row.arguments}
            | {"width": f"{row.width:g}", "trainings": f"{row.trainings * len(names):,}"}
            | {"worker time": duration(row.trainings * sum(times)) if all(times) else ABSENT}
        )
    return Table(
        "precision",
        "What a narrower interval would take",
        "The cheapest design that is expected to give a 95% interval of that "
        "width, end to end, if the variances are as these runs suggest. With few seeds that is "
        "rough. Costs are of the methods named, with the present runs included and shared "
        "beginnings counted once; a method that shares more costs less.",
        pd.DataFrame(cells),
        text_columns=3,
        numbers=rows,
    )


def _of_orders(findings: Findings) -> Iterator[Table]:
    digits, names = findings.digits, findings.names
    key = f" {names.key}" if names.abbreviates_orders else ""
    rows = _summary_of(findings, HEADLINE)
    tested, spread = rows.dropna(subset="order_p"), rows[rows.spread_orders > 1]
    seeded, unequal = spread[spread.spread_seeds > 1], spread[spread["range"] > 1e-9]
    what = (
        "A test of whether it matters which task stands in some position, corrected for the number "
        "of positions. The effect is the gap between the best and the worst task in the position "
        "named, less what noise adds to it. Where the orders are too few to name a position, it "
        "is how far they differ."
    )
    position = {"order_position": "position"}
    if findings.has_groups:  # Groups that never repeat sort the orders alike in every position.
        position = {}
        what = (
            "A test of whether it matters which group of classes stands in some position. The "
            "effect is the gap between the best and the worst, less what noise adds to it."
        )
    yield Table(
        "order_effects",
        "Does the order matter?",
        what,
        cells_of(
            tested.astype({"order_position": "Int64"}).assign(p=tested.order_p.map(p_value)),
            digits,
            NAMED | position | {"order_effect": "effect"},
            "p",
        ),
        text_columns=2,
        numbers=_numbers(tested, "order_position", "order_effect", "order_p"),
    )
    yield Table(
        "spread",
        "Spread over orders",
        f"How the orders differ, each averaged over seeds. {NOISE} Held out, the worst tenth is "
        "picked without one seed and scored on it.",
        cells_of(
            spread,
            digits,
            {**NAMED, "sd": "standard deviation", **RANGE},
            *("worst_tenth", "worst_tenth_held_out"),
        ),
        text_columns=2,
        numbers=_numbers(
            spread, "sd", "range", "noise_floor", "worst_tenth", "worst_tenth_held_out"
        ),
    )
    ends = ("worst", "best")
    yield Table(
        "extremes",
        "Worst and best orders",
        "The order named is picked on all seeds, so its own mean is too extreme. Held out is the "
        "fair figure: pick an order without one seed, score it on that seed, and average over "
        f"seeds. Those picks can differ from the order named.{key}",
        pd.DataFrame(
            {"score": row.score, "method": row.arm}
            | {"which": which, "order": names.order(row[f"{which}_order"])}
            | {"as picked": fixed(row[which], digits)}
            | {"held out": fixed(row[f"{which}_held_out"], digits)}
            for _, row in unequal.iterrows()
            for which in ends
        ),
        text_columns=4,
        numbers=_numbers(
            unequal, *(end + part for end in ends for part in ("_order", "", "_held_out"))
        ),
    )
    yield Table(
        "found",
        "What the order search found",
        "The order search picks an order by its validation score on one seed, so that score is "
        "too extreme. The fair figures are its test scores on fresh seeds, each beside that of an "
        f"order drawn at random. No searched order enters a mean or an interval.{key}",
        pd.DataFrame(
            {
                "score": found.score,
                "method": findings.about.labels.get(found.method, found.method),
                "which": found.which,
                "order": names.order(found.order),
                "orders tried": f"{found.tried:,}",
                "validation, as picked": fixed(found.validation, digits),
                "fresh seeds": ", ".join(map(str, found.fresh_seeds)),
                "on each": listed(found.test, digits),
                "a random order on each": listed(found.random, digits),
            }
            for found in findings.found_orders
        ),
        text_columns=4,
    )
    parts = ("order", "seed", "rest")
    shares = {part: seeded[f"{part}_share"].map(percent) for part in parts}
    yield Table(
        "variance",
        "Where the variance comes from",
        "Estimated shares of the variance of a single run's score. Seed is what moves all orders "
        "together; the rest is noise that differs from order to order. With few seeds the shares "
        "are rough.",
        cells_of(seeded.assign(**shares), digits, NAMED, *parts),
        text_columns=2,
        numbers=_numbers(seeded, *(f"{part}_share" for part in parts)),
    )


def _of_tasks(findings: Findings, data: Mapping[str, pd.DataFrame]) -> Iterator[Table]:
    yield Table(
        "disparity",
        "Order disparity",
        "For each task, the range of its final score over the orders, each averaged over seeds; "
        f"then the mean and the maximum over tasks (Yoon et al. 2020). {NOISE}",
        cells_of(
            _as_listed(findings, data["disparity"]).dropna(subset="mean_disparity"),
            findings.digits,
            {
                "arm": "method",
                "mean_disparity": "mean",
                "mean_disparity_floor": "mean's noise floor",
            }
            | {"max_disparity": "maximum", "max_disparity_floor": "maximum's noise floor"},
        ),
        numbers=data["disparity"],
    )
    tasks = _as_listed(findings, data["tasks"]).dropna(subset="at_end")
    yield Table(
        "tasks",
        "Each task, from start to end",
        f"Each task's mean score, and the range of its final score over the orders. {NOISE}",
        cells_of(
            tasks.assign(task=tasks.task.map(findings.names.task)),
            findings.digits,
            {"arm": "method"},
            *("task", "untrained", "just_learned", "at_end", *RANGE),
        ),
        text_columns=2,
        numbers=data["tasks"],
    )


def _summary_of(findings: Findings, scores: Sequence[str]) -> pd.DataFrame:
    rows = _as_listed(findings, findings.summary[findings.summary.orders > 0])
    return rows.iloc[[at for score in scores for at in np.flatnonzero(rows.score == score)]]


def _as_listed(findings: Findings, rows: pd.DataFrame) -> pd.DataFrame:
    places = {arm.label: place for place, arm in enumerate(findings.listed)}
    return rows.iloc[np.argsort([places[arm] for arm in rows.arm], kind="stable")]


def _numbers(summary: pd.DataFrame, *columns: str) -> pd.DataFrame:
    return summary[["score", "arm", *columns, "complete"]]
