"""A design: how the runs were chosen, which of them count, and which are independent.

A sweep stores its design in about.json. Only a table without one has it inferred from its columns.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import pandas as pd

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
        holds: dict[Kind, bool] = {
            "balanced": possible > 1 and runs[BLOCK_COLUMN].notna().any(),
            "search": fair.empty,
            "all": (source == "all").any() or fair.order.nunique() == possible,
            "sample": (source == "sample").any(),
            "unstated": (fair.order_source == "").all(),
            "fixed": True,
        }
        kind = next(kind for kind in holds if holds[kind])
        has_both = kind == "balanced" and bool(source.isin(DRAWN).any())
        design = cls(kind, first.members, first.sizes, allowed_orders, looks, has_both)
        grid = design.in_grid(runs)
        return replace(
            design, own_seeds=grid.order.nunique() > 1 and grid.seed.astype(str).is_unique
        )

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

    def grid_layout(self, runs: pd.DataFrame) -> pd.DataFrame:
        """The numbers of those runs by order and seed, with gaps."""
        runs = self.in_grid(runs).reset_index(names="run")
        seeds = _replicates(runs) if self.own_seeds else runs.seed.astype(str)
        return runs.assign(replicate=seeds).pivot(index="order", columns="replicate", values="run")

    def independent_layout(self, runs: pd.DataFrame) -> pd.DataFrame | None:
        """The numbers of any runs with a seed each, by block, replicate and order."""
        if self.kind == "balanced":
            runs = runs[runs[BLOCK_COLUMN].notna()].reset_index(names="run")
            if runs.seed.duplicated().any():
                raise InputError(
                    f"runs of {runs.method[0]} with an {BLOCK_COLUMN} share a seed. That column is "
                    "for runs with a seed each, so remove it."
                )
            levels = [_separate_blocks(runs, self.block_size), runs.seed.astype(str), runs.order]
        elif self.own_seeds:
            runs = self.in_grid(runs).reset_index(names="run")
            levels = [runs.order.rename(BLOCK_COLUMN), _replicates(runs), runs.order]
        else:
            return None
        return runs[["run"]].set_index(pd.MultiIndex.from_arrays(levels)).sort_index()


def _replicates(runs: pd.DataFrame) -> pd.Series:
    """Each seed's rank within its order."""
    ranks = runs.seed.astype(str).groupby(runs.order).rank(method="dense")
    return ("#" + ranks.astype(int).astype(str)).rename("replicate")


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
            row = set(enumerate(Order.parse(order)))
            if len(rows) == size or any(row & earlier for earlier in rows):
                part, rows = part + 1, []
            rows.append(row)
            parts[run] = part
    return runs.groupby([numbers, parts]).ngroup().rename(BLOCK_COLUMN)
