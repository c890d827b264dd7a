import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import fmean

import pytest
from mlflow import MlflowClient
from playwright.sync_api import expect

from orchestrator import pipeline
from orchestrator.report import page as report_page
from orchestrator.report.__main__ import main as make_report
from orchestrator.report.page import _explorer
from orchestrator.tracking.fetch import fetch
from tests.sweeps import TOY, environment, wait_until
from trainables import InputError

TRACKED = [TOY, "mlflow.enabled=true"]


def runs_in(uri, experiment):
    client = MlflowClient(uri)
    found = client.search_runs([client.get_experiment_by_name(experiment).experiment_id])
    children = {
        run.data.tags["sweep.run"]: run for run in found if "mlflow.parentRunId" in run.data.tags
    }
    parents = [each for each in found if "mlflow.parentRunId" not in each.data.tags]
    assert len(found) == len(children) + len(parents), "a run is doubled"
    return client, parents, children


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def mlflow_ui(folder, port):
    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    command = [sys.executable, "-m", "mlflow", "ui", "--port", str(port), "--workers", "1"]
    variables = environment(folder, MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false")
    with subprocess.Popen(command, cwd=folder, env=variables, start_new_session=True) as server:
        try:
            wait_until(listening)
            yield f"http://127.0.0.1:{port}"
        finally:
            os.killpg(server.pid, signal.SIGKILL)


def test_the_parent_and_its_children(reference):
    client, [parent], children = runs_in(f"sqlite:///{reference.out.parent}/mlflow.db", "demo")
    assert len(children) == 24
    assert {each.data.tags["mlflow.parentRunId"] for each in children.values()} == {
        parent.info.run_id
    }
    assert parent.info.run_name.endswith("sequential, pa_ewc: sweep of 6 orders")
    note = parent.data.tags["mlflow.note.content"]
    assert (reference.out / "verdict.md").read_text() in note
    assert "train.epochs=2" in note
    kind = client.get_experiment(parent.info.experiment_id).tags["mlflow.experimentKind"]
    assert kind == "custom_model_development"
    assert parent.data.params["train.epochs"] == "2"
    assert parent.data.tags["version.torch"].startswith("2.")
    files = {each.path for each in client.list_artifacts(parent.info.run_id)}
    assert files >= {"study.yaml", "plan.json", "scores.csv", "runs.csv", "report.html"}

    order = "generated_xray>generated_heart>generated_polyp"
    which = f"method == 'pa_ewc' and seed == 44 and order == '{order}'"
    child = children[f"pa_ewc {order} seed 44"]
    assert child.info.run_name == f"pa_ewc s44 {order}"
    assert child.data.tags["sweep.kind"] == "sweep"
    assert child.data.params.items() >= {"order": order, "seed": "44", "w_ewc": "10.0"}.items()
    assert child.data.metrics["final"] == pytest.approx(
        reference.table("runs").query(which).final.item()
    )
    curve = client.get_metric_history(child.info.run_id, "test/dice/generated_heart")
    rows = reference.table("scores").query(
        f"{which} and split == 'test' and task == 'generated_heart'"
    )
    assert {each.step: each.value for each in curve} == pytest.approx(
        dict(zip(rows.step, rows.value, strict=True))
    )


def test_failed_and_half_logged_runs_are_completed_in_place(sweep, tmp_path):
    uri = f"sqlite:///{tmp_path}/mlflow.db"
    sweep(*TRACKED, "trouble=raise", "trouble_at=a>b")
    client, [parent], before = runs_in(uri, "toy")
    failed = before["plain a>b>c seed 43"]
    assert (parent.info.status, failed.info.status) == ("FAILED", "FAILED")
    assert "final" not in failed.data.metrics
    client.update_run(before["plain c>b>a seed 43"].info.run_id, "RUNNING")
    client.set_tag(parent.info.run_id, "mlflow.note.content", "My own words.")

    sweep(*TRACKED)
    _, [parent], after = runs_in(uri, "toy")
    assert parent.data.tags["mlflow.note.content"] == "My own words."
    assert {each.info.run_id for each in after.values()} == {
        each.info.run_id for each in before.values()
    }
    for each in after.values():
        assert each.info.status == parent.info.status == "FINISHED"
        curve = client.get_metric_history(each.info.run_id, "test/points/a")
        assert sorted(point.step for point in curve) == [0, 1, 2, 3]


def test_a_running_sweep_has_its_complete_runs_and_its_scores(
    tracked, client, tmp_path, monkeypatch
):
    monkeypatch.setattr("orchestrator.tracking.tracker.SYNC_SECONDS", 0.05)
    monkeypatch.setattr("orchestrator.report.provisional.MIN_SECONDS", 0.05)
    monkeypatch.setenv("FAIL_AT", "a>b")
    execute = pipeline.Executor.run

    def is_sent():
        with suppress(InputError):
            about = fetch("mine", None, tmp_path)
            return about.unfinished and "b>a,2," in (tmp_path / "scores.csv").read_text()

    def look_before_the_end(*arguments, **keywords):
        summary = execute(*arguments, **keywords)
        wait_until(is_sent)
        wait_until(lambda: client.search_runs(["1"], "status = 'FINISHED'"))
        assert [*runs_in(client.tracking_uri, "mine")[2]] == ["script b>a seed 1"]
        return summary

    monkeypatch.setattr(pipeline.Executor, "run", look_before_the_end)
    assert tracked().status == 1


def test_the_parents_means_are_those_of_the_children_that_say_so(sweep, client):
    sweep(*TRACKED, "orders=all+balanced:6", "seeds=1", "methods=plain")
    _, [parent], children = runs_in(client.tracking_uri, "toy")
    query = "tags.in_mean = 'true'"
    counted = client.search_runs([parent.info.experiment_id], query)
    assert {run.data.tags["in_mean"] for run in children.values()} == {"true", "false"}
    for score in ("final", "forgetting"):
        mean = fmean(run.data.metrics[score] for run in counted)
        assert parent.data.metrics[f"plain/{score}"] == pytest.approx(mean)
    assert f"{len(counted)} of its {len(children)}" in parent.data.tags["mlflow.note.content"]


def shown_rows(page, link, *columns):
    """These columns of the table that the link opens. Each must be in view without scrolling."""
    page.goto(link)
    page.reload()
    cells = [page.locator(f'.ag-cell[col-id="{column}"]') for column in columns]
    for column in cells:
        column.first.wait_for(timeout=90_000)
        expect(column.first).to_be_in_viewport(ratio=0.9)
    by_row = "(all) => all.map((cell) => [cell.getBoundingClientRect().top, cell.innerText])"
    texts = [[text for _, text in sorted(column.evaluate_all(by_row))] for column in cells]
    return [*zip(*texts, strict=True)]


def test_a_server_that_is_down_is_filled_in_later_and_the_ui_shows_the_runs(
    tracked, sweep, tmp_path, monkeypatch, page
):
    port = free_port()
    monkeypatch.setattr(report_page, "_explorer", _explorer)
    monkeypatch.setenv("POINTS", '{"test b>a": 70}')
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:secret@127.0.0.1:{port}")
    down = tracked()
    assert (down.status, down.table("runs").final.count()) == (0, 2)
    assert "not up to date" in down.said
    assert "secret" not in down.said

    with mlflow_ui(tmp_path, port) as address:
        up = tracked()
        assert up.plan["trainings_to_run"] == 0
        assert "secret" not in up.said
        client, [parent], children = runs_in(address, "mine")
        run = children["script b>a seed 1"].info.run_id
        log = Path(client.download_artifacts(run, "output.log", str(tmp_path))).read_text()
        assert re.findall("learning (.)", log) == ["b", "a"]

        columns = "params.`method`", "params.`order`", "metrics.`final`", "metrics.`forgetting`"
        rows = shown_rows(page, re.search(r"sweep: (\S+)", up.said)[1], *columns)
        assert rows[:2] == [("script", "b>a", "72", "-21"), ("script", "a>b", "52", "-1")]

        search = sweep(
            *TRACKED, "count=2", "seeds=1", "methods=careful", "space.settings.ideal=3,5"
        )
        link = re.search(r"search: (\S+)", search.said)[1]
        rows = shown_rows(page, link, "tags.`chosen`", "params.`ideal`")
        assert rows[:3] == [("true", "3.0"), ("false", "5.0"), ("false", "0.0")]

        # The report works in MLflow's viewer, and its filter finds an order's runs.
        page.goto(f"{address}/#/experiments/1/runs/{parent.info.run_id}/artifacts/report.html")
        report = page.frame_locator("iframe").first
        report.get_by_role("link", name="Explore").click(timeout=90_000)
        expect(report.locator("#explorer[aria-busy=false]")).to_be_visible(timeout=90_000)
        assert len(client.search_runs(["1"], report.locator("#order-1 .query").text_content())) == 1
        expect(report.locator(".downloads:visible")).to_have_count(0)  # The frame forbids them.
        expect(report.locator("#in-mlflow")).to_be_visible()


def test_an_experiments_benchmarks_have_one_parent(tracked, client):
    done = tracked("benchmarks.one.tasks=a", "benchmarks.both.tasks=a,b", "labels.script=Mine")
    assert done.status == 0, done.said
    runs = client.search_runs(client.get_experiment_by_name("mine").experiment_id)
    [parent] = [run for run in runs if "mlflow.parentRunId" not in run.data.tags]
    children = sorted(run.data.params["benchmark"] for run in runs if run is not parent)
    assert children == ["both", "both", "one"]
    assert [parent.data.metrics[f"{name}/script/final"] for name in ("one", "both")] == [51, 52]
    files = client.list_artifacts(parent.info.run_id, "benchmarks/one")
    assert "benchmarks/one/report.html" in [file.path for file in files]
    for out, source in {"fetched": "experiment=mine", "read": f"scores={done.out}"}.items():
        assert make_report([source, f"out={out}"]) == 0
        assert "Mine" in Path(out, "tables/main.tex").read_text()
