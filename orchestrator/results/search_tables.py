"""The tables of a hyper-parameter search, and the database that optuna-dashboard reads."""

import shutil
import tempfile
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from orchestrator.results.folder import replacing, write_table
from orchestrator.results.outcomes import Result, Search
from orchestrator.results.tables import JOINED, Tables, score_table
from orchestrator.statistics.scores import KNOWN_COLUMNS, SCORES
from orchestrator.statistics.summary import COLUMNS as SUMMARY_COLUMNS
from orchestrator.study import Study
from orchestrator.study.fields import dotted, plain
from orchestrator.study.search_space import SearchSpace, Values
from trainables import plain_name

OTHER_COLUMNS = ("point", "state", "objective", "line", "counted", "replicate", "run", "used")
TAKEN_NAMES = set(map(plain_name, [*KNOWN_COLUMNS, *SCORES, *SUMMARY_COLUMNS, *OTHER_COLUMNS]))


def write_trials(out: Path, result: Result) -> None:
    """Only a tuning's objectives over as many runs can be compared."""
    if result.search:
        write_optuna_database(out, result.search)
        write_table(out / "points.csv", trial_table(result.search))
        return
    (file := out / "trials.csv").unlink(missing_ok=True)
    rows = [
        {"benchmark": benchmark, "method": method, "trial": trial.number, "values": str(trial)}
        | {"state": trial.state, "runs": trial.size, "objective": trial.objective}
        for (benchmark, method), tuning in result.tunings.items()
        for trial in tuning.trials
    ]
    if rows:
        write_table(file, pd.DataFrame(rows))


def trial_table(search: Search) -> pd.DataFrame:
    """points.csv: a row for each trial."""
    rows = [
        {"point": trial.number, **_as_columns(trial.values)}
        | {"state": trial.state, "objective": trial.objective}
        for trial in search.trials
    ]
    return pd.DataFrame(rows, dtype=object)  # Or a null among whole numbers makes them fractions.


def search_tables(result: Result, of_variants: Mapping[str, Tables]) -> Tables:
    """A sweep's `scores`, `runs` and `summary`, with a column for each setting of the space.

    The last two are of test scores, and so of the chosen trial alone.
    """
    search, parts = result.search, defaultdict(list)
    assert search and search.chosen
    for variant, scored in result.tested.items():
        study, tables = scored.graph.study, of_variants[variant]
        own = [
            _as_columns(_values_of(name, study, search.space), variant) for name in study.methods
        ]
        values = pd.DataFrame(own, [*study.methods], dtype=object)
        scores = pd.concat([tables["scores"], score_table(search.beside[variant])])
        for name in JOINED:
            table = scores if name == "scores" else tables[name]
            by_method = [table[table.method == method] for method in study.methods]
            parts[name].append(pd.concat(by_method).join(values, on="method"))

    # TPE may propose the same values twice, and then the trial that ran all its orders counts.
    fullest_last = sorted(search.trials, key=lambda trial: trial.state == "complete")
    others = {tuple(trial.values.values()): trial for trial in fullest_last}
    del others[tuple(search.chosen.values.values())]
    for trial in others.values():
        for variant, scores in trial.scores.items():
            parts["scores"].append(scores.assign(**_as_columns(trial.values, variant)))
    return {name: pd.concat(tables, ignore_index=True) for name, tables in parts.items()}


def write_optuna_database(out: Path, search: Search) -> None:
    """It is written on a local disk and copied, because SQLite's locks fail over NFS."""
    import optuna

    assert search.optuna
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


def _as_columns(values: Values, variant: str = "") -> Values:
    """A setting named `step` goes into the column `setting.step`, and leaves the table's alone."""
    return {
        f"setting.{path}" if plain_name(path) in TAKEN_NAMES else path: value
        for path, value in values.items()
    } | ({"line": variant} if variant else {})
