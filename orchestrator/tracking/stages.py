"""What a run's stages left beside their scores: training curves, and what they printed."""

import os
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import IO

from orchestrator.planning.nodes import Node, Run
from orchestrator.store import Store
from orchestrator.store.contents import LOGS
from orchestrator.tracking.names import curve_names

CURVE = "curve/"
"""Begins a curve's name, as in `curve/isic/loss`."""
OUTPUT = "output.log"
MAX_LOG_BYTES = 10**6
"""Of a longer log MLflow gets the end, since every run that shares the stage holds a copy."""


class StageReader:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._record = lru_cache(maxsize=1024)(store.record)

    def curves(self, run: Run) -> Iterator[tuple[str, float, int]]:
        states = dict(run.steps[1:])
        tasks = curve_names(str(run.order)).values() if len(states) == len(run.order) else ["run"]
        for task, state in zip(tasks, states, strict=True):
            trained = state.memory if state.memory and state.memory.kind == "fit" else state
            for name, points in (self._record(trained.key) or {}).get("curves", {}).items():
                for step, value in points:
                    yield f"{CURVE}{task}/{name}", value, step

    def output(self, run: Run) -> str:
        """The logs of its stages in turn, each under a heading."""
        parts = []
        for node in _in_turn(run):
            logs = {str(node): node.log_name, f"the scores of {node}": node.score_log_name}
            for title, name in logs.items():
                if text := self._store.files.read_with(f"{LOGS}/{name}", _end_of):
                    parts.append(f"===== {title}\n{text}")
        return "\n".join(parts)


def _in_turn(run: Run) -> Sequence[Node]:
    nodes = {run.steps[0][0], *run.nodes()}
    return sorted(nodes, key=lambda node: (len(node.prefix), node.kind != "fit", node.key))


def _end_of(log: IO[bytes]) -> str:
    skipped = max(0, log.seek(0, os.SEEK_END) - MAX_LOG_BYTES)
    log.seek(skipped)
    cut = f"(The first {skipped:,} bytes are in the results' {LOGS} folder.)\n" if skipped else ""
    return cut + log.read().decode(errors="replace")
