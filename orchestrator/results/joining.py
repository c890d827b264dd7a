"""The results of several sweeps in one report, unless they cannot be compared."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from itertools import combinations
from pathlib import Path

import pandas as pd

from orchestrator.results.about import About
from orchestrator.results.folder import benchmark_folder, chosen_folder, parts_of
from orchestrator.results.reading import BENCHMARK, SIDE_BY_SIDE, join_tables, read_by_benchmark
from orchestrator.results.stored import OF_ANY_SELECTION, read_about, read_study
from orchestrator.statistics.scores import RUN
from orchestrator.study.fields import dotted
from orchestrator.study.schema import QUALIFIER, SweepSettings
from trainables import PROBLEMS, InputError, Json

RECIPE = ("train", "model", "pretraining", "precision", "command", "version", "problem")
"""The settings in which two methods may differ and still be compared. Any other setting of a
problem is taken to change the data, or how it is scored."""
DATA_NAMES = {
    f"{word}{ending}"
    for word in ("data", "dataset", "datasets", "benchmark")
    for ending in ("", "_name", "_root", "_dir", "_path", "_file")
}
"""What a script's setting, or a table's column, is called if it chooses the data."""


def read_benchmarks(
    paths: Sequence[Path], metric: str, check_studies: bool, pooled: Collection[str]
) -> dict[str, tuple[pd.DataFrame, About]]:
    """Each benchmark's rows of these tables. If its column is `pooled`, there is one: ""."""
    parts: dict[str, dict[Path, pd.DataFrame]] = defaultdict(dict)
    for path in paths:
        # Of our tables with a part for each, only a search's has an about.json of its own.
        column = "line" if (about := read_about(path)) and about.sweep else BENCHMARK
        own = read_by_benchmark(path, metric, "" if column in pooled else column)
        # An experiment's table has no row of a benchmark whose every run failed.
        for folder in parts_of(path.parent):
            if "" not in own and not _has_rows(folder / "scores.csv"):
                own.setdefault(folder.name, next(iter(own.values())).iloc[:0])
        for name, table in own.items():
            parts[name][path] = table
    if "" in parts and len(parts) > 1:
        raise InputError(f"{next(iter(parts['']))} needs a column `benchmark`, like the others.")
    return {
        name: (join_tables(tables), _about_tables(name, tables, check_studies))
        for name, tables in parts.items()
    }


def _has_rows(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(file.readline() and file.readline())


def _about_tables(
    benchmark: str, tables: Mapping[Path, pd.DataFrame], check_studies: bool
) -> About:
    """What the tables' folders say of them, as far as it holds for them together."""
    paths, recorded, unfinished = [], [], False
    for path, rows in tables.items():
        own = benchmark_folder(path.parent, benchmark) / "scores.csv"
        paths.append(own if benchmark and own.exists() else path)
        if about := read_about(paths[-1], rows if paths[-1] != path else None):
            recorded.append(about)
            unfinished |= about.unfinished or about.planned_runs > len(rows[RUN].drop_duplicates())
    if len(paths) == 1 and recorded:
        # A search's own about.json has the metric and the methods' roles of its first variant.
        variant = read_about(chosen_folder(paths[0].parent, benchmark) / "scores.csv")
        names = ("metric", *OF_ANY_SELECTION) if variant else ()
        return replace(recorded[0], **{name: getattr(variant, name) for name in names})

    def gathered(field: str) -> list[str]:
        return [*dict.fromkeys(item for about in recorded for item in getattr(about, field))]

    metrics = {about.metric for about in recorded} - {""}
    has_foreign = sum(bool(about.sweep) for about in recorded) < len(paths)
    differences = [*dict.fromkeys(_differences(paths, check_studies))]
    notes = [f"The sweeps differ in {', '.join(differences)}."] if differences else []
    return About(
        title=", ".join(dict.fromkeys(path.name for path in paths)),
        metric=metrics.pop() if len(metrics) == 1 else "",
        disclaimer=" ".join(dict.fromkeys(about.disclaimer for about in recorded)).strip(),
        notes=[*notes, *gathered("notes")],
        labels={name: text for about in recorded for name, text in about.labels.items()},
        baselines=gathered("baselines"),
        references=[*gathered("references"), *(About.references if has_foreign else ())],
        told_the_task=gathered("told_the_task"),
        trusted_seeds=gathered("trusted_seeds"),
        commands=gathered("commands"),
        unfinished=unfinished,
    )


def _differences(paths: Sequence[Path], refuse: bool) -> Iterator[str]:
    """The settings in which two of the sweeps differ."""
    studies = {path: study for path in paths if (study := read_study(path))}
    for (path, study), (other_path, other) in combinations(studies.items(), 2):
        shared = [name for name in study.get("methods", ()) if name in other.get("methods", ())]
        ours, theirs = _settings(study, shared), _settings(other, shared)
        for name in (name for name in ours if name in theirs and ours[name] != theirs[name]):
            values = ours[name], theirs[name]
            if refuse and (harm := _harm(name, values, shared)):
                raise InputError(
                    f"{path} has {name}={values[0]} and {other_path} has {values[1]}, so {harm}. "
                    f"{SIDE_BY_SIDE} If that difference does not matter, add check_studies=false."
                )
            yield name


def _harm(name: str, values: tuple[Json, Json], shared: Sequence[str]) -> str:
    """Why two sweeps that differ so cannot be joined, if they cannot."""
    group = name.partition(".")[0]
    if group == "restrict":
        return "their means are over different orders"
    are_two_problems = name == "problem" and all(value in PROBLEMS for value in values)
    if are_two_problems or group not in (*RECIPE, *shared):
        return "they were not scored on the same data"
    if shared:
        return f"two kinds of {group if group in shared else shared[0]} would pass for one method"
    return ""


def _settings(study: Mapping[str, Json], methods: Sequence[str]) -> dict[str, Json]:
    """Those of the problem and of these methods. A script may choose its data in any method's."""
    every_method = study.get("methods", ())
    of_sweep = {QUALIFIER, *(field.name for field in fields(SweepSettings))}
    left_out = {*of_sweep, *every_method} - {"problem", "restrict", *methods}
    settings = dotted({name: value for name, value in study.items() if name not in left_out})
    for method in every_method:
        own = study.get(method) or {}
        settings |= {name: value for name, value in own.items() if name in DATA_NAMES}
    # A data set that only one sweep has shares no setting with the other's.
    if isinstance(study.get("datasets"), dict):
        settings["datasets"] = sorted(study["datasets"])
    return settings
