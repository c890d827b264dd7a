"""From the score table to arms: a method with one value of each swept setting."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from orchestrator.statistics.intervals import UNBOUNDED, Bounds
from orchestrator.statistics.samples import Grid, OwnSeeds, Sample
from orchestrator.statistics.scores import (
    BLOCK_COLUMN,
    RUN,
    SCORES,
    better_sign,
    direction_in,
    matrix_scores,
    metric_bounds,
    score_bounds,
    step_sizes,
    weights_in,
)
from orchestrator.statistics.seeds import seeds_are_idle
from trainables import Direction, InputError, count_orders, members_of, required_direction

Design = Literal["all", "sample", "balanced", "unstated", "fixed", "search"]
"""How the orders that count were chosen. With `search`, none count."""
DRAWN = ["all", "sample"]


@dataclass(frozen=True, eq=False)
class Arm:
    """Its `sample` gives means and differences, and its `grid` the spread over orders.

    They are the same runs, unless a balanced design was run beside all orders or a sample of them.
    """

    method: str
    settings: Mapping[str, Any]
    tasks: Sequence[str]
    """The tasks or, for orders of classes, the classes."""
    design: Design
    runs: pd.DataFrame
    """seed, order, order_source, order_block, the scores, and whether the run is `counted`."""
    matrices: np.ndarray
    """R[run, step, position], NaN where a score is missing."""
    possible: int
    """The number of orders that the study's restrictions allow."""
    looks: int = 0
    """The number of interim analyses, if a stopping rule decided how many runs there are."""
    direction: Direction = "maximize"
    """Whether a higher or a lower value of the metric is better."""
    bounds: Bounds = UNBOUNDED
    """The metric's range."""
    weights: np.ndarray | None = None
    """By [run, position]: what each step weighs in a score of all that has been seen."""
    title: str = ""
    """What its label calls the method, if not by its name."""
    is_reference: bool = False
    """Whether it has an advantage that keeps it out of the ranking."""
    trusts_seeds: bool = False
    """Whether it is known to use its seeds, so that scores which agree show a steady method."""

    @cached_property
    def has_idle_seeds(self) -> bool:
        return not self.trusts_seeds and seeds_are_idle(self.runs, self.matrices, self.bounds)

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
        name = self.title or self.method
        return f"{name} ({', '.join(given)})" if given else name

    @property
    def is_random(self) -> bool:
        """Whether its orders stand for all orders, and not just for themselves."""
        return self.design in ("all", "sample", "balanced", "unstated")

    @property
    def is_restricted(self) -> bool:
        return self.possible < count_orders(self.sizes)

    @cached_property
    def sizes(self) -> list[int]:
        """How many of `tasks` each step has."""
        return step_sizes(self.runs.order.iloc[0])

    @property
    def steps(self) -> int:
        return len(self.sizes)

    @property
    def has_groups(self) -> bool:
        return self.steps < len(self.tasks)

    @property
    def block_size(self) -> int:
        """The orders in a block of a balanced design: a Latin square, or one random order."""
        return 1 if self.is_restricted or len({*self.sizes}) > 1 else self.steps

    @cached_property
    def has_map(self) -> bool:
        """Whether the grid is of other runs than the balanced design."""
        return self.design == "balanced" and self.runs.order_source.isin(DRAWN).any()

    def grid(self, score: str) -> Grid:
        return self._grids[score]

    def sample(self, score: str) -> Sample:
        return self._grids[score] if self._own_layout is None else self._own_samples[score]

    def cells(self, score: str) -> pd.DataFrame:
        """The grid's scores by order and seed, before its gaps are trimmed away."""
        return self._cells(self._layout, score)

    def order_means(self, score: str) -> pd.Series:
        """Each order's score. With a seed each, some orders have more runs than the grid holds."""
        if self._own_layout is None or self.has_map:
            return self.grid(score).table.mean(axis=1)
        used = self.sample(score).table.run.groupby(level=-1).mean()
        return used.combine_first(self.cells(score).mean(axis=1).dropna())

    def rows_of(self, sample: Sample) -> np.ndarray:
        """For each cell of one of its samples or grids, the row of `runs` and of `matrices`."""
        layout = self._layout if isinstance(sample, Grid) else self._own_layout
        assert layout is not None
        return layout.loc[sample.table.index, sample.table.columns].to_numpy(int)

    def positions(self, sample: Sample) -> np.ndarray:
        """[row, task]: where each task stands in each order of a sample, from 0."""
        return positions(sample.orders, self.tasks)

    @cached_property
    def _gridded(self) -> pd.DataFrame:
        chosen = self.runs.order_source.isin(DRAWN) if self.has_map else self.runs.counted
        return self.runs[chosen].reset_index(names="run")

    @cached_property
    def _layout(self) -> pd.DataFrame:
        """The grid's runs by order and seed, with gaps."""
        runs = self._gridded
        seeds = _replicates(runs) if _has_own_seeds(runs) else runs.seed.astype(str)
        return runs.assign(replicate=seeds).pivot(index="order", columns="replicate", values="run")

    @cached_property
    def _own_layout(self) -> pd.DataFrame | None:
        """The runs of an `OwnSeeds`, or None if orders share their seeds."""
        if self.design == "balanced":
            runs = self.runs[self.runs[BLOCK_COLUMN].notna()].reset_index(names="run")
            if runs.seed.duplicated().any():
                raise InputError(
                    f"runs of {self.label} with an {BLOCK_COLUMN} share a seed. That column is "
                    "for runs with a seed each, so remove it."
                )
            blocks = _separate_blocks(runs, self.block_size)
            levels = [blocks, runs.seed.astype(str), runs.order]
        elif _has_own_seeds(runs := self._gridded):
            levels = [runs.order.rename(BLOCK_COLUMN), _replicates(runs), runs.order]
        else:
            return None
        return runs[["run"]].set_index(pd.MultiIndex.from_arrays(levels)).sort_index()

    def _cells(self, layout: pd.DataFrame, score: str) -> pd.DataFrame:
        rows = layout.fillna(-1).to_numpy(int)
        values = np.append(self.runs[score].to_numpy(float), np.nan)[rows]
        return pd.DataFrame(values, layout.index, layout.columns)

    @cached_property
    def _grids(self) -> dict[str, Grid]:
        return {score: self._grid(score) for score in SCORES}

    def _grid(self, score: str) -> Grid:
        cells = self.cells(score)
        if self._own_layout is None or self.has_map:
            table = largest_block(cells)
            complete = table.shape == cells.shape
        else:  # Some orders may have been drawn more often than others, which is no gap.
            table = cells.dropna(how="all").dropna(axis="columns")
            table = table if table.size else largest_block(cells)
            complete = self._gridded[score].notna().all()
        if (self._gridded.order_source == "all").any() and len(table) < self.possible:
            complete = False
        population = self.possible if self.is_random else len(table)
        bounds = self._bounds_of(score)
        return Grid(table, population, bool(complete), self.looks, bounds, self.has_idle_seeds)

    @cached_property
    def _own_samples(self) -> dict[str, OwnSeeds]:
        return {score: self._own_sample(score) for score in SCORES}

    def _own_sample(self, score: str) -> OwnSeeds:
        assert self._own_layout is not None
        cells = self._cells(self._own_layout, score)
        if self.design == "balanced":
            table, complete = _whole_blocks(cells)
        else:
            table, complete = cells.dropna(), self.grid(score).complete
        population = self.possible if self.is_random else table.index.unique("order").size
        bounds = self._bounds_of(score)
        return OwnSeeds(table, population, complete, self.looks, bounds, self.has_idle_seeds)

    def _bounds_of(self, score: str) -> Bounds:
        return score_bounds(score, self.bounds, self.steps)


def _separate_blocks(runs: pd.DataFrame, size: int) -> pd.Series:
    """A number for each run's block. Joined tables each number their blocks from 0.

    Where more than `size` runs have one number, they are taken in the order of their seeds. A new
    block begins when one is full, or when a task would stand twice in a position.
    """
    numbers = runs[BLOCK_COLUMN]
    crowded = runs[numbers.groupby(numbers).transform("size") > size]
    if crowded.empty:
        return numbers
    by_seed = pd.to_numeric(crowded.seed, errors="coerce").sort_values(kind="stable").index
    parts = pd.Series(0, runs.index)
    for _, orders in runs.order[by_seed].groupby(numbers):
        part, rows = 0, list[set[tuple[int, str]]]()
        for run, order in orders.items():
            row = set(enumerate(order.split(">")))
            if len(rows) == size or any(row & earlier for earlier in rows):
                part, rows = part + 1, []
            rows.append(row)
            parts[run] = part
    return runs.groupby([numbers, parts]).ngroup().rename(BLOCK_COLUMN)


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


def positions(orders: Sequence[str], tasks: Sequence[str]) -> np.ndarray:
    places = []
    for order in list(orders):
        steps = enumerate(order.split(">"))
        place_of = {member: place for place, step in steps for member in members_of(step)}
        places.append([place_of[task] for task in tasks])
    return np.array(places, int).reshape(len(orders), len(tasks))


def split_into_arms(
    scores: pd.DataFrame,
    metric: str,
    split: str = "test",
    settings: Sequence[str] = (),
    planned: pd.DataFrame | None = None,
    direction: Direction | None = None,
    trust_seeds: Collection[str] = (),
) -> list[Arm]:
    """The arms of a score table, in their order of appearance.

    `settings` are the columns of the swept settings. `planned` has a row for each run, so that one
    with no score at all is known to be missing. `direction` is needed unless the table or the
    metric's name leaves no doubt. `trust_seeds` names the methods whose seeds count as samples even
    if they change next to nothing.
    """
    if direction not in (None, *get_args(Direction)):
        raise ValueError(f"direction is minimize or maximize, not {direction!r}")
    direction = direction or direction_in(scores, metric)
    if not direction:  # If the table has no score of it, there is nothing to rank wrongly.
        direction = required_direction(metric) if (scores.metric == metric).any() else "maximize"
    scores = _with_text_names(scores)
    keys = [*RUN, *settings]
    known = [*keys, *(name for name in ("order_source", BLOCK_COLUMN) if name in scores)]
    listed = [] if planned is None else [planned[[name for name in known if name in planned]]]
    runs = pd.concat([*listed, scores[known].drop_duplicates().astype(object)]).astype(object)
    if runs.empty:
        return []
    runs["order_source"] = runs.order_source.fillna("") if "order_source" in runs else ""
    # An order that was drawn at random stays drawn, although a search or a list names it too.
    claim = runs.order_source.map({"all": 0, "sample": 0, "search": 2}).fillna(1).to_numpy()
    runs = _with_blocks(runs.reset_index(drop=True), keys)
    runs = runs.iloc[claim.argsort(kind="stable")].drop_duplicates(keys)
    runs = runs.sort_index().reset_index(drop=True)

    tasks = sorted(member for step in runs.order[0].split(">") for member in members_of(step))
    steps = {step for order in runs.order.unique() for step in order.split(">")}
    chosen = scores[(scores.metric == metric) & (scores.split == split) & scores.task.isin(steps)]
    matrices, weights = _matrices(chosen, runs[keys])
    runs = runs.assign(**matrix_scores(matrices, direction, weights))
    possible = _stated(scores, "allowed_orders") or count_orders(step_sizes(runs.order[0]))
    arms = []
    looks, bounds = _stated(scores, "looks"), metric_bounds(chosen.value, direction)
    for _, own in runs.groupby(["method", *settings], sort=False, dropna=False):
        design, counted = _design(own, possible)
        table = own.assign(counted=counted).reset_index(drop=True)
        first = table.iloc[0]
        given = {name: first[name] for name in settings}
        described = first.method, given, tasks, design
        arm = Arm(*described, table, matrices[own.index], possible, looks, direction, bounds)
        is_trusted = first.method in trust_seeds
        arms.append(replace(arm, weights=weights[own.index], trusts_seeds=is_trusted))
    return arms


def _with_blocks(runs: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
    """A run that is listed twice is in a block if either row says so."""
    if BLOCK_COLUMN not in runs:
        return runs.assign(**{BLOCK_COLUMN: np.nan})
    blocks = pd.to_numeric(runs[BLOCK_COLUMN], errors="coerce").astype(float)
    run = runs.groupby(list(keys), sort=False, dropna=False).ngroup()
    return runs.assign(**{BLOCK_COLUMN: blocks.groupby(run).transform("max")})


def _with_text_names(scores: pd.DataFrame) -> pd.DataFrame:
    """Pandas reads tasks named 0, 1 and 007 as numbers. The orders still have their spelling."""
    if scores.empty or all(isinstance(task, str) for task in scores.task.unique()):
        return scores
    orders = scores.order.astype(str)
    names = pd.Series(orders.iloc[0].split(">"))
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


def _matrices(scores: pd.DataFrame, runs: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """R[run, step, position], and the weight of each position."""
    keys = list(runs)
    if scores.duplicated([*keys, "step", "task"]).any():
        raise ValueError("a score is in the table twice: name its swept columns in `settings`")
    # Only one row of each run is matched by its text, since there may be millions of rows.
    group = scores.groupby(keys, sort=False, dropna=False, observed=True).ngroup().to_numpy()
    firsts = scores[keys].iloc[np.unique(group, return_index=True)[1]].astype(object)
    run = firsts.merge(runs.reset_index(names="_run"), "left", keys)["_run"].to_numpy(int)[group]
    order, orders = pd.factorize(runs.order)
    task, names = pd.factorize(scores.task)
    # [order, position]: the number of each step among the names. A row has one match at most.
    numbered = pd.Index(list(names)).get_indexer(
        [step for written in orders for step in written.split(">")]
    )
    steps = len(numbered) // len(orders)
    matches = numbered.astype(np.int32).reshape(len(orders), steps)[order[run]] == task[:, None]
    is_own = matches.any(1)  # A run may have been scored on another order's groups too.
    scores, run, position = scores[is_own], run[is_own], matches.argmax(1)[is_own]
    matrices = np.full((len(runs), steps + 1, steps), np.nan)
    matrices[run, scores.step.to_numpy(int), position] = scores.value
    return matrices, weights_in(scores, runs.order, run, position)


def _has_own_seeds(runs: pd.DataFrame) -> bool:
    return runs.order.nunique() > 1 and not runs.seed.astype(str).duplicated().any()


def _replicates(runs: pd.DataFrame) -> pd.Series:
    """Each seed's rank within its order."""
    ranks = runs.seed.astype(str).groupby(runs.order).rank(method="dense")
    return ("#" + ranks.astype(int).astype(str)).rename("replicate")


def _design(runs: pd.DataFrame, possible: int) -> tuple[Design, pd.Series]:
    """Searched orders never count, and hand-picked ones do not count beside a random sample."""
    source = runs.order_source
    fair, drawn = source != "search", source.isin(DRAWN)
    if possible > 1 and (in_block := runs[BLOCK_COLUMN].notna()).any():
        return "balanced", in_block | drawn
    if not fair.any():
        return "search", fair
    if (source == "all").any() or runs.order[fair].nunique() == possible:
        return "all", fair
    if drawn.any():
        return "sample", drawn
    return "unstated" if (source[fair] == "").all() else "fixed", fair
