"""A parent run in MLflow and its children, which are only ever added to.

Runs are found again by their tags, so those of a sweep that was killed or could not reach MLflow
are completed the next time. A run gets its numbers once, when they are all known.

The same sweep can give other numbers, as with another store. It is then logged under a new parent,
and the earlier runs, which may be a colleague's, are marked as superseded.
"""

import json
import math
import platform
import shlex
import textwrap
import uuid
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from orchestrator.places import artifacts_beside, head_database
from orchestrator.planning.nodes import Run
from orchestrator.results.folder import MANIFEST, PARTS, parts_of, written
from orchestrator.store import Store
from orchestrator.study import Study
from orchestrator.study.fields import dotted
from orchestrator.tracking.client import SUPERSEDED_TAG, connect, current_runs, find_experiment
from orchestrator.tracking.names import MAX_NAME, MAX_PARAM, MAX_TAG, safe_name, shortened
from orchestrator.tracking.stages import OUTPUT, StageReader
from orchestrator.version import __version__
from trainables import Json, content_digest, digest

PARENT = "parent"
LIBRARIES = ("torch", "transformers", "ray", "mlflow", "numpy")
SCORES = ("about.json", "scores.csv")
"""The files that a report needs. They are sent while the sweep runs too."""
OF_ITEMS = ("predictions.csv", "items.parquet", MANIFEST)
"""The files that hold real items, or their names and patients."""

SWEEP_TAG, RUN_TAG, PARENT_TAG = "sweep.id", "sweep.run", "mlflow.parentRunId"
NUMBERS_TAG = "sweep.numbers"
"""A hash of a child's metrics, or of a parent's scores.csv. It is set before any metric is."""
NOTE_TAG, OWN_NOTE_TAG = "mlflow.note.content", "sweep.note"
"""A run's description, and a hash of the one that we wrote, so that a user's own is kept."""
VISIT_TAG = "sweep.checked"
"""Each command gives it a new value on the parent, as it begins and as it ends."""
VIEW_TAG = "mlflow.sharedViewState."
"""Begins the tag of an experiment in which MLflow keeps a saved view."""
QUIET_SECONDS = 3

Measurement = tuple[str, float, int]
"""A metric's name, value and step."""


@dataclass(frozen=True)
class Child:
    """What one child run is to hold."""

    name: str
    """What it is found again by."""
    title: str
    params: Mapping[str, Json]
    tags: dict[str, str]
    metrics: Sequence[Measurement] | None
    """None if the run is not complete, or if it is `logged` already."""
    run: Run | None = None
    """The run whose stages' curves and output it is to hold too."""

    @property
    def key(self) -> str:
        return shortened(self.name, MAX_TAG)

    @cached_property
    def numbers(self) -> str:
        points = [[name, step, value] for name, value, step in _loggable(self.metrics or ())]
        return digest(sorted(points))


class Heading(NamedTuple):
    """What a parent is. Its kind is sweep, search, or chosen for a search's chosen trial."""

    sweep: str
    kind: str
    title: str
    columns: Mapping[str, int]
    """Those that its link opens on, as MLflow names them, with the characters that each needs."""
    sign: int
    """1 if a higher value in the first column is better."""


class View(NamedTuple):
    """What a parent is to hold."""

    children: Sequence[Child]
    means: Sequence[Measurement] | None = None
    """None if the sweep is not complete."""
    note: str = ""


class SweepRuns:
    """One sweep's runs."""

    def __init__(self, study: Study, heading: Heading, uri: str, name: str, out: Path) -> None:
        self.study, self.heading, self.uri, self.name, self.out = study, heading, uri, name, out
        self._stages = StageReader(Store(study.settings.store.path))
        self.experiment: Any = None
        self.is_known = False
        """Whether `read` has found what MLflow holds, and no write has failed since."""
        self.superseded = 0
        """How many runs this command has marked."""

    def is_finished(self) -> bool:
        """Whether a finished parent has the scores of the results folder. It writes nothing."""
        client = connect(self.uri)
        self.experiment = find_experiment(client, self.name)
        tags = {SWEEP_TAG: self.heading.sweep, NUMBERS_TAG: self._scores()}
        has_link = self.experiment and VIEW_TAG + self.heading.sweep in self.experiment.tags
        parents = current_runs(client, self.experiment, tags) if has_link else []
        return any(parent.info.status == "FINISHED" for parent in parents)

    def read(self, new_parent: bool = False) -> None:
        """Find or begin the sweep's parent, find its children, and mark any other run."""
        self.is_known, self.client = False, connect(self.uri, create=True)
        self.experiment = _open_experiment(self.client, self.name)
        runs = current_runs(self.client, self.experiment, {SWEEP_TAG: self.heading.sweep})
        parents = [run for run in runs if run.data.tags[RUN_TAG] == PARENT and not new_parent]
        parent = parents[0] if parents else self._create(PARENT, self.heading.title, self._note())
        self.parent, self._children = parent, dict[str, Any]()
        self.logged: set[str] = set()
        """The names of the children that are complete, and known to hold the right numbers."""
        for run in runs:
            tags = run.data.tags
            if tags.get(PARENT_TAG) == parent.info.run_id and tags[RUN_TAG] not in self._children:
                self._children[tags[RUN_TAG]] = run
            elif run is not parent:
                name = shortened(f"Superseded: {run.info.run_name}", MAX_NAME)
                self._write(run, {SUPERSEDED_TAG: "true", "mlflow.runName": name})
                self.superseded += 1
        self._write(parent, {VISIT_TAG: uuid.uuid4().hex})  # It also shows that we may write.
        self.is_known = True

    def add(self, child: Child) -> None:
        """Log a child while the sweep runs."""
        if self._contradicts(child):
            self.read(new_parent=True)
        if self.parent.info.status != "FINISHED":  # Else only the end tells whether it is ours.
            self._log(child)

    def send_scores(self) -> None:
        """Send those of a running sweep, unless the parent has finished ones."""
        for name in SCORES if self.parent.info.status != "FINISHED" else ():
            self.client.log_artifact(self.parent.info.run_id, str(self.out / name))

    def finish(self, view_without: Callable[[Collection[str]], View]) -> None:
        """Log all that is missing, and the files. The view need not hold the `logged` numbers."""
        if not (self.is_known and self._is_untouched()):  # Reading thousands of runs is slow.
            self.read()
        study, scores, view = self.study, self._scores(), view_without(self.logged)
        if (
            self.parent.data.tags.get(NUMBERS_TAG, scores) != scores
            or any(map(self._contradicts, view.children))
            # With other scores, an adaptive sampler chooses other runs.
            or self._children.keys() - {child.key for child in view.children}
        ):
            self.read(new_parent=True)
            view = view_without(self.logged)
        children, means = view.children, view.means
        for child in tqdm(children, "MLflow", leave=False, disable=None, delay=QUIET_SECONDS):
            self._log(child)

        parent = self.parent
        tags = {f"version.{name}": version(name) for name in LIBRARIES} | {
            VISIT_TAG: uuid.uuid4().hex,
            "version.python": platform.python_version(),
            "version.sweep": __version__,
            "command": study.command,
            "description": study.settings.description,
            "direction": study.direction,
        }
        note = parent.data.tags.get(NOTE_TAG)
        if not note or digest(note) == parent.data.tags.get(OWN_NOTE_TAG):
            verdict = [file.read_text("utf-8") for file in self.out.glob("verdict.md")]
            tags |= self._note(*verdict, view.note)
        self._write(parent, tags if means is None else tags | {NUMBERS_TAG: scores})
        new = [mean for mean in means or () if safe_name(mean[0]) not in parent.data.metrics]
        self._write(parent, {}, dotted({"study": study.name, **study.resolved}), new)
        examples = all(own.settings.examples for own in study.each_benchmark.values())
        for folder in (self.out, *parts_of(self.out)):
            below = None if folder == self.out else folder.relative_to(self.out).as_posix()
            for file in written(folder):
                if file.name not in PARTS and (examples or file.name not in OF_ITEMS):
                    self.client.log_artifact(parent.info.run_id, str(file), below)
        self._save_view()
        if parent.info.status != _status(means):
            self.client.set_terminated(parent.info.run_id, _status(means))

    def give_up(self) -> None:
        """Nothing was tested. Any runs, and any files in the folder, are an earlier command's."""
        self.read()
        if self.parent.info.status == "RUNNING":
            self.client.set_terminated(self.parent.info.run_id, "FAILED")

    def _save_view(self) -> None:
        """The sweep's runs from the best down, which is what its link opens."""
        sweep, _, title, columns, sign = self.heading
        state = {
            "searchFilter": f"tags.`{SWEEP_TAG}` = '{sweep}' and tags.`{SUPERSEDED_TAG}` = 'false'",
            "orderByKey": next(iter(columns)),
            "orderByAsc": sign < 0,
            "runsHiddenMode": "SHOW_ALL",  # Or its charts draw only the best ten.
            "selectedColumns": [*columns],
            "columnOrder": [*columns],
            "columnWidths": {name: min(30 + 7 * width, 600) for name, width in columns.items()},
        }
        view = {"name": title, "createdAt": self.parent.info.start_time, "state": json.dumps(state)}
        tag = VIEW_TAG + sweep
        self.client.set_experiment_tag(self.experiment.experiment_id, tag, json.dumps(view))

    def _is_untouched(self) -> bool:
        """Whether no other command, and no user, has been at the parent since `read`."""
        tags, ours = {SWEEP_TAG: self.heading.sweep, RUN_TAG: PARENT}, self.parent
        parents = current_runs(self.client, self.experiment, tags)
        return [(run.info, run.data.tags) for run in parents] == [(ours.info, ours.data.tags)]

    def _contradicts(self, child: Child) -> bool:
        """Whether the run of that name holds other numbers."""
        run = self._children.get(child.key)
        if not run or child.name in self.logged:
            return False
        has_numbers = run.data.metrics or run.info.status == "FINISHED"
        return has_numbers and run.data.tags.get(NUMBERS_TAG) != child.numbers

    def _log(self, child: Child) -> None:
        tags = {**child.tags, PARENT_TAG: self.parent.info.run_id}
        tags |= {} if child.name in self.logged else {NUMBERS_TAG: child.numbers}
        run = self._children.get(child.key) or self._create(child.key, child.title, tags)
        self._children[child.key] = run
        if not tags.items() <= run.data.tags.items():  # Some are known only at the sweep's end.
            self._write(run, tags)
        if child.name not in self.logged and run.info.status != _status(child.metrics):
            metrics = list(child.metrics or ())
            if child.run:
                metrics += self._stages.curves(child.run) if metrics else ()
                if output := self._stages.output(child.run):
                    self.client.log_text(run.info.run_id, output, OUTPUT)
            self._write(run, {}, child.params, metrics)
            self.client.set_terminated(run.info.run_id, _status(child.metrics))
        if child.metrics is not None:
            self.logged.add(child.name)

    def _create(self, name: str, title: str, tags: Mapping[str, str]) -> Any:
        sweep, kind, *_ = self.heading
        own = {SWEEP_TAG: sweep, RUN_TAG: name, "sweep.kind": kind, SUPERSEDED_TAG: "false"}
        title = shortened(title, MAX_NAME)
        return self.client.create_run(self.experiment.experiment_id, None, {**tags, **own}, title)

    def _write(
        self,
        run: Any,
        tags: Mapping[str, str],
        params: Mapping[str, Json] = {},
        metrics: Sequence[Measurement] = (),
    ) -> None:
        """Send the metrics, and the tags and parameters that the run lacks."""
        from mlflow.entities import Metric, Param, RunTag

        originals = {
            f"sweep.name.{digest(safe_name(name))}": name
            for name in [*params, *(name for name, *_ in metrics)]
            if safe_name(name) != name
        }
        tags = {key: shortened(text, MAX_TAG) for key, text in {**tags, **originals}.items()}
        # With the run's own time on each, a value that is logged twice is stored once.
        when = run.info.start_time
        self.client.log_batch(
            run.info.run_id,
            [Metric(name, value, when, step) for name, value, step in _loggable(metrics)],
            # MLflow refuses to change a parameter, and a path may differ when a sweep is resumed.
            [
                Param(safe_name(name), shortened(str(value), MAX_PARAM))
                for name, value in params.items()
                if safe_name(name) not in run.data.params
            ],
            [RunTag(key, text) for key, text in tags.items() if run.data.tags.get(key) != text],
            synchronous=True,
        )
        run.data.tags.update(tags)

    def _note(self, *paragraphs: str) -> dict[str, str]:
        """The tags of the parent's description: the paragraphs, and then the command."""
        # Markdown shows an indented block as it is. One long line would widen MLflow's whole page.
        words = ["python -m orchestrator.sweep", *map(shlex.quote, self.study.arguments)]
        command = textwrap.indent(" \\\n  ".join(words), " " * 4)
        note = shortened("\n".join([*paragraphs, command]), MAX_TAG)
        return {NOTE_TAG: note, OWN_NOTE_TAG: digest(note)}

    def _scores(self) -> str:
        file = self.out / "scores.csv"  # A search whose every trial failed has none.
        return content_digest(file) if file.exists() else ""


def _open_experiment(client: Any, name: str) -> Any:
    from mlflow.exceptions import MlflowException

    head = head_database()
    folder = str(artifacts_beside(head)) if client.tracking_uri == f"sqlite:///{head}" else None
    try:
        if not find_experiment(client, name):  # The tag says that it holds runs, not traces.
            tags = {"mlflow.experimentKind": "custom_model_development"}
            client.create_experiment(name, folder, tags)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":  # Another sweep may have been quicker.
            raise
    return find_experiment(client, name)


def _loggable(metrics: Sequence[Measurement]) -> list[Measurement]:
    finite = (metric for metric in metrics if math.isfinite(metric[1]))
    return [(safe_name(name), float(value), int(step)) for name, value, step in finite]


def _status(metrics: Sequence[Measurement] | None) -> str:
    return "FAILED" if metrics is None else "FINISHED"
