"""Stages that never end, signals, and disks that cannot be written to."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from tests.sweeps import QUICK_COMMAND, TOY, environment, run, start, wait_until

pytestmark = pytest.mark.without_report

SCRIPT = """
import signal, time
def train(state, task, learned):
    if learned == ["a"]:
        {hang}
    return 1
def score(state, task):
    return {{"score": 50, "hd95": float("inf") if task == "b" else 2}}
"""
SLEEP = "\n        ".join(["try: time.sleep(999)", "except Exception: pass"])
DEAF = "signal.signal(signal.SIGALRM, signal.SIG_IGN); time.sleep(999)"
INLINE = ["problem=s.py", "tasks=a,b", "executor=inline", "mlflow.enabled=false"]


def test_a_stage_past_its_timeout_fails_alone_and_is_named_meanwhile(sweep, monkeypatch):
    monkeypatch.setattr("orchestrator.store.heartbeat.BEAT_SECONDS", 0.2)
    monkeypatch.setattr("orchestrator.execution.driver.STATUS_SECONDS", 0)
    monkeypatch.setattr("orchestrator.execution.driver.AGE_FACTOR", 0)
    Path("s.py").write_text(SCRIPT.format(hang=SLEEP))
    swept = sweep(*INLINE, "timeout=2s")
    assert "the longest-running stage is fit a>b (s, seed 43), for " in swept.said
    assert "Failed: fit a>b (s, seed 43): it took longer than the timeout of 2 s" in swept.said
    assert (swept.status, swept.table("runs").final.notna().tolist()) == (1, [False, True])
    assert "timeout=2 is not a time" in sweep(*INLINE, "timeout=2").said


@pytest.mark.slow
@pytest.mark.parametrize("executor", ["ray", "train"])
def test_a_worker_that_cannot_be_interrupted_is_ended(tmp_path, executor):
    (tmp_path / "s.py").write_text(SCRIPT.format(hang=DEAF if executor == "ray" else SLEEP))
    swept = run(tmp_path, *INLINE, f"executor={executor}", "timeout=5s")
    assert swept.said.count("Failed: fit a>b (s, seed 43): it took longer") == 1, swept.said
    assert (swept.status, swept.table("runs").final.notna().tolist()) == (1, [False, True])


def test_a_secondary_metric_that_is_not_finite_costs_only_itself(sweep):
    Path("s.py").write_text(SCRIPT.format(hang="pass"))
    for swept in (sweep(*INLINE, report=True), sweep(*INLINE)):
        assert (swept.status, swept.table("runs").final.tolist()) == (0, [50, 50])
        assert {*swept.table("scores").query("metric == 'hd95'").task} == {"a"}
        assert "hd95 on b was NaN or infinite for 3 models" in swept.said
    assert swept.plan["states_to_score"] == 0


@pytest.mark.slow
def test_sigterm_is_ctrl_c(tmp_path):
    journal = tmp_path / "journal"
    process = start(tmp_path, TOY, "executor=ray", "pause=1", f"journal={journal}")
    wait_until(journal.exists)
    os.killpg(process.pid, signal.SIGTERM)  # To all of a job's processes, as Slurm does
    said = process.communicate(timeout=120)[0]
    assert process.returncode == 130, said
    assert said.endswith("Interrupted. The same command continues from here.\n"), said
    assert "SIGTERM" not in said and "Traceback" not in said and "Failed" not in said, said


def test_a_record_that_was_cut_short_is_computed_again(sweep):
    first = sweep(TOY, out="out")
    stages = {*first.table("stages").key}
    for pattern in ("fit-2-*", "prepare-*"):
        record = next(Path("store/records").glob(pattern))
        record.write_text(record.read_text()[:20])
        again = sweep(TOY, out="out")
        # With what came from it, since nothing says any more which model that was.
        assert again.plan["trainings_to_run"] == (2 if "fit" in pattern else 0)
        assert {*again.table("stages").key} == stages
        assert json.loads(record.read_text())["seconds"] > 0


def in_own_mounts(folder, mount, *arguments):
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("this user cannot make a mount namespace")
    command = ["unshare", "-rm", "sh", "-c", f'{mount} && exec "$@"', "sh"]
    command += [*QUICK_COMMAND, TOY, *arguments]
    ended = subprocess.run(
        command, cwd=folder, env=environment(folder), capture_output=True, text=True, timeout=200
    )
    return ended.returncode, ended.stdout + ended.stderr


def test_a_read_only_store_gives_the_report_or_a_quick_refusal(sweep, tmp_path):
    first = sweep(TOY, "keep=final")
    mount = "mount --bind -o ro store store"
    status, said = in_own_mounts(tmp_path, mount, "keep=final", "out=again")
    assert status == 0, said
    assert (tmp_path / "again" / "scores.csv").read_text() == first.scores
    status, said = in_own_mounts(tmp_path, mount, "seeds=1")
    assert (status, f"cannot write to the store {tmp_path / 'store'}" in said) == (2, True), said


def test_a_full_disk_is_named(tmp_path):
    (tmp_path / "small").mkdir()
    status, said = in_own_mounts(tmp_path, "mount -t tmpfs -o size=16k none small", "out=small")
    assert (status, "the disk is full, while writing the results to small" in said) == (2, True), (
        said
    )


def test_a_resumed_training_records_the_time_of_all_its_parts(sweep):
    text = """
import time, torch
from unittest import mock
from tests.toys import Plain
class Resumes(Plain):
    def fit(self, stage, state, memory):
        bookmark = stage.host.new_resume_checkpoint()
        if not bookmark.load():
            with mock.patch("time.perf_counter", return_value=time.perf_counter() + 500):
                bookmark.save({"epoch": torch.ones(1)})
            raise RuntimeError("cut short")
        return super().fit(stage, state, memory)
"""
    Path("r.py").write_text(text)
    command = [TOY, "count=1", "methods=r.py:Resumes"]
    assert sweep(*command).status == 1
    assert sweep(*command).table("costs").seconds.item() > 500
