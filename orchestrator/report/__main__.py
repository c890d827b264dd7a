"""python -m orchestrator.report scores=FILE out=DIR
python -m orchestrator.report logs=FOLDER out=DIR
python -m orchestrator.report experiment=NAME [sweep=ID] out=DIR

A score table has the columns method, seed, order, step, task, value, and perhaps split and metric.
Logs are those of Mammoth, PyCIL, PILOT or Avalanche, or plain matrices.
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
from orchestrator.report import Extras, Findings, make_report, write_report
from orchestrator.report.from_logs import read_logs, table_of
from orchestrator.report.from_table import Options, claim, find_in_table
from orchestrator.report.narrator import for_terminal
from orchestrator.results.about import About
from orchestrator.results.folder import naming_a_full_disk
from orchestrator.results.joining import about_tables
from orchestrator.results.reading import read_several, read_table
from orchestrator.study.fields import dotted, listed
from orchestrator.study.help import setting_rows
from orchestrator.study.layers import Layer
from orchestrator.tracking.fetch import fetch
from orchestrator.wording import check_names
from trainables import InputError, user_code


class Source(NamedTuple):
    """What one report is made from."""

    name: str
    scores: pd.DataFrame
    about: About
    stages: pd.DataFrame | None = None
    folder: str = ""
    """Its place within `out`, if there are several reports."""


@command("\n".join([str(__doc__), *setting_rows(Options, {})]))
def main(arguments: Sequence[str]) -> int:
    options = read_options(Options, arguments, _spell_out)
    typed = f"python -m orchestrator.report {shlex.join(arguments)}"
    # Every report is worked out before the first is written, so that a mistake leaves no files.
    sources = _logged(options) if options.logs else [_tabled(options)]
    found = [_find(source, options, typed) for source in sources]
    for source, findings in zip(sources, found, strict=True):
        out, about = Path(options.out, source.folder).expanduser(), findings.about
        with naming_a_full_disk(out):
            claim(out, {"of": source.name, "metric": about.metric, "split": about.split})
            write_report(out, make_report(findings, Extras(source.stages)))
        if source.folder:
            print(f"\n{about.title}")
        print(for_terminal(findings), *(f"Note: {note}" for note in about.notes), sep="\n")
        print(f"Report   {out / 'report.html'}")
    return SUCCESS


def _tabled(options: Options) -> Source:
    with tempfile.TemporaryDirectory() as folder:
        if options.scores:
            paths = _paths(options.scores)
            if any(path.is_dir() for path in paths):
                raise InputError("scores= takes a table's file. For a folder of logs, use logs=.")
            scores = read_several(paths, options.metric)
            about = about_tables(paths, options.check_studies)
        else:
            paths = [Path(folder, "scores.csv")]
            about = fetch(options.experiment, options.sweep or None, Path(folder))
            scores = read_several(paths)
        logged = paths[0].with_name("stages.csv")
        has_stages = about.sweep and not about.unfinished and logged.exists()
        stages = read_table(logged) if has_stages else None
    return Source(about.sweep or _absolute(paths), scores, about, stages)


def _logged(options: Options) -> list[Source]:
    paths = _paths(options.logs)
    user_code.begin()
    runs = read_logs(paths, options.format, options.metric or "accuracy")
    names = [options.dataset] if options.dataset else [*runs]
    check_names("dataset", names, runs)
    return [
        Source(
            f"{name} in {_absolute(paths)}",
            *table_of(runs[name], name, options.ignore),
            folder=name if len(names) > 1 else "",
        )
        for name in names
    ]


def _find(source: Source, options: Options, typed: str) -> Findings:
    about = replace(source.about, commands=[*source.about.commands, typed])
    try:
        return find_in_table(source.scores, about, options)
    except InputError as error:
        if source.folder:
            raise InputError(f"for dataset={source.folder}: {error}") from None
        raise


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
