"""python -m orchestrator.report scores=FILE out=DIR
python -m orchestrator.report logs=FOLDER out=DIR
python -m orchestrator.report experiment=NAME [sweep=ID] out=DIR

A score table has the columns method, seed, order, step, task, value, and perhaps split, metric and
benchmark. Logs are those of Mammoth, PyCIL, PILOT or Avalanche, or plain matrices.
"""

import shlex
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from orchestrator.cli import SUCCESS, command, read_options
from orchestrator.report import Extras, make_report, write_report
from orchestrator.report.benchmarks import page_as_text, summed_up
from orchestrator.report.from_logs import read_logs, tables_of
from orchestrator.report.from_table import Options, claim, find_in_tables
from orchestrator.results.about import About
from orchestrator.results.folder import benchmark_folder, naming_a_full_disk
from orchestrator.results.joining import read_benchmarks
from orchestrator.results.reading import read_table
from orchestrator.study.fields import dotted, listed
from orchestrator.study.help import setting_rows
from orchestrator.study.layers import Layer
from orchestrator.tracking.fetch import fetch
from trainables import InputError, user_code


class Source(NamedTuple):
    """What the report is made from."""

    name: str
    title: str
    tables: dict[str, tuple[pd.DataFrame, About]]
    """By benchmark."""
    stages: pd.DataFrame | None = None


@command("\n".join([str(__doc__), *setting_rows(Options, {})]))
def main(arguments: Sequence[str]) -> int:
    options = read_options(Options, arguments, _spell_out)
    typed = f"python -m orchestrator.report {shlex.join(arguments)}"
    source, out = (
        _logged(options) if options.logs else _tabled(options),
        Path(options.out).expanduser(),
    )
    tables = {
        name: (scores, replace(about, commands=[*about.commands, typed]))
        for name, (scores, about) in source.tables.items()
    }
    # Every benchmark is worked out before the first is written, so that a mistake leaves no files.
    found = find_in_tables(tables, options)
    parts = {
        benchmark_folder(Path(), name): make_report(own, Extras(source.stages))
        for name, own in found.items()
    }
    page = summed_up(source.title, parts) if len(tables) > 1 else next(iter(parts.values()))
    abouts = [own.about for own in found.values()]
    metrics = ",".join(sorted({about.metric for about in abouts}))
    with naming_a_full_disk(out):
        claim(out, {"of": source.name, "metric": metrics, "split": abouts[0].split})
        write_report(out, page)
        for folder, part in page.parts.items():
            write_report(out / folder, part)
    print(page_as_text(page), *(f"Note: {note}" for note in page.findings.about.notes), sep="\n")
    print(f"Report   {out / 'report.html'}")
    return SUCCESS


def _tabled(options: Options) -> Source:
    pooled = (*options.settings, *options.ignore)
    with tempfile.TemporaryDirectory() as folder:
        paths = _paths(options.scores) if options.scores else [Path(folder, "scores.csv")]
        paths = [path / "scores.csv" if (path / "plan.json").exists() else path for path in paths]
        if any(path.is_dir() for path in paths):
            raise InputError("scores= takes a table's file. For a folder of logs, use logs=.")
        fetched = options.experiment and fetch(
            options.experiment, options.sweep or None, Path(folder)
        )
        tables = read_benchmarks(paths, options.metric, options.check_studies, pooled)
        if "" not in tables:
            title = options.experiment or ", ".join(
                path.resolve().parent.name if path.stem == "scores" else path.stem for path in paths
            )
            return Source(fetched.sweep if fetched else _absolute(paths), title, tables)
        scores, about = tables[""][0], fetched or tables[""][1]
        logged = paths[0].with_name("stages.csv")
        has_stages = about.sweep and not about.unfinished and logged.exists()
        stages = read_table(logged) if has_stages else None
    return Source(about.sweep or _absolute(paths), about.title, {"": (scores, about)}, stages)


def _logged(options: Options) -> Source:
    paths = _paths(options.logs)
    user_code.begin()
    runs = read_logs(paths, options.format, options.metric or "accuracy")
    return Source(_absolute(paths), options.logs, tables_of(runs, options.ignore))


def _absolute(paths: Sequence[Path]) -> str:
    return ",".join(str(path.resolve()) for path in paths)


def _paths(typed: str) -> list[Path]:
    """A file's own name may hold a comma."""
    names = [typed] if Path(typed).expanduser().exists() else listed(typed)
    return [Path(name).expanduser() for name in dict.fromkeys(names or [typed])]


def _spell_out(layer: Layer) -> Layer:
    """`direction=` is for the report's metric, and any name may hold dots."""
    if isinstance(layer.get("labels"), dict):
        return {"labels": dotted(layer["labels"])}
    if "direction" not in layer:
        return layer
    direction = layer["direction"]
    return {"direction": dotted(direction) if isinstance(direction, dict) else {"": direction}}


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
