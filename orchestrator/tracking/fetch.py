"""Fetching a sweep's tables from MLflow."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from orchestrator.results.about import About
from orchestrator.results.folder import BENCHMARKS
from orchestrator.results.stored import read_about
from orchestrator.tracking import client as mlflow
from orchestrator.tracking.runs import PARENT, RUN_TAG, SCORES, SWEEP_TAG
from orchestrator.wording import unknown
from trainables import InputError


def fetch(experiment: str, sweep: str | None, folder: Path) -> About:
    """Put scores.csv into `folder`, with the files that describe it."""
    uri = mlflow.tracking_uri()
    try:
        client = mlflow.connect(uri)
        parent = _parent(client, experiment, sweep)
        files = mlflow.files_of(client, parent)
        logged = {artifact.path for artifact in files.list_artifacts()}
        if "scores.csv" not in logged:
            raise InputError("the sweep has logged no scores.csv yet. Its own command adds that.")
        for name in logged & {*SCORES, "stages.csv"}:
            files.download_artifacts(name, str(folder))
        for part in files.list_artifacts(BENCHMARKS):
            for name in SCORES:
                files.download_artifacts(f"{part.path}/{name}", str(folder))
    except Exception as error:  # Each kind of tracking store has errors of its own.
        shown = mlflow.without_password(uri, uri)
        raise InputError(f"in MLflow at {shown}: {mlflow.describe(error, uri)}") from None
    about = read_about(folder / "scores.csv") or About(title=experiment)
    if about.sweep:
        return about
    # A running sweep may be between the two files.
    sweep = parent.data.tags[SWEEP_TAG]
    return replace(about, sweep=sweep, unfinished=parent.info.status != "FINISHED")


def _parent(client: Any, experiment: str, sweep: str | None) -> Any:
    found = mlflow.find_experiment(client, experiment)
    if found is None:
        raise unknown("experiment", experiment, [each.name for each in client.search_experiments()])
    parents = mlflow.current_runs(client, found, {RUN_TAG: PARENT})
    sweeps = {run.data.tags[SWEEP_TAG]: run for run in reversed(parents)}
    if not sweeps:
        raise InputError(f"the experiment '{experiment}' holds no sweep")
    if sweep is None and len(sweeps) > 1:
        lines = [
            f"  sweep={name}  {run.info.run_name}  {run.data.tags.get('command', '')}"
            for name, run in sweeps.items()
        ]
        raise InputError("\n".join([f"'{experiment}' holds several sweeps. Add one of:", *lines]))
    if sweep and sweep not in sweeps:
        raise unknown("sweep", sweep, sweeps)
    return sweeps[sweep or next(iter(sweeps))]
