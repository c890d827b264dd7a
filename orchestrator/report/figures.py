"""A sweep's figures, but for its heat maps. None is larger than a page of a paper."""

import math
from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from orchestrator.report.findings import Findings
from orchestrator.report.metrics import Metric
from orchestrator.report.paper import COLOURS, COLUMN, MARKERS, Chart, add_legend, panels, wrapped
from orchestrator.statistics.scores import HEADLINE, better_sign

MAX_STACKED = 4
"""With more methods, two scores fit a column only side by side."""
MAX_VECTOR_DOTS = 500
MAX_PANELS = 9


def distribution(findings: Findings) -> Chart:
    methods, about = findings.shown, findings.about
    scores = [score for score in HEADLINE if len(findings.rows(score))]
    rows, columns = (len(scores), 1) if len(methods) <= MAX_STACKED else (1, len(scores))
    names = [wrapped(findings.with_role(method.label), 1.2) for method in methods]
    figure = Figure(figsize=(COLUMN, rows * (max(0.27 * len(methods), 0.6) + 0.45)))
    grid = figure.subplots(rows, columns, sharey=True, squeeze=False)
    for axes, score in zip(grid.flat, scores, strict=True):
        summary = findings.summary[findings.summary.score == score].set_index("arm")
        for place, (method, colour) in enumerate(zip(methods, cycle(COLOURS))):
            axes.axhline(place - 0.5, color="#dddddd", linewidth=0.5)
            if len(means := method.order_means(score)):
                _dots(axes, place, means, colour, findings.order_sets)
                _mean(axes, place + 0.28, means, summary.loc[method.label])
        name = f"final {about.split} {about.metric}" if score == "final" else score
        better = "higher" if better_sign(score, findings.direction) > 0 else "lower"
        axes.set_xlabel(wrapped(f"{name} ({better} is better)", 2.2 / columns))
        axes.set_yticks(range(len(methods)), names, size=6.5)
        axes.set_ylim(len(methods) - 0.5, -0.52)
        axes.tick_params(left=False)
        axes.spines.left.set_visible(False)
    add_legend(figure)
    caption = "A dot is one order. Dots differ by training noise as well as by their order."
    if findings.ranked.noise_floor.notna().any():
        caption = (
            "A dot is one order, averaged over its seeds. If the dots spread well beyond the grey "
            "bar, they differ by more than training noise."
        )
    if findings.design.has_shared_seed_runs:
        caption += " The mean and its interval are of the balanced runs alone."
    return Chart("figures/distribution", "Every order's score", caption, figure)


def _dots(axes: Axes, place: int, means: pd.Series, colour: str, sets: Mapping[str, set]) -> None:
    """One method's orders."""
    height = place + np.random.default_rng(0).uniform(-0.36, 0.04, len(means))
    size = float(np.clip(30 / math.sqrt(len(means)), 1, 2.6))
    # `scatter` is several times slower to save.
    (dots,) = axes.plot(means.to_numpy(), height, "o", c=colour, ms=size, mew=0, alpha=0.65)
    dots.set(label="one order", rasterized=len(means) > MAX_VECTOR_DOTS)
    for (name, orders), marker in zip(sets.items(), cycle(MARKERS)):
        if (named := means.index.isin(orders)).any():
            (rings,) = axes.plot(means[named], height[named], marker, label=f"orders={name}")
            rings.set(ms=4, mfc="none", mec="k", mew=0.7)


def _mean(axes: Axes, height: float, means: pd.Series, row: pd.Series) -> None:
    """One method's mean, with its interval and noise floor."""
    label, line = ("mean", "") if pd.isna(row.low) else ("mean, 95% interval", "-")
    points = row[["low", "mean", "high"]].to_numpy(float)
    axes.plot(points, [height] * 3, f"kD{line}", ms=2.5, lw=0.9, markevery=[1], label=label)
    if pd.notna(row.noise_floor):
        ends = means.mean() + row.noise_floor * np.array([-0.5, 0.5])
        (noise,) = axes.plot(ends, [height] * 2, label="range of noise alone")
        noise.set(color="#c8c8c8", linewidth=5, solid_capstyle="butt", zorder=1)


def steps(findings: Findings, metrics: Sequence[Metric], name: str, title: str) -> Chart:
    """The mean over the tasks seen so far: a panel for each metric, and a line for each method."""
    caption = "The mean over the tasks learned so far, after each task. Bands are 95% intervals."
    if len(metrics) > MAX_PANELS:
        caption += f" These are the first {MAX_PANELS} metrics, and tables/steps.csv has all."
    titles = [metric.label for metric in metrics[:MAX_PANELS]]
    columns = min(len(titles), 3) if len(titles) != 4 else 2
    figure, grid = panels(titles, columns, 2 if len(titles) <= 3 else 1.5)
    for axes, metric in zip(grid, metrics, strict=False):
        for method, colour, marker in zip(findings.shown, cycle(COLOURS), cycle(MARKERS)):
            own = metric.by_step[metric.by_step.arm == method.label]
            axes.plot(own.step, own["mean"], color=colour, marker=marker, label=method.label)
            axes.fill_between(own.step, own.low, own.high, color=colour, alpha=0.15, linewidth=0)
    _label(grid, columns, f"mean {findings.about.split} score\nof the tasks so far")
    add_legend(figure)
    return Chart(f"figures/{name}", title, caption, figure)


def curves(findings: Findings) -> Chart:
    methods, points = findings.shown, findings.numbers["curves"]
    columns = 1 if len(methods) <= 2 else math.ceil(math.sqrt(len(methods)))
    figure, grid = panels([method.label for method in methods], columns, 1.45)
    colours = colormaps["viridis"](np.linspace(0, 0.85, findings.design.steps))
    for method, axes in zip(methods, grid, strict=True):
        by_position = points[points.arm == method.label].groupby("position")
        for (position, own), colour, marker in zip(by_position, colours, cycle(MARKERS)):
            curve = own[["step", "mean", "low", "high"]].to_numpy().T
            axes.plot(*curve[:2, : position + 1], ":", color=colour, linewidth=0.8)
            step, mean, low, high = curve[:, position:]
            axes.plot(step, mean, c=colour, marker=marker, ms=2.5, label=str(position))
            # The last task has one point, and so its band is a line.
            axes.fill_between(step, low, high, color=colour, alpha=0.15, lw=3 * (len(step) == 1))
        axes.sharey(grid[0])
    _label(grid, columns, wrapped(f"{findings.about.split} {findings.metric.label}", 1.3))
    add_legend(figure, "the task learned in position")
    caption = (
        "The score of whichever task is learned first, second and so on, as a mean over orders "
        "and seeds: dotted until it is learned, then solid. Bands are 95% intervals."
    )
    return Chart("figures/curves", "Forgetting curves", caption, figure)


def _label(grid: Sequence[Axes], columns: int, label: str) -> None:
    for at, axes in enumerate(grid):
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
        axes.set_xlabel("tasks learned" if at >= len(grid) - columns else "")
        axes.set_ylabel("" if at % columns else label)
