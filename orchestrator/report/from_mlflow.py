"""Fetching a sweep's tables from MLflow."""

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from orchestrator.names import unknown
from orchestrator.report.about import About
from orchestrator.report.reading import KNOWN, REQUIRED
from orchestrator.results.scores import RUN
from orchestrator.tracking.client import connect, search, tracking_uri, without_password
from trainables import InputError

FILES = ("scores.csv", "about.json", "stages.csv")


def fetch(experiment: str, sweep: str | None, folder: Path) -> About:
    """Put scores.csv into `folder`, with the files that describe it if the sweep logged them."""
    uri = tracking_uri()
    database = uri.removeprefix("sqlite:///").partition("?")[0]
    if uri.startswith("sqlite:///") and not Path(database).is_file():  # MLflow would create it.
        raise InputError(f"there is no {database}. Set MLFLOW_TRACKING_URI, or change folder.")
    try:
        return _fetch(connect(uri), experiment, sweep, folder)
    except InputError:
        raise
    except Exception as error:  # Each kind of tracking store has errors of its own.
        cause = str(error).strip().partition("\n")[0][:300]
        raise InputError(without_password(f"cannot read MLflow at {uri}: {cause}", uri)) from None


def _fetch(client: Any, experiment: str, sweep: str | None, folder: Path) -> About:
    if not (found := client.get_experiment_by_name(experiment)):
        raise unknown("experiment", experiment, [e.name for e in client.search_experiments()])
    parents = search(client, found.experiment_id, "sweep.run", "parent")
    sweeps = {run.data.tags["sweep.id"]: run for run in parents}
    if not sweeps:
        raise InputError(f"the experiment '{experiment}' holds no sweep")
    if sweep is None and len(sweeps) > 1:
        choices = (
            f"  sweep={k}  {run.data.tags.get('command', '')}"
            + "  (all the search's points)" * ("val/best_objective" in run.data.metrics)
            for k, run in sweeps.items()
        )
        raise InputError("\n".join([f"'{experiment}' holds several sweeps. Add one of:", *choices]))
    if (sweep := sweep or next(iter(sweeps))) not in sweeps:
        raise unknown("sweep", sweep, sweeps)
    parent = sweeps[sweep].info
    logged = {each.path for each in client.list_artifacts(parent.run_id)}
    if "scores.csv" in logged:
        for name in logged.intersection(FILES):
            client.download_artifacts(parent.run_id, name, str(folder))
    else:
        runs = search(client, found.experiment_id, "sweep.id", sweep)
        children = [run for run in runs if "order" in run.data.params]
        if not children:
            raise InputError(f"the sweep {sweep} has logged no score table and no run of an order")
        with (folder / "scores.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(_rows(client, children))
    return About(title=parent.run_name, sweep=sweep, unfinished=parent.status != "FINISHED")


def _rows(client: Any, children: list[Any]) -> Iterator[list[Any]]:
    """The score table, from the curves of a sweep that is running or was killed."""
    values: dict[tuple[str, str], set[str]] = {}
    for run in children:
        for name, value in run.data.params.items():
            values.setdefault((run.data.params["method"], name), set()).add(value)
    swept = sorted({name for (_, name), seen in values.items() if len(seen) > 1} - {*RUN})
    yield [*KNOWN, *swept]
    for run in sorted(children, key=lambda run: run.info.start_time):
        which = [run.data.params[name] for name in RUN]
        rest = [*map(run.data.tags.get, KNOWN[len(REQUIRED) :]), *map(run.data.params.get, swept)]
        for key in (key for key in run.data.metrics if key.count("/") >= 2):
            split, _, curve = key.partition("/")
            metric, _, task = curve.rpartition("/")
            for point in client.get_metric_history(run.info.run_id, key):
                yield [*which, point.step, task, split, metric, point.value, *rest]
