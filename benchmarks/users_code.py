"""What a sweep adds to a user's own command or script: time a stage, and memory."""

import subprocess
import sys
import time

from benchmarks.timing import sweep

COMMANDS = """
problem: command
command:
  train: sh train.sh {checkpoint} {task} {out} {megabytes}
  score: sh score.sh {checkpoint} {task} {out}
"""
TRAIN = 'truncate -s "$4"MB "$3/weights"'
SCORE = """echo '{"score": 1}' > "$3/scores.json" """
SCRIPT = """
import torch

def train(state, task, megabytes=0):
    return {"weights": state["weights"] + 1 if state else torch.ones(megabytes * 250_000)}

def score(state, task):
    return len(state["weights"])
"""


def commands(folder, data, overrides):
    """A stage is one training and the scores after it, on one worker."""
    study = [*_write_commands(folder), "tasks=a,b,c,d,e", "megabytes=0", "resources.concurrency=1"]
    timed = sweep(folder, *study, *overrides)
    ends = [file.stat().st_mtime for file in folder.glob("store/records/fit-*")]
    began = time.monotonic()
    for _ in range(100):
        subprocess.run(["sh", "score.sh", "", "", "."], cwd=folder, check=True)
    calls = 1 + timed.table("stages").query("kind == 'fit'").prefix.str.count(">").add(1).mean()
    own = calls * (time.monotonic() - began) / 100
    added = (max(ends) - min(ends)) / (len(ends) - 1) - own
    yield f"added to a stage of {calls:.1f} commands", f"{added:.3f} s"


def processes(folder, data, overrides):
    """A script that does nothing gets a process for each training and for each model's scores."""
    for megabytes in (0, 1000):
        (place := folder / str(megabytes)).mkdir(parents=True)
        (place / "script.py").write_text(f"{SCRIPT}DATA = torch.ones({megabytes} * 250_000)\n")
        sweep(place, "problem=script.py", "tasks=a,b,c,d,e", "executor=inline", *overrides)
        ends = [file.stat().st_mtime for file in place.glob("store/records/fit-*")]
        each = (max(ends) - min(ends)) / (len(ends) - 1) / 2
        yield f"a process, with {megabytes:,} MB of module-level data", f"{1000 * each:.0f} ms"


def tracing(folder, data, overrides):
    """What seeing its files adds to a Python command that imports torch."""
    for traces in ("true", "false"):
        study = _write_commands(place := folder / traces)
        (place / "train.sh").write_text(f"{sys.executable} -c 'import torch'; {TRAIN}")
        settings = ["tasks=a,b", "megabytes=0", "executor=inline", f"trace_files={traces}"]
        timed = sweep(place, *study, *settings, *overrides)
        yield (
            f"a training with trace_files={traces}",
            f"{timed.table('stages').seconds.median():.2f} s",
        )


def large_checkpoints(folder, data, overrides):
    """In the command's own process, so that its peak is that of the worker."""
    for megabytes in (1, 10_000):
        place = folder / str(megabytes)
        study = [*_write_commands(place), "tasks=a,b", "orders=[a>b]", "store.max_gb=0"]
        timed = sweep(place, *study, f"megabytes={megabytes}", "executor=inline", *overrides)
        yield f"a folder of {megabytes:,} MB", f"peak of {timed.peak_bytes / 1e9:.2f} GB"


def _write_commands(folder):
    folder.mkdir(parents=True)
    for name, text in {"study.yaml": COMMANDS, "train.sh": TRAIN, "score.sh": SCORE}.items():
        (folder / name).write_text(text)
    return ["study=study.yaml"]
