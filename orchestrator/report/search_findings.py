"""What a hyper-parameter search shows: how the validation score moves with each setting."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from orchestrator.results.outcomes import SearchResult
from orchestrator.results.trials import Trial, over_orders
from orchestrator.statistics.intervals import ALPHA
from orchestrator.study.space import Range, Space
from trainables import Direction, Json

EDGE_OF_RANGE = 0.05
"""The share of a range, at either end, that counts as its edge."""
MIN_TPE_TRIALS = 6
SMALL = 0.05
"""An effect under this share of the chosen trial's final score hardly matters."""
Matters = Literal["yes", "hardly", "unclear"]
"""A large effect that is not significant is unclear, which is not to say that it is absent."""


class Effect(NamedTuple):
    """What one setting does to the objective."""

    setting: str
    values: int
    """How many of its values have a complete trial."""
    size: float
    """The gap between its best and its worst value. Under TPE, between groups of values."""
    p: float
    """Corrected for the number of settings, and NaN if there is no test."""
    edge: str
    """lowest or highest, if the chosen value is that of those tried."""
    matters: Matters


def effects(search: SearchResult) -> list[Effect]:
    """From the largest effect down."""
    assert search.chosen
    axes, found = search.space.axes, []
    small = SMALL * abs(pd.concat(search.chosen.runs.values()).final.mean())
    for path in axes:
        trials = trials_along(search, path)
        test = _across_trials if search.space.settings.mode == "tpe" else _across_seeds
        values = len({trial.values[path] for trial in trials})
        size, p = test(search, trials, path) if values > 1 else (math.nan, math.nan)
        p = np.minimum(p * len(axes), 1)
        matters: Matters = "yes" if p < ALPHA else "hardly" if size <= small else "unclear"
        found.append(Effect(path, values, size, p, _edge(search, path), matters))
    return sorted(found, key=lambda effect: -np.nan_to_num(effect.size))


def trials_along(search: SearchResult, path: str) -> list[Trial]:
    """The complete trials that differ from the centre in that setting alone. TPE has no centre."""
    assert search.chosen
    centres = {"one_at_a_time": search.space.defaults, "grid": search.chosen.values}
    centre = centres.get(search.space.settings.mode)
    return [
        trial
        for trial in search.trials
        if trial.state == "complete"
        and (centre is None or trial.values == {**centre, path: trial.values[path]})
    ]


def _across_seeds(search: SearchResult, trials: Sequence[Trial], path: str) -> tuple[float, float]:
    """An F test with seeds as blocks, since every trial has the same ones."""
    space, direction = search.space.settings, search.space.study.direction
    of_trials = [
        pd.concat(by_seed(runs, space.score, space, direction) for runs in trial.runs.values())
        .groupby(level=0)
        .mean()
        for trial in trials
    ]
    values = pd.DataFrame(of_trials).to_numpy()
    size, seeds = float(np.ptp([trial.objective for trial in trials])), values.shape[1]
    if seeds < 2:
        return size, math.nan
    residuals = values - values.mean(0) - values.mean(1, keepdims=True) + values.mean()
    freedom = (len(values) - 1) * (seeds - 1)
    between = seeds * values.mean(1).var(ddof=1)
    return size, _p(between, len(values) - 1, (residuals**2).sum() / freedom, freedom)


def _across_trials(search: SearchResult, trials: Sequence[Trial], path: str) -> tuple[float, float]:
    """An F test of a setting's low, middle and high values, or of its words.

    The other settings vary too, and count as noise.
    """
    distinct = {tuple(trial.values.values()): trial for trial in trials}.values()
    objectives = pd.Series([trial.objective for trial in distinct])
    values = pd.Series([trial.values[path] for trial in distinct], dtype=object)
    is_range = isinstance(search.space.axes[path], Range)
    groups = (
        pd.qcut(values.astype(float), 3, labels=False, duplicates="drop")
        if is_range
        else values.map(str)
    )
    means = objectives.groupby(groups).transform("mean")
    count, size = groups.nunique(), float(np.ptp(means))
    if len(objectives) < max(MIN_TPE_TRIALS, count + 2) or count < 2:
        return size, math.nan
    freedom, between = len(objectives) - count, ((means - means.mean()) ** 2).sum() / (count - 1)
    return size, _p(between, count - 1, ((objectives - means) ** 2).sum() / freedom, freedom)


def _p(between: float, freedom: int, noise: float, noise_freedom: int) -> float:
    """Mean squares below 1e-18 are rounding error."""
    return (
        1 if between < 1e-18 else float(fdtrc(freedom, noise_freedom, between / max(noise, 1e-18)))
    )


def _edge(search: SearchResult, path: str) -> str:
    assert search.chosen
    axis, chosen = search.space.axes[path], search.chosen.values[path]
    if isinstance(axis, Range):
        low, value, high = map(math.log if axis.log else float, (axis.low, chosen, axis.high))
        share = (value - low) / (high - low)
        return "lowest" if share < EDGE_OF_RANGE else "highest" if share > 1 - EDGE_OF_RANGE else ""
    tried = {trial.values[path] for trial in search.trials}
    if len(tried) < 2 or not all(map(is_number, tried)):
        return ""
    # A weight of zero turns its term off, and nothing lies beyond that.
    return "highest" if chosen == max(tried) else "lowest" if 0 != chosen == min(tried) else ""


def is_number(value: Json) -> bool:
    return type(value) in (int, float)


def importances(search: SearchResult) -> dict[str, float]:
    objectives = {trial.objective for trial in search.trials if trial.state == "complete"}
    if search.space.settings.mode != "tpe" or len(objectives) < 2:
        return {}
    from optuna.importance import PedAnovaImportanceEvaluator, get_param_importances

    # Its default, the best tenth, is one or two trials, and often puts an idle setting first.
    better_half = PedAnovaImportanceEvaluator(target_quantile=0.5)
    return get_param_importances(search.optuna, evaluator=better_half)


def by_seed(runs: pd.DataFrame, score: str, space: Space, direction: Direction | None) -> pd.Series:
    return pd.Series(
        {seed: over_orders(own, score, space, direction) for seed, own in runs.groupby("seed")}
    )
