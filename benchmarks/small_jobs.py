"""Sweeps so small that starting, logging and reporting are much of their time."""

import json
import re
import runpy
import subprocess
import sys
import time
from pathlib import Path

import torch

from benchmarks.timing import REPOSITORY, processor_seconds, sweep
from orchestrator.store import Store

NOTHING = """
TASKS = ["a", "b"]

def train(state, task, lr=1.0):
    return {"lr": lr}

def score(state, task, split):
    return 1
"""
OTHER_RECORDS = 200_000


def nothing(folder, data, overrides):
    """From an empty folder, so MLflow's database is made too."""
    timed = sweep(folder, _script(folder, "nothing.py", NOTHING), *overrides)
    yield "four trainings that do nothing", f"{timed.seconds:.1f} s"


def tutorial(folder, data, overrides):
    _tutorial_script(folder)
    yield "24 orders with 3 seeds", _against_plain_loop(folder, 10, overrides)


def one_second(folder, data, overrides):
    """The tutorial's script, with as many epochs as take a second here."""
    torch.set_num_threads(1)
    train = runpy.run_path(_tutorial_script(folder))["train"]
    train(None, "upright")  # The first imports much.
    began = time.monotonic()
    train(None, "upright", epochs=300)
    epochs = round(300 / (time.monotonic() - began))
    yield f"the same with {epochs} epochs", _against_plain_loop(folder, epochs, overrides)


def clinc150(folder, data, overrides):
    study = ["study=clinc150", f"data_root={data / 'text/clinc150/data_full.json'}"]
    study += ["methods=sequential,replay", "executor=inline", "mlflow.enabled=false", *overrides]
    sweep(folder, *study, "orders=sample:1", "seeds=1", out="features")
    began = processor_seconds()
    sweep(folder, *study, "orders=balanced:40")
    ours = processor_seconds() - began
    _plain_loop(folder, "clinc150")
    plain = processor_seconds() - began - ours
    yield "processor time", f"{ours:.0f} s against {plain:.0f} s, {ours / plain:.2f} times as long"


def stored(folder, data, overrides):
    study = ["study=seg_cpu", f"data_root={data / 'seg'}", "seeds=43", "train.epochs=1"]
    study += [
        "model.size=16",
        "fisher_samples=8",
        *overrides,
    ]  # These only make it fill sooner.
    sweep(folder, *study)
    yield (
        "120 stored orders, into a new folder",
        f"{sweep(folder, *study, out='new').seconds:.1f} s",
    )


def large_store(folder, data, overrides):
    """A search plans anew for each trial. Without Ray and MLflow, that is more of its time."""
    _fill(Store(folder / "large" / "store"))
    study = ["executor=inline", "mlflow.enabled=false", *overrides]
    spaces = {
        "TPE": ["space.mode=tpe", "space.points=10", "space.settings.lr={low: 1, high: 2}"],
        "a grid": ["space.mode=grid", f"space.settings.lr={[*range(1, 11)]}"],
    }
    for name, space in spaces.items():
        empty, large = (
            sweep(place, _script(place, "nothing.py", NOTHING), *study, *space, out=name).seconds
            for place in (folder / "empty", folder / "large")
        )
        yield f"10 trials of {name}", f"{large:.1f} s against {empty:.1f} s in an empty store"


def logging(folder, data, overrides):
    """One worker's stages take hundredths of a second. Longer ones leave MLflow more time."""
    groups = {name: [str(digit)] for digit, name in enumerate("abcdefg")}
    study = ["problem=digits", f"groups={json.dumps(groups)}", "methods=sequential", "orders=all"]
    study += ["train.epochs=4", "resources.gpus=0", "resources.concurrency=1", *overrides]
    timed = sweep(folder, *study)
    report, logged = (timed.line(words)[0] for words in ("Report  ", "MLflow  "))
    pace = f"{timed.plan['runs']:,} runs in {timed.seconds:.0f} s"
    yield pace, f"MLflow has them all {logged - report:.1f} s after the report"


def _script(folder, name, text):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(text)
    return f"problem={name}"


def _tutorial_script(folder):
    page = (REPOSITORY / "docs" / "tutorial.md").read_text()
    _script(folder, "digits.py", re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    return folder / "digits.py"


def _against_plain_loop(folder, epochs, overrides):
    ours = sweep(folder, "problem=digits.py", "seeds=1,2,3", f"epochs={epochs}", *overrides).seconds
    plain = _plain_loop(folder, "script", str(epochs))
    return f"{ours:.0f} s against {plain:.0f} s for a plain loop, {plain / ours:.2f} times as fast"


def _plain_loop(folder, *arguments):
    began, loops = time.monotonic(), Path(__file__).with_name("plain_loops.py")
    subprocess.run([sys.executable, loops, *arguments], cwd=folder, check=True)
    return time.monotonic() - began


def _fill(store):
    """Each other record has its scores and a checkpoint."""
    store.create()
    for number in range(OTHER_RECORDS):
        key = f"fit-1-other-{number:024x}"
        for name in (f"records/{key}.json", f"scores/{key}.0.json", f"checkpoints/{key}.tar"):
            Path(store.location, name).touch()
