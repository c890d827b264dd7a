"""A hyper-parameter space: which settings to vary, and how to judge a trial."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from orchestrator.study.fields import build, keys, listed
from trainables import AS_TEXT, InputError, Json, Settings, setting

MAX_TRIALS = 1000


@dataclass(frozen=True, kw_only=True)
class Range(Settings):
    low: float
    high: float
    log: bool = False

    def __post_init__(self) -> None:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise InputError("a range needs low < high, and with log, 0 < low")


@dataclass(frozen=True, kw_only=True)
class Space(Settings):
    description: str = setting("", "One line about the space.")
    mode: Literal["one_at_a_time", "grid", "tpe"] = setting(
        "one_at_a_time", "How trials are chosen."
    )
    settings: dict[str, Any] = setting(
        dict,
        "For each setting, a list of values or, for tpe, {low: .., high: .., log: ..}.",
        **AS_TEXT,
    )
    method: str | None = setting(None, "The method that is judged, if the study has several.")
    score: Literal["final", "forgetting", "peak_forgetting", "forgetting_rate"] = setting(
        "final", "The validation score that a trial is judged by."
    )
    over: Literal["mean", "worst"] = setting(
        "mean", "Its mean over the orders, or the worst order's."
    )
    metrics: list[str] = setting(list, "Further metrics to draw in the sensitivity figure.")
    paired_over: Literal["seeds", "items"] = setting(
        "seeds", "What the figure's intervals allow for: other seeds, or other validation items."
    )
    lines: dict[str, dict[str, Any] | None] = setting(
        dict,
        "Variants of the study by name, such as one for each data set. A trial runs them all. "
        "Null takes one out.",
        **AS_TEXT,
    )
    points: int = setting(20, "tpe: the budget, in trials.", ge=1, le=MAX_TRIALS)
    parallel: int = setting(2, "tpe: trials proposed at a time.", ge=1)
    prune_after: int | None = setting(
        2,
        "tpe: drop a trial that is below the median after this many orders; null for never.",
        ge=1,
    )
    seed: int = setting(0, "tpe: seed of the proposals.", ge=0, lt=2**32)

    def __post_init__(self) -> None:
        if self.paired_over == "items" and self.over == "worst":
            raise InputError("space.paired_over=items is for a mean over orders: space.over=mean")

    def variants(self) -> dict[str, dict[str, Json]]:
        return {name: changes for name, changes in self.lines.items() if changes is not None}

    def axes(self) -> dict[str, list[Json] | Range]:
        """What each setting may be, by its dotted path. Null takes a setting out."""
        axes = {
            path: _axis(path, values)
            for path, values in self.settings.items()
            if values not in (None, [])
        }
        if not axes:
            raise InputError("the space has no settings to vary")
        for path, axis in axes.items():
            if isinstance(axis, Range) and self.mode != "tpe":
                raise InputError(
                    f"{path} needs a list of values: only space.mode=tpe takes a range"
                )
        return axes


@dataclass(frozen=True, kw_only=True)
class Tune(Settings):
    settings: dict[str, Any] = setting(
        dict,
        "Values or a range, for SETTING of every method that has it or for METHOD.SETTING.",
        **AS_TEXT,
    )
    trials: int = setting(12, "For each method on each benchmark.", ge=2, le=MAX_TRIALS)
    runs: int = setting(12, "Runs with a seed each, which judge the best trials.", ge=2, le=1000)
    on: str | None = setting(
        None, "A benchmark to tune on, for all the others. It is not reported."
    )


def by_path(settings: dict[str, Json], prefix: str = "") -> Iterator[tuple[str, Json]]:
    """`space.settings` by dotted path, so that `train.lr` and `train: {lr: ...}` are one key."""
    for key, value in settings.items():
        if isinstance(value, dict) and not value.keys() & keys(Range):
            yield from by_path(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _axis(path: str, value: Json) -> list[Json] | Range:
    if isinstance(value, dict):
        return build(Range, value, f"space.settings.{path}.")
    return value if isinstance(value, list) else listed(value)
