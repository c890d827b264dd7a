"""python -m orchestrator.report scores=FILE out=DIR
python -m orchestrator.report experiment=NAME [sweep=ID] out=DIR

A score table has the columns method, seed, order, step, task, split, metric and value.
"""

import shlex
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from orchestrator.cli import SUCCESS, command, read_options
from orchestrator.report import Extras, make_report, write_report
from orchestrator.report.from_table import Options, claim, find_in_table
from orchestrator.report.narrator import for_terminal
from orchestrator.results.folder import naming_a_full_disk
from orchestrator.results.joining import about_tables
from orchestrator.results.reading import read_several, read_table
from orchestrator.study.fields import dotted, listed
from orchestrator.study.help import setting_rows
from orchestrator.study.layers import Layer
from orchestrator.tracking.fetch import fetch


@command("\n".join([str(__doc__), *setting_rows(Options, {})]))
def main(arguments: Sequence[str]) -> int:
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
    typed = f"python -m orchestrator.report {shlex.join(arguments)}"
    findings = find_in_table(scores, replace(about, commands=[*about.commands, typed]), options)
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
