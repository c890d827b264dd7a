"""The appendix's table of a tuning: each method's space, budget and chosen values."""

from collections.abc import Iterator, Mapping

import pandas as pd

from orchestrator.report.exhibits import Exhibits
from orchestrator.report.formats import ABSENT, Table, listing
from orchestrator.report.narrator import Narration
from orchestrator.results.outcomes import Search
from orchestrator.results.trials import shown_value
from orchestrator.study.space import Range
from trainables import Json

Tunings = Mapping[tuple[str, str], Search]
"""By benchmark and method."""


def of_tuning(tunings: Tunings, disclaimer: str) -> tuple[Narration, Exhibits]:
    exhibits = Exhibits(disclaimer)
    exhibits.add_table(_table(tunings), "")
    return Narration("", [*_warnings(tunings)], []), exhibits


def _table(tunings: Tunings) -> Table:
    rows = [
        {"benchmark": benchmark, "method": method, "setting": path, "space": _space(axis)}
        | {"trials": len(tuning.trials), "runs": sum(trial.size for trial in tuning.trials)}
        | {"chosen": tuning.chosen and tuning.chosen.values[path], "edge": tuning.edges.get(path)}
        for (benchmark, method), tuning in tunings.items()
        for path, axis in tuning.space.axes.items()
    ]
    cells = pd.DataFrame(row | {"chosen": _marked(row["chosen"], row["edge"])} for row in rows)
    caption = (
        "Each method was tuned for its final validation score, with the same limit on trials, on "
        "seeds that no reported run has. Successive halving gave the most runs to the best trials. "
        "A best value at the edge of those tried got one more trial further out. A * marks a "
        "value that is still at the edge."
    )
    shown = cells.drop(columns="edge", errors="ignore").astype(str)
    return Table("tuning", "Tuning", caption, shown, 4, pd.DataFrame(rows, dtype=object))


def _warnings(tunings: Tunings) -> Iterator[str]:
    named = {f"{method} on {benchmark}": tuning for (benchmark, method), tuning in tunings.items()}
    if failed := [name for name, tuning in named.items() if not tuning.chosen]:
        yield (
            f"Every trial failed for {listing(failed)}, or lacked a validation score, so the table "
            "leaves that out."
        )
    if at_edge := [name for name, tuning in named.items() if tuning.edges]:
        yield f"A chosen value is at the edge of those tried for {listing(at_edge)}."


def _marked(chosen: Json, edge: Json) -> str:
    return ABSENT if chosen is None else shown_value(chosen) + "*" * bool(edge)


def _space(axis: list[Json] | Range) -> str:
    if isinstance(axis, Range):
        return f"{axis.low:g} to {axis.high:g}{', log' * axis.log}"
    return ", ".join(map(shown_value, axis))
