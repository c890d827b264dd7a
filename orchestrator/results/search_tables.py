"""The tables of a hyper-parameter search, and the database that optuna-dashboard reads."""

import shutil
import tempfile
from pathlib import Path

import pandas as pd

from orchestrator.results.about import trusted_seeds
from orchestrator.results.folder import replacing
from orchestrator.results.outcomes import SearchResult
from orchestrator.results.tables import run_table, score_table
from orchestrator.statistics import split_into_arms, summarise
from orchestrator.statistics.scores import KNOWN_COLUMNS, SCORES
from orchestrator.statistics.summary import COLUMNS as SUMMARY_COLUMNS
from orchestrator.study import Study
from orchestrator.study.fields import dotted, plain
from orchestrator.study.search_space import SearchSpace, Values
from trainables import plain_name

OTHER_COLUMNS = ("point", "state", "objective", "line", "counted", "replicate", "run", "used")
TAKEN_NAMES = set(map(plain_name, [*KNOWN_COLUMNS, *SCORES, *SUMMARY_COLUMNS, *OTHER_COLUMNS]))


def trial_table(search: SearchResult) -> pd.DataFrame:
    """points.csv: a row for each trial."""
    return pd.DataFrame(
        {
            "point": trial.number,
            **_as_columns(trial.values),
            "state": trial.state,
            "objective": trial.objective,
        }
        for trial in search.trials
    )


def search_tables(search: SearchResult) -> dict[str, pd.DataFrame]:
    """A sweep's `scores`, `runs` and `summary`, with a column for each setting of the space.

    The last two are of test scores, and so of the chosen trial alone.
    """
    assert search.chosen
    parts: dict[str, list[pd.DataFrame]] = {"scores": [], "runs": [], "summary": []}
    for variant, scored in search.chosen_runs.items():
        study = scored.graph.study
        for method in study.methods:
            runs = [run for run in scored.graph.runs if run.method == method]
            scores = score_table(scored, runs)
            tables = {
                "scores": scores,
                "runs": run_table(scored, scores, runs),
                "summary": summarise(
                    split_into_arms(scores, study.problem.metric, trust_seeds=trusted_seeds(study))
                ),
            }
            values = _values_of(method, study, search.space)
            for name, table in tables.items():
                parts[name].append(_labelled(table, variant, values))

    # TPE may propose the same values twice, and then the trial that ran all its orders counts.
    fullest_last = sorted(search.trials, key=lambda trial: trial.state == "complete")
    others = {tuple(trial.values.values()): trial for trial in fullest_last}
    del others[tuple(search.chosen.values.values())]
    for trial in others.values():
        for variant, scores in trial.scores.items():
            parts["scores"].append(_labelled(scores, variant, trial.values))
    return {name: pd.concat(tables, ignore_index=True) for name, tables in parts.items()}


def write_optuna_database(out: Path, search: SearchResult) -> None:
    """It is written on a local disk and copied, because SQLite's locks fail over NFS."""
    import optuna

    with tempfile.TemporaryDirectory() as folder:
        local = Path(folder, "optuna.db")
        storage = optuna.storages.RDBStorage(f"sqlite:///{local}")
        copy = optuna.create_study(
            storage=storage, study_name=search.space.study.name, direction=search.optuna.direction
        )
        copy.add_trials(search.optuna.trials[: len(search.trials)])
        storage.engine.dispose()
        with replacing(out / "optuna.db") as file:
            shutil.copyfile(local, file)


def _values_of(method: str, study: Study, space: SearchSpace) -> Values:
    """A method that was not judged has its own value of each searched setting, or none."""
    settings = dotted({**plain(study.problem), method: plain(study.methods[method])})
    values = {}
    for path in space.axes:
        judged_name = space.spelled(path)
        own_name = judged_name.replace(space.method, method, 1)
        values[path] = settings.get(judged_name, settings.get(own_name))
    return values


def _labelled(table: pd.DataFrame, variant: str, values: Values) -> pd.DataFrame:
    table = table.assign(**_as_columns(values))
    return table.assign(line=variant) if variant else table


def _as_columns(values: Values) -> Values:
    """A setting named `step` goes into the column `setting.step`, and leaves the table's alone."""
    return {
        f"setting.{path}" if plain_name(path) in TAKEN_NAMES else path: value
        for path, value in values.items()
    }
