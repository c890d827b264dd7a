import pytest

from tests.sweeps import TOY, run


@pytest.mark.parametrize(
    ("trouble", "cause"),
    [("raise", "the toy broke"), ("nan", "NaN"), ("memory", "out of memory: lower the batch size")],
)
def test_a_stage_fails_its_own_branch_only(sweep, trouble, cause):
    failed = sweep(TOY, f"trouble={trouble}", "trouble_at=a>b", out="out")
    assert failed.status == 1
    assert failed.said.count(cause) == 1
    assert "2 stages failed" in failed.said
    assert "Traceback" in (failed.out / "failures.txt").read_text()
    assert "<b>" not in (failed.out / "report.html").read_text()
    runs, scores = failed.table("runs"), failed.table("scores")
    assert list(runs.final.isna()) == list(runs.order == "a>b>c")
    assert scores[scores.order == "a>b>c"].step.max() == 1
    partial = set(failed.scores.splitlines())

    mended = sweep(TOY, out="out", report=False)
    assert (mended.status, mended.plan["trainings_to_run"]) == (0, 4)
    assert partial < set(mended.scores.splitlines())
    assert not (mended.out / "failures.txt").exists()


def test_a_failed_preparation_costs_only_what_reads_it(sweep):
    swept = sweep(TOY, "trouble=raise", "unprepared=b/val")
    scores = swept.table("scores")
    assert swept.status == 1
    assert swept.table("runs").final.notna().all()
    assert set(scores[scores.split == "val"].task) == {"a", "c"}


def test_when_everything_fails_the_tables_say_so(sweep):
    swept = sweep(TOY, "count=1", "trouble=raise", "unprepared=a/train")
    assert swept.status == 1
    assert swept.table("runs").final.isna().all()


def test_bad_input_stops_the_sweep_before_any_training(sweep, tmp_path):
    swept = sweep(TOY, "trouble=input", "unprepared=c/test")
    assert (swept.status, swept.said.splitlines()[-1]) == (2, "error: b.png is unreadable")
    assert not (tmp_path / "journal").exists()


@pytest.mark.slow
def test_a_stage_that_fails_in_a_trainer_of_two_ends_it_and_no_more(tmp_path):
    trouble = ["trouble=raise", "trouble_at=a>b", f"journal={tmp_path / 'journal'}"]
    two = ["executor=train", "resources.workers=2"]
    swept = run(tmp_path, TOY, "count=2", "methods=plain", *two, *trouble)
    assert (swept.status, swept.said.count("the toy broke")) == (1, 1), swept.said
    assert list(swept.table("runs").final.isna()) == [True, False]


@pytest.mark.slow
def test_a_stage_that_kills_its_worker_fails_alone(tmp_path, sweep):
    trouble = ["trouble=die", "trouble_at=b>a", f"journal={tmp_path / 'journal'}"]
    swept = run(tmp_path, TOY, "methods=plain", "executor=ray", *trouble)
    assert swept.status == 1
    assert swept.said.count("Failed: fit b>a (plain, seed 43): its worker died") == 1
    assert "Traceback" not in swept.said
    runs = swept.table("runs")
    assert list(runs.final.isna()) == list(runs.order == "b>a>c")
    assert set(swept.scores.splitlines()) < set(sweep(TOY, "store=fresh").scores.splitlines())
