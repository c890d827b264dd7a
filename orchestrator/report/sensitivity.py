"""What a hyper-parameter search shows: how the validation scores move with each setting.

Every trial is paired with one, the centre. They share seeds, orders and validation items, so their
difference is known far more closely than either score.
"""

import math
from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from orchestrator.planning.graph import ScoredGraph
from orchestrator.results.items import validation_items
from orchestrator.results.outcomes import Search
from orchestrator.results.tables import run_table, score_table
from orchestrator.results.trials import Trial, judged_runs, over_orders
from orchestrator.statistics.bootstrap import bootstrap_items
from orchestrator.statistics.intervals import (
    ALPHA,
    Estimate,
    VarianceComponent,
    error_of_mean,
    f_test,
)
from orchestrator.statistics.scores import direction_in, metric_bounds, score_bounds
from orchestrator.store import Store
from orchestrator.study.space import Range

EDGE_OF_RANGE = 0.05
"""The share of a range, at either end, that counts as its edge."""
MIN_TPE_TRIALS = 6
SMALL = 0.05
"""An effect under this share of the chosen trial's final score hardly matters."""
NUMBERS = ["mean", "low", "high", "difference", "margin"]
SUMMARY = ["line", "metric", "score", "mean", "low", "high", "seeds", "difference", "margin"]
CURVE_COLUMNS = [
    *("setting", "value", "default", "line", "score", "mean", "low", "high", "seeds", "point"),
    *("over", "metric", "difference", "margin"),
]


class Score(NamedTuple):
    """One validation score of one method's runs."""

    mean: float
    by_seed: pd.Series
    items: pd.DataFrame | None = None


Scores = dict[tuple[str, str, str], Score]
"""By variant, metric and score."""


class Sensitivity:
    """In `curves` and `references`, `low` and `high` are the extremes of the seeds' own values.

    `difference` is from the centre, and `margin` is half the width of its paired 95% interval.
    """

    def __init__(self, search: Search, store: Store, has_idle_seeds: bool) -> None:
        assert search.chosen
        self.search, self.space, self.chosen = search, search.space, search.chosen
        self.settings, self._store = search.space.settings, store
        self._has_idle_seeds = has_idle_seeds
        """Seeds that change next to nothing are no samples, and give no band and no test."""
        self.complete = [trial for trial in search.trials if trial.state == "complete"]
        is_first = self.settings.mode == "one_at_a_time" and search.trials[0].state == "complete"
        self.centre = search.trials[0] if is_first else self.chosen
        """The trial that every curve passes through, or under TPE the chosen one."""
        fixed = {"one_at_a_time": self.space.defaults, "grid": self.chosen.values}
        others = fixed.get(self.settings.mode)
        self._along: dict[str, list[Trial]] = {
            path: [
                trial
                for trial in self.complete
                if not others or trial.values == {**others, path: trial.values[path]}
            ]
            for path in self.space.axes
        }
        drawn = [self.centre, *(trial for trials in self._along.values() for trial in trials)]
        self._scores = {
            number: self._scores_of(trial.scored, self.space.method)
            for number, trial in {trial.number: trial for trial in drawn}.items()
        }

    @cached_property
    def curves(self) -> pd.DataFrame:
        rows = [
            {"setting": path, "value": trial.values[path], "point": trial.number, **row}
            | {"default": trial.values[path] == default, "over": self.settings.over}
            for path, default in self.space.defaults.items()
            for trial in self._along[path]
            for row in self._against_centre(self._scores[trial.number])
        ]
        return _table(rows, CURVE_COLUMNS)

    @cached_property
    def references(self) -> pd.DataFrame:
        """The study's other methods, as they ran beside the chosen trial."""
        rows = [
            {"method": method, **row}
            for variant, scored in self.search.beside.items()
            for method in scored.graph.study.methods
            if method != self.space.method
            for row in self._against_centre(self._scores_of({variant: scored}, method))
        ]
        return _table(rows, ["method", *SUMMARY])

    @cached_property
    def effects(self) -> pd.DataFrame:
        """What each setting does to the objective, from the largest effect down.

        A large effect that is not significant is unclear, which is not to say that it is absent.
        """
        small, rows = SMALL * abs(pd.concat(self.chosen.runs.values()).final.mean()), []
        for path, trials in self._along.items():
            values = len({trial.values[path] for trial in trials})
            size, p = self._effect(path) if values > 1 else (math.nan, math.nan)
            p = np.minimum(p * len(self._along), 1)
            matters = "yes" if p < ALPHA else "hardly" if size <= small else "unclear"
            rows.append((path, values, size, p, self._edge(path), matters))
        table = pd.DataFrame(rows, columns=["setting", "values", "size", "p", "edge", "matters"])
        return table.sort_values("size", ascending=False, kind="stable")

    @cached_property
    def importances(self) -> pd.Series:
        from optuna.importance import PedAnovaImportanceEvaluator, get_param_importances

        shares = {}
        if self.settings.mode == "tpe" and len({trial.objective for trial in self.complete}) > 1:
            assert self.search.optuna
            # Its default, the best tenth, is a trial or two, and often puts an idle setting first.
            better_half = PedAnovaImportanceEvaluator(target_quantile=0.5)
            shares = get_param_importances(self.search.optuna, evaluator=better_half)
        return pd.Series(shares, name="importance").rename_axis("setting")

    def bounds(self, metric: str, score: str) -> tuple[float, float]:
        """The values that the score can take."""
        scores = pd.concat(table for trial in self.complete for table in trial.scores.values())
        of_metric = metric_bounds(
            scores.value[scores.metric == metric], direction_in(scores, metric) or "minimize"
        )
        return score_bounds(score, of_metric, len(self.space.study.tasks))

    def _scores_of(self, variants: Mapping[str, ScoredGraph], method: str) -> Scores:
        """Those that all the method's runs have."""
        found, settings = {}, self.settings
        for variant, scored in variants.items():
            runs = [run for run in scored.graph.runs if run.method == method]
            scores, main = score_table(scored, runs), scored.graph.study.problem.metric
            by_item = settings.paired_over == "items"
            items = validation_items(scored, runs, self._store) if by_item else {}
            for metric in dict.fromkeys([main, *settings.metrics]):
                table = judged_runs(
                    run_table(scored, scores, runs, "val", metric), scored, settings
                )
                mean = partial(over_orders, space=settings, direction=direction_in(scores, metric))
                names = ["final", "forgetting", settings.score] if metric == main else ["final"]
                for score in table[names].dropna(axis="columns"):
                    means = {name: mean(rows, score) for name, rows in table.groupby("replicate")}
                    by_seed = pd.Series(means, dtype=float)
                    own = items.get(metric) if score == "final" else None
                    found[variant, metric, score] = Score(mean(table, score), by_seed, own)
        return found

    def _against_centre(self, scores: Scores) -> Iterator[dict]:
        for name, own in scores.items():
            unknown = Score(math.nan, own.by_seed * math.nan)
            centre, margin = self._scores[self.centre.number].get(name, unknown), math.nan
            if self.settings.paired_over == "seeds" and not self._has_idle_seeds:
                differences = (own.by_seed - centre.by_seed).to_numpy(float)
                margin = float(Estimate(0, [error_of_mean(differences)]).margin())
                margin = 0 if own is centre and len(differences) > 1 else margin
            elif own.items is not None and centre.items is not None:
                both = pd.concat([own.items.assign(method="own"), centre.items.assign(method="-")])
                margin = bootstrap_items(both, split="val").margin.iloc[-1]
            seeds = own.by_seed.min(), own.by_seed.max(), len(own.by_seed)
            row = *name, own.mean, *seeds, own.mean - centre.mean, margin
            yield dict(zip(SUMMARY, row, strict=True))

    def _effect(self, path: str) -> tuple[float, float]:
        """The gap between a setting's best and worst value, and the p-value of an F test."""
        trials = [*{tuple(trial.values.values()): trial for trial in self._along[path]}.values()]
        objectives = pd.Series([trial.objective for trial in trials])
        if self.settings.mode != "tpe":  # Every trial has the same seeds, which are the blocks.
            judged = self.space.study.problem.metric, self.settings.score
            by_seed = pd.DataFrame(
                pd.DataFrame(
                    score.by_seed
                    for name, score in self._scores[trial.number].items()
                    if name[1:] == judged
                ).mean()
                for trial in trials
            )
            p = math.nan if self._has_idle_seeds else _f_test(by_seed, by_seed.index.to_series())
            return np.ptp(objectives), p
        # The other settings vary too, and count as noise. A range is cut into thirds.
        groups = pd.Series([trial.values[path] for trial in trials], dtype=object)
        if isinstance(self.space.axes[path], Range):
            groups = pd.qcut(groups.astype(float), 3, labels=False, duplicates="drop")
        groups = groups.map(str)
        has_enough = len(trials) >= max(MIN_TPE_TRIALS, groups.nunique() + 2)
        p = _f_test(objectives.to_frame(), groups) if has_enough else math.nan
        return np.ptp(objectives.groupby(groups).mean()), p

    def _edge(self, path: str) -> str:
        """lowest or highest, if the chosen value is that of the space."""
        axis, chosen = self.space.axes[path], self.chosen.values[path]
        if isinstance(axis, Range):
            low, value, high = map(math.log if axis.log else float, (axis.low, chosen, axis.high))
            share = (value - low) / (high - low)
            is_inside = EDGE_OF_RANGE <= share <= 1 - EDGE_OF_RANGE
            return "" if is_inside else "lowest" if share < 0.5 else "highest"
        return self.search.edges.get(path, "")


def _f_test(values: pd.DataFrame, groups: pd.Series) -> float:
    """Whether groups of rows differ, with each column as a block."""
    centred, between = values - values.mean(), groups.nunique() - 1
    freedom = values.size - values.shape[1] - between
    if between < 1 or freedom < 1:
        return math.nan
    means = centred.mean(axis=1).groupby(groups).transform("mean")
    effect = values.shape[1] * (means**2).sum() / between
    noise = (centred.sub(means, axis=0) ** 2).to_numpy().sum() / freedom
    return f_test(VarianceComponent(effect, between), VarianceComponent(noise, freedom))


def _table(rows: list[dict], columns: list[str]) -> pd.DataFrame:
    # As objects, the values of a setting that is an integer stay integers beside the others.
    return pd.DataFrame(rows, columns=columns, dtype=object).astype(dict.fromkeys(NUMBERS, float))
