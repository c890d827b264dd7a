import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress

import pytest
from mlflow import MlflowClient
from playwright.sync_api import expect

from orchestrator import pipeline
from orchestrator.tracking.fetch import fetch
from orchestrator.tracking.views import NARROW_ARROW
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
    assert parent.info.run_name == "Sweep of 6 orders: sequential, pa_ewc on demo"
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
    assert child.info.run_name.startswith(f"s44 {NARROW_ARROW.join('xhp')} pa_ewc")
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
    monkeypatch.setattr("orchestrator.results.snapshots.MIN_SECONDS", 0.05)
    monkeypatch.setenv("FAIL_AT", "a>b")
    execute = pipeline.execute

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

    monkeypatch.setattr(pipeline, "execute", look_before_the_end)
    assert tracked().status == 1


def test_a_server_that_is_down_is_filled_in_later_and_the_ui_shows_the_runs(
    sweep, reference, monkeypatch, page
):
    port = free_port()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:secret@127.0.0.1:{port}")
    down = sweep(*TRACKED)
    assert (down.status, down.table("runs").final.count()) == (0, 12)
    assert "not up to date" in down.said
    assert "secret" not in down.said

    with mlflow_ui(reference.out.parent, port) as address:
        up = sweep(*TRACKED)
        assert up.plan["trainings_to_run"] == 0
        assert len(runs_in(address, "toy")[2]) == 12

        assert "secret" not in up.said
        page.goto(re.search(r"sweep: (\S+)", up.said)[1])
        expect(page.get_by_text("Sweep of 6 orders: plain")).to_be_visible(timeout=90_000)

        # The demo's report works in MLflow's viewer, and its filter finds an order's runs.
        [demo] = runs_in(address, "demo")[1]
        page.goto(f"{address}/#/experiments/1/runs/{demo.info.run_id}/artifacts/report.html")
        report = page.frame_locator("iframe").first
        report.get_by_role("link", name="Explore").click(timeout=90_000)
        expect(report.locator("#explorer[aria-busy=false]")).to_be_visible(timeout=90_000)
        query = report.locator("#order-1 .query").text_content()
        assert len(MlflowClient(address).search_runs(["1"], query)) == 2
