"""What Avalanche's loggers write: `CSVLogger`'s eval_results.csv, or the others' text.

Neither names the classes, the method or the seed.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from trainables.data.files import read_text
from trainables.data.tables import open_table
from trainables.settings import InputError, Json

COLUMNS = ["training_exp", "eval_exp", "eval_accuracy", "eval_loss"]
METRICS = {"Top1_Acc": "accuracy", "Loss": "loss"}
STARTING = "-- Starting training on experience "
EVENT = re.compile(
    rf"{STARTING}(?P<trained>\d+)|Start of (?P<phase>training|eval) phase"
    r"|(?P<metric>Top1_Acc|Loss)_(?:Exp|Stream)/eval_phase/(?P<split>test|val)\w*_stream"
    r"(?:/Task\d+)?(?:/Exp(?P<scored>\d+))? = (?P<value>\S+)"
)

Cells = dict[tuple[str, str, int, int | None], float]
"""By split, metric, step and experience. The experience None is all those learned so far."""


def read_avalanche(path: Path) -> list[Json]:
    text, trained = read_text(path), list[int]()
    cells = _from_text(text, trained) if "/eval_phase/" in text else _from_table(path, trained)
    if not (cells and trained):
        raise InputError("it has no test scores. Expected accuracy_metrics(experience=True).")
    if (scored := {key[3] for key in cells} - {None}) != {*trained}:
        raise InputError(
            f"it learns {len(trained)} experiences and scores {len(scored)}. Expected one whole "
            "run, which learns each of them once."
        )
    return [*_runs(cells, trained)]


def _runs(cells: Cells, trained: list[int]) -> Iterator[Json]:
    steps = range(len(trained) + 1)
    for split in dict.fromkeys(key[0] for key in cells):
        run: dict[str, Json] = {"split": split, "seen": {}}
        for metric in dict.fromkeys(key[1] for key in cells if key[0] == split):
            run[metric] = [[cells.get((split, metric, n, one)) for one in trained] for n in steps]
            run["seen"][metric] = [cells.get((split, metric, n, None)) for n in steps[1:]]
        yield run


def _learn(experience: int, trained: list[int]) -> None:
    if experience in trained[:-1]:
        raise InputError(f"it learns experience {experience} twice. Expected one run in a file.")
    if experience not in trained:
        trained.append(experience)


def _from_table(path: Path, trained: list[int]) -> Cells:
    header, rows = open_table(path, COLUMNS)
    cells: Cells = {}
    for line, row in rows:
        learned, scored, *values = (row[header.index(name)].strip() for name in COLUMNS)
        if learned not in ("None", ""):
            _learn(int(learned), trained)
        for metric, value in zip(METRICS.values(), values, strict=True):
            key, number = (
                ("test", metric, len(trained), int(scored)),
                float(value.replace(",", ".")),
            )
            if key in cells and cells[key] != number:
                raise InputError(f"line {line} repeats a score. Expected one stream, scored once.")
            cells[key] = number
    # It writes 0 for a metric that was not asked for.
    measured = {key[1] for key, value in cells.items() if value}
    return {key: value for key, value in cells.items() if key[1] in measured}


def _from_text(text: str, trained: list[int]) -> Cells:
    """A step may be scored during its training too. Its last scores stand."""
    cells: Cells = {}
    in_phase, totalled = set[int](), set[str]()
    names_experiences = STARTING in text  # `InteractiveLogger` does not, so they come in turn.
    for event in EVENT.finditer(text):
        if event["trained"]:
            _learn(int(event["trained"]), trained)
        elif event["phase"]:
            in_phase, totalled = set(), set()
            if event["phase"] == "training" and not names_experiences:
                _learn(len(trained), trained)
        else:
            key, value = (event["split"], METRICS[event["metric"]], len(trained)), event["value"]
            if event["scored"]:
                in_phase.add(scored := int(event["scored"]))
                if cells.get((*key, scored), float(value)) != float(value):
                    cells.pop((*key, None), None)  # It was of the model earlier in this step.
                cells[(*key, scored)] = float(value)
            elif key[1] in totalled:  # With one for each task label, none is of the whole stream.
                cells.pop((*key, None), None)
            elif in_phase == {*trained}:
                cells[(*key, None)] = float(value)
                totalled.add(key[1])
    return cells
