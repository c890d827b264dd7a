"""From the score table to each method's runs. With each value of a swept setting it is another."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, get_args

import numpy as np
import pandas as pd

from orchestrator.statistics.design import Design
from orchestrator.statistics.intervals import ALPHA, ALPHA_AFTER_STOPPING, Bounds, Estimate
from orchestrator.statistics.samples import Layout, Sample, Seeds
from orchestrator.statistics.scores import (
    BLOCK_COLUMN,
    RUN,
    SCORES,
    better_sign,
    direction_in,
    matrices_of,
    matrix_scores,
    metric_bounds,
    score_bounds,
    steps_in,
)
from orchestrator.statistics.seeds import seeds_are_idle
from trainables import SEEN, Direction, Order, required_direction


@dataclass(frozen=True, eq=False)
class MethodRuns:
    """Its `sample` gives means and differences, and its `grid` the spread over orders.

    They are the same runs, unless a balanced design was run beside all orders or a sample of them.
    """

    name: str
    settings: Mapping[str, Any]
    design: Design
    runs: pd.DataFrame
    """seed, order, order_source, order_block, the scores, and whether the run is `counted`."""
    matrices: np.ndarray
    """R[run, step, position], NaN where a score is missing."""
    weights: np.ndarray
    """By [run, position]: what each step weighs in a score of all that has been seen."""
    seen: np.ndarray
    """By [run, step from 1]: that score where a program gave it itself, and else NaN."""
    direction: Direction
    bounds: Bounds
    """The metric's range."""
    seeds: Seeds
    title: str = ""
    """What its label calls it, if not by its name."""
    role: str = ""
    """trivial for a baseline, or reference if an advantage keeps it out of the ranking."""

    @property
    def has_idle_seeds(self) -> bool:
        return self.seeds == "idle"

    @property
    def weighing(self) -> str:
        """What a score of all that has been seen goes by: log, items, classes, or "" for tasks."""
        if not np.isnan(self.seen).all():
            return "log"
        if (self.weights != self.design.sizes).any():
            return "items"
        return "classes" if self.design.has_groups else ""

    def sign(self, score: str) -> int:
        """1 if a higher value of the score is better, and -1 if a lower one is."""
        return better_sign(score, self.direction)

    @property
    def label(self) -> str:
        given = [
            f"{name}={value}"
            for name, value in self.settings.items()
            if pd.notna(value) and value != ""
        ]
        name = self.title or self.name
        return f"{name} ({', '.join(given)})" if given else name

    def sample(self, score: str) -> Sample:
        layout = self._selected[score][1]
        values = self.runs[score].to_numpy(float)[layout.runs.index]
        alpha = ALPHA_AFTER_STOPPING if self.design.looks else ALPHA
        bounds = score_bounds(score, self.bounds, self.design.steps)
        return Sample(layout, values, alpha, bounds, self.seeds)

    def grid(self, score: str) -> pd.DataFrame:
        """By order and replicate, with no gaps: the rows of `runs` and of `matrices`."""
        return self._selected[score][0]

    @cached_property
    def in_mean(self) -> np.ndarray:
        """For each of `runs`, whether the mean of the final score rests on it."""
        return self.runs.index.isin(self.sample("final").layout.runs.index)

    def used(self, score: str) -> np.ndarray:
        """For each of `runs`, whether any statistic of the score rests on it."""
        used = self.runs.index.isin(self.sample(score).layout.runs.index)
        if self.design.has_shared_seed_runs:
            return used | self.runs.index.isin(self.grid(score).to_numpy().ravel())
        return used

    def order_means(self, score: str) -> pd.Series:
        """Of the grid's orders, since the noise floor and the fair figures are of those."""
        means = self.runs[self.used(score)].groupby("order")[score].mean()
        return means[self.grid(score).index] if self.design.has_shared_seed_runs else means

    def estimate(self, values: np.ndarray, bounds: Bounds | None = None) -> Estimate:
        """The mean of a value for each run, over the runs that the final score rests on."""
        sample = self.sample("final")
        values = values[sample.layout.runs.index]
        return replace(sample, values=values, bounds=bounds or self.bounds).estimate()

    def positions(self, orders: Sequence[Order]) -> np.ndarray:
        """[order, task]: where each task stands, from 0."""
        places = [order.positions(self.design.tasks) for order in orders]
        return np.array(places, int).reshape(-1, len(self.design.tasks))

    @cached_property
    def _selected(self) -> dict[str, tuple[pd.DataFrame, Layout]]:
        """Most scores are missing from the same runs, and so share a grid and a layout."""
        design, runs, by_gaps, selected = self.design, self.runs, {}, {}
        for score in SCORES:
            is_scored = runs[score].notna()
            if (gaps := is_scored.to_numpy().tobytes()) not in by_gaps:
                by_gaps[gaps] = design.grid(runs, is_scored), design.layout(runs, is_scored)
            selected[score] = by_gaps[gaps]
        return selected


def split_into_arms(
    scores: pd.DataFrame,
    metric: str,
    split: str = "test",
    settings: Sequence[str] = (),
    planned: pd.DataFrame | None = None,
    direction: Direction | None = None,
    trust_seeds: Collection[str] = (),
    design: Design | None = None,
) -> list[MethodRuns]:
    """The methods of a score table, in their order of appearance.

    `settings` are the columns of the swept settings. `planned` has a row for each run, so that one
    with no score at all is known to be missing. `direction` is needed unless the table or the
    metric's name leaves no doubt. `trust_seeds` names the methods whose seeds count as samples even
    if they change next to nothing. Without a `design`, each method's is inferred from its rows.
    """
    if direction not in (None, *get_args(Direction)):
        raise ValueError(f"direction is minimize or maximize, not {direction!r}")
    direction = direction or direction_in(scores, metric)
    if not direction:  # If the table has no score of it, there is nothing to rank wrongly.
        direction = required_direction(metric) if (scores.metric == metric).any() else "maximize"
    scores, keys = _with_text_names(scores), [*RUN, *settings]
    runs = _runs_in([scores] if planned is None else [planned, scores], keys)
    if runs.empty:
        return []
    steps = {*steps_in(runs.order), SEEN}
    chosen = scores[(scores.metric == metric) & (scores.split == split) & scores.task.isin(steps)]
    if chosen.duplicated([*keys, "step", "task"]).any():
        raise ValueError("a score is in the table twice: name its swept columns in `settings`")
    matrices, weights, seen = matrices_of(chosen, runs[keys])
    runs = runs.assign(**matrix_scores(matrices, direction, weights, seen))
    stated, methods = (_stated(scores, "allowed_orders"), _stated(scores, "looks")), []
    bounds = metric_bounds(chosen.value, direction)
    for (name, *_), own in runs.groupby(["method", *settings], sort=False, dropna=False):
        its_design, given = design or Design.of(own, *stated), dict(own.iloc[0][[*settings]])
        table = own.assign(counted=its_design.counts(own)).reset_index(drop=True)
        numbers = table, matrices[own.index], weights[own.index], seen[own.index]
        seeds: Seeds = "random"
        if seeds_are_idle(table, matrices[own.index], bounds):
            seeds = "deterministic" if name in trust_seeds else "idle"
        methods.append(MethodRuns(name, given, its_design, *numbers, direction, bounds, seeds))
    return methods


def _runs_in(tables: Sequence[pd.DataFrame], keys: list[str]) -> pd.DataFrame:
    """A row for each run, with how it was chosen. Tables may list one run in several ways."""
    columns = [*keys, "order_source", BLOCK_COLUMN]
    listed = [table.filter(columns).drop_duplicates().astype(object) for table in tables]
    runs = pd.concat(listed, ignore_index=True).reindex(columns=columns).astype(object)
    runs["order_source"] = runs.order_source.fillna("")
    blocks = pd.to_numeric(runs[BLOCK_COLUMN], errors="coerce").astype(float)
    run = runs.groupby(keys, sort=False, dropna=False).ngroup()
    runs[BLOCK_COLUMN] = blocks.groupby(run).transform("max")
    # An order that was drawn at random stays drawn, although a search or a list names it too.
    claim = runs.order_source.map({"all": 0, "sample": 0, "search": 2}).fillna(1).to_numpy()
    runs = runs.iloc[claim.argsort(kind="stable")].drop_duplicates(keys)
    return runs.sort_index().reset_index(drop=True)


def _with_text_names(scores: pd.DataFrame) -> pd.DataFrame:
    """Pandas reads tasks named 0, 1 and 007 as numbers. The orders still have their spelling."""
    if scores.empty or all(isinstance(task, str) for task in scores.task.unique()):
        return scores
    orders = scores.order.astype(str)
    names = pd.Series(Order.parse(orders.iloc[0]))
    read_as = pd.to_numeric(names, errors="coerce").fillna(names.map({"True": 1, "False": 0}))
    name_of = dict(zip(read_as, names, strict=True))
    if scores.task.isna().any() or read_as.dropna().duplicated().any():
        raise ValueError(
            "pandas has changed the tasks' names: read the table with "
            'dtype={"task": str}, keep_default_na=False, na_values=""'
        )
    tasks = [name_of.get(task, str(task)) for task in scores.task]
    return scores.assign(task=tasks, order=orders)


def _stated(scores: pd.DataFrame, column: str) -> int:
    """The largest number in an optional column, or else 0."""
    values = scores[column].dropna().unique() if column in scores else []
    return max((int(value) for value in values if value != ""), default=0)
