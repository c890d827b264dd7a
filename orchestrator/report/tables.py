"""The report's further tables, with captions that can stand in a paper."""

from collections.abc import Iterator, Sequence

import pandas as pd

from orchestrator.report.findings import Findings
from orchestrator.report.formats import ABSENT, Table, cells_of, listed, percent
from orchestrator.report.narrator import ORDER_SD
from orchestrator.statistics import precision_table
from orchestrator.statistics.classes import MIN_GROUPINGS
from orchestrator.statistics.comparisons import PAPER_ORDERS
from orchestrator.statistics.scores import HEADLINE, SCORES
from orchestrator.wording import duration

NOISE = "The noise floor is the range that training noise alone would give."
FEW_GROUPINGS = (
    f"These runs cannot tell: no pair is together in {MIN_GROUPINGS} groupings and apart in as "
    "many. Each sampled order has a grouping of its own, but the orders of a balanced square share "
    "one."
)
MAX_EFFECTS = 6
"""Of classes, for each method. The table's CSV file has them all."""


def of_methods(findings: Findings) -> Iterator[Table]:
    left_out = f"Intervals leave out the sampling of the {findings.about.split} set."
    if (findings.summary.design == "fixed").any():
        left_out += " Orders marked neither all nor sample speak only for themselves."
    drop = "drop" if findings.direction == "maximize" else "rise"
    caption = (
        "Means over orders and seeds. Final is the mean score over the tasks after the last one, "
        "and is the primary score. Just learned is the mean of each task straight after it was "
        f"learned. Forgetting is the mean {drop} from then to the end, without the "
        f"last task. Peak forgetting is that {drop} from the task's best step, and the forgetting "
        "rate is its sum over tasks. Average incremental is the mean over the steps of the "
        "score on all that has been seen. Forward transfer is what a task has gained over the "
        f"untrained model just before it is learned. {left_out}"
    )
    rows, shown = _summary_of(findings, SCORES), ["mean", "low", "high", "orders", "seeds"]
    yield _of_summary(findings, "summary", "Every score's mean", caption, rows, shown)
    yield _comparisons(findings, left_out)
    if findings.test_set is not None:
        yield _test_set(findings, findings.test_set)
    if findings.complete:
        yield _precision(findings)


def _comparisons(findings: Findings, left_out: str) -> Table:
    pairs = findings.comparisons
    how = "on the same orders and seeds" if pairs.paired.all() else "on any runs that they share"
    caption = f"Methods compared {how}. Final is the primary score, and forgetting is secondary."
    if (family := pairs.corrected_for.max()) > 1:
        caption += f" Each score's {family} comparisons are corrected together (Bonferroni)."
    if family > pairs.primary.sum():
        caption += " Only the leader's pairs are listed."
    caption += (
        f" Reversed is the chance that a paper with one seed and {listed(PAPER_ORDERS, 0)} of "
        f"these orders, drawn at random, ranks the two the other way. {left_out}"
    )
    chances = pairs.filter(like="reversed_").to_numpy()
    rows = pairs.assign(reversed=[", ".join(map(percent, row)) for row in chances])
    shown = ["score", "better", "worse", "difference", "low", "p", "significant", "reversed"]
    cells = cells_of(rows, shown, findings.digits + 1)
    return Table("comparisons", "Paired comparisons", caption, cells, 3, pairs)


def _test_set(findings: Findings, rows: pd.DataFrame) -> Table:
    """Each method's margin, and those of its difference from the control or the leader."""
    labels = {method.name: method.label for method in findings.listed}
    named = rows.assign(arm=rows.method.map(labels), less=rows.against.map(labels).fillna(""))
    is_shown = (named.less == "") | (named[["arm", "less"]] == findings.control).any(axis=1)
    caption = (
        "How far the final score, or a difference in it, could move with other items drawn like "
        "these: half the width of a 95% interval, from a paired bootstrap over groups of items. "
        "The other intervals leave this out, and no number of runs narrows it."
    )
    shown = ["arm", "less", "final", "margin", "items", "groups"]
    cells = cells_of(named.assign(final=rows["mean"])[is_shown], shown, findings.digits)
    numbers = rows[is_shown].assign(complete=findings.complete)
    return Table("test_set", "What another test set would change", caption, cells, 2, numbers)


def _precision(findings: Findings) -> Table:
    """What narrower intervals would take, of the best method and of its lead over the next."""
    numbers = precision_table(findings.methods, HEADLINE, findings.about.compare_with)
    seconds = {
        method.label: findings.about.stage_seconds.get(method.name, 0)
        for method in findings.methods
    }
    rows = []
    for row in numbers.itertuples():
        names = [name for name in (row.arm, row.against) if name]
        times = [row.trainings * seconds[name] for name in names]
        rows.append(
            {"score": row.score, "of": " against ".join(names), "design": row.arguments}
            | {"width": f"{row.width:g}", "trainings": f"{row.trainings * len(names):,}"}
            | {"worker time": duration(sum(times)) if all(times) else ABSENT}
        )
    caption = (
        "The cheapest design that is expected to give a 95% interval of that width, end to end, "
        "if the variances are as these runs suggest. With few seeds that is rough. Costs are of "
        "the methods named, with the present runs included and shared beginnings counted once; a "
        "method that shares more costs less."
    )
    title = "What a narrower interval would take"
    return Table("precision", title, caption, pd.DataFrame(rows), 3, numbers)


def of_orders(findings: Findings) -> Iterator[Table]:
    rows = _summary_of(findings, HEADLINE)
    caption = (
        f"{ORDER_SD} The p-value is of the hypothesis that order has no effect, and is not "
        "corrected for the number of methods. The effect is the gap between the best and the "
        "worst task in one position, less what noise adds to it."
    )
    tested = rows.dropna(subset=["order_sd", "order_p"], how="all")
    tested = tested.astype({"order_position": "Int64"})
    shown = ["order_sd", "order_sd_low", "order_sd_high", "noise_sd", "order_p"]
    shown += ["order_position", "order_effect"]
    yield _of_summary(findings, "order_effects", "How much order matters", caption, tested, shown)

    rows = rows[rows.spread_orders > 1]
    caption = (
        f"How the orders differ, each averaged over seeds. {NOISE} Held out, the worst tenth is "
        "picked without one seed and scored on it."
    )
    shown = ["sd", "range", "noise_floor", "worst_tenth", "worst_tenth_held_out"]
    yield _of_summary(findings, "spread", "Spread over orders", caption, rows, shown)

    caption = (
        "Estimated shares of the variance of a single run's score. Seed is what moves all orders "
        "together; the rest is noise that differs from order to order. With few seeds the shares "
        "are rough."
    )
    seeded, shown = rows[rows.spread_seeds > 1], ["order_share", "seed_share", "rest_share"]
    yield _of_summary(findings, "variance", "Where the variance comes from", caption, seeded, shown)
    yield _extremes(findings, rows[rows["range"] > 1e-9])
    yield _found(findings)
    yield from _of_classes(findings) if findings.design.has_groups else _of_tasks(findings)


def _extremes(findings: Findings, summary: pd.DataFrame) -> Table:
    caption = (
        "The order named is picked on all seeds, so its own mean is too extreme. Held out is the "
        "fair figure: pick an order without one seed, score it on that seed, and average over "
        f"seeds. Those picks can differ from the order named. {findings.names.key_to_orders}"
    )
    rows = pd.DataFrame(
        {**row, "which": which, "order": findings.names.order(row[f"{which}_order"])}
        | {"as_picked": row[which], "held_out": row[f"{which}_held_out"]}
        for row in summary.to_dict("records")
        for which in ("worst", "best")
    )
    shown = ["score", "arm", "which", "order", "as_picked", "held_out"]
    numbers = summary[["score", "arm", *summary.loc[:, "worst_order":"best_held_out"], "complete"]]
    cells = cells_of(rows, shown, findings.digits)
    return Table("extremes", "Worst and best orders", caption, cells, 4, numbers)


def _found(findings: Findings) -> Table:
    caption = (
        "The order search picks an order by its validation score on one seed, so that score is "
        "too extreme. The fair figures are its test scores on fresh seeds, each beside that of an "
        "order drawn at random. No searched order enters a mean or an interval. "
    ) + findings.names.key_to_orders
    cells = pd.DataFrame(
        {
            "score": found.score,
            "method": findings.about.labels.get(found.method, found.method),
            "which": found.which,
            "order": findings.names.order(found.order),
            "orders tried": f"{found.tried:,}",
            "validation, as picked": listed([found.validation], findings.digits),
            "fresh seeds": ", ".join(map(str, found.fresh_seeds)),
            "on each": listed(found.test, findings.digits),
            "a random order on each": listed(found.random, findings.digits),
        }
        for found in findings.found_orders
    )
    return Table("found", "What the order search found", caption, cells, 4)


def _of_tasks(findings: Findings) -> Iterator[Table]:
    numbers = findings.numbers["disparity"]
    caption = (
        "For each task, the range of its final score over the orders, each averaged over seeds; "
        f"then the mean and the maximum over tasks (Yoon et al. 2020). {NOISE}"
    )
    rows = findings.as_listed(numbers).dropna(subset="mean_disparity")
    cells = cells_of(rows, [*rows.columns.drop("complete")], findings.digits)
    yield Table("disparity", "Order disparity", caption, cells, 1, numbers)

    numbers = findings.numbers["tasks"]
    caption = f"Each task's mean score, and the range of its final score over the orders. {NOISE}"
    rows = findings.as_listed(numbers).dropna(subset="at_end")
    rows = rows.assign(task=rows.task.map(findings.names.task))
    cells = cells_of(rows, [*rows.columns.drop("complete")], findings.digits)
    yield Table("tasks", "Each task, from start to end", caption, cells, 2, numbers)


def _of_classes(findings: Findings) -> Iterator[Table]:
    caption = (
        "The mean final score of the orders that have the class in their later half, less that of "
        "the others."
    )
    yield _largest_effects(findings, "late", "A class early or late", caption)
    caption = (
        "The mean final score with the two classes in one group, less that with them apart. A "
        f"pair is listed if {MIN_GROUPINGS} groupings or more have it each way."
    )
    yield _largest_effects(findings, "together", "Two classes together or apart", caption)


def _largest_effects(findings: Findings, name: str, title: str, caption: str) -> Table:
    numbers = findings.numbers[name]
    rows = numbers[numbers.effect.abs() > 1e-9].sort_values("effect", key=abs, ascending=False)
    rows = findings.as_listed(rows.groupby("arm").head(MAX_EFFECTS))
    classes = rows.filter(["class", "first", "second"]).to_numpy()
    rows["class"] = [" and ".join(map(findings.names.task, row)) for row in classes]
    caption += (
        " These are each method's largest effects, so they are partly luck. The intervals are "
        "corrected for the number that they were picked from."
    )
    cells = cells_of(rows, ["arm", "class", "effect", "low", "significant"], findings.digits)
    why = "These runs show no such effect." if len(numbers) else FEW_GROUPINGS
    return Table(name, title, caption, cells, 2, numbers, if_empty=why)


def _summary_of(findings: Findings, scores: Sequence[str]) -> pd.DataFrame:
    return pd.concat(findings.as_listed(findings.rows(score)) for score in scores)


def _of_summary(
    findings: Findings, name: str, title: str, caption: str, rows: pd.DataFrame, shown: list[str]
) -> Table:
    """A table of some of summary.csv's rows and columns."""
    columns = ["score", "arm", *shown]
    numbers = findings.summary.loc[rows.index, [*columns, "complete"]]
    cells = cells_of(rows, [name for name in columns if not name.endswith("high")], findings.digits)
    return Table(name, title, caption, cells, 2, numbers)
