"""The effects of position and of pairs, as a heat map for each method."""

import math

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from orchestrator.report.findings import Findings
from orchestrator.report.formats import fixed
from orchestrator.report.paper import CHARACTER, COLUMN, Chart, panels, wrapped

SIZE = 6
"""Of the labels and numbers, in points."""
MAX_LABEL = 2.5
"""In inches."""


def positions(findings: Findings) -> Chart:
    rows = [*map(findings.names.task, findings.design.tasks)]
    columns = [str(position + 1) for position in range(findings.design.steps)]
    caption = (
        "The mean final score of the orders that have the task in that position, less the mean of "
        f"all orders. {_cautions(findings)}"
    )
    figure = _heat_maps(findings, "positions", rows, columns, "position in the order")
    return Chart("figures/positions", "Each task in each position", caption, figure)


def pairs(findings: Findings) -> Chart:
    rows = columns = [*map(findings.names.task, findings.design.tasks)]
    if max(map(len, rows)) > 8:  # The rows explain the abbreviations that the columns use.
        columns = [*map(findings.names.short, findings.design.tasks)]
        rows = [f"{name} ({short})" for name, short in zip(rows, columns, strict=True)]
    caption = (
        "The mean final score of the orders that learn the row's task at any time before the "
        f"column's, less that of the orders that learn it after. {_cautions(findings)}"
    )
    figure = _heat_maps(findings, "pairs", rows, columns, "learned later", "learned earlier")
    return Chart("figures/pairs", "One task before another", caption, figure)


def _cautions(findings: Findings) -> str:
    text = "Marked cells have a 95% interval, not corrected for their number, that excludes zero."
    has_all = findings.complete and (findings.rows("final").design == "all").all()
    if not has_all or findings.design.is_restricted:
        text += " Without all the orders, a cell also carries the other tasks' effects."
    if findings.numbers["positions"].low.isna().all():
        text += " These runs give no interval, and any cell may be noise."
    return text


def _heat_maps(
    findings: Findings, name: str, rows: list[str], columns: list[str], across: str, down: str = ""
) -> Figure:
    """The table of that name has the method, the row, the column, and the effect."""
    labels, effects = [method.label for method in findings.shown], findings.numbers[name]
    limit = np.nanmax([effects.effect[effects.arm.isin(labels)].abs().max(), 0.1**findings.digits])
    left = min(CHARACTER * max(map(len, rows)), MAX_LABEL) + 0.3
    fits_a_column = len(labels) <= 3 and left + 0.15 * len(rows) < COLUMN
    per_row = 1 if fits_a_column else max(math.ceil(math.sqrt(len(labels))), 2)
    figure, grid = panels([""] * len(labels), per_row, 0.17 * len(rows) + 0.2)
    figure.set_figheight(figure.get_figheight() + 0.45)  # For the colour bar.
    room = (figure.get_figwidth() - left) / per_row
    characters = room / len(columns) / CHARACTER
    digits = findings.digits if characters > len(fixed(-limit, findings.digits)) else None
    red_is_worse = colormaps["RdBu" if findings.direction == "maximize" else "RdBu_r"]
    colours = red_is_worse.with_extremes(bad="#dddddd")
    for at, (label, axes) in enumerate(zip(labels, grid, strict=True)):
        own = effects[effects.arm == label]
        cells = own.pivot(index=own.columns[1], columns=own.columns[2])
        places, effect = np.arange(len(rows)), cells.effect.to_numpy(float)
        mesh = axes.pcolormesh(places, places, effect, cmap=colours, ec="w", lw=0.4)
        mesh.set_clim(-limit, limit)
        _mark(axes, cells, limit, digits)
        axes.set(title=wrapped(label, room), xticks=[], yticks=[], frame_on=False)
        axes.invert_yaxis()
        axes.tick_params(length=0, pad=2, labelsize=SIZE)
        if at % per_row == 0:
            axes.set_yticks(places, [wrapped(row, MAX_LABEL) for row in rows])
        if at >= len(grid) - per_row:
            axes.set_xticks(
                places, columns, rotation=90 * (max(map(len, columns)) > characters + 1)
            )
            axes.set_xlabel(wrapped(across, room + 0.1))
    if down:
        figure.supylabel(down, size="medium")
    bar = figure.colorbar(mesh, ax=grid, location="bottom", shrink=0.7, aspect=30, pad=0.02)
    mark = "dot" if digits is None else "bold"
    meaning = f"effect on final {findings.metric.label}\n{mark}: the 95% interval excludes zero"
    bar.set_label(meaning, size=SIZE)
    bar.set_ticks(
        [-limit, 0, limit], labels=[fixed(end, findings.digits) for end in (-limit, 0, limit)]
    )
    return figure


def _mark(axes: Axes, cells: pd.DataFrame, limit: float, digits: int | None) -> None:
    """Each cell's number or, without `digits`, a dot in the significant ones."""
    is_sure = ((cells.low > 0) | (cells.high < 0)).to_numpy()
    for (row, column), effect in np.ndenumerate(cells.effect.to_numpy(float)):
        if is_sure[row, column] or (digits is not None and not np.isnan(effect)):
            axes.text(
                column,
                row,
                "•" if digits is None else fixed(effect, digits),
                color="w" if abs(effect) > 0.65 * limit else "k",
                weight="bold" if is_sure[row, column] else "normal",
                size=SIZE,
                ha="center",
                va="center_baseline",
                in_layout=False,
            )
