"""The report of a score table that comes without its study, as from another tool."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from orchestrator.report.findings import Findings, find
from orchestrator.report.formats import listing
from orchestrator.results.about import About
from orchestrator.results.folder import BENCHMARKS, PLANNED, REPORT, benchmark_folder
from orchestrator.results.joining import DATA_NAMES
from orchestrator.results.reading import mixed_scales, swept_settings, without_repeats
from orchestrator.statistics.scores import DIRECTION_COLUMN, KNOWN_COLUMNS, RUN
from orchestrator.study.fields import listed
from orchestrator.wording import check_labels, check_names, count
from trainables import InputError, Settings, members_of, plain_name, read_direction, setting


@dataclass(frozen=True, kw_only=True)
class Options(Settings):
    scores: str = setting("", "A score table, or several as a.csv,b.csv.")
    logs: str = setting("", "Or other programs' logs: a folder, or as runs/{method}/{seed}/*.csv.")
    format: str = setting("", "Theirs: mammoth, pycil, avalanche, matrix or FILE.py:function.")
    experiment: str = setting("", "Or an experiment at MLFLOW_TRACKING_URI, or in ./mlflow.db.")
    sweep: str = setting("", "Which of its sweeps, if it holds several.")
    out: str = setting("report", "The folder to write to.")
    metric: str = setting("", "Which metric, if not the sweep's own. Benchmarks may need several.")
    split: str = setting("", "Which split, if not test.")
    direction: dict[str, str] = setting(dict, "minimize or maximize, also as direction.METRIC=.")
    settings: tuple[str, ...] = setting((), "The columns of the swept settings.")
    ignore: tuple[str, ...] = setting((), "Further columns over whose values runs may be pooled.")
    methods: tuple[str, ...] = setting((), "The methods to show, in this order.")
    benchmarks: tuple[str, ...] = setting((), "The benchmarks to show, in this order.")
    labels: dict[str, str] = setting(dict, "How to show a method, task or benchmark: labels.NAME=.")
    compare_with: str = setting("", "The method that every other is compared with.")
    baselines: tuple[str, ...] = setting((), "The methods that are trivial baselines.")
    references: tuple[str, ...] | None = setting(None, "The methods to show outside the ranking.")
    trust_seeds: tuple[str, ...] = setting((), "The methods that are known to use their seeds.")
    check_studies: bool = setting(True, "Refuse sweeps whose study.yaml files show different data.")
    check_scale: bool = setting(True, "Refuse a table that seems to mix fractions and points.")

    def __post_init__(self) -> None:
        is_stray = (self.sweep and not self.experiment) or (self.format and not self.logs)
        if sum(map(bool, (self.scores, self.logs, self.experiment))) != 1 or is_stray:
            raise InputError(
                "give either scores=FILE, or logs=FOLDER [format=NAME], or "
                "experiment=NAME [sweep=ID]. See --help."
            )


def find_in_tables(
    tables: Mapping[str, tuple[pd.DataFrame, About]], options: Options
) -> dict[str, Findings]:
    """By benchmark. An option applies to those that have what it names, and some one must."""
    _check_options(tables, options)
    found = {}
    for name in options.benchmarks or tables:
        scores, about = tables[name]
        if options.methods and len(scores) and not scores.method.isin(options.methods).any():
            continue
        if len(tables) > 1:
            about = replace(about, benchmark=name, title=options.labels.get(name, name))
        try:
            found[name] = find_in_table(scores, about, options)
        except InputError as error:
            where = about.benchmark and f"in the benchmark {name}: "
            raise InputError(f"{where}{error}") from None
    if not found:
        raise InputError("none of these benchmarks has any of these methods.")
    metrics = [*dict.fromkeys(own.about.metric for own in found.values())]
    if "" in options.direction and len(metrics) > 1:
        raise InputError(f"the benchmarks differ in metric. Say which: direction.{metrics[0]}=.")
    lacking = [
        name
        for name, own in found.items()
        if all(options.compare_with not in (method.name, method.label) for method in own.methods)
    ]
    for name in lacking if len(lacking) < len(found) else ():
        found[name] = replace(found[name], about=replace(found[name].about, compare_with=None))
    return found


def _check_options(tables: Mapping[str, tuple[pd.DataFrame, About]], options: Options) -> None:
    def present(column: str) -> list[str]:
        return [*dict.fromkeys(name for own, _ in tables.values() for name in own[column].unique())]

    methods, metrics, benchmarks = present("method"), present("metric"), [*filter(None, tables)]
    tasks = [name for step in present("task") for name in members_of(step)]
    extra = [name for own, _ in tables.values() for name in own if name not in KNOWN_COLUMNS]
    check_names("benchmark", options.benchmarks, benchmarks)
    check_names("method", options.methods, methods)
    check_names("baseline", options.baselines, methods)
    check_names("reference", options.references or (), methods)
    check_names("method in trust_seeds", options.trust_seeds, methods)
    check_names("method or task to label", options.labels, [*methods, *tasks, *benchmarks])
    check_labels(options.labels, benchmarks, ())
    splits = [options.split or about.split for _, about in tables.values()]
    check_names("split", splits[:1], present("split"))
    check_names("metric", _metrics_asked(options, metrics), metrics)
    check_names("metric", filter(None, options.direction), metrics)
    check_names("column", [*options.settings, *options.ignore], extra)
    folders = [benchmark_folder(Path(), name).name.casefold() for name in tables]
    if alike := [name for name, own in zip(tables, folders, strict=True) if folders.count(own) > 1]:
        raise InputError(f"the benchmarks {listing(alike)} are named too alike. Rename one.")


def _metrics_asked(options: Options, metrics: Sequence[str]) -> list[str]:
    """A metric's own name may hold a comma."""
    return [options.metric] if options.metric in metrics else listed(options.metric)


def find_in_table(scores: pd.DataFrame, about: About, options: Options) -> Findings:
    # Runs can be missing that leave no gap in the table, as when every run of a seed failed.
    if (unlisted := about.planned_runs - len(scores[RUN].drop_duplicates())) > 0:
        note = f"The table has no row for {count(unlisted, 'planned run')}."
        about = replace(about, unfinished=True, notes=[*about.notes, note])
    scores, about = _as_asked(scores, about, options)
    split = options.split or about.split
    metrics = list(scores.metric[scores.split == split].unique())
    asked = _metrics_asked(options, metrics)
    # A benchmark that has none of these metrics keeps its own.
    metric = next((name for name in asked if name in metrics or not about.benchmark), about.metric)
    if about.benchmark and not metrics:  # It must not cost the others their report.
        about = replace(about, metric=metric or "score", split=split, settings=())
        return find(scores.iloc[:0].assign(order_source=""), about)
    check_names("split", [split], list(scores.split.unique()))
    if not metric and len(metrics) > 1:
        raise InputError(
            f"the table holds several metrics. Add metric= one of {', '.join(metrics)}."
        )
    metric = metric or metrics[0]
    check_names("metric", [metric], metrics)
    scores = _with_directions(scores, metric, options.direction)

    scores = scores.drop(columns=[*options.ignore], errors="ignore")
    named = [name for name in options.settings if name in scores]
    settings = named or about.settings or swept_settings(scores)
    _check_pooling(scores[scores.split == split], settings, options.settings)
    notes = [*about.notes]
    if settings:
        # A search gives test scores to its chosen trial alone, and the others are not missing.
        methods = scores.groupby(["method", *settings], dropna=False, observed=True).ngroup()
        scored = methods.isin(methods[scores.split == split])
        if left_out := methods[~scored].nunique():
            notes.append(f"Left out, with no {split} score: {count(left_out, 'setting')}.")
            scores = scores[scored]
        if about.sweep:  # Nor are seeds: some chose it, and others tested it.
            scores = scores[scores.seed.isin(scores.seed[scores.split == split])]
            of_trials = ~scores.seed.isin(scores.seed[scores.split == "test"])
            scores = scores[of_trials] if of_trials.any() else scores
    if not about.sweep and options.check_scale:
        _check_scale(scores[(scores.metric == metric) & (scores.split == split)])
    if "order_source" not in scores:
        scores = scores.assign(order_source=pd.Series("", scores.index, "category"))
    about = replace(about, metric=metric, split=split, settings=settings, notes=notes)
    about = replace(about, compare_with=options.compare_with or about.compare_with)
    once = without_repeats(scores, settings)
    # Two tables may list one run, and only one of them say which square it is in.
    return find(once, about, planned=scores if len(once) < len(scores) else None)


def _as_asked(scores: pd.DataFrame, about: About, options: Options) -> tuple[pd.DataFrame, About]:
    """The methods that were chosen, and how they and the tasks are to be shown."""
    methods = list(scores.method.unique())
    tasks = [*dict.fromkeys(name for step in scores.task.unique() for name in members_of(step))]
    shown = [name for name in methods if name in (options.methods or methods)]
    if options.references is not None:
        about = replace(about, references=options.references, told_the_task=())
    labels = {**about.labels, **options.labels}
    check_labels(labels, options.methods or methods, tasks)
    about = replace(
        about,
        labels=labels,
        methods=options.methods,
        baselines=options.baselines or about.baselines,
        trusted_seeds=[*about.trusted_seeds, *options.trust_seeds],
    )
    if shown == methods:
        return scores, about
    scores = scores[scores.method.isin(options.methods)]
    note = (
        f"{len(shown)} of the table's {len(methods)} methods are shown, and comparisons "
        "are corrected for those alone."
    )
    return scores, replace(
        about,
        notes=[*about.notes, note],
        compare_with=about.compare_with if about.compare_with in options.methods else None,
        found=[found for found in about.found if found["method"] in options.methods],
    )


def _with_directions(scores: pd.DataFrame, metric: str, asked: Mapping[str, str]) -> pd.DataFrame:
    declared = {name or metric: read_direction(word) for name, word in asked.items()}
    if not declared:
        return scores
    directions = scores.metric.astype(object).map(declared)
    if DIRECTION_COLUMN in scores:
        directions = directions.astype(object).fillna(scores[DIRECTION_COLUMN].astype(object))
    return scores.assign(**{DIRECTION_COLUMN: directions})


def _check_pooling(scores: pd.DataFrame, settings: Sequence[str], named: Sequence[str]) -> None:
    """Refuse a further column that may tell apart runs which the report would take to be alike."""
    data_names = {plain_name(name) for name in DATA_NAMES}
    for name in scores.columns.difference([*KNOWN_COLUMNS, *named]):
        by_run = scores.groupby([*RUN, *settings], observed=True)[name]
        if by_run.nunique().max() > 1:  # Such as a time stamp, it describes a score and no run.
            continue
        if plain_name(name) in data_names and scores[name].nunique() > 1:
            raise InputError(
                f"the column {name!r} shows scores on different data, which cannot be ranked "
                f"together. Rename it `benchmark` or, if the data is the same, add ignore={name}."
            )
        if scores.groupby(["method", *settings], observed=True)[name].nunique().max() > 1:
            raise InputError(
                f"the column {name!r} differs between the runs of one method. To report each of "
                f"its values on its own, add settings={','.join([*settings, name])}. To pool "
                f"them, add ignore={name}."
            )


def _check_scale(scores: pd.DataFrame) -> None:
    if doubt := mixed_scales(scores):
        raise InputError(
            f"the table seems to mix fractions with points: {doubt}. Put all on one scale or, if "
            "they are already, add check_scale=false."
        )


def claim(out: Path, identity: Mapping[str, str]) -> None:
    """A report may replace only an earlier one of the same scores."""
    marker, text = out / "report.json", json.dumps(identity, indent=2) + "\n"
    if (out / PLANNED[0]).exists() or any(out.glob(f"{BENCHMARKS}/*/{PLANNED[0]}")):
        raise InputError(f"{out} is a sweep's own folder. Pass a new out=.")
    if any((out / name).exists() for name in (*REPORT, marker.name)):
        if not marker.exists() or marker.read_text(encoding="utf-8") != text:
            raise InputError(f"{out} holds another report, or files of its names. Pass a new out=.")
        print(f"Replacing the earlier report of {identity['of']} in {out}.")
    out.mkdir(parents=True, exist_ok=True)
    marker.write_text(text, encoding="utf-8")
