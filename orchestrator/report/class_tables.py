"""For orders of classes: the classes and pairs that move the final score most."""

from collections.abc import Iterator, Mapping

import pandas as pd

from orchestrator.report.findings import Findings
from orchestrator.report.formats import INTERVAL, Table, cells_of, significance
from orchestrator.statistics.classes import MIN_GROUPINGS

MAX_ROWS = 6
"""Of each method. The table's CSV file has them all."""


def class_tables(findings: Findings, data: Mapping[str, pd.DataFrame]) -> Iterator[Table]:
    yield _largest(
        findings,
        data["late"],
        "late",
        "A class early or late",
        "The mean final score of the orders that have the class in their later half, less that of "
        "the others.",
    )
    yield _largest(
        findings,
        data["together"],
        "together",
        "Two classes together or apart",
        "The mean final score with the two classes in one group, less that with them apart. A "
        f"pair is listed if {MIN_GROUPINGS} groupings or more have it each way.",
    )


def _largest(
    findings: Findings, effects: pd.DataFrame, name: str, title: str, caption: str
) -> Table:
    named = effects.columns.intersection(["class", "first", "second"])
    rows = effects[effects.effect.abs() > 1e-9].sort_values("effect", key=abs, ascending=False)
    rows = pd.concat(rows[rows.arm == arm.label].head(MAX_ROWS) for arm in findings.listed)
    classes = [" and ".join(map(findings.names.task, row)) for row in rows[named].to_numpy()]
    cells = cells_of(
        rows.assign(classes=classes, significant=significance(rows)),
        findings.digits,
        {"arm": "method", "classes": "class", "effect": "effect", **INTERVAL},
        "significant",
    )
    caption += (
        " These are each method's largest effects, so they are partly luck. The intervals are "
        "corrected for the number that they were picked from."
    )
    return Table(name, title, caption, cells, text_columns=2, numbers=effects)
