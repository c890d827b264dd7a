"""Keeping a running sweep's scores.csv, or a search's optuna.db, up to date for a first look."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from orchestrator.results.about import about_sweep
from orchestrator.results.folder import write_scores
from orchestrator.results.outcomes import Result, SweepInfo
from orchestrator.results.search_tables import write_optuna_database
from orchestrator.results.tables import score_table

MIN_SECONDS = 30.0
REST = 50
"""A pause is this many times as long as the last writing took: the driver has a sweep to run."""
SECONDS_PER_RUN = 0.001
"""About what a writing takes, for the pause before the first."""


class Snapshots:
    def __init__(self, out: Path, sweep: SweepInfo, result: Callable[[], Result]) -> None:
        self._out, self._sweep, self._result = out, sweep, result
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._follow, daemon=True)

    def __enter__(self) -> None:
        self._thread.start()

    def __exit__(self, error: object, *details: object) -> None:
        self._stop.set()
        self._thread.join()
        if error is KeyboardInterrupt:
            with suppress(OSError):
                self._write()

    def _follow(self) -> None:
        took = SECONDS_PER_RUN * self._sweep.costs.runs
        while not self._stop.wait(max(MIN_SECONDS, REST * took)):
            began = time.monotonic()
            with suppress(OSError):  # The sweep's end writes it again, and reports.
                self._write()
            took = time.monotonic() - began

    def _write(self) -> None:
        result = self._result()
        if result.search:
            if result.search.trials:  # An empty database would claim the folder for nothing.
                write_optuna_database(self._out, result.search)
            return
        scores = score_table(result.scored)
        if len(scores):
            about = about_sweep(self._sweep, result.scored)
            about = replace(about, unfinished=not result.scored.is_all_complete())
            write_scores(self._out, scores, about)
