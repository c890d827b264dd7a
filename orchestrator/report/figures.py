"""A sweep's figures, but for its heat maps. None is larger than a page of a paper."""

import math
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from PIL.Image import Image

from orchestrator.report.findings import Findings
from orchestrator.report.formats import ABSENT
from orchestrator.report.metrics import Metric
from orchestrator.report.paper import (
    COLOURS,
    COLUMN,
    LINE,
    MARKERS,
    PAGE,
    add_axes,
    add_legend,
    height_of,
    legend_shape,
    width_of,
    wrapped,
)
from orchestrator.statistics.arms import HEADLINE
from orchestrator.statistics.scores import better_sign

MAX_STACKED = 4
"""With more methods, two scores fit a column only side by side."""
MAX_VECTOR_DOTS = 500
LEFT, BELOW = 0.5, 0.36
"""In inches, the room for an axis with its ticks and label."""


class Drawings(NamedTuple):
    """What a few final states predict."""

    caption: str
    rows: Mapping[str, Mapping[str, Image]]
    """Pictures by a description of the state, and then by task."""


def distribution(findings: Findings) -> Figure:
    arms, about = findings.shown, findings.about
    scores = [score for score in HEADLINE if len(findings.rows(score))]
    is_stacked = len(arms) <= MAX_STACKED
    names = [wrapped(findings.with_role(arm.label), 1.1, size=6.5) for arm in arms]
    left = width_of(*names, size=6.5) + 0.1
    row = max(height_of(*names), float(np.clip(0.9 / len(arms), 0.24, 0.4)))
    width = (COLUMN - left) / (1 if is_stacked else len(scores)) - 0.12
    titles = {}
    for score in scores:
        name = f"final {about.split} {about.metric}" if score == "final" else score
        better = "higher" if better_sign(score, findings.direction) > 0 else "lower"
        titles[score] = wrapped(f"{name} ({better} is better)", width + 0.1)
    height = row * len(arms) + 0.28 + height_of(*titles.values())
    sets = {wrapped(f"orders={name}", 1.25): orders for name, orders in findings.order_sets.items()}
    _, foot = legend_shape(["one order", "range of noise alone", "mean, interval", *sets], COLUMN)
    figure = Figure(figsize=(COLUMN, 0.04 + height * (len(scores) if is_stacked else 1) + foot))
    legend: dict[str, Any] = {}
    for at, score in enumerate(scores):
        across, down = (0, at * height) if is_stacked else (at * (width + 0.12), 0)
        axes = add_axes(figure, left + across, 0.04 + down, width, row * len(arms))
        summary = findings.summary[findings.summary.score == score].set_index("arm")
        for place, (arm, colour) in enumerate(zip(arms, cycle(COLOURS))):
            means = arm.order_means(score)
            legend = _strip(axes, place, means, summary.loc[arm.label], colour, sets) | legend
            if not across:
                beside = axes.get_yaxis_transform()
                axes.text(
                    -0.03, place, names[place], size=6.5, ha="right", va="center", transform=beside
                )
        lines = np.arange(len(arms)) - 0.5
        axes.hlines(lines, 0, 1, "#dddddd", linewidth=0.5, transform=axes.get_yaxis_transform())
        axes.set(xlabel=titles[score], ylim=(len(arms) - 0.5, -0.52), yticks=[])
        axes.xaxis.set_major_locator(MaxNLocator(round(2.2 * width) + 1, steps=[1, 2, 5, 10]))
        axes.spines.left.set_visible(False)
    add_legend(figure, legend)
    return figure


def _strip(
    axes: Axes, place: float, means: pd.Series, row: pd.Series, colour: str, sets: Mapping[str, set]
) -> dict[str, Any]:
    """One arm's orders, with its mean and noise floor beneath. Returns what the legend explains."""
    if means.empty:
        return {}
    values, height = (
        means.to_numpy(),
        place + np.random.default_rng(0).uniform(-0.36, 0.04, len(means)),
    )
    size = float(np.clip(30 / math.sqrt(len(means)), 1, 2.6))
    # `scatter` is several times slower to save.
    (dots,) = axes.plot(values, height, "o", c=colour, ms=size, mew=0, alpha=0.65)
    dots.set_rasterized(len(means) > MAX_VECTOR_DOTS)
    drawn: dict[str, Any] = {"one order": dots}
    for (name, orders), marker in zip(sets.items(), cycle(MARKERS)):
        if (named := means.index.isin(orders)).any():
            (drawn[name],) = axes.plot(
                values[named], height[named], marker, ms=4, mfc="none", mec="k", mew=0.7
            )
    below, centre = place + 0.28, row["mean"]
    if pd.notna(row.noise_floor):
        ends = values.mean() + row.noise_floor * np.array([-0.5, 0.5])
        (drawn["range of noise alone"],) = axes.plot(
            ends, [below, below], color="#c8c8c8", linewidth=5, solid_capstyle="butt"
        )
    (diamond,) = axes.plot(centre, below, "D", color="k", ms=2.5, zorder=3)
    if pd.isna(row.low):
        return drawn | {"mean": diamond}
    (bar,) = axes.plot([row.low, row.high], [below, below], "|-", color="k", linewidth=0.9)
    return drawn | {"mean, 95% interval": (bar, diamond)}


def steps(findings: Findings, metrics: Sequence[Metric]) -> Figure:
    """The mean over the tasks seen so far: a panel for each metric, and a line for each method."""
    columns = min(len(metrics), 3) if len(metrics) != 4 else 2
    width = COLUMN if columns == 1 else PAGE
    names = {arm.label: wrapped(arm.label, COLUMN - 0.5) for arm in findings.shown}
    titles = [wrapped(metric.label, width / columns - LEFT - 0.1) for metric in metrics]
    _, foot = legend_shape([*names.values()], width)
    figure, panels = _panels(titles, columns, width, 1.9 if len(metrics) <= 3 else 1.2, foot)
    lines = {}
    for axes, metric in zip(panels, metrics, strict=True):
        for (arm, name), colour, marker in zip(names.items(), cycle(COLOURS), cycle(MARKERS)):
            own = metric.by_step[metric.by_step.arm == arm]
            (lines[name],) = axes.plot(own.step, own["mean"], color=colour, marker=marker)
            axes.fill_between(own.step, own.low, own.high, color=colour, alpha=0.15, linewidth=0)
        _count_steps(axes, 1, findings.steps)
    _label(panels, columns, f"mean {findings.about.split} score\nof the tasks so far")
    add_legend(figure, lines)
    return figure


def curves(findings: Findings, points: pd.DataFrame) -> Figure:
    arms, tasks = findings.shown, findings.steps
    columns = 1 if len(arms) <= 2 else min(math.ceil(math.sqrt(len(arms))), 5)
    width = COLUMN if columns == 1 else PAGE
    titles = [wrapped(arm.label, (width - LEFT) / columns - 0.12) for arm in arms]
    _, foot = legend_shape([str(position + 1) for position in range(tasks)], width)
    height = 1.2 if len(arms) <= 9 else 0.95
    figure, panels = _panels(titles, columns, width, height, foot + LINE + 0.03, is_shared=True)
    colours, lines = colormaps["viridis"](np.linspace(0, 0.85, tasks)), {}
    for arm, axes in zip(arms, panels, strict=True):
        own = points[points.arm == arm.label][["step", "mean", "low", "high"]].to_numpy()
        by_position = enumerate(own.reshape(tasks, tasks + 1, 4).transpose(0, 2, 1), 1)
        for (position, curve), colour, marker in zip(by_position, colours, cycle(MARKERS)):
            axes.plot(*curve[:2, : position + 1], ":", color=colour, linewidth=0.8)
            step, mean, low, high = curve[:, position:]
            (lines[str(position)],) = axes.plot(step, mean, c=colour, marker=marker, ms=2.5)
            if not np.isnan([low, high]).any():
                # The last task has one point, and so its band is a line.
                band = [*step, *step[::-1]], [*low, *high[::-1]]
                axes.fill(*band, color=colour, alpha=0.15, linewidth=3 * (position == tasks))
        _count_steps(axes, 0, tasks)
    _label(
        panels, columns, wrapped(f"{findings.about.split} {findings.metric.label}", height + 0.2)
    )
    add_legend(figure, lines, "the task learned in position")
    return figure


def predictions(findings: Findings, drawings: Drawings) -> Figure:
    tasks = list(dict.fromkeys(task for row in drawings.rows.values() for task in row))
    left, side = 1.5, min((PAGE - 1.5) / len(tasks), 1.0)
    names = [
        "\n".join(wrapped(line, left - 0.1) for line in name.splitlines()) for name in drawings.rows
    ]
    titles = [wrapped(findings.names.task(task), side - 0.04) for task in tasks]
    top, height = height_of(*titles) + 0.06, max(side, height_of(*names))
    figure = Figure(figsize=(left + side * len(tasks), top + height * len(names)))
    # One set of axes holds every picture, in inches.
    axes = add_axes(figure, 0, 0, *figure.get_size_inches())
    for at, (name, row) in enumerate(zip(names, drawings.rows.values(), strict=True)):
        down = top + at * height
        axes.text(left - 0.06, down + side / 2, name, ha="right", va="center")
        for column, task in enumerate(tasks):
            across = left + column * side
            if task in row:
                scale = (side - 0.04) / max(row[task].size)
                box = (
                    across,
                    across + scale * row[task].width,
                    down + scale * row[task].height,
                    down,
                )
                axes.imshow(row[task], interpolation="none", extent=box, aspect="auto")
            else:
                axes.text(across + side / 2, down + side / 2, ABSENT, ha="center")
    for column, title in enumerate(titles):
        axes.text(left + (column + 0.5) * side, top - 0.03, title, ha="center", va="bottom")
    axes.set(xlim=(0, figure.get_figwidth()), ylim=(figure.get_figheight(), 0))
    axes.set_axis_off()
    return figure


def _panels(
    titles: Sequence[str],
    columns: int,
    width: float,
    height: float,
    foot: float,
    is_shared: bool = False,
) -> tuple[Figure, list[Axes]]:
    """A panel of that height for each title. Shared panels have one scale, shown at the edge."""
    left, above, rows = LEFT + LINE, height_of(*titles) + 0.08, math.ceil(len(titles) / columns)
    across_gap, down_gap = (0.12, 0.04) if is_shared else (0.42, 0.2)
    side = (width - left - 0.06 + across_gap) / columns - across_gap
    pitch = above + height + down_gap
    figure = Figure(figsize=(width, rows * pitch - down_gap + BELOW + foot))
    panels: list[Axes] = []
    for at, title in enumerate(titles):
        row, column = divmod(at, columns)
        axes = add_axes(
            figure, left + column * (side + across_gap), above + row * pitch, side, height
        )
        axes.set_title(title)
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        if is_shared and panels:
            axes.sharey(panels[0])
        if is_shared:
            axes.tick_params(labelleft=not column, labelbottom=at >= len(titles) - columns)
        panels.append(axes)
    return figure, panels


def _count_steps(axes: Axes, first: int, last: int) -> None:
    axes.set_xticks(range(first, last + 1, math.ceil(last / 10)))
    axes.set_xlim(first - 0.2, last + 0.2)


def _label(panels: Sequence[Axes], columns: int, label: str) -> None:
    for axes in panels[-columns:]:
        axes.set_xlabel("tasks learned")
    for axes in panels[::columns]:
        axes.set_ylabel(label)
