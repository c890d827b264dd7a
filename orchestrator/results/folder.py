"""The one writer of a results folder. It refuses another sweep's, and leaves no file half done."""

from __future__ import annotations

import csv
import errno
import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import yaml
from filelock import FileLock, Timeout

from orchestrator.planning.graph import Graph
from orchestrator.results.outcomes import SweepInfo
from orchestrator.study import Study
from trainables import InputError, content_digest

if TYPE_CHECKING:  # A dry run writes its plan without waiting for pandas.
    import pandas as pd

    from orchestrator.results.about import About

FORMAT = 1
PLANNED = ("plan.json", "study.yaml", "planned_runs.csv")
REPORT = ("report.html", "verdict.md", "methods.md", "summary.csv", "figures", "tables")
OPTIONAL_TABLES = ("predictions.csv", "curves.csv", "items.parquet")
TABLES = ("scores.csv", "runs.csv", "stages.csv", "costs.csv", *OPTIONAL_TABLES)
BENCHMARKS = "benchmarks"
CHOSEN = "chosen"
"""In a search's folder, the results of the chosen trial."""
PARTS = (BENCHMARKS, CHOSEN)
"""They hold the folders of whole sweeps."""
SEARCH = ("points.csv", "references.csv", "optuna.db", "trials.csv")
SEARCH_FIGURES = [
    f"{name}.{suffix}"
    for name in ("sensitivity", "importances")
    for suffix in ("csv", "pdf", "png")
]
MANIFEST = "manifest.json"
RESULTS = (
    *(*TABLES, "about.json", MANIFEST, "failures.txt"),
    *(*REPORT, *PARTS, *SEARCH, *SEARCH_FIGURES),
)


@contextmanager
def claimed(study: Study, sweep: str) -> Iterator[Path]:
    """The sweep's folder, locked for as long as it runs."""
    out = (study.settings.out or Path("results", f"{study.name}-{sweep}")).expanduser()
    with naming_a_full_disk(out), _locked(out, sweep):
        yield out


@contextmanager
def naming_a_full_disk(out: Path) -> Iterator[None]:
    """A write that fails for lack of room does not say which file it was to."""
    try:
        yield
    except OSError as error:
        if error.filename in map(str, (out, *out.parents)):
            raise InputError(f"cannot write to the folder {out}: {error.strerror}") from None
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise InputError(
            f"the disk is full, while writing {error.filename or f'the results to {out}'}. Free "
            "some room or pass another out=. Nothing in the store is computed again."
        ) from None


@contextmanager
def _locked(out: Path, sweep: str) -> Iterator[None]:
    out.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(out / ".lock").acquire(blocking=False)
    except Timeout:
        raise InputError(f"a sweep that writes to {out} is running now") from None
    with lock:
        owner = _owner(out)
        if owner != sweep and any((out / name).exists() for name in RESULTS):
            raise InputError(
                f"{out} holds the results of another sweep. Pass a new out=, or leave it out. "
                "Nothing in the store is computed again."
            )
        if not owner and (foreign := [name for name in PLANNED if (out / name).exists()]):
            raise InputError(f"{out} holds a {foreign[0]} that no sweep wrote. Pass a new out=.")
        yield


def chosen_folder(out: Path, variant: str) -> Path:
    return out / CHOSEN / variant


def benchmark_folder(out: Path, name: str) -> Path:
    """In another tool's table, a benchmark may have any name."""
    return out / BENCHMARKS / re.sub(r"^\.|[^\w.-]", "_", name)


def parts_of(out: Path) -> list[Path]:
    """The folders of the sweeps inside this one. A benchmark that was left out is none of them."""
    parts = sorted(file.parent for name in PARTS for file in (out / name).rglob("scores.csv"))
    if not ((out / BENCHMARKS).exists() and (out / "runs.csv").exists()):
        return parts
    with (out / "runs.csv").open(encoding="utf-8", errors="replace") as file:
        current = {benchmark_folder(out, row[0]) for row in csv.reader(file) if row}
    return [part for part in parts if part in current]


def write_plan(out: Path, sweep: SweepInfo) -> None:
    study, costs, compute = sweep.study, sweep.costs, sweep.compute._asdict()
    named = {"format": FORMAT, "sweep": sweep.id, "study": study.name, "compute": compute}
    with replacing(out / "plan.json") as file:
        file.write_text(json.dumps(named | asdict(costs), indent=2) + "\n")
    with replacing(out / "study.yaml") as file:
        file.write_text(yaml.safe_dump(study.resolved, sort_keys=False))


def write_planned_runs(out: Path, graphs: Mapping[str, Graph]) -> None:
    """For someone who wants only the design. The graphs are by benchmark, or one has no name."""
    rows: list[Sequence[object]] = [
        ("benchmark", "method", "seed", "order", "order_source", "order_block")
    ]
    for name, graph in graphs.items():
        rows += [(name, *run.name[:2], run.order, run.source, run.block) for run in graph.runs]
    with replacing(out / "planned_runs.csv") as path, path.open("w", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows(row["" in graphs :] for row in rows)


def write_scores(out: Path, scores: pd.DataFrame, about: About | None = None) -> None:
    """scores.csv, and beside it the about.json that a later report of it will need."""
    from orchestrator.statistics.scores import KNOWN_COLUMNS

    # Programs read these names back, and a metric may well be called -loss.
    write_table(out / "scores.csv", scores, verbatim=KNOWN_COLUMNS)
    if about:
        described = {"scores_digest": content_digest(out / "scores.csv"), **asdict(about)}
        with replacing(out / "about.json") as file:
            file.write_text(json.dumps(described, indent=2) + "\n", encoding="utf-8")


def write_table(path: Path, table: pd.DataFrame, verbatim: Collection[str] = ()) -> None:
    with replacing(path) as file:
        without_formulas(table, verbatim).to_csv(file, index=False)


def without_formulas(table: pd.DataFrame, verbatim: Collection[str] = ()) -> pd.DataFrame:
    """A spreadsheet would run text that begins like a formula, so it gets an apostrophe."""

    def as_text(cell: object) -> object:
        is_formula = isinstance(cell, str) and re.match(r"[=@\t\r]|[-+](?![\d.e-]+$)", cell)
        return f"'{cell}" if is_formula else cell

    for name, kind in table.dtypes.items():
        is_words = kind.kind == "O" and name not in verbatim
        if is_words and any(as_text(cell) is not cell for cell in table[name].to_numpy()):
            table = table.assign(**{name: table[name].map(as_text)})
    return table.rename(columns=as_text)


def written(out: Path) -> list[Path]:
    """What MLflow gets: none of the user's own files, and no failure that a rerun may mend."""
    names = (name for name in (*PLANNED, *RESULTS) if name != "failures.txt")
    return [out / name for name in names if (out / name).exists()]


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to write that then takes `path`'s place: a table cut short could pass for whole."""
    partial = path.with_name(f".{path.name}.partial")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _owner(out: Path) -> str | None:
    try:
        return json.loads((out / "plan.json").read_bytes())["sweep"]
    except (OSError, ValueError, LookupError, TypeError):
        return None
