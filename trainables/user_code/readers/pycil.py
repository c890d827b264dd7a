"""The log of PyCIL, and of PILOT and RevisitingCIL, which descend from it. Runs are appended."""

import re
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import numpy as np

from trainables.data.files import read_text
from trainables.settings import InputError, Json

MESSAGE = re.compile(r"\[(trainer|data_manager)\.py\] => (?:(\w+): )?(.*)")
SCORE = re.compile(r"'([\w-]+)': (?:\w+\.\w+\()?([\w.]+)")
METRICS = {"CNN": "accuracy", "NME": "accuracy_nme"}
NO_SETTING = {"config", "prefix", "device", "seed", "shuffle", "model_name", "dataset"}
MAX_IMBALANCE = 0.05
"""How far a mean by classes may be from the logged total, for classes to count as equally large."""

Row = dict[str, float]
"""The scores after one step: `total`, `old`, `new`, and blocks of classes such as `00-09`."""


@dataclass
class _Record:
    arguments: dict[str, str] = field(default_factory=dict)
    order: list[str] = field(default_factory=list)
    rows: dict[str, list[Row]] = field(default_factory=dict)

    @property
    def ends(self) -> list[int]:
        """How many classes have been learned after each step."""
        first, increment = int(self.arguments["init_cls"]), int(self.arguments["increment"])
        return [*range(first, len(self.order), increment or 1), len(self.order)]


def read_pycil(path: Path) -> list[Json]:
    records = [_Record()]
    for file, key, text in MESSAGE.findall(read_text(path)):
        if key in METRICS:
            row = {name: float(value) for name, value in SCORE.findall(text)}
            records[-1].rows.setdefault(METRICS[key], []).append(row)
        elif file == "data_manager" and not key and text.startswith("["):
            records[-1].order = re.findall(r"\b\d+\b", text)
        elif file == "trainer" and key:
            if key in records[-1].arguments:
                records.append(_Record())
            records[-1].arguments[key] = text.strip()
    *earlier, last = records
    if not (last.order and last.rows):
        raise InputError("its last run has no scores. Expected lines such as CNN: {'total': 90.1}.")
    # A run that was broken off and followed by another has been given up.
    whole = [one for one in earlier if one.rows and len(one.rows["accuracy"]) == len(one.ends)]
    return [*map(_run, [*whole, last])]


def _run(record: _Record) -> Json:
    arguments, ends = record.arguments, record.ends
    if (done := len(record.rows["accuracy"])) != len(ends):
        raise InputError(f"its last run has scores for {done} steps. Expected {len(ends)}.")
    return {
        "method": arguments.get("model_name"),
        "dataset": arguments.get("dataset"),
        "seed": arguments.get("seed"),
        "settings": {name: arguments[name] for name in arguments if name not in NO_SETTING},
        "order": record.order,
        "sizes": np.diff([0, *ends]).tolist(),
        "seen": {metric: [row["total"] for row in rows] for metric, rows in record.rows.items()},
        **{metric: _matrix(rows, ends) for metric, rows in record.rows.items()},
    }


def _matrix(rows: list[Row], ends: list[int]) -> list[list[float | None]]:
    """PyCIL scores blocks of ten classes, whatever its steps are, and does not count their items.

    So a step's score is known when it is new, or is one block, or is several of balanced classes.
    """
    steps, blocks = [*pairwise([0, *ends])], [*map(_blocks, rows, ends)]
    totals = [_mean(own, 0, end) for own, end in zip(blocks, ends, strict=False)]
    is_balanced = all(
        total is None or abs(total - row["total"]) <= MAX_IMBALANCE
        for total, row in zip(totals, rows, strict=False)
    )
    matrix = []
    for learned, (row, own) in enumerate(zip(rows, blocks, strict=False)):
        if learned == 1:
            own[steps[0]] = row["old"]
        earlier = [own.get(step, _mean(own, *step) if is_balanced else None) for step in steps]
        matrix.append([*earlier[:learned], row["new"]])
    return matrix


def _blocks(row: Row, learned: int) -> dict[tuple[int, int], float]:
    """By their first class, and the class after their last."""
    named = [(*map(int, name.split("-")), value) for name, value in row.items() if "-" in name]
    return {(int(first), min(int(last) + 1, learned)): value for first, last, value in named}


def _mean(blocks: dict[tuple[int, int], float], start: int, end: int) -> float | None:
    """By classes, of the blocks that make up just these classes, if any do."""
    within = {span: value for span, value in blocks.items() if start <= span[0] < span[1] <= end}
    sizes = [last - first for first, last in within]
    if sum(sizes) != end - start:
        return None
    return float(np.average([*within.values()], weights=sizes))
