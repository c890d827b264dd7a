"""Logging has a thread of its own, so it cannot slow the scheduling or fail a sweep."""

import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from orchestrator.tracking.client import tracking_uri, without_password
from orchestrator.tracking.runs import Family, is_finished
from orchestrator.tracking.views import SearchView, SweepView

SYNC_SECONDS = 15


class Tracker:
    def __init__(self, view: SweepView | SearchView) -> None:
        self.view, self.study = view, view.study
        self.experiment = self.study.settings.mlflow.experiment or self.study.name
        self.uri = tracking_uri()
        self._family: Family | None = None
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._follow, daemon=True)

    def start(self) -> None:
        """Log each run soon after it is complete."""
        if self.study.settings.mlflow.enabled:
            self._thread.start()

    def finish(self, files: Sequence[Path]) -> str:
        """Log all that is left, and say where to look or what went wrong."""
        if not self.study.settings.mlflow.enabled:
            return self.where()
        self._stop.set()
        if self._thread.is_alive():
            self._thread.join()
        shown = without_password(self.uri, self.uri)
        try:
            self._sync(at_the_end=True).close(self.view.summary(), files, self.view.is_complete())
        except Exception as error:
            cause = str(error).strip().partition("\n")[0][:300].replace(self.uri, shown)
            remedy = "No result is lost. The same command fills it in."
            return f"MLflow   not up to date ({shown}): {cause}\n         {remedy}"
        return self.where()

    def has_it_all(self) -> bool:
        """Whether an earlier command has logged the whole sweep."""
        with suppress(Exception):  # `finish` meets it too, and reports.
            enabled = self.study.settings.mlflow.enabled
            return not enabled or is_finished(self.view.id, self.uri, self.experiment)
        return False

    def where(self) -> str:
        if not self.study.settings.mlflow.enabled:
            return "MLflow   off"
        shown = without_password(self.uri, self.uri)
        where = shown if os.environ.get("MLFLOW_TRACKING_URI") else "`mlflow ui` in this folder"
        return f"MLflow   {where}, experiment {self.experiment}"

    def _follow(self) -> None:
        while not self._stop.is_set():
            with suppress(Exception):  # `finish` tries again, and reports.
                self._sync(at_the_end=False)
            self._stop.wait(SYNC_SECONDS)

    def _sync(self, at_the_end: bool) -> Family:
        family = self._family or Family(self.study, self.view.id, self.uri, self.experiment)
        self._family = None  # After an error it is unknown what arrived, so MLflow is asked again.
        for entry in self.view.children(family.finished, unfinished_too=at_the_end):
            if self._stop.is_set() and not at_the_end:
                break
            family.log_child(entry)
        self._family = family
        return family
