"""One sweep id with other numbers: MLflow follows the files, and loses nothing."""

import json
import shutil
import sqlite3
from pathlib import Path

import pandas as pd
import pytest
from mlflow.entities import ViewType

from orchestrator import pipeline
from orchestrator.report.__main__ import main as report
from orchestrator.tracking.runs import VISIT_TAG, SweepRuns
from tests.sweeps import TOY

CURRENT = "tags.`sweep.superseded` = 'false'"
CHANGED = "marked as superseded"


@pytest.fixture
def renumber(tmp_path, monkeypatch):
    def delete_the_store(points):
        shutil.rmtree(tmp_path / "store")
        monkeypatch.setenv("POINTS", json.dumps(points))

    return delete_the_store


def runs(client, superseded="false"):
    found = client.search_runs(["1"], f"tags.`sweep.superseded` = '{superseded}'")
    by_name = {run.data.tags["sweep.run"]: run for run in found}
    assert len(by_name) == len(found), "a run is doubled"
    return by_name


def history(client, run):
    return sorted(
        (key, point.step, point.value)
        for key in run.data.metrics
        for point in client.get_metric_history(run.info.run_id, key)
    )


def logged_scores(client, parent):
    return Path(client.download_artifacts(parent.info.run_id, "scores.csv")).read_text()


def assert_agrees(client, swept):
    children = runs(client)
    parent = children.pop("parent")
    assert logged_scores(client, parent) == swept.scores
    finals = [value for key, _, value in history(client, parent) if key == "script/final"]
    assert finals == ([swept.table("runs").final.mean()] if swept.status == 0 else [])

    assert len(children) == len(swept.table("runs"))
    for order, rows in swept.table("scores").groupby("order"):
        child = children[f"script {order} seed 1"]
        assert child.data.tags["mlflow.parentRunId"] == parent.info.run_id
        curves = [point for point in history(client, child) if "/" in point[0]]
        names = rows.split + "/acc/" + rows.task
        expected = sorted(zip(names, rows.step, rows.value, strict=True))
        is_complete = swept.table("runs").set_index("order").final.notna()[order]
        assert curves == (expected if is_complete else [])


def test_new_numbers_get_a_new_parent_and_the_old_runs_are_marked(tracked, client, renumber):
    first = tracked(out="same")
    old_scores = first.scores
    assert CHANGED not in first.said
    renumber({"all": 5})
    second = tracked(out="same")
    assert "3 earlier runs" in second.said
    assert_agrees(client, second)
    assert not client.search_runs(["1"], run_view_type=ViewType.DELETED_ONLY)
    old = runs(client, superseded="true")
    assert all(run.info.run_name.startswith("Superseded: ") for run in old.values())
    assert old["script a>b seed 1"].data.metrics["final"] == 52
    assert logged_scores(client, old["parent"]) == old_scores

    assert report(["experiment=mine"]) == 0
    assert pd.read_csv("report/summary.csv").set_index("score")["mean"]["final"] == 7


@pytest.mark.parametrize("parent_has_digest", [True, False])
def test_equal_numbers_add_nothing_and_any_other_is_noticed(
    tracked, client, renumber, parent_has_digest
):
    tracked()
    if not parent_has_digest:  # As in the databases of earlier releases
        client.delete_tag(runs(client)["parent"].info.run_id, "sweep.numbers")
    before = {name: (run.info, history(client, run)) for name, run in runs(client).items()}

    renumber({})
    assert CHANGED not in tracked().said
    assert {name: (run.info, history(client, run)) for name, run in runs(client).items()} == before

    renumber({"val a": 7})  # It is neither the end of a curve nor part of any score.
    assert_agrees(client, tracked())
    assert runs(client, superseded="true").keys() == before.keys()


def test_numbers_that_changed_while_mlflow_was_away(tracked, client, renumber, database):
    tracked(out="same")
    renumber({"all": 5})
    # With `timeout=0` a locked database is an outage at once. The folder is then finished.
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{database}?timeout=0")
        lock = sqlite3.connect(database)
        lock.execute("BEGIN EXCLUSIVE")
        away = tracked(out="same")
        lock.close()
    assert (away.status, "not up to date" in away.said) == (0, True)
    back = tracked(out="same")
    assert CHANGED in back.said
    assert_agrees(client, back)


def test_runs_that_were_cut_short_do_not_keep_their_old_numbers(
    tracked, client, renumber, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setenv("FAIL_AT", "a>b")
        assert tracked().status == 1
    for run in runs(client).values():
        client.update_run(run.info.run_id, "RUNNING")  # As after a kill.
    renumber({"all": 5})
    assert_agrees(client, tracked())

    renumber({"all": 5})
    monkeypatch.setenv("FAIL_AT", "a>b")
    assert_agrees(client, tracked())  # The scores that the files now lack are gone too.


def test_a_new_parent_that_was_cut_short_is_not_reported_and_is_completed(
    tracked, client, renumber, capsys
):
    tracked()
    parent = runs(client)["parent"]
    kept = ("sweep.id", "sweep.run", "sweep.superseded")
    client.create_run("1", tags={tag: parent.data.tags[tag] for tag in kept})
    assert report(["experiment=mine"]) == 2
    assert "no scores.csv yet" in capsys.readouterr().err
    renumber({"all": 5})
    assert_agrees(client, tracked())


def test_deleted_runs_come_back_and_restored_ones_are_not_doubled(tracked, client):
    tracked(out="same")
    for name in ("script a>b seed 1", "parent"):
        deleted = runs(client)[name].info.run_id
        client.delete_run(deleted)
        assert_agrees(client, tracked())
    client.restore_run(deleted)
    assert_agrees(client, tracked())


def test_a_search_is_answered_from_its_folder_and_logged_whole_from_another(sweep, client):
    search = [TOY, "count=2", "seeds=1", "space.settings.ideal=0,3", "mlflow.enabled=true"]
    page = sweep(*search, out="same").out / "report.html"
    written = page.stat().st_mtime_ns
    sweep(*search, out="same")
    assert page.stat().st_mtime_ns == written

    def names():
        return sorted(run.info.run_name for run in client.search_runs(["1"], CURRENT))

    expected = names()
    [trial, *_] = client.search_runs(["1"], "tags.trial = '0'")
    # A trial that TPE proposed from other scores, and a run of the chosen trial's own sweep.
    tags = {**trial.data.tags, "sweep.run": "trial 9", "mlflow.runName": "trial 9"}
    client.log_metric(client.create_run("1", tags=tags).info.run_id, "val/objective", 99)
    sweep(*search)
    assert names() == expected
    [run, *_] = client.search_runs(["1"], f"params.order = 'a>b' and {CURRENT}")
    client.delete_run(run.info.run_id)
    sweep(*search)
    assert names() == expected


@pytest.mark.parametrize("is_visited", [False, True])
def test_the_end_reads_the_runs_again_only_if_another_command_has_come(
    tracked, client, monkeypatch, is_visited
):
    reads, read, run = [], SweepRuns.read, pipeline.Executor.run

    def run_beside_another(*arguments):
        tags = runs(client)["parent"].data.tags
        if is_visited:
            client.set_tag(runs(client)["parent"].info.run_id, VISIT_TAG, "another's")
            client.create_run("1", tags=tags | {"sweep.run": "script a>b seed 1"})
        return run(*arguments)

    monkeypatch.setattr(SweepRuns, "read", lambda *given: reads.append(read(*given)))
    monkeypatch.setattr(pipeline.Executor, "run", run_beside_another)
    assert_agrees(client, tracked())
    assert len(reads) == 1 + is_visited
