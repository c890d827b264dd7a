"""The report of a score table that comes without its study, as from another tool."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from orchestrator.report.findings import Findings, find
from orchestrator.results.about import About
from orchestrator.results.folder import PLANNED, REPORT
from orchestrator.results.joining import DATA_NAMES
from orchestrator.results.reading import mixed_scales, swept_settings, without_repeats
from orchestrator.statistics.scores import DIRECTION_COLUMN, KNOWN_COLUMNS, RUN
from orchestrator.wording import check_labels, check_names, count
from trainables import InputError, Settings, members_of, plain_name, read_direction, setting


@dataclass(frozen=True, kw_only=True)
class Options(Settings):
    scores: str = setting("", "A score table, or several as a.csv,b.csv.")
    logs: str = setting("", "Or other programs' logs: a folder, or as runs/{method}/{seed}/*.csv.")
    format: str = setting("", "Theirs: mammoth, pycil, avalanche, matrix or FILE.py:function.")
    dataset: str = setting("", "Which of their data sets, if not each in a report of its own.")
    experiment: str = setting("", "Or an experiment at MLFLOW_TRACKING_URI, or in ./mlflow.db.")
    sweep: str = setting("", "Which of its sweeps, if it holds several.")
    out: str = setting("report", "The folder to write to.")
    metric: str = setting("", "Which metric, if not the sweep's own.")
    split: str = setting("", "Which split, if not test.")
    direction: dict[str, str] = setting(dict, "minimize or maximize, also as direction.METRIC=.")
    settings: tuple[str, ...] = setting((), "The columns of the swept settings.")
    ignore: tuple[str, ...] = setting((), "Further columns over whose values runs may be pooled.")
    methods: tuple[str, ...] = setting((), "The methods to show, in this order.")
    labels: dict[str, str] = setting(dict, "How to show a method or a task, as labels.NAME=.")
    compare_with: str = setting("", "The method that every other is compared with.")
    baselines: tuple[str, ...] = setting((), "The methods that are trivial baselines.")
    references: tuple[str, ...] | None = setting(None, "The methods to show outside the ranking.")
    trust_seeds: tuple[str, ...] = setting((), "The methods that are known to use their seeds.")
    check_studies: bool = setting(True, "Refuse sweeps whose study.yaml files show different data.")
    check_scale: bool = setting(True, "Refuse a table that seems to mix fractions and points.")

    def __post_init__(self) -> None:
        is_stray = (self.sweep and not self.experiment) or (
            (self.format or self.dataset) and not self.logs
        )
        if sum(map(bool, (self.scores, self.logs, self.experiment))) != 1 or is_stray:
            raise InputError(
                "give either scores=FILE, or logs=FOLDER [format=NAME] [dataset=NAME], or "
                "experiment=NAME [sweep=ID]. See --help."
            )


def find_in_table(scores: pd.DataFrame, about: About, options: Options) -> Findings:
    # Runs can be missing that leave no gap in the table, as when every run of a seed failed.
    if (unlisted := about.planned_runs - len(scores[RUN].drop_duplicates())) > 0:
        note = f"The table has no row for {count(unlisted, 'planned run')}."
        about = replace(about, unfinished=True, notes=[*about.notes, note])
    scores, about = _as_asked(scores, about, options)
    split = options.split or about.split
    check_names("split", [split], list(scores.split.unique()))
    metrics = list(scores.metric[scores.split == split].unique())
    metric = options.metric or about.metric
    if not metric and len(metrics) > 1:
        raise InputError(
            f"the table holds several metrics. Add metric= one of {', '.join(metrics)}."
        )
    metric = metric or metrics[0]
    check_names("metric", [metric], metrics)
    scores = _with_directions(scores, metric, options.direction)

    extra = [name for name in scores if name not in KNOWN_COLUMNS]
    check_names("column", [*options.settings, *options.ignore], extra)
    scores = scores.drop(columns=[*options.ignore])
    settings = [*options.settings] or about.settings or swept_settings(scores)
    _check_pooling(scores[scores.split == split], settings, options.settings)
    notes = [*about.notes]
    if settings:
        # A search gives test scores to its chosen trial alone, and the others are not missing.
        methods = scores.groupby(["method", *settings], dropna=False, observed=True).ngroup()
        scored = methods.isin(methods[scores.split == split])
        if left_out := methods[~scored].nunique():
            notes.append(f"Left out, with no {split} score: {count(left_out, 'setting')}.")
            scores = scores[scored]
    if not about.sweep and options.check_scale:
        _check_scale(scores[(scores.metric == metric) & (scores.split == split)])
    if "order_source" not in scores:
        scores = scores.assign(order_source=pd.Series("", scores.index, "category"))
    about = replace(about, metric=metric, split=split, settings=settings, notes=notes)
    about = replace(about, compare_with=options.compare_with or about.compare_with)
    return find(without_repeats(scores, settings), about)


def _as_asked(scores: pd.DataFrame, about: About, options: Options) -> tuple[pd.DataFrame, About]:
    """The methods that were chosen, and how they and the tasks are to be shown."""
    methods = list(scores.method.unique())
    tasks = [*dict.fromkeys(name for step in scores.task.unique() for name in members_of(step))]
    check_names("method", options.methods, methods)
    check_names("baseline", options.baselines, methods)
    check_names("reference", options.references or (), methods)
    check_names("method in trust_seeds", options.trust_seeds, methods)
    if options.references is not None:
        about = replace(about, references=options.references, told_the_task=())
    check_names("method or task to label", options.labels, [*methods, *tasks])
    labels = {**about.labels, **options.labels}
    check_labels(labels, options.methods or methods, tasks)
    about = replace(
        about,
        labels=labels,
        methods=options.methods,
        baselines=options.baselines or about.baselines,
        trusted_seeds=[*about.trusted_seeds, *options.trust_seeds],
    )
    if not 0 < len(options.methods) < len(methods):
        return scores, about
    scores = scores[scores.method.isin(options.methods)]
    note = (
        f"{len(options.methods)} of the table's {len(methods)} methods are shown, and comparisons "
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
    check_names("metric", declared, list(scores.metric.unique()))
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
                f"together. Report each on its own or, if the data is the same, add ignore={name}."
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
    if (out / PLANNED[0]).exists():
        raise InputError(f"{out} is a sweep's own folder. Pass a new out=.")
    if any((out / name).exists() for name in (*REPORT, marker.name)):
        if not marker.exists() or marker.read_text(encoding="utf-8") != text:
            raise InputError(f"{out} holds another report, or files of its names. Pass a new out=.")
        print(f"Replacing the earlier report of {identity['of']} in {out}.")
    out.mkdir(parents=True, exist_ok=True)
    marker.write_text(text, encoding="utf-8")
