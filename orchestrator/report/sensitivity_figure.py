"""The sensitivity figure: a column for each setting, and a row for each score."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from orchestrator.report.paper import COLOURS, COLUMN, MARKERS, PAGE, add_legend, wrapped
from orchestrator.report.sensitivity import Sensitivity
from orchestrator.wording import count
from trainables import direction_of

OTHER_SETTINGS = {
    "one_at_a_time": "the other settings are at their defaults",
    "grid": "the other settings are at the chosen trial",
    "tpe": "the other settings vary too",
}
MIN_SPAN = 2.0
"""In points. A flat curve is not magnified until its noise looks like an effect."""
DASHES = ["--", "-.", (0, (1, 1)), (0, (6, 1.5))]
STAR: dict[str, Any] = {"c": "#F0E442", "mec": "k", "mew": 0.6, "ms": 9, "zorder": 3}


def sensitivity_figure(found: Sensitivity) -> Figure:
    defaults, is_joined = found.space.defaults, found.settings.mode != "tpe"
    # Variants share a row, unless each has other methods' lines to show as well.
    by = ["line", "metric", "score"] if len(found.references) else ["metric", "score"]
    rows = [own for _, own in found.curves.groupby(by, sort=False)]
    width = PAGE if len(defaults) > 1 else COLUMN
    figure = Figure(figsize=(width, max(min(0.2 + 1.25 * len(rows), 6.5), len(rows))))
    grid = figure.subplots(len(rows), len(defaults), sharex="col", sharey="row", squeeze=False)
    for column, (path, default) in zip(grid.T, defaults.items(), strict=True):
        place = _axis(
            column[-1], [*found.curves.value[found.curves.setting == path], default], is_joined
        )
        column[-1].set_xlabel(wrapped(path, (width - 0.6) / len(defaults)))
        for axes, row in zip(column, rows, strict=True):
            axes.axvline(place[default], color="0.45", linestyle=":", label="default")
            own = row[row.setting == path]
            own = own.assign(x=[place[value] for value in own.value]).sort_values("x")
            _draw(axes, own, [*row.line.unique()], found)
            _draw_references(axes, found.references.merge(row[by].head(1)), found)
    for axes, row in zip(grid[:, 0], rows, strict=True):
        _label_row(axes, row, found)
    add_legend(figure, _meaning(found))
    return figure


def _draw(axes: Axes, curves: pd.DataFrame, variants: Sequence[str], found: Sensitivity) -> None:
    method = found.space.study.settings.labels.get(found.space.method, found.space.method)
    is_joined = found.settings.mode != "tpe"
    for variant, colour, marker in zip(variants, cycle(COLOURS), cycle(MARKERS)):
        own, label = curves[curves.line == variant], variant if len(variants) > 1 else method
        axes.plot(own.x, own["mean"], marker + "-" * is_joined, color=colour, label=label)
        band = axes.fill_between if is_joined else axes.vlines
        ends = own["mean"] - own.margin, own["mean"] + own.margin
        band(own.x, *ends, color=colour, alpha=0.25, linewidth=0 if is_joined else 1.1)
        for level in (own["mean"] - own.difference)[:1]:  # What the bands are to be held against.
            axes.axhline(level, color="0.45", linewidth=0.4)
    if len(best := curves[curves.point == found.chosen.number]):
        axes.plot(best.x, best["mean"], "*", label="chosen", **STAR)


def _draw_references(axes: Axes, rows: pd.DataFrame, found: Sensitivity) -> None:
    methods, labels = [*found.references.method.unique()], found.space.study.settings.labels
    for method, mean, margin in rows[["method", "mean", "margin"]].to_numpy():
        number = methods.index(method)
        colour, dashes = COLOURS[1 + number % (len(COLOURS) - 1)], DASHES[number % len(DASHES)]
        axes.axhline(mean, color=colour, linestyle=dashes, label=labels.get(method, method))
        if margin > 0:
            axes.axhspan(mean - margin, mean + margin, color=colour, alpha=0.1, linewidth=0)


def _label_row(axes: Axes, row: pd.DataFrame, found: Sensitivity) -> None:
    study, (variant, metric, score) = found.space.study, row[["line", "metric", "score"]].iloc[0]
    name = wrapped((f"final {metric}" if score == "final" else score).replace("_", " "), 1.0)
    is_minimized = direction_of(metric, study.settings.direction) == "minimize"
    is_in_points = not is_minimized and metric == study.problem.metric
    least_span = MIN_SPAN if is_in_points else MIN_SPAN * row["mean"].abs().max() / 100
    if is_minimized:
        name += "\n(lower is better)"
    name += "\n(validation,\nworst order)" if found.settings.over == "worst" else "\n(validation)"
    # With few seeds a band reaches far beyond the scores that are possible, and is cut off there.
    low, high = np.clip(axes.get_ylim(), *found.bounds(metric, score))
    margin = max(0.02 * (high - low), (least_span - (high - low)) / 2)
    title = variant if row.line.nunique() == 1 else ""
    axes.set(ylabel=name, ylim=(low - margin, high + margin), title=title)


def _meaning(found: Sensitivity) -> str:
    settings, seeds = found.settings, count(found.curves.seeds.max(), "seed")
    text = f"{seeds}, and the noise is not shown"
    if found.curves.margin.notna().any():
        shape = "bar" if settings.mode == "tpe" else "band"
        centre = "default" if found.centre.values == found.space.defaults else "chosen trial"
        over = seeds if settings.paired_over == "seeds" else f"items ({seeds})"
        text = f"{shape}: 95% interval of the difference from the {centre}, paired over {over}"
    return f"{text}; {OTHER_SETTINGS[settings.mode]}" if len(found.space.axes) > 1 else text


def _axis(axes: Axes, values: Sequence[Any], is_joined: bool) -> dict[object, float]:
    """Set up the horizontal axis, and return where each value lies on it."""
    if not {*map(type, values)} <= {int, float}:
        place = {value: float(at) for at, value in enumerate(dict.fromkeys(values))}
        axes.set_xticks([*place.values()], [*map(str, place)])
        return place
    ticks = sorted({*values})
    if ticks[0] > 0 and ticks[-1] >= 10 * ticks[0]:
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
    elif ticks[0] == 0 and len(ticks) > 1 and ticks[-1] >= 100 * ticks[1]:
        axes.set_xscale("symlog", linthresh=ticks[1])
    if is_joined and len(ticks) <= 7:
        axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.minorticks_off()
    return {value: value for value in values}
