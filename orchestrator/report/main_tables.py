"""The tables for a paper's main text: a row for each method, with the best of a column in bold."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import pandas as pd

from orchestrator.report.findings import Findings
from orchestrator.report.formats import Table, fixed, listing, with_interval
from orchestrator.report.narrator import coverage
from orchestrator.statistics.scores import better_sign
from trainables import sign_of

MAIN_SCORES = ("final", "forgetting", "just_learned")
UNTRAINED = "untrained model"
MAX_WITH_INTERVALS = 4
"""With more metrics, their intervals do not fit beside one another."""
WEIGHINGS = {
    "items": "by their test items",
    "classes": "by their classes",
    "log": "as the program that ran them did",
}


class Column(NamedTuple):
    heading: str
    numbers: pd.DataFrame
    """`mean`, and perhaps `low` and `high`, by method."""
    sign: int
    """0 if it is not known whether higher is better."""
    digits: int

    def merits(self, references: Collection[str]) -> pd.Series:
        """The ranked methods' means as they are printed, turned so that higher is better."""
        means = self.numbers["mean"].drop([*references], errors="ignore").dropna()
        return self.sign * means.map(lambda mean: fixed(mean, self.digits)).astype(float)


def main_tables(findings: Findings) -> Iterator[Table]:
    if len(findings.ranked):
        yield main_table(findings)
        if findings.design.steps > 1 and not findings.design.has_groups:
            yield _per_task(findings)
        if findings.other_metrics:
            yield _metrics(findings)


def main_table(findings: Findings) -> Table:
    digits, methods = findings.digits, [method.label for method in findings.listed]
    scores = MAIN_SCORES if findings.design.steps > 1 else MAIN_SCORES[:1]
    if findings.design.has_groups and findings.design.steps > 1:  # The three that the field reports
        scores = ("final", "average_incremental", "forgetting")
    numbers = {
        score: rows.set_index("arm")[["mean", "low", "high"]]
        for score in scores
        if len(rows := findings.rows(score))
    }
    start, _ = findings.untrained
    if pd.notna(start.mean) and UNTRAINED not in methods:
        numbers["final"].loc[UNTRAINED] = (start.mean, *start.interval())
        sign, means = sign_of(findings.direction), findings.ranked["mean"]
        ahead = int((sign * means > sign * start.mean).sum())
        last = len(methods) - len(findings.references)
        methods.insert(last if findings.about.methods else ahead, UNTRAINED)
    columns = [
        Column(headed(score.replace("_", " "), sign), rows, sign, digits)
        for score, rows in numbers.items()
        for sign in [better_sign(score, findings.direction)]
    ]
    titles = {method: findings.with_role(method) for method in methods}
    cells, bold = by_method(titles, findings.references, columns)
    wide = pd.concat(numbers, axis=1).reindex(methods)
    wide.columns = [f"{score}_{part}".removesuffix("_mean") for score, part in wide.columns]
    intervals = ", with 95% intervals" if findings.ranked.low.notna().any() else ""
    final = "score on all the classes" if findings.design.has_groups else "mean over the tasks"
    caption = f"Means over {coverage(findings)}{intervals}. Final is the {final} at the end"
    if "average_incremental" in numbers:
        caption += ", and average incremental its mean over the steps, on the classes so far"
    if "just_learned" in numbers:
        caption += ", and just learned the mean of each task straight after it was learned"
    used = {method.weighing for method in findings.methods}
    if ways := [WEIGHINGS[way] for way in WEIGHINGS if way in used]:
        caption += f". Steps are weighted {listing(ways, 'or')}"
    caption += ". The best is bold."
    if findings.references:
        caption += " A reference is told the task or does not learn continually, and is not ranked."
    if len(findings.by_final) > 1:
        against = findings.control
        gaps = findings.differences_from(against)
        wide["difference"] = -sign_of(findings.direction) * gaps.difference
        wide["significant"] = gaps.told_apart
        heading = "vs. control" if findings.about.compare_with else "vs. best"
        cells.insert(2, heading, [_gap(wide.loc[method], digits) for method in methods])
        bold = {(row, column + (column > 1)) for row, column in bold}
        caption += f" A * marks a significant difference in final score from {against}."
    margins = findings.test_set
    if margins is not None and pd.notna(margin := margins.margin[margins.against == ""].max()):
        caption += (
            f" Other test items could move a final score by a further ±{fixed(margin, digits)}."
        )
    table = wide.reset_index(names="arm").assign(complete=findings.complete)
    title = "Scores" if findings.about.methods else "Ranking"
    return Table("main", title, caption, cells, 1, table, bold)


def _gap(row: pd.Series, digits: int) -> str:
    if pd.isna(row.difference):
        return ""
    text = fixed(row.difference, digits)
    return f"{'+' if float(text) > 0 else ''}{text}{'*' if row.significant else ''}"


def _per_task(findings: Findings) -> Table:
    names, sign, tasks = findings.names, sign_of(findings.direction), findings.numbers["tasks"]
    heading = names.short if names.abbreviates_orders else names.task
    at_end = tasks.pivot(index="arm", columns="task", values="at_end")
    columns = [
        Column(heading(task), at_end[task].to_frame("mean"), sign, findings.digits)
        for task in findings.design.tasks
    ]
    cells, bold = by_method(_titles(findings), findings.references, columns)
    caption = "Each task's score at the end, as a mean over orders and seeds. The best is bold."
    caption += f" {names.key_to_orders}"
    numbers = tasks[["arm", "task", "at_end", "complete"]]
    return Table("per_task", "Each task at the end", caption, cells, 1, numbers, bold)


def _metrics(findings: Findings) -> Table:
    metrics = [findings.metric, *findings.other_metrics]
    parts = ["mean", "low", "high"] if len(metrics) <= MAX_WITH_INTERVALS else ["mean"]
    columns = [
        Column(headed(metric.name, sign), metric.final[parts], sign, metric.digits)
        for metric in metrics
        for sign in [sign_of(metric.direction) if metric.direction else 0]
    ]
    cells, bold = by_method(_titles(findings), findings.references, columns)
    caption = (
        f"The final {findings.about.split} score in every metric"
        f"{', with 95% intervals' if 'low' in parts else ''}. An arrow points to better, and the "
        f"best is bold. Only {findings.metric.name} is tested."
    )
    if unknown := [metric.name for metric in metrics if not metric.direction]:
        caption += f" Which way is better was not given for {listing(unknown)}."
    for tasks in dict.fromkeys(tuple(metric.tasks) for metric in metrics if metric.tasks):
        names = listing([metric.name for metric in metrics if tuple(metric.tasks) == tasks])
        over = listing([*map(findings.names.task, tasks)])
        caption += f" The mean of {names} is over {over} alone."
    if gaps := [metric.name for metric in metrics[1:] if not metric.final.complete.all()]:
        caption += f" Some runs have no {listing(gaps, 'or')}, and are left out of its mean."
    numbers = pd.concat(metric.final for metric in metrics).reset_index().drop(columns="step")
    numbers["complete"] &= findings.complete
    return Table("metrics", "Every metric", caption, cells, 1, numbers, bold)


def _titles(findings: Findings) -> dict[str, str]:
    return {method.label: findings.with_role(method.label) for method in findings.listed}


def headed(name: str, sign: int) -> str:
    return name + {1: " ↑", -1: " ↓", 0: ""}[sign]


def by_method(
    titles: Mapping[str, str], references: Collection[str], columns: Sequence[Column]
) -> tuple[pd.DataFrame, set[tuple[int, int]]]:
    """The cells, and which are bold. Means that look equal are both bold."""
    methods, texts, bold = [*titles], [[*titles.values()]], set()
    for at, column in enumerate(columns, 1):
        _, numbers, sign, digits = column
        rows = numbers.reindex(index=methods, columns=["mean", "low", "high"]).to_numpy(float)
        merits = column.merits(references).reindex(methods)
        if sign and merits.count() > 1:
            bold |= {(row, at) for row, is_best in enumerate(merits == merits.max()) if is_best}
        texts.append([with_interval(mean, low, high, digits) for mean, low, high in rows])
        if UNTRAINED in methods and UNTRAINED not in numbers.index:  # It has only a final score.
            texts[at][methods.index(UNTRAINED)] = ""
    headings = ["method", *(column.heading for column in columns)]
    return pd.DataFrame(zip(*texts, strict=True), columns=headings), bold
