"""From the score table to each method's runs. With each value of a swept setting it is another."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, get_args

import numpy as np
import pandas as pd

from orchestrator.statistics.design import Design
from orchestrator.statistics.intervals import Bounds, Estimate
from orchestrator.statistics.samples import Grid, OwnSeeds, Sample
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
    trusts_seeds: bool
    """Whether it is known to use its seeds, so that scores which agree show a steady method."""
    title: str = ""
    """What its label calls it, if not by its name."""
    role: str = ""
    """trivial for a baseline, or reference if an advantage keeps it out of the ranking."""

    @cached_property
    def has_idle_seeds(self) -> bool:
        return not self.trusts_seeds and seeds_are_idle(self.runs, self.matrices, self.bounds)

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

    def grid(self, score: str) -> Grid:
        return self._samples[score][0]

    def sample(self, score: str) -> Sample:
        return self._samples[score][1]

    def cells(self, score: str) -> pd.DataFrame:
        """The grid's scores by order and seed, before its gaps are trimmed away."""
        return self._cells(self._grid_layout, score)

    def order_means(self, score: str) -> pd.Series:
        """Each order's score. With a seed each, some orders have more runs than the grid holds."""
        if self._is_a_table:
            return self.grid(score).table.mean(axis=1)
        used = self.sample(score).table.run.groupby(level=-1).mean()
        return used.combine_first(self.cells(score).mean(axis=1).dropna())

    def rows_of(self, sample: Sample) -> np.ndarray:
        """For each cell of one of its samples or grids, the row of `runs` and of `matrices`."""
        layout = self._grid_layout if isinstance(sample, Grid) else self._independent_layout
        assert layout is not None
        return layout.loc[sample.table.index, sample.table.columns].to_numpy(int)

    def estimate(self, values: np.ndarray, bounds: Bounds | None = None) -> Estimate:
        """The mean of a value for each run, over the runs that the final score rests on."""
        sample = self.sample("final")
        return sample.with_values(values[self.rows_of(sample)], bounds or self.bounds).estimate()

    def positions(self, sample: Sample) -> np.ndarray:
        """[row, task]: where each task stands in each order of a sample, from 0."""
        places = [Order.parse(order).positions(self.design.tasks) for order in sample.orders]
        return np.array(places, int).reshape(-1, len(self.design.tasks))

    @cached_property
    def _grid_layout(self) -> pd.DataFrame:
        return self.design.grid_layout(self.runs)

    @cached_property
    def _independent_layout(self) -> pd.DataFrame | None:
        return self.design.independent_layout(self.runs)

    @property
    def _is_a_table(self) -> bool:
        """Whether every order of the grid was meant to have as many runs."""
        return self._independent_layout is None or self.design.has_shared_seed_runs

    def _cells(self, layout: pd.DataFrame, score: str) -> pd.DataFrame:
        rows = layout.fillna(-1).to_numpy(int)
        values = np.append(self.runs[score].to_numpy(float), np.nan)[rows]
        return pd.DataFrame(values, layout.index, layout.columns)

    @cached_property
    def _samples(self) -> dict[str, tuple[Grid, Sample]]:
        return {score: self._grid_and_sample(score) for score in SCORES}

    def _grid_and_sample(self, score: str) -> tuple[Grid, Sample]:
        design, cells, runs = self.design, self.cells(score), self.design.in_grid(self.runs)
        if self._is_a_table:
            table = largest_block(cells)
            complete = table.shape == cells.shape
        else:  # Some orders may have been drawn more often than others, which is no gap.
            table = cells.dropna(how="all").dropna(axis="columns")
            table = table if table.size else largest_block(cells)
            complete = bool(runs[score].notna().all())
        if (runs.order_source == "all").any() and len(table) < design.possible:
            complete = False
        rest = design.looks, score_bounds(score, self.bounds, design.steps), self.has_idle_seeds
        grid = Grid(table, design.possible if design.is_random else len(table), complete, *rest)
        if self._independent_layout is None:
            return grid, grid
        cells = self._cells(self._independent_layout, score)
        table, complete = (
            _whole_blocks(cells) if design.kind == "balanced" else (cells.dropna(), complete)
        )
        population = design.possible if design.is_random else table.index.unique("order").size
        return grid, OwnSeeds(table, population, complete, *rest)


def _whole_blocks(cells: pd.DataFrame) -> tuple[pd.DataFrame, bool]:
    """The runs that count, and whether none is missing.

    Part of a square is not balanced, so it counts only if no square is whole. The last square may
    be short although nothing is missing, since a time budget ends where it will.
    """
    blocks = cells.groupby(level=0).run
    size = blocks.size().max()
    whole = cells[blocks.transform("count") == size]
    complete = cells.run.notna().all() and (blocks.size().iloc[:-1] == size).all()
    return (whole if len(whole) else cells.dropna()), bool(complete)


def largest_block(cells: pd.DataFrame) -> pd.DataFrame:
    """The seeds that have every order, if there are two; or else the most runs that leave no gap.

    A mean over whatever is there would mistake a lucky seed for an effect of its orders. And one
    failed stage takes with it all the orders that begin alike, which is no fair sample.
    """
    if cells.notna().all(axis=None):
        return cells
    whole = cells.dropna(axis="columns")
    if whole.shape[1] > 1:
        return whole
    fullest = cells.count().sort_values(ascending=False, kind="stable").index
    blocks = [
        cells.loc[:, cells.columns.isin(fullest[:kept])].dropna()
        for kept in range(len(fullest), 0, -1)
    ]
    return max([cells.iloc[:0, :0], *blocks], key=lambda block: block.size)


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
        methods.append(
            MethodRuns(name, given, its_design, *numbers, direction, bounds, name in trust_seeds)
        )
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
