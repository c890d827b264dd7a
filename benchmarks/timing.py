"""Timing the command as a user runs it, from its start to its end."""

import json
import os
import re
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from orchestrator.planning.graph import Graph
from orchestrator.planning.nodes import Compute, RunSpec
from orchestrator.store import Store
from orchestrator.study import load_study
from trainables import Stage

REPOSITORY = Path(__file__).parents[1]
ENVIRONMENT = {**os.environ, "PYTHONPATH": str(REPOSITORY)}
CORES = len(os.sched_getaffinity(0))


@dataclass
class Timed:
    out: Path
    seconds: float
    lines: list[tuple[float, str]]
    """What it printed, and when."""
    peak_bytes: int
    """Of the driver, until its last line."""
    work: Counter
    """Worker seconds by kind of node."""

    @property
    def busy(self):
        return self.work["fit"] + self.work["consolidate"] + self.work["score"]

    @property
    def plan(self):
        return json.loads((self.out / "plan.json").read_text())

    def table(self, name):
        return pd.read_csv(self.out / f"{name}.csv")

    def line(self, words):
        return next((when, text) for when, text in self.lines if words in text)


def sweep(folder, *arguments, out="out"):
    """The store is the folder's, so a new folder starts cold."""
    folder.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, "-u", "-m", "orchestrator.sweep", *arguments, f"out={out}"]
    began, lines, peak = time.monotonic(), [], 0
    process = subprocess.Popen(
        command,
        cwd=folder,
        env=ENVIRONMENT,
        stdout=subprocess.PIPE,
        text=True,
    )
    with (folder / "sweeps.log").open("a", buffering=1) as log:
        for line in process.stdout:
            lines.append((time.monotonic() - began, line))
            log.write(f"{lines[-1][0]:7.1f} {line}")
            status = Path(f"/proc/{process.pid}/status").read_text()
            if most := re.search(r"VmHWM:\s*(\d+)", status):  # Not there once it has ended.
                peak = 1024 * int(most[1])
    if process.wait():
        sys.exit(f"The sweep failed: see {log.name}")
    return Timed(folder / out, time.monotonic() - began, lines, peak, _work(folder / "store"))


def _work(store):
    work = Counter()
    for file in store.glob("studies/timings-*.json"):
        for kind, _, method, task, _, seconds in json.loads(file.read_text()):
            work[kind] += seconds * (not method and not task)
    return work


def processor_seconds():
    times = os.times()
    return times.children_user + times.children_system


def peer(module, jobs):
    """Run a peer's command for each job, a core each. Returns its start-up and each job's runs."""

    def runs(job):
        command = [sys.executable, "-m", f"benchmarks.{module}", *map(str, job)]
        began = time.monotonic()
        found = [*map(json.loads, subprocess.check_output(command, cwd=REPOSITORY).splitlines())]
        return time.monotonic() - began - sum(run["seconds"] for run in found), found

    with ThreadPoolExecutor(CORES) as cores:
        starts, found = zip(*cores.map(runs, jobs), strict=True)
    return min(starts), found


def print_runs(run, orders):
    """The peer's side of that. `run` takes an order's tasks and returns its final score."""
    for order in orders:
        began, used = time.monotonic(), time.process_time()
        with redirect_stdout(sys.stderr):
            final = run(order.split(">"))
        times = {"seconds": time.monotonic() - began, "cpu_seconds": time.process_time() - used}
        print(json.dumps({**times, "final": final}))


def stage_of(out, task):
    """A stage that can read all that a finished sweep prepared."""
    study = load_study([f"study={out / 'study.yaml'}"])
    compute = Compute(**json.loads((out / "plan.json").read_text())["compute"])
    store = Store(next(above / "store" for above in out.parents if (above / "store").is_dir()))
    order, seed = tuple(study.tasks), study.settings.seeds[0]
    graph = Graph(study, compute, specs=[RunSpec(name, seed, order, "") for name in study.methods])
    prepared = {need.node.name: store.prepared(key) for key, need in graph.preparations.items()}
    return Stage(study.problem, task, seed, compute.device, prepared)
