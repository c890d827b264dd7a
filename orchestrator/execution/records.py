"""What the store keeps of how a stage went: its time, its machine, its log and its curves."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from typing import Any

from orchestrator.execution.checkpoints import clocks
from orchestrator.execution.runtimes import runtime_of
from trainables import Json, Stage

MAX_POINTS, MAX_CURVES = 200, 20
"""A longer curve is thinned evenly. Every plan reads every record, so they must stay small."""
STEP_NAMES = ("step", "global_step", "iteration", "epoch")


def record_of(stage: Stage, began: Mapping[str, float]) -> dict[str, Json]:
    record: dict[str, Json] = {name: now - began[name] for name, now in clocks().items()}
    record["machine"] = runtime_of(stage.problem).machine(stage.device)
    record["log"] = {str(name): _loggable(value) for name, value in stage.log.items()}
    if curves := curves_in([*map(_loggable, stage.outputs.curves), *_rows_in(record["log"])]):
        record["curves"] = curves
    return record


def curves_in(rows: Iterable[Mapping[str, Json]]) -> dict[str, list[tuple[int, float]]]:
    """The steps and values of each name that has numbers."""
    found: dict[str, list[dict[str, float]]] = {}
    for row in rows:
        numbers = dict(_numbers_in(row))
        for name in numbers:
            if name not in STEP_NAMES:
                found.setdefault(name, []).append(numbers)
    curves = {}
    for name, points in list(found.items())[:MAX_CURVES]:
        whole = [*zip(_steps(points), (point[name] for point in points), strict=True)]
        stride = math.ceil(len(whole) / MAX_POINTS)
        curves[name] = whole[::-stride][::-1]  # The last point stays.
    return curves


def _steps(points: list[dict[str, float]]) -> list[int]:
    """The program's own count, if it is whole and rises, and otherwise ours from 1."""
    for name in STEP_NAMES:
        steps = [point.get(name, math.nan) for point in points]
        is_whole = all(step.is_integer() and 0 <= step < 2**31 for step in steps)
        if is_whole and all(one < other for one, other in pairwise(steps)):
            return [*map(int, steps)]
    return [*range(1, len(points) + 1)]


def _numbers_in(row: Mapping[str, Json]) -> Iterator[tuple[str, float]]:
    """Hugging Face's `Trainer` prints its numbers as text."""
    for name, value in row.items():
        with suppress(TypeError, ValueError, OverflowError):
            if not isinstance(value, bool) and math.isfinite(float(value)):
                yield name, float(value)


def _rows_in(log: Mapping[str, Json]) -> Iterator[Mapping[str, Json]]:
    """A list in a log is a curve: of numbers, or of dicts of them."""
    for name, values in log.items():
        for value in values if isinstance(values, list) else ():
            if not isinstance(value, str):  # Such as the names of classes
                yield value if isinstance(value, dict) else {name: value}


def _loggable(value: Any) -> Json:
    """A user's log holds tensors and NumPy's numbers. None of it is worth a failed stage."""
    return json.loads(
        json.dumps(
            value,
            skipkeys=True,
            default=lambda odd: odd.tolist() if hasattr(odd, "tolist") else str(odd),
        )
    )
