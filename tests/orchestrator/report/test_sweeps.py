"""The report as a sweep makes it."""

import shutil

import numpy as np
import pandas as pd
import pytest

from orchestrator.pipeline import Loop
from orchestrator.planning.clock import Clock
from orchestrator.planning.costs import estimate
from orchestrator.planning.nodes import Compute
from orchestrator.report import find, provisional
from orchestrator.report.examples import draw_extremes
from orchestrator.results.about import About
from orchestrator.results.outcomes import Result, SweepInfo
from orchestrator.results.stored import read_about
from orchestrator.samplers.base import FixedSampler
from orchestrator.store import Store
from orchestrator.study import load_study
from tests.sweeps import SMALL_DEMO, TOY, graph_of, wait_until
from trainables.segmentation.learner import TRUE_COLOUR


def test_the_summary_is_the_mean_of_the_runs(reference):
    final = reference.table("summary").query("score == 'final'").set_index("method")["mean"]
    expected = reference.table("runs").groupby("method").final.mean()
    assert final.to_dict() == pytest.approx(expected.to_dict())
    assert f"{expected['pa_ewc']:.1f}" in reference.said
    margin = reference.table("tables/test_set").margin[:2].max()
    assert f"a further ±{margin:.1f}" in (reference.out / "tables" / "main.md").read_text("utf-8")


def test_masks_are_drawn_for_the_extreme_orders_while_their_checkpoints_last(reference, tmp_path):
    store, graph = Store(reference.out.parent / "store"), graph_of(*SMALL_DEMO)
    findings = find(reference.table("scores"), About(title="", metric="dice"))
    rows = draw_extremes(graph, store, findings).rows
    worst = findings.names.brief(findings.rows("final").iloc[0].worst_order)
    pictures = rows[f"sequential, worst order\n{worst}\nseed 43"]
    assert (len(rows), list(pictures)) == (4, list(graph.study.tasks))
    assert all((np.array(each) == TRUE_COLOUR).all(2).any() for each in pictures.values())
    evicted = draw_extremes(graph, Store(tmp_path), findings)
    assert not evicted.rows
    assert "no longer holds its checkpoint" in evicted.caption


def test_what_a_sweep_says_of_its_table_is_not_applied_to_another(reference, tmp_path):
    for name in ("scores.csv", "about.json"):
        shutil.copy(reference.out / name, tmp_path)
    assert read_about(tmp_path / "scores.csv").planned_runs == 24
    assert read_about(tmp_path / "scores.csv").design.kind == "all"
    reference.table("scores").head(9).to_csv(tmp_path / "scores.csv")
    assert read_about(tmp_path / "scores.csv").planned_runs == 0


def test_a_sweep_in_which_every_run_failed_has_a_report(sweep):
    failed = sweep(TOY, "count=1", "trouble=raise", "trouble_at=a")
    assert failed.status == 1
    assert failed.table("summary")["mean"].isna().all()
    page = (failed.out / "report.html").read_text()
    assert "No run has a final score" in page
    assert "the toy broke" in page


def test_a_running_sweep_leaves_a_table_to_report_on(sweep, tmp_path, monkeypatch):
    sweep(TOY, "count=1", "methods=plain")
    study = load_study([TOY, "count=1", "seeds=43,44"])
    store, compute = Store(tmp_path / "store"), Compute("cpu", 1)
    loop = Loop(FixedSampler(study, compute), store, Clock(store, workers=1))
    info = SweepInfo("id", study, compute, estimate(loop.first_plans, 1, store), notes=[])
    monkeypatch.setattr(provisional, "MIN_SECONDS", 0.01)
    with provisional.Snapshots(tmp_path, info, loop.result) as text:
        wait_until(text, seconds=30)
    final = (
        pd.read_csv(tmp_path / "scores.csv").query("step == 1 and split == 'test'").value.iloc[0]
    )
    assert text().startswith("Provisional") and f"{final:.1f}" in text()
    assert set(pd.read_csv(tmp_path / "scores.csv").seed) == {43}
    assert read_about(tmp_path / "scores.csv").unfinished


def test_running_benchmarks_have_one_table_and_leave_the_folder_alone(sweep, tmp_path, monkeypatch):
    sweep(TOY, "count=2", "methods=plain")
    store, compute, tested = Store(tmp_path / "store"), Compute("cpu", 1), {}
    for name, tasks in {"done": 2, "begun": 3}.items():
        study = load_study([TOY, f"count={tasks}"])
        loop = Loop(FixedSampler(study, compute), store, Clock(store, workers=1))
        tested[name] = loop.result().scored
    info = SweepInfo("id", study, compute, estimate(loop.first_plans, 1, store), notes=[])
    monkeypatch.setattr(provisional, "MIN_SECONDS", 0.01)
    with provisional.Snapshots(tmp_path, info, lambda: Result(tested)) as text:
        wait_until(text, seconds=30)
    final = pd.read_csv(tmp_path / "out0" / "runs.csv").final.mean()
    assert all(word in text() for word in ("Provisional", "done", "begun", f"{final:.1f}")), text()
    assert not (tmp_path / "scores.csv").exists()


def test_labels_rename_without_making_another_sweep(sweep):
    plain, named = sweep(TOY, "count=2"), sweep(TOY, "count=2", "labels.careful=Ours, v1.5")
    assert (named.plan["sweep"], named.scores) == (plain.plan["sweep"], plain.scores)
    assert "Ours, v1.5" in (named.out / "tables" / "main.tex").read_text()
    assert read_about(named.out / "scores.csv").labels == {"careful": "Ours, v1.5"}
    assert "Did you mean 'careful'" in sweep(TOY, "labels.carefull=Ours").said
