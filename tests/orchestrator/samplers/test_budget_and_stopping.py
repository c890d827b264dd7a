import math

import pytest

from orchestrator import Results
from orchestrator.planning.clock import Clock
from orchestrator.report.__main__ import main as report
from orchestrator.study.allowed import AllowedOrders
from tests.orchestrator.samplers.driving import rows_of, runs_of, summary_of
from tests.sweeps import TOY
from trainables import InputError

SIX = [TOY, "count=6", "seeds=1,2"]


def fits(folder):
    return len((folder / "journal").read_text().split())


def assert_a_paired_start_of_the_shuffle(runs, tasks):
    drawn = [">".join(each) for each in AllowedOrders(tasks).sample(runs.order.nunique(), 0)]
    assert {*runs.order} == {*drawn}
    assert len(runs) == len(drawn) * runs.method.nunique() * runs.seed.nunique()
    assert runs.final.notna().all()


def test_a_number_of_trainings_is_filled_and_a_larger_one_goes_on(sweep, tmp_path):
    small = sweep(*SIX, "budget=100")
    assert 100 - 22 < fits(tmp_path) == small.plan["trainings"] <= 100
    assert_a_paired_start_of_the_shuffle(small.table("runs"), "abcdef")
    assert {*small.table("summary").design} == {"sample"}
    large = sweep(*SIX, "budget=200", report=False)
    assert 200 - 22 < fits(tmp_path) == large.plan["trainings"] <= 200
    fixed = sweep(*SIX, f"orders=sample:{large.table('runs').order.nunique()}", report=False)
    assert sorted(fixed.scores.splitlines()) == sorted(large.scores.splitlines())
    order = large.table("runs").order.iloc[-1]
    assert Results(large.out).model("careful", order, 2).state["learned"].numel() == 6


def test_a_budget_that_fits_no_order_is_refused_before_training(bench):
    with pytest.raises(InputError, match="one order take 22"):
        bench.sampler(*SIX, "budget=12").ask()


def test_a_time_ends_with_a_fair_sample_and_is_not_spent_twice(bench):
    arguments = [TOY, "count=7", "budget=5min", "seeds=1,2", "methods=plain"]
    [first] = AllowedOrders("abcdefg").sample(1, 0)
    broken = bench.drive(*arguments, fails=lambda node: node.prefix == first)
    assert not summary_of(broken).complete[0]
    assert 300 - 14 < bench.now <= 300
    mended = bench.drive(*arguments)
    assert len(runs_of(mended)) == len(runs_of(broken))
    assert_a_paired_start_of_the_shuffle(runs_of(mended), "abcdefg")
    assert summary_of(mended).complete.all()
    spent = bench.now
    assert (rows_of(bench.drive(*arguments)), bench.now) == (rows_of(mended), spent)

    longer = bench.drive(*arguments, "budget=10min")
    assert {*rows_of(mended)} < {*rows_of(longer)}
    assert 300 - 14 < bench.now - spent <= 300


@pytest.mark.without_report
def test_a_sweep_ends_at_its_deadline(sweep, tmp_path, monkeypatch):
    """The whole command, with a clock that has run out once 30 trainings have ended."""

    def deadline(clock):
        return 0 if (tmp_path / "journal").exists() and fits(tmp_path) >= 30 else math.inf

    monkeypatch.setattr(Clock, "deadline", property(deadline))
    swept = sweep(TOY, "count=7", "budget=1h", "seeds=1,2", "methods=plain")
    assert swept.status == 0, swept.said
    assert 30 <= fits(tmp_path) <= 60
    assert_a_paired_start_of_the_shuffle(swept.table("runs"), "abcdefg")


@pytest.mark.without_report
def test_a_failed_preparation_does_not_spend_the_time(sweep):
    arguments = [TOY, "budget=48h", "methods=plain"]
    assert sweep(*arguments, "trouble=raise", "unprepared=b/test").status == 1
    mended = sweep(*arguments, out="same")
    assert mended.table("runs").final.count() == mended.plan["runs"] == 6
    assert sweep(*arguments, out="same").plan["runs"] == 6


def test_named_orders_run_first_and_stay_out_of_the_means(bench):
    sampler = bench.drive(*SIX, "orders=a>b>c>d>e>f+sample", "budget=100")
    runs, summary = runs_of(sampler), summary_of(sampler).set_index(["method", "score"])
    drawn = runs.query("order_source == 'sample' and method == 'plain'")
    assert {*runs.query("order_source == 'list'").order} == {"a>b>c>d>e>f"}
    assert summary["mean"]["plain", "final"] == pytest.approx(drawn.final.mean())


def test_restricted_orders_are_the_whole_population(sweep, capsys):
    swept = sweep(TOY, "count=4", "seeds=1,2", "restrict.first=b")
    assert swept.table("summary").complete.all()
    assert report([f"scores={swept.out / 'scores.csv'}", "out=again"]) == 0
    assert "Over all 6 allowed orders of 4 tasks" in capsys.readouterr().out


@pytest.mark.parametrize(("width", "of"), [(1, []), (0.4, ["until.difference=careful,plain"])])
def test_the_rule_stops_at_the_width_that_the_report_then_gives(sweep, tmp_path, width, of):
    arguments = [TOY, f"until.width={width}", *of]
    swept = sweep(*arguments)
    table = swept.table("tables/comparisons" if of else "summary").query("score == 'final'")
    assert "with its answer" in swept.said
    assert f"interval {(table.high - table.low).max():.3g} wide" in swept.said
    assert (table.high - table.low).max() <= width
    assert swept.table("scores").looks.min() > 1
    assert table.seeds.min() > 3
    assert table.complete.all()
    trained = fits(tmp_path)
    assert (sweep(*arguments, report=False).scores, fits(tmp_path)) == (swept.scores, trained)


def test_the_rule_says_when_the_budget_ends_first(bench):
    sampler = bench.drive(TOY, "count=4", "until.width=0.01", "budget=300")
    assert "short of its aim, with the budget of 300 trainings" in sampler.ending[0]
    assert len(bench.trained) <= 300
    assert summary_of(sampler).complete.all()


def test_a_failure_ends_the_rule_and_marks_the_report(sweep):
    swept = sweep(TOY, "until.width=0.01", "trouble=raise", "trouble_at=a>b")
    assert swept.status == 1
    assert "because stages failed" in swept.said
    assert not swept.table("summary").complete.any()


def test_after_a_time_budget_the_plan_of_a_larger_one_shows_the_new_work(bench):
    arguments = [TOY, "count=4", "methods=plain"]
    assert len(runs_of(bench.drive(*arguments, "budget=8s"))) == 2
    larger = bench.sampler(*arguments, "budget=64")
    larger.ask()
    assert len(larger.preview[0].runs) == 24


@pytest.mark.without_report
def test_removing_the_clock_starts_a_finished_time_budget_again(sweep, tmp_path):
    sweep(TOY, "budget=48h", "methods=plain", out="same")
    [clock] = tmp_path.glob("store/studies/clock-*")
    clock.unlink()
    sweep(TOY, "budget=48h", "methods=plain", out="same")
    assert clock.exists()


def test_a_stopping_rule_ends_although_no_nearby_size_gives_an_interval(bench):
    one_order = bench.drive(TOY, "orders=sample:1", "until.width=2")
    assert (len(one_order.seeds), "has no interval" in one_order.ending[0]) == (3, True)
    bench.score = lambda state, evaluation: 100
    saturated = bench.drive(TOY, "orders=all", "until.width=2", "trust_seeds=[]", "budget=400")
    assert saturated.interim_analyses < 10


def test_seeds_that_draw_one_order_again_do_not_multiply_the_interim_analyses(bench):
    ended = bench.drive(TOY, "methods=plain", "orders=by_seed:60", "until.width=0.01")
    assert (len(ended.runs), ended.interim_analyses < 7) == (60, True)


@pytest.mark.parametrize(
    ("common", "differing"),
    [
        (["repeats=2"], ["orders=sample:2+search", "orders=sample:5+search"]),
        (["orders=by_seed"], ["tasks=a,b,c", "tasks=c,a,b"]),
    ],
)
def test_growing_sweeps_with_other_runs_have_other_ids(bench, common, differing):
    assert len({bench.sampler(TOY, *common, own, "budget=200").id for own in differing}) == 2
