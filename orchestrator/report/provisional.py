"""A first look at a running sweep: its scores.csv or optuna.db, and its table as text.

It has no verdict: the first runs are not a fair sample.
"""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from orchestrator.report.benchmarks import Overview, as_text
from orchestrator.report.findings import find
from orchestrator.report.narrator import overview
from orchestrator.results.about import about_sweep
from orchestrator.results.folder import write_scores
from orchestrator.results.outcomes import Result, SweepInfo
from orchestrator.results.search_tables import trial_table, write_optuna_database
from orchestrator.results.tables import score_table

MIN_SECONDS = 30.0
REST = 50
"""A pause is this many times as long as the last writing took: the driver has a sweep to run."""
SECONDS_PER_RUN = 0.001
"""About what a writing takes, for the pause before the first."""
MAX_TRIALS = 10
"""The latest so many are shown."""
PROVISIONAL = "Provisional test scores: the runs that have finished may differ from the rest."


class Snapshots:
    def __init__(self, out: Path, sweep: SweepInfo, result: Callable[[], Result]) -> None:
        self._text = ""
        self._out, self._sweep, self._result = out, sweep, result
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._follow, daemon=True)

    def __enter__(self) -> Callable[[], str]:
        """Gives a function for the latest text, which any thread may call."""
        self._thread.start()
        return lambda: self._text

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
                trials = trial_table(result.search).tail(MAX_TRIALS).to_string(index=False)
                self._text = f"Provisional: the latest trials, on validation data.\n{trials}"
            return
        found = {}
        for name, scored in result.tested.items():
            if len(scores := score_table(scored)):
                about = about_sweep(self._sweep._replace(study=scored.graph.study), scored)
                about = replace(about, unfinished=True)  # A sampler gives only what has ended.
                if not name:  # Benchmarks have no one table until they end.
                    write_scores(self._out, scores, about)
                if not self._stop.is_set():
                    found[name] = find(scores[scores.metric == about.metric], about)
        if any(len(findings.by_final) for findings in found.values()):
            if "" in found:
                table = overview(found[""]).cells.to_string(index=False)
            else:
                table = as_text(Overview(found).main_table())
            disclaimers = dict.fromkeys(findings.about.disclaimer for findings in found.values())
            self._text = "\n".join(filter(None, [PROVISIONAL, table, *disclaimers]))
