"""Score tables from the logs of programs that ran whole orders, one for each data set."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from orchestrator.results.about import About
from orchestrator.results.reading import telling_apart
from orchestrator.statistics.scores import ITEMS_COLUMN, KNOWN_COLUMNS
from orchestrator.wording import count
from trainables import InputError, LoggedRun, Order, expand, literal, logs_in, read_runs

PLACEHOLDER = re.compile(r"\{(\w+)\}")
WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*"}
BY_PATH = "Say what the paths mean, as in logs='runs/{dataset}/{method}/seed{seed}'."


def read_logs(patterns: Sequence[Path], reader: str, metric: str) -> dict[str, list[LoggedRun]]:
    """The runs that can be compared, by benchmark: one data set, in like steps."""
    runs = [run for pattern in patterns for run in _runs_at(pattern, reader, metric)]
    if len({run.source for run in runs}) == 1:
        runs = [replace(run, method=run.method or Path(run.source).stem) for run in runs]
    alike = defaultdict(list)
    for run in runs:
        if not run.method:
            raise InputError(f"{run.source} does not name its method. {BY_PATH}")
        most = max(other.steps for other in runs if other.dataset == run.dataset)
        if run.steps < most and not run.sizes:
            raise InputError(f"{run.source} has scores for {run.steps} steps, and others {most}.")
        order = _order(run)
        alike[run.dataset, tuple(order.sizes), tuple(order.members)].append(run)
    named: dict[str, list[LoggedRun]] = {}
    for (dataset, sizes, _), own in sorted(alike.items()):
        name = re.sub(r"[^\w-]", "_", dataset) or "logs"
        if sum(key[0] == dataset for key in alike) > 1:
            name += f"-{len(sizes)}-steps-from-{sizes[0]}"
        if name in named:
            raise InputError(f"{named[name][0].source} and {own[0].source} are of other tasks.")
        _check_weights(own, metric)
        named[name] = own
    return named


def _check_weights(runs: Sequence[LoggedRun], metric: str) -> None:
    """One model's mean by items and its mean by classes can lie further apart than two methods."""
    scored = [run for run in runs if metric in run.matrices]
    weighted = [
        run for run in scored if run.items or np.isfinite(run.seen.get(metric, [np.nan])[-1])
    ]
    known = {(run.method, run.seed) for run in weighted}  # A run may have several logs.
    plain = [run for run in scored if (run.method, run.seed) not in known]
    for run in weighted if plain else ():
        last = run.matrices[metric][-1]
        own = np.average(last, weights=run.items) if run.items else run.seen[metric][-1]
        if not np.isclose(own, np.average(last, weights=run.sizes), rtol=1e-3):
            raise InputError(
                f"{run.source} weighs steps by their items, and {plain[0].source} does not count "
                "them, so their scores cannot be ranked together. Use logs of one kind."
            )


def _runs_at(pattern: Path, reader: str, metric: str) -> Iterator[LoggedRun]:
    """A placeholder in a path says the method, seed, data set or a setting of the logs there."""
    places = [pattern] if pattern.exists() else expand(Path(), PLACEHOLDER.sub("*", str(pattern)))
    files = {file: place for place in places for file in logs_in(place, reader)}
    if not files:
        raise InputError(
            f"found no log of Mammoth, PyCIL or Avalanche, and no scores.json, at {pattern}. For "
            "other files, name them as in logs='runs/*.csv', and perhaps add format=."
        )
    for file, place in files.items():
        said = {} if place == pattern else _placeholders(str(pattern), str(place))
        names: dict[str, Any] = {
            key: said.pop(key) for key in ("method", "seed", "dataset") if key in said
        }
        for run in read_runs(file, reader, metric):
            yield replace(run, settings={**run.settings, **said}, **names)


def _placeholders(pattern: str, path: str) -> dict[str, str]:
    parts = re.split(r"(\{\w+\}|\*\*/?|\*)", pattern)
    names = PLACEHOLDER.findall(pattern)
    regex = "".join(
        "([^/]*)" if PLACEHOLDER.fullmatch(part) else WILDCARDS.get(part, re.escape(part))
        for part in parts
    )
    match = re.fullmatch(regex, path)
    return dict(zip(names, match.groups(), strict=True)) if match else {}


def _order(run: LoggedRun) -> Order:
    if run.order and not (run.sizes or run.seen):
        raise InputError(f"{run.source} does not say how its classes fall into steps. Add sizes.")
    return run.in_steps(run.sizes) if run.sizes else Order(map(str, range(run.steps)))


def tables_of(
    benchmarks: Mapping[str, Sequence[LoggedRun]], ignored: Sequence[str]
) -> dict[str, tuple[pd.DataFrame, About]]:
    """With a column for each setting in which one method's runs on any one benchmark differ.

    It is filled on every benchmark, so that the method goes by the same label on all of them.
    """
    # A program appends to its log, so a run that was made again is there twice.
    latest = {
        name: [*{(run.source, *_identity(run)): run for run in runs}.values()]
        for name, runs in benchmarks.items()
    }
    every = [(name, run) for name, runs in latest.items() for run in runs]
    index = pd.MultiIndex.from_tuples([(name, run.method) for name, run in every])
    settings = pd.DataFrame([run.settings for _, run in every], index)
    settings = settings.drop(columns=KNOWN_COLUMNS, errors="ignore")
    swept = settings.groupby(level=[0, 1]).transform("nunique") > 1
    columns = settings.where(swept.groupby(level=1).transform("any"))
    columns = columns.dropna(axis="columns", how="all").fillna("")
    # Enough of the settings for a label. A name, such as a backbone's, says more than a number.
    names = [name for name in columns if name not in ignored]
    names.sort(key=lambda name: not isinstance(literal(columns[name].max()), str))
    keys = ["(benchmark)", "(method)"]  # No setting has these names.
    labelled = telling_apart(columns.reset_index(names=keys), keys, names)
    tables = {}
    for name, runs in latest.items():
        scores = _table(runs, columns.loc[name])
        differing = [*settings.columns[settings.loc[name].nunique() > 1]]
        notes = [*_notes(runs, len(benchmarks[name]) - len(runs), differing)]
        metric = "accuracy" if (scores.metric == "accuracy").any() else ""
        tables[name] = scores, About(title=name, metric=metric, settings=labelled, notes=notes)
    return tables


def _table(runs: Sequence[LoggedRun], columns: pd.DataFrame) -> pd.DataFrame:
    rows: dict[tuple[object, ...], tuple[str, dict[str, object]]] = {}
    for at, run in enumerate(runs):
        order = _order(run)
        items = dict(zip(order, run.items or (), strict=False))
        of_run = {"method": run.method, "seed": run.seed or "0", "order": str(order)}
        of_run |= {"split": run.split, **columns.iloc[at]}
        for step, task, metric, value in run.scores(order):
            row = of_run | {"step": step, "task": task, "metric": metric}
            scored = row | {"value": value, ITEMS_COLUMN: items.get(task)}
            source, earlier = rows.setdefault(tuple(row.values()), (run.source, scored))
            if earlier["value"] != value:
                raise InputError(
                    f"{source} and {run.source} give different scores for what seems to be one "
                    f"run of {run.method}. Leave one out, or tell them apart. {BY_PATH}"
                )
    if not rows:
        raise InputError(f"{runs[0].source} has no score that is a number.")
    scores = pd.DataFrame([row for _, row in rows.values()]).dropna(axis="columns", how="all")
    # An order that all runs share is no sample of orders, and its seeds give the intervals.
    scores["order_source"] = "list" if scores.order.nunique() == 1 else ""
    return scores


def _identity(run: LoggedRun) -> tuple[object, ...]:
    return run.method, run.seed, _order(run), run.split, *run.matrices, *run.settings.items()


def _notes(runs: Sequence[LoggedRun], repeats: int, differing: Sequence[str]) -> Iterator[str]:
    if repeats:
        yield f"Left out, for a later run of the same settings in its log: {count(repeats, 'run')}."
    if differing:
        yield f"The runs differ in {', '.join(differing)}."
    if any(np.isnan(matrix[-1]).any() for run in runs for matrix in run.matrices.values()):
        yield "Where a log does not score each step at the end, forgetting is missing."
    if not all(run.order and run.sizes for run in runs):
        yield "Where a log does not give its order, the steps are numbered as they were learned."
    if not runs[0].dataset and len({run.source for run in runs}) > 1:
        yield "The logs do not name their data set, and are taken to be of one."
