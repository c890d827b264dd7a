"""A design: how the runs were chosen, which of them count, and which are independent.

A sweep stores its design in about.json. Only a table without one has it inferred from its columns.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import pandas as pd

from orchestrator.statistics.samples import Layout
from orchestrator.statistics.scores import BLOCK_COLUMN
from trainables import InputError, Order, count_orders

Kind = Literal["all", "sample", "balanced", "unstated", "fixed", "search"]
"""How the orders that count were chosen. With `search`, none count."""
DRAWN = ["all", "sample"]


@dataclass(frozen=True)
class Design:
    """Its methods take a row for each run, with its seed, order, order_source and order_block."""

    kind: Kind
    tasks: Sequence[str]
    """The tasks or, for orders of classes, the classes."""
    sizes: Sequence[int]
    """How many of them each step has."""
    allowed_orders: int = 0
    """Their number, if the study has restrictions."""
    looks: int = 0
    """The number of interim analyses, if a stopping rule decided how many runs there are."""
    has_shared_seed_runs: bool = False
    """Whether a balanced design has all orders, or a sample, beside it. Those are then the grid."""
    own_seeds: bool = False
    """Whether no two runs of the grid share a seed."""

    @classmethod
    def of(cls, runs: pd.DataFrame, allowed_orders: int = 0, looks: int = 0) -> "Design":
        first, source = Order.parse(runs.order.iloc[0]), runs.order_source
        possible, fair = allowed_orders or count_orders(first.sizes), runs[source != "search"]
        # Named orders can fill a sample's gaps only if they are run on its seeds.
        drawn = runs[source == "sample"]
        stands_apart = len(drawn) < len(fair) and _have_own_seeds(drawn)
        holds: dict[Kind, bool] = {
            "balanced": possible > 1 and runs[BLOCK_COLUMN].notna().any(),
            "search": fair.empty,
            "all": (source == "all").any()
            or (fair.order.nunique() == possible and not stands_apart),
            "sample": (source == "sample").any(),
            "unstated": (fair.order_source == "").all(),
            "fixed": True,
        }
        kind = next(kind for kind in holds if holds[kind])
        has_both = kind == "balanced" and bool(source.isin(DRAWN).any())
        design = cls(kind, first.members, first.sizes, allowed_orders, looks, has_both)
        return replace(design, own_seeds=_have_own_seeds(design.in_grid(runs)))

    @property
    def possible(self) -> int:
        return self.allowed_orders or count_orders(self.sizes)

    @property
    def is_random(self) -> bool:
        """Whether its orders stand for all orders, and not just for themselves."""
        return self.kind not in ("fixed", "search")

    @property
    def is_restricted(self) -> bool:
        return self.possible < count_orders(self.sizes)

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

    @property
    def _shares_seeds(self) -> bool:
        """Whether every order of the grid was meant to have every seed."""
        return self.has_shared_seed_runs or not (self.own_seeds or self.kind == "balanced")

    def counts(self, runs: pd.DataFrame) -> pd.Series:
        """Searched orders never count, and hand-picked ones do not count beside a random draw."""
        if self.kind == "balanced":
            return runs[BLOCK_COLUMN].notna() | runs.order_source.isin(DRAWN)
        return (
            runs.order_source.isin(DRAWN)
            if self.kind == "sample"
            else runs.order_source != "search"
        )

    def in_grid(self, runs: pd.DataFrame) -> pd.DataFrame:
        """The runs that give the spread over orders."""
        return runs[
            runs.order_source.isin(DRAWN) if self.has_shared_seed_runs else self.counts(runs)
        ]

    def grid(self, runs: pd.DataFrame, is_scored: pd.Series) -> pd.DataFrame:
        """The index of those runs, by order and replicate, with no gaps."""
        runs = self.with_replicates(self.in_grid(runs))
        index = runs.index.to_series().where(is_scored)
        cells = runs.assign(run=index).pivot(index="order", columns="replicate", values="run")
        # Some orders may have been drawn more often than others, which is no gap.
        table = cells.dropna(how="all").dropna(axis="columns")
        return (table if table.size and not self._shares_seeds else _largest_block(cells)).astype(
            int
        )

    def layout(self, runs: pd.DataFrame, is_scored: pd.Series) -> Layout:
        """The runs that a mean rests on."""
        planned = self.in_grid(runs)
        used = planned[is_scored[planned.index]]
        if self._shares_seeds:
            used = planned.loc[self.grid(runs, is_scored).to_numpy().ravel()]
        orders = used.order.nunique()
        lacks_orders = (planned.order_source == "all").any() and orders < self.possible
        complete = len(used) == len(planned) and not lacks_orders
        if self.kind == "balanced":
            return self._squares(runs[runs[BLOCK_COLUMN].notna()], is_scored, complete)
        used = self.with_replicates(used).assign(block=used.order)
        return Layout(used, self.possible if self.is_random else orders, complete, self.own_seeds)

    def _squares(self, runs: pd.DataFrame, is_scored: pd.Series, complete: bool) -> Layout:
        """Part of a square is not balanced, so it counts only if no square is whole."""
        if runs.seed.duplicated().any():
            raise InputError(
                f"runs of {runs.method.iloc[0]} with an {BLOCK_COLUMN} share a seed. That column "
                "is for runs with a seed each, so remove it."
            )
        size, is_scored, numbers = self.block_size, is_scored[runs.index], runs[BLOCK_COLUMN]
        parts = _parts(runs, size)
        is_whole = is_scored.groupby(parts).transform("sum") == size
        # The last square may be short although nothing is missing: a budget ends where it will.
        complete &= bool(is_scored.all() and (is_whole | (numbers == numbers.max())).all())
        # The repeats of a square have its number and its orders.
        orders = parts.map(runs.order.groupby(parts).agg(frozenset))
        runs = runs.assign(
            replicate=runs.seed.astype(str), block=runs.groupby([numbers, orders]).ngroup()
        )
        if not is_whole.any():
            return Layout(runs[is_scored], self.possible, complete, own_seeds=True)
        squares = runs.block[is_whole].nunique() if size > 1 else 0
        return Layout(runs[is_whole], self.possible, complete, True, squares)

    def with_replicates(self, runs: pd.DataFrame) -> pd.DataFrame:
        """A replicate is a seed or, where each run has its own, its rank within its order."""
        seeds = runs.seed.astype(str)
        if not self.own_seeds:
            return runs.assign(replicate=seeds)
        ranks = seeds.groupby(runs.order).rank(method="dense")
        return runs.assign(replicate="#" + ranks.astype(int).astype(str))


def _have_own_seeds(runs: pd.DataFrame) -> bool:
    return runs.order.nunique() > 1 and runs.seed.astype(str).is_unique


def _largest_block(cells: pd.DataFrame) -> pd.DataFrame:
    """The seeds that have every order, if there are two; or else the most runs that leave no gap.

    A mean over whatever is there would mistake a lucky seed for an effect of its orders. And one
    failed stage takes with it all the orders that begin alike, which is no fair sample.
    """
    whole = cells.dropna(axis="columns")
    if whole.shape[1] >= min(2, cells.shape[1]):
        return whole
    fullest = cells.count().sort_values(ascending=False, kind="stable").index
    blocks = [
        cells.loc[:, cells.columns.isin(fullest[:kept])].dropna()
        for kept in range(len(fullest), 0, -1)
    ]
    return max([cells.iloc[:0, :0], *blocks], key=lambda block: block.size)


def _parts(runs: pd.DataFrame, size: int) -> pd.Series:
    """A number for each pass through a block. Repeats and joined tables give blocks one number.

    Runs are taken in the order of their seeds. A new pass begins when one is full, or when a task
    would stand twice in a position.
    """
    repeat = runs.groupby([BLOCK_COLUMN, "order"]).cumcount()  # It stands in for a seed of text.
    seeds = pd.to_numeric(runs.seed, errors="coerce").fillna(repeat)
    in_turn = runs.assign(seed=seeds).sort_values([BLOCK_COLUMN, "seed"], kind="stable")
    parts, part, last_block, rows = {}, 0, None, list[set[tuple[int, str]]]()
    for run, block, order in in_turn[[BLOCK_COLUMN, "order"]].itertuples():
        row = set(enumerate(Order.parse(order)))
        if block != last_block or len(rows) == size or any(row & earlier for earlier in rows):
            part, last_block, rows = part + 1, block, []
        rows.append(row)
        parts[run] = part
    return pd.Series(parts, runs.index, int)
