"""Keeping scores.csv up to date while a sweep runs, so that it can be reported on."""

import threading
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from orchestrator.ordering.course import Course
from orchestrator.report.about import About, write_about
from orchestrator.results.folder import replacing
from orchestrator.results.tables import score_table

LEAST_SECONDS = 30.0
REST = 50
"""A pause is this many times as long as the last writing took: the driver has a sweep to run."""
SECONDS_A_RUN = 0.001
"""About what a writing takes, for the pause before the first."""


class Snapshots:
    def __init__(self, out: Path, course: Course, about: About) -> None:
        self.path, self.course, self.about = out / "scores.csv", course, about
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
        took = SECONDS_A_RUN * len(self.course.first.graph.runs)
        while not self._stop.wait(max(LEAST_SECONDS, REST * took)):
            began = time.monotonic()
            with suppress(OSError):  # The sweep's end writes it again, and reports.
                self._write()
            took = time.monotonic() - began

    def _write(self) -> None:
        runs = (plan := self.course.so_far()).graph.runs
        # Asked first: scores go on arriving while the table is made.
        about = replace(self.about, planned_runs=len(runs))
        about = replace(about, unfinished=not all(map(plan.is_complete, runs)))
        if len(scores := score_table(plan, runs)):
            with replacing(self.path) as file:
                scores.to_csv(file, index=False)
            write_about(self.path, about)
