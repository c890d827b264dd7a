"""Logging has a thread of its own, so it cannot slow the scheduling or fail a sweep."""

import json
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from multiprocessing.pool import ThreadPool
from pathlib import Path
from urllib.parse import quote

from tqdm import tqdm

from orchestrator.results.folder import chosen_folder
from orchestrator.results.outcomes import Result
from orchestrator.study import Study
from orchestrator.tracking.client import (
    DATABASE,
    connect,
    find_experiment,
    load_mlflow,
    note_on_database,
    scheme,
    server_of,
    tracking_uri,
    without_password,
)
from orchestrator.tracking.errors import NEW_EXPERIMENT, describe, is_permanent
from orchestrator.tracking.runs import (
    SWEEP_TAG,
    Child,
    Heading,
    SweepRuns,
    is_logged,
    open_experiment,
    open_parent,
    results_folders,
)
from orchestrator.tracking.views import heading_of, view_of
from orchestrator.wording import count, duration
from trainables import InputError

SYNC_SECONDS = 15
CHECK_SECONDS = 20
"""How long a server that does not answer may hold up the training."""
QUIET_SECONDS = 3
"""Catching up that takes less shows nothing."""
LINE_SECONDS = 30
LOCAL_UI = "http://127.0.0.1:5000"
"""Where a plain `mlflow ui` listens."""
INDENT = "\n" + " " * len("MLflow   ")


class Tracker:
    def __init__(
        self,
        study: Study,
        sweep: str,
        result: Callable[[], Result],
        chosen: str = "",
    ) -> None:
        """`result` gives what has been found so far, and is called from another thread."""
        self.study, self.sweep, self._result = study, sweep, result
        self.enabled = self.study.settings.mlflow.enabled
        self.experiment = self.study.settings.mlflow.experiment or self.study.name
        self.uri = tracking_uri() if self.enabled else ""
        self._shown_uri = without_password(self.uri, self.uri)
        self._heading = heading_of(study, sweep, chosen)
        self._runs = SweepRuns(study, self._heading, self.uri, self.experiment)
        self._experiment_id: str | None = None
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._follow, daemon=True)

    def check(self) -> None:
        """Raise InputError if MLflow would refuse the sweep. An outage gets only a note."""
        if not self.enabled:
            return
        load_mlflow()
        seconds = None if scheme(self.uri) == "sqlite" else CHECK_SECONDS
        # Unlike an executor's, this pool's thread does not keep the process from ending.
        with ThreadPool(1) as pool:
            arguments = (self.study, self._heading, self.uri, self.experiment)
            attempt = pool.apply_async(try_logging, arguments)
            attempt.wait(seconds)
        try:
            if not attempt.ready():
                raise TimeoutError(f"it gave no answer in {seconds} s")
            attempt.get()
        except Exception as error:
            if is_permanent(error):
                raise InputError(
                    f"cannot log to MLflow at {self._shown_uri}: {describe(error, self.uri)} "
                    "To run without MLflow, pass mlflow.enabled=false."
                ) from None
            cause = describe(error, self.uri)
            print(
                f"Note: MLflow at {self._shown_uri} is unavailable, and the sweep goes on: {cause}"
            )
        else:
            if note := note_on_database(self.uri):
                print(f"Note: {note}")

    def start(self) -> None:
        """Log each run soon after it is complete."""
        if self.enabled:
            self._thread.start()

    def finish(self, out: Path) -> str:
        """Log all that is left, with the folder's files. Says where to look, or what went wrong."""
        if not self.enabled:
            return self.where()
        self._stop.set()
        if self._thread.is_alive():
            self._thread.join()
        result, messages = self._result(), []
        if result.search:  # The chosen trial is logged as a sweep of its own.
            for variant, scored in result.tested.items():
                graph, trial = scored.graph, f"{result.search.chosen} {variant}".strip()
                chosen = Tracker(graph.study, graph.id, partial(Result, {"": scored}), trial)
                messages.append(chosen.finish(chosen_folder(out, variant)))
        messages.append(self._finish_own_runs(out))
        return "\n".join(dict.fromkeys("\n".join(messages).splitlines()))

    def has_it_all(self, out: Path) -> bool:
        """Whether MLflow agrees with a results folder, and with a search's chosen trial in it."""
        if not self.enabled:
            return True
        with suppress(Exception):  # `check` meets it too, and reports.
            client = connect(self.uri)
            experiment = self._experiment_id = find_experiment(client, self.experiment)
            return experiment is not None and all(
                is_logged(client, experiment, _sweep_of(folder), folder)
                for folder in results_folders(out)
            )
        return False

    def where(self) -> str:
        if not self.enabled:
            return "MLflow   off"
        is_named = os.environ.get("MLFLOW_TRACKING_URI")
        if is_named:
            where = self._shown_uri
        elif self.uri == f"sqlite:///{Path(DATABASE).resolve()}":
            where = "`mlflow ui` in this folder"
        else:
            where = f"`mlflow ui --backend-store-uri {self.uri}`"
        lines = [f"MLflow   {where}, experiment {self.experiment}"]
        server = server_of(self.uri) if is_named else LOCAL_UI
        if server and self._experiment_id:
            # MLflow's sidebar is otherwise that for traces, whatever the experiment's kind.
            own = quote(f"tags.`{SWEEP_TAG}`='{self.sweep}'")
            query = f"workflowType=machine_learning&searchFilter={own}"
            link = f"{server}/#/experiments/{self._experiment_id}/runs?{query}"
            lines.append(f"{self._heading.kind}: {link}")
        return INDENT.join(lines)

    def _finish_own_runs(self, out: Path) -> str:
        try:
            self._catch_up(out)
            lines = [self.where()]
        except Exception as error:
            when = "After that, the" if is_permanent(error) else "The"
            lines = [
                f"MLflow   not up to date ({self._shown_uri}): {describe(error, self.uri)}",
                f"No result is lost. {when} same command fills it in.",
            ]
        if self._runs.superseded:
            lines.append(
                f"{count(self._runs.superseded, 'earlier run')} of this sweep differed from these "
                "results. They are kept, and marked as superseded."
            )
        return INDENT.join(lines)

    def _follow(self) -> None:
        runs, must_read = self._runs, True
        while not self._stop.is_set():
            try:
                if must_read:
                    runs.read()
                    must_read = False
                for child in view_of(self._result()).children(runs.logged, unfinished_too=False):
                    if self._stop.is_set():
                        return
                    if runs.contradicts(child):
                        runs.read(new_parent=True)
                    if not runs.is_closed:  # Only the end tells whether its scores are ours.
                        runs.log(child)
            except Exception:  # `finish` tries again, and reports.
                must_read = True  # It is unknown what arrived.
            self._stop.wait(SYNC_SECONDS)

    def _catch_up(self, out: Path) -> None:
        runs, view = self._runs, view_of(self._result())
        runs.read()  # Someone may have changed the runs while the sweep ran.
        self._experiment_id = runs.experiment
        children = list(view.children((), unfinished_too=True))
        if not runs.can_hold(children, out):
            runs.read(new_parent=True)
        for child in with_progress(children):
            runs.log(child)
        runs.close(view.means(), out)


def _sweep_of(out: Path) -> str:
    return json.loads((out / "plan.json").read_bytes())["sweep"]


def try_logging(study: Study, heading: Heading, uri: str, experiment: str) -> None:
    """Do once each kind of thing that logging will do, and raise what MLflow raises."""
    client = connect(uri, create=True)
    parent = open_parent(client, open_experiment(client, experiment), study, heading).info
    # A parent that was there already has not shown that we may write.
    client.set_tag(parent.run_id, "sweep.checked", datetime.now(UTC).isoformat())
    try:
        if parent.status == "RUNNING":
            client.log_dict(parent.run_id, study.resolved, "study.yaml")
        else:  # Its files are an earlier command's, and may have to stay with that one's numbers.
            client.list_artifacts(parent.run_id)
    except Exception as error:
        place = parent.artifact_uri.removesuffix(f"/{parent.run_id}/artifacts")
        cannot = f"the files of the experiment '{experiment}' cannot be put in {place}"
        if isinstance(error, OSError) and error.filename:  # A folder on this machine.
            raise InputError(f"{cannot}: {error.strerror}. {NEW_EXPERIMENT}") from None
        if is_permanent(error):
            raise InputError(f"{cannot}: {describe(error, uri)}") from None
        raise


def with_progress(children: Sequence[Child]) -> Iterator[Child]:
    """A bar on a terminal, and a line now and then anywhere else."""
    if sys.stdout.isatty():
        yield from tqdm(
            children,
            file=sys.stdout,
            delay=QUIET_SECONDS,
            leave=False,
            dynamic_ncols=True,
            bar_format="MLflow   catching up |{bar:24}| {n:,}/{total:,} runs, {remaining} left",
        )
        return
    began = time.monotonic()
    next_line = began + QUIET_SECONDS
    for done, child in enumerate(children, 1):
        yield child
        now = time.monotonic()
        if now >= next_line:
            left = duration((now - began) / done * (len(children) - done))
            print(f"MLflow   catching up: {done:,}/{len(children):,} runs, about {left} left")
            next_line = now + LINE_SECONDS
