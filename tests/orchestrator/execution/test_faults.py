"""After each fault the sweep ends with the scores of an undisturbed one.

Workers that die and files cut short are in test_cluster.py and test_same_scores.py, MLflow's
outage is in test_mlflow.py, and machines that leave and return are in tests/cluster.
The drivers that are killed here and the kills of tests/cluster/test_kills.py are 100 in all.
"""

import itertools
import multiprocessing
import os
import random
import shlex
import subprocess
import sys
import threading
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest
from mlflow import MlflowClient

from orchestrator.execution import executors
from orchestrator.execution.checkpoints import TensorCheckpoints
from orchestrator.store import Store
from orchestrator.sweep import main
from tests.orchestrator.commands.conftest import project  # noqa: F401
from tests.sweeps import SMALL_DEMO, TOY, environment, wait_until
from trainables import Method

pytestmark = pytest.mark.without_report


def run_in(folder, arguments):
    os.chdir(folder)
    sys.exit(main(arguments))


@pytest.mark.slow
def test_kills_at_random_moments(tmp_path, reference):
    def finished():
        records = (tmp_path / "store" / "records").glob("*")
        return {each.name: each.stat().st_mtime_ns for each in records}

    def begin():
        process = forks.Process(target=run_in, args=(tmp_path, arguments))
        process.start()
        return process

    # Forked from a process that has the libraries loaded, or starting would be all of the time.
    forks, draw, earlier = multiprocessing.get_context("forkserver"), random.Random(5), {}
    libraries = ["torch._dynamo", "mlflow.store.tracking.sqlalchemy_store", "orchestrator.tracking"]
    forks.set_forkserver_preload([*libraries, "orchestrator.publishing", __name__])
    arguments = [*SMALL_DEMO, "executor=inline", "store.save_minutes=0", "out=out"]
    cut_short = set()
    for _ in range(25):
        process, goal = begin(), len(earlier) + draw.randint(1, 3)
        wait_until(lambda goal=goal, up=process: len(finished()) >= goal or not up.is_alive())
        time.sleep(draw.uniform(0, 0.08))
        process.kill()
        process.join()
        assert process.exitcode == -9
        assert all(finished()[key] == at for key, at in earlier.items() if "prepare" not in key)
        earlier = finished()
        saved = {each.name.partition(".")[0] for each in (tmp_path / "store/progress").glob("*")}
        cut_short |= {key for key in saved if f"{key}.json" not in earlier}
    (last := begin()).join()
    assert last.exitcode == 0
    assert (tmp_path / "out" / "scores.csv").read_text() == reference.scores
    stages = pd.read_csv(tmp_path / "out" / "stages.csv").set_index("key")
    assert {*stages.filter(["resumed_after_epoch"]).dropna(how="all").index} == cut_short
    runs = MlflowClient(f"sqlite:///{tmp_path / 'mlflow.db'}").search_runs(["1"])
    assert [each.info.status for each in runs] == ["FINISHED"] * (1 + 24)


@pytest.mark.slow
def test_kills_at_random_moments_of_commands(tmp_path, project, sweep):  # noqa: F811
    def finished():
        return {file.name: file.stat().st_mtime_ns for file in Path("store/records").glob("fit*")}

    forks, draw, earlier = multiprocessing.get_context("forkserver"), random.Random(6), {}
    forks.set_forkserver_preload(["orchestrator.publishing", __name__])
    arguments = [project("sleep 0.1"), "tasks=a,b,c,d", "seeds=1,2"]
    for _ in range(25):
        process = forks.Process(target=run_in, args=(tmp_path, [*arguments, "out=out"]))
        process.start()
        goal = len(earlier) + draw.randint(1, 3)
        wait_until(lambda goal=goal, up=process: len(finished()) >= goal or not up.is_alive())
        time.sleep(draw.uniform(0, 0.3))
        process.kill()
        process.join()
        assert process.exitcode == -9
        assert earlier.items() <= finished().items()
        earlier = finished()
    assert sweep(*arguments, out="out").scores == sweep(*arguments, "store=fresh").scores


@pytest.mark.parametrize(("minutes", "status"), [(1, 0), (0, 2)])
def test_a_folder_that_is_gone_for_a_while(sweep, tmp_path, monkeypatch, minutes, status):
    """It goes during a training, and is back once the sweep has waited for it or given up."""
    store, away, pause, sleep = tmp_path / "store", tmp_path / "away", 0.00123, time.sleep
    trainings = itertools.count(1)

    def mount():
        if away.exists():
            away.rename(store)

    def instead_of_sleep(seconds):
        if seconds == pause and next(trainings) == 3:
            store.rename(away)
        elif seconds == 1 and threading.current_thread() is threading.main_thread():
            mount()
        else:
            sleep(seconds)

    monkeypatch.setattr(time, "sleep", instead_of_sleep)
    swept = sweep(TOY, f"pause={pause}", f"store.wait_minutes={minutes}")
    assert away.exists() == bool(status) and next(trainings) > 3
    mount()
    assert (swept.status, "cannot use" in swept.said) == (status, bool(status)), swept.said
    assert len((tmp_path / "journal").read_text().split()) <= 27
    assert sweep(TOY).scores == sweep(TOY, "store=fresh").scores


@pytest.mark.parametrize("moment", ["scoring", "loading"])
def test_a_folder_that_goes_at_the_worst_moment(sweep, tmp_path, monkeypatch, moment):
    """It goes just after the worker has seen it, and is back as soon as the worker misses it."""
    store, away, calls = tmp_path / "store", tmp_path / "away", itertools.count()
    owner, name = (Method, "score") if moment == "scoring" else (TensorCheckpoints, "get")
    original, read_json, sleep = getattr(owner, name), Store.read_json, time.sleep

    def unmounted(self, *arguments):
        is_input = moment == "loading" and arguments[0] in self._held
        if (is_input or moment == "scoring") and next(calls) == 5:
            store.rename(away)
            if is_input:
                self.keep_only(lambda key: False)
        return original(self, *arguments)

    def mount():
        if away.exists():
            away.rename(store)

    def missed(self, file):
        found = read_json(self, file)
        if file.startswith("sweeps/"):
            mount()
        return found

    monkeypatch.setattr(owner, name, unmounted)
    monkeypatch.setattr(Store, "read_json", missed)
    monkeypatch.setattr(time, "sleep", lambda seconds: mount() if seconds == 1 else sleep(seconds))
    swept = sweep(TOY, "store.wait_minutes=1")
    assert (swept.status, next(calls) > 5) == (0, True), swept.said
    assert len((tmp_path / "journal").read_text().split()) == 27


def test_a_full_disk(sweep, tmp_path):
    command = shlex.join([sys.executable, "-m", "orchestrator.sweep", TOY, "store=disk/store"])
    script = f"mount -t tmpfs -o size=240k tmpfs disk || exit 77; {command}; echo status $?"
    (tmp_path / "disk").mkdir()
    said = subprocess.run(
        ["unshare", "--map-root-user", "--mount", "sh", "-c", f"{script}; cp -r disk/store ."],
        cwd=tmp_path,
        env=environment(tmp_path),
        capture_output=True,
        text=True,
    )
    if "status" not in said.stdout:
        pytest.skip(f"cannot mount a small disk here: {said.stderr}")
    assert said.stdout.endswith("status 2\n")
    assert said.stderr.startswith("error: the disk is full")
    assert "Failed" not in said.stdout
    resumed = sweep(TOY)
    assert 0 < resumed.plan["trainings_cached"] < 27
    assert resumed.scores == sweep(TOY, "store=fresh").scores


@pytest.mark.slow
def test_a_workers_memory_stays_flat_over_a_thousand_stages(sweep, monkeypatch):
    used, run_job, process = [], executors.run_job, psutil.Process()

    def watched(job):
        for outcome in run_job(job):
            if outcome.key.startswith("fit"):
                used.append(process.memory_info().rss)
            yield outcome
        if len(used) > 1100:
            raise KeyboardInterrupt

    monkeypatch.setattr(executors, "run_job", watched)
    # The driver shares this process, and its score table grows with the sweep.
    monkeypatch.setattr("orchestrator.report.provisional.MIN_SECONDS", 3600)
    tiny = ["train.epochs=1", "train_images=1", "scoring_images=1", "model.widths=2"]
    sweep("methods=ewc", f"seeds={[*range(18)]}", "executor=inline", "mlflow.enabled=false", *tiny)
    # Keeping each stage's state would add over 65 MB.
    assert used[1100] - used[100] < 20e6
