"""Mammoth's logs.pyd, to which each run appends the `repr` of its arguments and scores."""

import re
from itertools import count, groupby, takewhile
from pathlib import Path

import numpy as np

from trainables.data.files import read_text
from trainables.settings import InputError, Json

ENTRY = re.compile(r"""'(\w+)': (?:\w+\.\w+\(|array\()?(\[.*?\]|'.*?'|[^,)}]*)""", re.S)
NO_SETTING = re.compile(
    r"acc(mean|uracy_\d+)_task\d+|forgetting|\w+_transfer|\w+_memory_usage|conf_\w+|wandb_\w+"
    r"|\w+_path|ckpt_name|seed|device|notes|nowand|non_verbose|num_workers|savecheck|model|dataset"
    r"|permute_classes|(custom_)?class_order|enable_other_metrics"
)
"""Its results, and the arguments that do not make it another method."""


def read_mammoth(path: Path) -> list[Json]:
    # A run's two files differ only in their scores and their folders.
    is_task_il = path.resolve().parts[-4:-3] == ("task-il",)
    records = [
        {name: value.strip("'") for name, value in ENTRY.findall(record)}
        for record in re.split(r"^(?=\{')", read_text(path), flags=re.M)
        if "'accmean_task1': " in record
    ]
    finished = [record for record in records if not _is_set(record, "stop_after")]
    if not finished:
        raise InputError("it has no whole run. Expected Mammoth's logs.pyd, without --stop_after.")
    metric = "accuracy_task_il" if is_task_il else "accuracy"
    return [run for record in finished for run in _runs(record, metric)]


def _runs(record: dict[str, str], metric: str) -> list[Json]:
    """One run, and with --validation also its last model's test scores."""
    if "forgetting" not in record:
        raise InputError("a run is cut short. Expected each to end with its 'forgetting'.")
    means = _series(record, "accmean_task{}")
    rows = [_series(record, f"accuracy_{{}}_task{at + 1}") for at in range(len(means))]
    if _is_set(record, "eval_future") or (_is_set(record, "eval_epochs") and not rows[0]):
        raise InputError("--eval_future or --eval_epochs hides which scores end a task.")
    about: dict[str, Json] = {
        "method": record["model"],
        "dataset": record["dataset"],
        "seed": record["conf_jobnum"][:8] if record["seed"] == "None" else record["seed"],
        "settings": {name: record[name] for name in record if not NO_SETTING.fullmatch(name)},
    }
    if not rows[0]:  # Of a domain-incremental run, it logs only the means.
        return [about | {"seen": {metric: means}}]

    # With --eval_epochs each task has several rows. With --validation the last has one more.
    tasks = [[*own] for _, own in groupby(range(len(rows)), lambda at: len(rows[at]))]
    about |= _order(record, len(tasks))
    ends, runs = [own[-1] for own in tasks], []
    if len(tasks[-1]) > (len(tasks[0]) if _is_set(record, "eval_epochs") else 1):
        about["settings"]["validation"] = "True"  # It unsets the argument before it logs it.
        untested = [[None] * step for step in range(1, len(tasks))]
        last = {
            metric: [*untested, rows[-1]],
            "seen": {metric: [None] * len(untested) + means[-1:]},
        }
        runs.append(about | last)
        ends[-1], about = ends[-1] - 1, about | {"split": "val"}
    scores = {metric: [rows[at] for at in ends], "seen": {metric: [means[at] for at in ends]}}
    return [about | scores, *runs]


def _order(record: dict[str, str], steps: int) -> dict[str, Json]:
    """`class_order` gives each class a new label, and counts only with `permute_classes`."""
    order = [*range(int(record.get("num_classes", 0)))]
    if _is_set(record, "permute_classes"):
        labels = re.findall(r"\d+", record.get("class_order", ""))
        is_whole = "..." not in record.get("class_order", "")  # NumPy shortens a long array.
        order = np.argsort([*map(int, labels)]).tolist() if is_whole else []
    # It does not log the sizes. Those of its data sets are even wherever they can be.
    is_even = order and len(order) % steps == 0
    return {"order": order, "sizes": [len(order) // steps] * steps if is_even else None}


def _series(record: dict[str, str], key: str) -> list[float]:
    keys = takewhile(record.__contains__, map(key.format, count(1)))
    return [float(record[name]) for name in keys]


def _is_set(record: dict[str, str], name: str) -> bool:
    return record.get(name, "None") not in ("None", "False", "0")
