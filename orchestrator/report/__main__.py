"""python -m orchestrator.report scores=FILE out=DIR
python -m orchestrator.report experiment=NAME [sweep=ID] out=DIR

  scores=      a table with the columns method, seed, order, step, task, split, metric, value,
               or several as a.csv,b.csv
  experiment=  an experiment at MLFLOW_TRACKING_URI, or else in ./mlflow.db
  sweep=       which of its sweeps, if it holds several
  out=         the folder to write to (default: report)
  metric=      which metric, if the table holds several (default: the sweep's own)
  direction=   minimize or maximize, also as direction.METRIC= (needed unless it is well known)
  compare_with= the method that every other is compared with (default: all pairs)
  methods=     the methods to show, in this order (default: all, ranked)
  labels.NAME= how to show a method or a task
  baselines=   the methods that are trivial baselines (default: the sweep's own)
  references=  the methods to show outside the ranking (default: the sweep's own, or else
               joint and individual)
  trust_seeds= the methods that do use their seeds, although those change next to nothing
  ignore=      further columns over whose values runs may be pooled, such as gpu
  check_studies= false joins sweeps whose study.yaml files show different data
  check_scale= false takes a table in which some scores seem to be fractions and others points
  split=       which split (default: test)
  settings=    the columns of the swept settings, as a,b (default: those that tell rows apart)
"""

import shlex
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from orchestrator.cli import SUCCESS, read_options, run_command
from orchestrator.report import Extras, make_report, write_report
from orchestrator.report.from_table import Options, claim, find_in_table
from orchestrator.report.narrator import for_terminal
from orchestrator.results.folder import naming_a_full_disk
from orchestrator.results.joining import about_tables
from orchestrator.results.reading import read_several, read_table
from orchestrator.study.fields import dotted, listed
from orchestrator.study.layers import Layer
from orchestrator.tracking.fetch import fetch


def main(arguments: Sequence[str]) -> int:
    """Run the command, and return its exit status."""
    return run_command(_report, arguments, __doc__)


def _report(arguments: Sequence[str]) -> int:
    options = read_options(Options, arguments, _spell_out)
    with tempfile.TemporaryDirectory() as folder:
        if options.scores:
            paths = _paths(options.scores)
            scores, about = read_several(paths), about_tables(paths, options.check_studies)
        else:
            paths = [Path(folder, "scores.csv")]
            about = fetch(options.experiment, options.sweep or None, Path(folder))
            scores = read_several(paths)
        logged = paths[0].with_name("stages.csv")
        has_stages = about.sweep and not about.unfinished and logged.exists()
        stages = read_table(logged) if has_stages else None
    command = f"python -m orchestrator.report {shlex.join(arguments)}"
    findings = find_in_table(scores, replace(about, commands=[*about.commands, command]), options)
    out = Path(options.out).expanduser()
    source = about.sweep or ",".join(str(path.resolve()) for path in paths)
    with naming_a_full_disk(out):
        claim(out, {"of": source, "metric": findings.about.metric, "split": findings.about.split})
        write_report(out, make_report(findings, Extras(stages)))
    notes = (f"Note: {note}" for note in findings.about.notes)
    print(for_terminal(findings), *notes, sep="\n")
    print(f"Report   {out / 'report.html'}")
    return SUCCESS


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
