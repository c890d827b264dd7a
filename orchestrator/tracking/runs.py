"""A parent run in MLflow and its children, which are only ever added to.

Runs are found again by their tags, so those of a sweep that was killed or could not reach MLflow
are completed the next time. A run gets its numbers once, when they are all known.

The same sweep can give other numbers, as with another store. It is then logged under a new parent,
and the earlier runs, which may be a colleague's, are marked as superseded.
"""

import math
import platform
import shlex
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from orchestrator.planning.nodes import Run
from orchestrator.results.folder import CHOSEN, written
from orchestrator.store import Store
from orchestrator.study import Study
from orchestrator.study.fields import dotted
from orchestrator.tracking.client import connect, find_experiment, search
from orchestrator.tracking.names import (
    MAX_NAME,
    MAX_PARAM,
    MAX_TAG,
    original_name_tags,
    safe_name,
    shortened,
)
from orchestrator.tracking.stages import OUTPUT, StageReader
from orchestrator.version import __version__
from trainables import Json, content_digest, digest

PARENT = "parent"
LIBRARIES = ("torch", "transformers", "ray", "mlflow", "numpy")
OF_ITEMS = ("predictions.csv", "items.parquet")
"""The result files that hold real items, or their names and patients."""

SWEEP_TAG, RUN_TAG, PARENT_TAG = "sweep.id", "sweep.run", "mlflow.parentRunId"
KIND_TAG = "sweep.kind"
"""On every run: sweep, search, or chosen for the sweep of a search's chosen trial."""
SUPERSEDED_TAG = "sweep.superseded"
DISCLAIMER_TAG = "disclaimer"
"""On a parent, for a report that is made before the sweep has logged its files."""
NUMBERS_TAG = "sweep.numbers"
"""A hash of a child's metrics, or of a parent's scores.csv. It is set before any metric is."""
CHILDREN_TAG = "sweep.children"
"""How many children a finished parent has."""
NOTE_TAG, OWN_NOTE_TAG = "mlflow.note.content", "sweep.note"
"""A run's description, and a hash of the one that we wrote, so that a user's own is kept."""
MAX_NOTE = 5000
EXPERIMENT_TAGS = {"mlflow.experimentKind": "custom_model_development"}
"""Says that it holds runs, not traces. MLflow 3.19's UI goes by its sidebar's switch instead."""

Measurement = tuple[str, float, int]
"""A metric's name, value and step."""


@dataclass(frozen=True)
class Child:
    """What one child run is to hold."""

    name: str
    """What it is found again by."""
    title: str
    params: Mapping[str, Json]
    tags: Mapping[str, str]
    metrics: Sequence[Measurement] | None
    """None if the run is not complete."""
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
    """What a parent is."""

    sweep: str
    kind: str
    title: str


class SweepRuns:
    """One sweep's runs. `read` comes first, and again after any error."""

    def __init__(self, study: Study, heading: Heading, uri: str, experiment: str) -> None:
        self.study, self.heading = study, heading
        self.uri, self.experiment_name = uri, experiment
        self._stages = StageReader(Store(study.settings.store.path))
        self.superseded = 0
        """How many runs this command has marked."""

    def read(self, new_parent: bool = False) -> None:
        """Find the sweep's parent and its children, and mark any other run of the sweep."""
        self.client = connect(self.uri, create=True)
        self.experiment = open_experiment(self.client, self.experiment_name)
        begin = _create_parent if new_parent else open_parent
        self._parent = begin(self.client, self.experiment, self.study, self.heading)
        self._children: dict[str, Any] = {}
        self.logged: set[str] = set()
        """The names of the children that are complete, and known to hold the right numbers."""
        parent = self._parent.info.run_id
        for run in current_runs(self.client, self.experiment, {SWEEP_TAG: self.heading.sweep}):
            tags = run.data.tags
            if tags.get(PARENT_TAG) == parent and tags[RUN_TAG] not in self._children:
                self._children[tags[RUN_TAG]] = run
            elif run.info.run_id != parent:
                name = shortened(f"Superseded: {run.info.run_name}", MAX_NAME)
                self._write(run, {SUPERSEDED_TAG: "true", "mlflow.runName": name})
                self.superseded += 1

    @property
    def is_closed(self) -> bool:
        """Whether the parent stands for a finished table of scores."""
        return NUMBERS_TAG in self._parent.data.tags

    def contradicts(self, child: Child) -> bool:
        """Whether the run of that name holds other numbers."""
        run = self._children.get(child.key)
        if not run or not (run.data.metrics or run.info.status == "FINISHED"):
            return False
        return run.data.tags.get(NUMBERS_TAG) != child.numbers

    def can_hold(self, children: Sequence[Child], out: Path) -> bool:
        """Whether adding to these runs makes them the whole sweep, as its folder has it."""
        # With other scores, an adaptive sampler chooses other runs.
        others = self._children.keys() - {child.key for child in children}
        has_other_scores = self.is_closed and self._parent.data.tags[NUMBERS_TAG] != _scores(out)
        return not (others or has_other_scores or any(map(self.contradicts, children)))

    def log(self, child: Child) -> None:
        """Add or complete a child that nothing contradicts."""
        run, complete = self._children.get(child.key), child.metrics is not None
        tags = {**child.tags, NUMBERS_TAG: child.numbers}
        if not run:
            tags |= _identity(self.heading, child.key) | {PARENT_TAG: self._parent.info.run_id}
            title = shortened(child.title, MAX_NAME)
            run = self.client.create_run(self.experiment, None, _fitted(tags), title)
            self._children[child.key] = run
        if run.info.status != _status(complete):
            self._write(run, tags)
            metrics = list(child.metrics or ())
            if child.run:
                metrics += self._stages.curves(child.run) if complete else ()
                if output := self._stages.output(child.run):
                    self.client.log_text(run.info.run_id, output, OUTPUT)
            self._write(run, {}, child.params, metrics)
            self.client.set_terminated(run.info.run_id, _status(complete))
        if complete:
            self.logged.add(child.name)

    def close(self, means: Sequence[Measurement] | None, out: Path) -> None:
        """Give the parent the study, the versions and the files. Means say that it is complete."""
        study, parent = self.study, self._parent
        tags = {f"version.{name}": version(name) for name in LIBRARIES} | {
            "version.python": platform.python_version(),
            "version.sweep": __version__,
            "command": study.command,
            "description": study.settings.description,
            "direction": study.direction,
        }
        note = parent.data.tags.get(NOTE_TAG)
        if not note or digest(note) == parent.data.tags.get(OWN_NOTE_TAG):
            tags |= _note(study, *(file.read_text("utf-8") for file in out.glob("verdict.md")))
        if means is not None:
            tags |= {NUMBERS_TAG: _scores(out), CHILDREN_TAG: str(len(self._children))}
        self._write(parent, tags)
        new = [mean for mean in means or () if safe_name(mean[0]) not in parent.data.metrics]
        self._write(parent, {}, dotted({"study": study.name, **study.resolved}), new)
        for folder in results_folders(out):
            below = None if folder == out else folder.relative_to(out).as_posix()
            for file in written(folder):
                if file.name != CHOSEN and (study.settings.examples or file.name not in OF_ITEMS):
                    self.client.log_artifact(parent.info.run_id, str(file), below)
        if parent.info.status != (status := _status(means is not None)):
            self.client.set_terminated(parent.info.run_id, status)

    def _write(
        self,
        run: Any,
        tags: Mapping[str, str],
        params: Mapping[str, Json] = {},
        metrics: Sequence[Measurement] = (),
    ) -> None:
        """Send the metrics, and the tags and parameters that the run lacks."""
        from mlflow.entities import Metric, Param, RunTag

        tags = _fitted({**tags, **original_name_tags([*params, *(name for name, *_ in metrics)])})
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


def open_experiment(client: Any, name: str) -> str:
    from mlflow.exceptions import MlflowException

    if found := find_experiment(client, name):
        # A user may have the right to add runs to an experiment, but not to change it.
        with suppress(MlflowException):
            for tag in EXPERIMENT_TAGS.keys() - client.get_experiment(found).tags.keys():
                client.set_experiment_tag(found, tag, EXPERIMENT_TAGS[tag])
        return found
    try:
        return client.create_experiment(name, tags=EXPERIMENT_TAGS)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
        return client.get_experiment_by_name(name).experiment_id  # Another sweep was quicker.


def open_parent(client: Any, experiment: str, study: Study, heading: Heading) -> Any:
    found = current_runs(client, experiment, {SWEEP_TAG: heading.sweep, RUN_TAG: PARENT})
    return found[0] if found else _create_parent(client, experiment, study, heading)


def current_runs(client: Any, experiment: str, tags: Mapping[str, str]) -> list[Any]:
    """The runs with these tags that are not superseded, newest first."""
    runs = search(client, experiment, tags)
    return [run for run in runs if run.data.tags.get(SUPERSEDED_TAG) != "true"]


def is_logged(client: Any, experiment: str, sweep: str, out: Path) -> bool:
    """Whether MLflow holds the whole sweep, with the scores of this folder. It writes nothing."""
    runs = current_runs(client, experiment, {SWEEP_TAG: sweep})
    whole = {RUN_TAG: PARENT, NUMBERS_TAG: _scores(out), CHILDREN_TAG: str(len(runs) - 1)}
    is_finished = all(run.info.status == "FINISHED" for run in runs)
    return is_finished and any(whole.items() <= run.data.tags.items() for run in runs)


def results_folders(out: Path) -> list[Path]:
    """A sweep's folder and, within a search's, those of its chosen trial."""
    return [out, *(plan.parent for plan in (out / CHOSEN).rglob("plan.json"))]


def _create_parent(client: Any, experiment: str, study: Study, heading: Heading) -> Any:
    tags = _identity(heading, PARENT) | _note(study) | {DISCLAIMER_TAG: study.problem.disclaimer}
    return client.create_run(experiment, None, tags, shortened(heading.title, MAX_NAME))


def _identity(heading: Heading, name: str) -> dict[str, str]:
    return {
        SWEEP_TAG: heading.sweep,
        RUN_TAG: name,
        KIND_TAG: heading.kind,
        SUPERSEDED_TAG: "false",
    }


def _note(study: Study, *paragraphs: str) -> dict[str, str]:
    """The tags of a parent's description: the paragraphs, and then the command."""
    # Markdown shows an indented block as it is. One long line would widen MLflow's whole page.
    command = " \\\n  ".join(["python -m orchestrator.sweep", *map(shlex.quote, study.arguments)])
    note = shortened("\n".join([*paragraphs, textwrap.indent(command, " " * 4)]), MAX_NOTE)
    return {NOTE_TAG: note, OWN_NOTE_TAG: digest(note)}


def _scores(out: Path) -> str:
    """A search whose every trial failed has no table."""
    return content_digest(out / "scores.csv") if (out / "scores.csv").exists() else ""


def _loggable(metrics: Iterable[Measurement]) -> list[Measurement]:
    return [
        (safe_name(name), float(value), int(step))
        for name, value, step in metrics
        if math.isfinite(value)
    ]


def _fitted(tags: Mapping[str, str]) -> dict[str, str]:
    return {key: shortened(text, MAX_TAG) for key, text in tags.items()}


def _status(complete: bool) -> str:
    return "FINISHED" if complete else "FAILED"
