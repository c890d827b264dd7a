"""The trials of a hyper-parameter search, and how good each is on validation data."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Literal

import pandas as pd

from orchestrator.planning.graph import ScoredGraph
from orchestrator.results.tables import design_of, run_table, score_table
from orchestrator.statistics.scores import BLOCK_COLUMN, better_sign
from orchestrator.study.search_space import Values
from orchestrator.study.space import Space
from trainables import Direction, Json


@dataclass(frozen=True)
class Trial:
    number: int
    values: Values
    state: Literal["running", "complete", "pruned", "failed"] = "running"
    objective: float = math.nan
    """Over the orders that it ran: for a pruned trial, only the first few."""
    scores: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    """The validation score table of each variant."""
    runs: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    """The scores of each run, for each variant."""
    scored: Mapping[str, ScoredGraph] = field(default_factory=dict)
    size: int = 0
    """In a tuning, how many runs it got."""

    def __str__(self) -> str:
        return " ".join(f"{path}={shown_value(value)}" for path, value in self.values.items())


def shown_value(value: Json) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def judge(trial: Trial, variants: Mapping[str, ScoredGraph], space: Space) -> Trial:
    """A trial that lacks any score has failed: a mean over what is left could flatter it."""
    study = next(iter(variants.values())).graph.study
    scores = {variant: score_table(scored) for variant, scored in variants.items()}
    runs = {
        variant: judged_runs(run_table(scored, scores[variant], split="val"), scored, space)
        for variant, scored in variants.items()
    }
    trial = replace(trial, scores=scores, runs=runs, scored=variants)
    has_gaps = any(table[space.score].isna().any() for table in runs.values())
    if has_gaps or not all(scored.is_all_complete() for scored in variants.values()):
        return replace(trial, state="failed", objective=math.nan)
    objectives = [
        over_orders(table, space.score, space, study.direction) for table in runs.values()
    ]
    return replace(trial, objective=fmean(objectives))


def judged_runs(runs: pd.DataFrame, scored: ScoredGraph, space: Space) -> pd.DataFrame:
    """Those that the objective rests on. Each `replicate` gives one independent value of it."""
    design = design_of(scored)
    if space.over == "mean":  # As in the report
        runs = runs.assign(replicate=runs.seed)
        if design.kind != "balanced":
            return runs[design.counts(runs)]
        # A tuning runs only its squares, and its table may not number them.
        return runs.dropna(subset=runs.columns.intersection([BLOCK_COLUMN]))
    runs = design.with_replicates(runs)
    has_every_order = runs.groupby("replicate").order.transform("nunique") == runs.order.nunique()
    return runs.assign(replicate=runs.replicate.where(has_every_order))


def over_orders(
    runs: pd.DataFrame, score: str, space: Space, direction: Direction | None = "maximize"
) -> float:
    """The mean over orders, or the worst, of each order's mean over seeds."""
    if space.over == "mean" and BLOCK_COLUMN in runs and runs[BLOCK_COLUMN].notna().any():
        return runs[score].mean()  # An order that two squares drew counts twice.
    orders = runs.groupby("order")[score].mean()
    if space.over == "mean":
        return orders.mean()
    if not direction:  # No order is known to be the worst.
        return math.nan
    return orders.min() if better_sign(score, direction) > 0 else orders.max()
