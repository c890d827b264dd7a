"""However a sweep is run, its scores are the same to the last digit."""

import os
import signal
from pathlib import Path

import psutil
import pytest
from mlflow import MlflowClient

from orchestrator.execution.executors import JOB_SECONDS
from tests.sweeps import SMALL_DEMO, TOY, alive, run, start, wait_until

pytestmark = pytest.mark.without_report

INLINE = [*SMALL_DEMO, "executor=inline", "mlflow.enabled=false"]
ORDER = "orders=generated_xray>generated_heart>generated_polyp"
ONE_RUN = [*SMALL_DEMO, ORDER, "methods=pa_ewc", "seeds=44", "mlflow.enabled=false"]


def test_unshared(sweep, reference):
    swept = sweep(*INLINE, "share=false")
    assert swept.plan["trainings"] == 72 > reference.plan["trainings"]
    assert swept.scores == reference.scores


def test_a_store_too_small_to_keep_its_checkpoints(sweep, reference, tmp_path, monkeypatch):
    monkeypatch.setitem(JOB_SECONDS, "inline", (0, 0))  # A long job holds its states in memory.
    sweep(*INLINE, "store.max_gb=0", "orders=sample:1")
    swept = sweep(*INLINE, "store.max_gb=0")
    assert swept.plan["trainings_evicted"] > 0
    assert not list((tmp_path / "store" / "checkpoints").iterdir())
    assert swept.scores == reference.scores


@pytest.mark.slow
def test_ray_train(tmp_path, reference):
    swept = run(tmp_path, *ONE_RUN, "executor=train")
    assert swept.status == 0, swept.said
    assert len(swept.table("scores")) == 24
    assert set(swept.scores.replace(",list", ",all").splitlines()) < set(
        reference.scores.splitlines()
    )


@pytest.mark.slow
def test_two_workers_of_a_trainer_come_within_half_a_point(tmp_path, reference):
    swept = run(tmp_path, *ONE_RUN, "resources.workers=2")
    assert "1 trainer of 2 workers" in swept.said
    assert swept.status == 0, swept.said
    keys = ["method", "seed", "order", "step", "task", "split"]
    both = swept.table("scores").merge(reference.table("scores"), on=keys)
    assert len(both) == 24
    assert list(both.value_x) == pytest.approx(list(both.value_y), abs=0.5)


@pytest.mark.slow
def test_warm_workers_killed_interrupted_and_resumed(tmp_path, reference):
    def finished():
        records = (tmp_path / "store" / "records").glob("fit-*")
        return {each.name: each.stat().st_mtime_ns for each in records}

    earlier = {}
    for how, after in [(signal.SIGKILL, 8), (signal.SIGINT, 24)]:
        process = start(tmp_path, *SMALL_DEMO, "out=out")
        wait_until(lambda after=after: len(finished()) >= after)
        family = psutil.Process(process.pid).children(recursive=True)
        # Ctrl-C goes to the terminal's whole process group, kill -9 to the one process.
        (os.killpg if how == signal.SIGINT else os.kill)(process.pid, how)
        said = process.communicate(timeout=120)[0]
        assert len(family) > 4
        wait_until(lambda family=family: not alive(family), seconds=45)
        assert not list(Path("/tmp").glob(f"sweep-ray-{process.pid}-*"))
        assert earlier.items() <= finished().items()
        earlier = finished()
    assert (process.returncode, "Traceback" in said) == (130, False), said

    swept = run(tmp_path, *SMALL_DEMO)
    assert swept.status == 0, swept.said
    assert 0 < swept.plan["trainings_cached"] == len(earlier) < swept.plan["trainings"]
    assert earlier.items() <= finished().items()
    assert swept.scores == reference.scores
    runs = MlflowClient(f"sqlite:///{tmp_path / 'mlflow.db'}").search_runs(["1"])
    assert [each.info.status for each in runs] == ["FINISHED"] * (1 + 24)


def test_killed_and_resumed(sweep, tmp_path):
    """Inline, the stage that dies takes the whole sweep with it."""
    arguments = [TOY, "trouble=die_once", "trouble_at=b>a"]
    assert run(tmp_path, *arguments).status == -signal.SIGKILL
    finished = len((tmp_path / "journal").read_text().split())
    resumed = sweep(*arguments, out="out")
    assert resumed.status == 0, resumed.said
    assert 0 < resumed.plan["trainings_cached"] == finished < resumed.plan["trainings"]
    assert len((tmp_path / "journal").read_text().split()) == resumed.plan["trainings"]
    assert resumed.scores == sweep(TOY, "store=fresh").scores


@pytest.mark.parametrize("folder", ["checkpoints", "records", "scores"])
def test_files_cut_short(sweep, tmp_path, folder):
    sweep(TOY, "orders=a>b>c")
    for file in (tmp_path / "store" / folder).iterdir():
        file.write_bytes(file.read_bytes()[:-3])
    assert sweep(TOY).scores == sweep(TOY, "store=fresh").scores
