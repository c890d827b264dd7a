"""Running the command in tests, in this process or in one of its own."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import matplotlib
import pandas as pd
import psutil

from orchestrator.planning.graph import Graph
from orchestrator.planning.nodes import Compute
from orchestrator.study import load_study

REPOSITORY = Path(__file__).parents[1]
TOY = f"study={REPOSITORY / 'tests' / 'toy.yaml'}"
SMALL_DEMO = [
    "tasks=generated_polyp,generated_xray,generated_heart",
    "methods=sequential,pa_ewc",
    "seeds=43,44",
    "lr_scale=1",  # Methods share their first task only at one rate.
    "w_ewc=10",
    "prompts.tier=adaptive",  # Its probes are preparations that depend on the seed.
    "train.epochs=2",
    "train_images=16",
    "scoring_images=8",
]
QUICK_COMMAND = [sys.executable, "-m", "tests.without_figures"]
REAL_COMMAND = [sys.executable, "-m", "orchestrator.sweep"]


@dataclass
class Swept:
    status: int
    said: str
    out: Path

    @property
    def plan(self):
        return json.loads((self.out / "plan.json").read_text())

    @property
    def scores(self):
        """As text, so that equal means equal to the last digit."""
        return (self.out / "scores.csv").read_text()

    def table(self, name):
        return pd.read_csv(self.out / f"{name}.csv")


def graph_of(*arguments, device="cpu", threads=1):
    return Graph(load_study(arguments), Compute(device, threads))


def environment(folder, **more):
    """A user with an empty home and no Ray cluster."""
    (home := Path(folder, "home")).mkdir(exist_ok=True)
    own = {"HOME": home, "RAY_TMPDIR": home, "PYTHONPATH": REPOSITORY, **more}
    own["MPLCONFIGDIR"] = matplotlib.get_cachedir()  # Or each would list the machine's fonts anew.
    return {**os.environ, **{name: str(value) for name, value in own.items()}}


def start(folder, *arguments, command=QUICK_COMMAND, **variables):
    return subprocess.Popen(
        [*command, *arguments],
        cwd=folder,
        env=environment(folder, **variables),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )


def run(folder, *arguments, **variables):
    process = start(folder, "out=out", *arguments, **variables)
    try:
        said = process.communicate(timeout=400)[0]
    finally:
        process.kill()
    return Swept(process.returncode, said, Path(folder, "out"))


def alive(processes):
    """Those that still run. An orphan may linger as a zombie where nothing reaps it."""
    running = []
    for each in processes:
        with suppress(psutil.NoSuchProcess):
            if each.is_running() and each.status() != psutil.STATUS_ZOMBIE:
                running.append(each)
    return running


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
