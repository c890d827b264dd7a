"""python -m benchmarks.pycil_logs FOLDER

Compares our final and average accuracy with those that each log of the PyCIL family prints itself,
and shows how far a plain mean over the steps would be off.
"""

import re
import sys
from pathlib import Path

import pandas as pd

from orchestrator.report.from_logs import tables_of
from orchestrator.statistics.scores import run_scores
from trainables import SEEN, logs_in, read_runs


def printed(text: str) -> list[tuple[float, float]]:
    """From lines that the reader does not use."""
    own = []
    for run in text.split("=> init_cls: ")[1:]:
        if finals := re.findall(r"CNN top1 curve: .*?([\d.]+)\)?\]", run):
            average = re.findall(r"Average Accuracy \(CNN\): ([\d.]+)", run)[-1]
            own.append((float(finals[-1]), float(average)))
    return own


def main(folder: Path) -> None:
    rows = []
    for path in logs_in(folder, "pycil"):
        for run, (final, average) in zip(read_runs(path), printed(path.read_text()), strict=True):
            table, _ = tables_of({"": [run]}, ())[""]
            ours = run_scores(table, "accuracy").iloc[0]
            plain = run_scores(table[table.task != SEEN], "accuracy").iloc[0]
            errors = ours.final - final, ours.average_incremental - average, plain.final - final
            rows.append((run.dataset, *map(abs, errors)))
    gaps = pd.DataFrame(rows, columns=["dataset", "final", "average", "final as a plain mean"])
    print(f"The largest differences from the logs' own scores, over {len(gaps)} runs:")
    print(gaps.groupby("dataset").max().to_string())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
