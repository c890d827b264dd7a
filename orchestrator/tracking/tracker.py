"""Logging has a thread of its own, so it cannot slow the scheduling or fail a sweep."""

import os
import re
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from orchestrator.places import head_database, local_disk
from orchestrator.results.folder import chosen_folder
from orchestrator.results.outcomes import Result
from orchestrator.study import Study
from orchestrator.tracking.client import (
    DATABASE,
    describe,
    files_of,
    is_outage,
    sqlite_file,
    tracking_uri,
    without_password,
)
from orchestrator.tracking.runs import SweepRuns
from orchestrator.tracking.views import heading_of, new_children, view_of
from orchestrator.wording import count
from trainables import InputError

SYNC_SECONDS = 15
LOCAL_UI = "http://127.0.0.1:5000"
"""Where a plain `mlflow ui` listens."""
INDENT = "\n" + " " * len("MLflow   ")
LOGIN = (
    "Check MLFLOW_TRACKING_URI, and a server's login in MLFLOW_TRACKING_USERNAME and "
    "MLFLOW_TRACKING_PASSWORD or in MLFLOW_TRACKING_TOKEN."
)


class Tracker:
    def __init__(self, study: Study, sweep: str, out: Path, result: Callable[[], Result]) -> None:
        """`result` gives what has been found so far, and is called from another thread."""
        self._result, self._enabled = result, study.settings.mlflow.enabled
        self._uri = tracking_uri() if self._enabled else ""
        self._shown_uri = without_password(self._uri, self._uri)
        experiment = study.settings.mlflow.experiment or study.name
        self._runs = SweepRuns(study, heading_of(study, sweep), self._uri, experiment, out)
        self._parents = [self._runs]
        """A search's chosen trial is a further one, for each variant."""
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._follow, daemon=True)

    def check(self) -> None:
        """Do once what logging will do. Raise InputError if it is refused, but not in an outage."""
        if not self._enabled:
            return
        runs, remedy = self._runs, LOGIN
        try:
            runs.read()
            remedy = (
                f"The experiment keeps its files in {runs.parent.info.artifact_uri}. Make that "
                "place usable from here, or begin another with mlflow.experiment=NAME."
            )
            if runs.parent.info.status == "RUNNING":
                runs.client.log_artifact(runs.parent.info.run_id, str(runs.out / "study.yaml"))
            else:  # Its files are an earlier command's, and may have to stay with its numbers.
                files_of(runs.client, runs.parent).list_artifacts()
        except Exception as error:  # Each kind of tracking store has errors of its own.
            cause = f"{self._shown_uri}: {describe(error, self._uri)}"
            if not is_outage(error):
                advice = "" if isinstance(error, InputError) else f"{remedy} "
                raise InputError(
                    f"cannot log to MLflow at {cause}\n{advice}To run without MLflow, pass "
                    "mlflow.enabled=false."
                ) from None
            print(f"Note: MLflow is unavailable, and the sweep goes on. {cause}")

    def start(self) -> None:
        """Log each run soon after it is complete."""
        if self._enabled:
            self._thread.start()

    def finish(self) -> str:
        """Log all that is left, with the folder's files. Says where to look, or what went wrong."""
        if not self._enabled:
            return self.where()
        self._stop.set()
        if self._thread.is_alive():
            self._thread.join()
        result, own = self._result(), self._runs
        try:
            if search := result.search:
                for variant, scored in result.tested.items():
                    graph = scored.graph
                    heading = heading_of(graph.study, graph.id, f"{search.chosen} {variant}")
                    out = chosen_folder(own.out, variant)
                    self._parents.append(SweepRuns(graph.study, heading, self._uri, own.name, out))
                    self._parents[-1].finish(partial(view_of, Result({"": scored})))
            if search or result.tested:  # Last, so that its chosen trial has finished too.
                own.finish(partial(view_of, result))
            else:
                own.give_up()
            lines = [self.where()]
        except Exception as error:
            lines = [
                f"MLflow   not up to date ({self._shown_uri}): {describe(error, self._uri)}",
                "No result is lost. Once MLflow works again, the same command fills it in.",
            ]
        if superseded := sum(runs.superseded for runs in self._parents):
            lines.append(
                f"{count(superseded, 'earlier run')} of this sweep differed from these results. "
                "They are kept, and marked as superseded."
            )
        return INDENT.join(lines)

    def has_it_all(self) -> bool:
        """Whether MLflow has the sweep as its results folder has it."""
        with suppress(Exception):  # `check` meets it too, and reports.
            return not self._enabled or self._runs.is_finished()
        return False

    def where(self) -> str:
        if not self._enabled:
            return "MLflow   off"
        where, server = "`mlflow ui` in this folder", LOCAL_UI
        if sqlite_file(self._uri) == head_database():
            where = f"`ssh -N -L 5000:{local_disk()}/mlflow.sock` to the head"
        elif os.environ.get("MLFLOW_TRACKING_URI"):
            found = re.fullmatch(r"(https?://)(?:.*@)?(.+?)/*", self._uri, re.IGNORECASE)
            where, server = self._shown_uri, found[1] + found[2] if found else ""
        elif sqlite_file(self._uri) != Path(DATABASE).resolve():
            where = f"`mlflow ui --backend-store-uri {self._uri}` on {socket.gethostname()}"
        lines = [f"MLflow   {where}, experiment {self._runs.name}"]
        for runs in self._parents if server else ():
            # MLflow's sidebar is otherwise that for traces, whatever the experiment's kind.
            query = f"workflowType=machine_learning&viewStateShareKey={runs.heading.sweep}"
            page = f"experiments/{runs.experiment.experiment_id}/runs"
            lines.append(f"{runs.heading.kind}: {server}/#/{page}?{query}")
        return INDENT.join(lines)

    def _follow(self) -> None:
        runs, sent = self._runs, time.time()
        while not self._stop.wait(SYNC_SECONDS):
            try:
                if not runs.is_known:
                    runs.read()
                for child in new_children(self._result(), runs.logged):
                    if self._stop.is_set():
                        return
                    runs.add(child)
                about = runs.out / "about.json"
                if about.exists() and (written := about.stat().st_mtime) > sent:
                    runs.send_scores()
                    sent = written
            except Exception:  # `finish` tries again, and reports.
                runs.is_known = False
