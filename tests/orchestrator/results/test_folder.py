import json

import pytest
from filelock import FileLock

from orchestrator.sweep import main
from tests.sweeps import TOY

pytestmark = pytest.mark.without_report


def test_the_tables_have_the_public_columns(reference):
    scores, runs = reference.table("scores"), reference.table("runs")
    assert " ".join(scores) == "method seed order step task split metric value order_source"
    assert len(scores) == 24 * 4 * 3 * 2  # runs x steps x tasks x splits
    assert scores.value.between(0, 100).all()
    assert list(runs)[:5] == ["method", "seed", "order", "final", "forgetting"]
    assert len(runs) == 24
    assert runs.notna().all(axis=None)


def test_each_sweep_gets_a_folder_of_its_own(sweep, tmp_path):
    for arguments in (["care=1"], ["care=2"], ["care=1", "store.max_gb=5"], ["seeds=1"]):
        assert main([TOY, *arguments]) == 0
    assert len(list(tmp_path.glob("results/toy-*/scores.csv"))) == 3


def test_another_sweeps_results_are_not_overwritten(sweep):
    first = sweep(TOY, out="out")
    before = first.scores, first.plan
    for arguments in (["care=2"], ["care=2", "dry_run=true"], ["orders=williams"]):
        refused = sweep(TOY, *arguments, out="out")
        assert (refused.status, "results of another sweep" in refused.said) == (2, True)
    assert (first.scores, first.plan) == before
    assert sweep(TOY, out="out").status == 0


def test_a_dry_run_claims_no_folder(sweep):
    sweep(TOY, "dry_run=true", out="out")
    assert sweep(TOY, "care=2", out="out").status == 0


def test_the_users_own_files_are_not_overwritten(sweep, tmp_path):
    (tmp_path / "study.yaml").write_text("mine")
    assert sweep(TOY, out=".").status == 2
    assert (tmp_path / "study.yaml").read_text() == "mine"


def test_two_sweeps_cannot_write_to_one_folder_at_once(sweep, tmp_path):
    with FileLock(tmp_path / "out" / ".lock"):
        assert "is running now" in sweep(TOY, out="out").said


def test_a_store_that_is_not_ours_is_refused(sweep, tmp_path):
    (tmp_path / "mine" / "checkpoints").mkdir(parents=True)
    assert "is not a store" in sweep(TOY, "store=mine").said
    (tmp_path / "mine" / "store.json").write_text(json.dumps({"format": 2}))
    assert "newer release" in sweep(TOY, "store=mine").said
