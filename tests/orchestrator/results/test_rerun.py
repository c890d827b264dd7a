import re

import pytest

from tests.sweeps import REAL_COMMAND, SMALL_DEMO, TOY, run


def test_a_finished_sweep_is_answered_from_its_folder_until_something_changes(sweep):
    first = sweep(TOY, out="same")
    page = first.out / "report.html"
    written = page.stat().st_mtime_ns
    again = sweep(TOY, out="same")
    assert page.stat().st_mtime_ns == written
    assert (
        again.said.partition("Test points")[2][:200] == first.said.partition("Test points")[2][:200]
    )
    (first.out / "summary.csv").unlink()
    assert len(sweep(TOY, out="same").table("summary"))


@pytest.mark.without_report
def test_the_plan_takes_its_time_from_the_stages_that_were_measured(sweep):
    assert sweep(TOY, "dry_run=true").plan["seconds"] is None
    sweep(TOY, "orders=sample:1")
    one, two = (sweep(TOY, f"seeds={each}", "dry_run=true").plan for each in ("1", "1,2"))
    assert 0 < 1.99 * one["seconds"] < two["seconds"] < 2.01 * one["seconds"]


def test_a_rerun_says_where_mlflow_is_now(sweep, tmp_path, monkeypatch):
    tracked = [TOY, "orders=sample:1", "mlflow.enabled=true"]
    assert "`mlflow ui` in this folder" in sweep(*tracked, out="same").said
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := f"sqlite:///{tmp_path}/mlflow.db")
    assert sweep(*tracked, out="same").said.endswith(f"MLflow   {uri}, experiment toy\n")


def test_a_finished_sweep_is_answered_without_loading_torch(reference):
    arguments = [*SMALL_DEMO, "executor=inline"]
    again = run(reference.out.parent, *arguments, command=REAL_COMMAND, PYTHONPROFILEIMPORTTIME=1)
    assert "Everything was in the store already." in again.said
    assert "/#/experiments/1/runs" in again.said
    assert not re.findall(r"\| +(torch|matplotlib|ray)$", again.said, re.MULTILINE)
