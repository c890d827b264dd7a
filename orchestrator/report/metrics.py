"""Each metric of a score table: its final score, and its course over the steps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from orchestrator.results.about import About
from orchestrator.statistics import MethodRuns, split_into_arms
from orchestrator.statistics.scores import direction_in, means_so_far, steps_in
from trainables import SEEN, Direction, Order

COLUMNS = ["metric", "arm", "step", "mean", "low", "high", "complete"]


@dataclass(frozen=True)
class Metric:
    name: str
    methods: Sequence[MethodRuns]
    direction: Direction | None
    """None if neither the table nor its name says which way is better."""
    digits: int
    """The decimals that its scores are shown with."""
    tasks: Sequence[str] = ()
    """The tasks that have it, if only some do. Only those with empty masks have false alarms."""

    @property
    def label(self) -> str:
        """Readers take higher to be better, unless they are told otherwise."""
        return self.name + (" (lower is better)" if self.direction == "minimize" else "")

    @cached_property
    def by_step(self) -> pd.DataFrame:
        """The mean over the tasks seen so far. At the last step that is the final score."""
        rows = []
        for method in self.methods:
            weights = method.weights
            if self.tasks:
                weights = weights * np.isin([*map(Order.parse, method.runs.order)], self.tasks)
            means = means_so_far(method.matrices, weights, method.seen)
            if self.tasks:
                method = replace(method, runs=method.runs.assign(final=means[:, -1]))
            complete = method.sample("final").layout.complete
            for step, estimate in enumerate(map(method.estimate, means.T), 1):
                rows.append(
                    (self.name, method.label, step, estimate.mean, *estimate.interval(), complete)
                )
        return pd.DataFrame(rows, columns=COLUMNS)

    @property
    def has_steps(self) -> bool:
        return self.by_step.dropna(subset="mean").step.nunique() > 1

    @property
    def final(self) -> pd.DataFrame:
        return self.by_step[self.by_step.step == self.by_step.step.max()].set_index("arm")


def metric_in(
    scores: pd.DataFrame, name: str, about: About, planned: pd.DataFrame | None
) -> Metric:
    direction = direction_in(scores, name)
    # Only the main metric is ranked. Of the others, only means are shown.
    assumed = direction or (None if name == about.metric else "maximize")
    trusted = [*about.trusted_seeds, *about.baselines]
    methods = split_into_arms(
        scores, name, about.split, about.settings, planned, assumed, trusted, about.design
    )
    roles = about.roles_among({method.name for method in methods})
    methods = [
        replace(method, title=about.labels.get(method.name, ""), role=roles.get(method.name, ""))
        for method in methods
    ]
    is_own = (scores.metric == name) & (scores.split == about.split)
    own = scores.loc[is_own, ["task", "value"]].dropna()
    largest = own.value.abs().max()
    is_small = 0 < largest <= (1 if direction == "maximize" else 10)
    digits = min(3 - math.ceil(math.log10(largest)), 8) if is_small else 1
    tasks = sorted(map(str, own.task.unique()))
    # A task that lacks the main metric is a gap, and must not be passed over.
    is_partial = name != about.metric and not (SEEN in tasks or steps_in(scores.order) <= {*tasks})
    return Metric(name, methods, direction, digits, tasks if is_partial else ())
