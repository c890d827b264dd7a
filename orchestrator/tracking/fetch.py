"""Fetching a sweep's tables from MLflow."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from orchestrator.results.about import About
from orchestrator.results.folder import write_scores
from orchestrator.statistics.scores import (
    COUNT_COLUMNS,
    DIRECTION_COLUMN,
    ITEMS_COLUMN,
    REQUIRED_COLUMNS,
    RUN,
)
from orchestrator.tracking.client import (
    connect,
    find_experiment,
    tracking_uri,
    without_password,
)
from orchestrator.tracking.errors import describe
from orchestrator.tracking.names import curve_names, original_name, safe_name
from orchestrator.tracking.runs import (
    DISCLAIMER_TAG,
    PARENT,
    PARENT_TAG,
    RUN_TAG,
    SWEEP_TAG,
    current_runs,
)
from orchestrator.tracking.stages import CURVE
from orchestrator.wording import unknown
from trainables import InputError

FILES = ("scores.csv", "about.json", "stages.csv")


def fetch(experiment: str, sweep: str | None, folder: Path) -> About:
    """Put scores.csv into `folder`, with the files that describe it if the sweep logged them."""
    uri = tracking_uri()
    try:
        client = connect(uri)
    except Exception as error:  # Each kind of tracking store has errors of its own.
        raise _unreadable(uri, error) from None
    try:
        return _fetch(client, experiment, sweep, folder)
    except InputError:
        raise
    except Exception as error:
        raise _unreadable(uri, error) from None


def _unreadable(uri: str, error: Exception) -> InputError:
    return InputError(f"cannot read MLflow at {without_password(uri, uri)}: {describe(error, uri)}")


def _fetch(client: Any, experiment: str, sweep: str | None, folder: Path) -> About:
    found = find_experiment(client, experiment)
    if found is None:
        raise unknown(
            "experiment", experiment, [known.name for known in client.search_experiments()]
        )
    parents = current_runs(client, found, {RUN_TAG: PARENT})
    sweeps = {run.data.tags[SWEEP_TAG]: run for run in reversed(parents)}
    if not sweeps:
        raise InputError(f"the experiment '{experiment}' holds no sweep")
    if sweep is None and len(sweeps) > 1:
        lines = [f"'{experiment}' holds several sweeps. Add one of:"]
        for name, run in sweeps.items():
            remark = (
                "  (all the search's trials)" if "val/best_objective" in run.data.metrics else ""
            )
            lines.append(f"  sweep={name}  {run.data.tags.get('command', '')}{remark}")
        raise InputError("\n".join(lines))
    sweep = sweep or next(iter(sweeps))
    if sweep not in sweeps:
        raise unknown("sweep", sweep, sweeps)
    parent = sweeps[sweep].info
    logged = {artifact.path for artifact in client.list_artifacts(parent.run_id)}
    if "scores.csv" in logged:
        for name in logged.intersection(FILES):
            client.download_artifacts(parent.run_id, name, str(folder))
    else:
        children = _children(client, found, sweep, parent.run_id)
        if not children:
            raise InputError(f"the sweep {sweep} has logged no score table and no run of an order")
        header, *rows = _rows(client, children)
        write_scores(folder, pd.DataFrame(rows, columns=header))
    return About(
        title=parent.run_name,
        sweep=sweep,
        disclaimer=sweeps[sweep].data.tags.get(DISCLAIMER_TAG, ""),
        unfinished=parent.status != "FINISHED",
    )


def _children(client: Any, experiment: str, sweep: str, parent: str) -> list[Any]:
    """The parent's runs of an order. A kill may have left an earlier parent's unmarked."""
    newest = {
        run.data.tags.get(RUN_TAG, run.info.run_id): run
        for run in reversed(current_runs(client, experiment, {SWEEP_TAG: sweep}))
        if "order" in run.data.params and run.data.tags.get(PARENT_TAG, parent) == parent
    }
    return list(newest.values())


def _rows(client: Any, children: list[Any]) -> Iterator[list[Any]]:
    """The score table, from the curves of a sweep that is running or was killed."""
    values: dict[tuple[str, str], set[str]] = {}
    for run in children:
        for name, value in run.data.params.items():
            values.setdefault((run.data.params["method"], name), set()).add(value)
    swept = sorted({name for (_, name), seen in values.items() if len(seen) > 1} - {*RUN})
    tagged = ["order_source", *(name for name in COUNT_COLUMNS if name != ITEMS_COLUMN)]
    yield [*REQUIRED_COLUMNS, DIRECTION_COLUMN, ITEMS_COLUMN, *tagged, *swept]
    for run in children:
        which = [run.data.params[name] for name in RUN]
        rest = [*map(run.data.tags.get, tagged), *map(run.data.params.get, swept)]
        curves = curve_names(run.data.params["order"].split(">"))
        tasks = {curve: task for task, curve in curves.items()}
        for key in run.data.metrics:
            name = original_name(key, run.data.tags)
            if name.count("/") < 2:  # A score of the whole run, such as `final`.
                continue
            if name.startswith(CURVE):
                continue
            split, _, curve = name.partition("/")
            metric, _, step = curve.rpartition("/")
            task, items = tasks.get(step, step), run.data.tags.get(f"{ITEMS_COLUMN}.{split}.{step}")
            direction = run.data.tags.get(safe_name(f"direction.{metric}"))
            for point in client.get_metric_history(run.info.run_id, key):
                score = [point.step, task, split, metric, point.value, direction, items]
                yield [*which, *score, *rest]
