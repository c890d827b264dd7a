from collections import Counter

import pytest

from orchestrator import Results
from orchestrator.report.__main__ import main as report
from orchestrator.study import load_study
from orchestrator.study.allowed import AllowedOrders
from orchestrator.study.designs import BalancedDesign
from orchestrator.study.search_space import OTHER_SEEDS
from tests.orchestrator.samplers.driving import rows_of, runs_of, summary_of
from tests.sweeps import TOY, graph_of
from trainables import InputError

FOUR = [TOY, "count=4", "seeds=7,100"]


def finals(swept):
    return swept.table("summary").query("score == 'final'").set_index("method")


def assert_paired_squares(runs, squares):
    runs = runs.dropna(subset="order_block")
    plain, careful = (runs[runs.method == name] for name in ("plain", "careful"))
    assert sorted(plain.seed) == list(range(7, 7 + 4 * squares))
    assert {*zip(plain.seed, plain.order, strict=True)} == {
        *zip(careful.seed, careful.order, strict=True)
    }
    for _, square in plain.groupby("order_block"):
        assert (square.order.str.split(">", expand=True).nunique() == 4).all()


def test_each_row_of_a_square_is_a_uniformly_random_order():
    rows = BalancedDesign(AllowedOrders("abcd")).first(4 * 2400)
    for row in range(4):
        counts = Counter(found.order for found in rows[row::4])
        assert (len(counts), min(counts.values()) > 60) == (24, True)


def test_a_larger_design_keeps_the_earlier_runs_and_a_seed_draws_another():
    def runs(*arguments):
        return [run.name for run in graph_of(*FOUR, *arguments).runs]

    assert runs("orders=balanced:12")[:16] == runs("orders=balanced:8")
    assert runs("orders=balanced:8", "order_seed=1") != runs("orders=balanced:8")


def test_it_is_rounded_up_and_gives_intervals_here_and_from_its_table(sweep, tmp_path):
    swept = sweep(*FOUR, "orders=balanced:6", "compare_with=plain")
    assert "8 balanced orders with a seed each" in swept.said
    assert_paired_squares(swept.table("runs"), 2)
    rows = finals(swept)
    assert (rows.design == "balanced").all()
    assert (rows.complete & (rows.low < rows.high) & (rows.orders == 8)).all()
    assert report([f"scores={swept.out / 'scores.csv'}", "out=again"]) == 0
    assert (tmp_path / "again/summary.csv").read_text() == (swept.out / "summary.csv").read_text()
    last = swept.table("runs").iloc[-1]
    assert Results(swept.out).model("plain", last.order, 14).state["learned"].numel() == 4


def test_beside_all_orders_it_gives_the_means_and_they_give_the_map(sweep):
    swept = sweep(*FOUR, "orders=all+balanced:8", "seeds=7")
    runs, rows = swept.table("runs"), finals(swept)
    assert len(runs) == 2 * (24 + 8 - 1)  # The first balanced order is one of the map's runs.
    assert_paired_squares(runs, 2)
    plain = runs.query("method == 'plain'")
    assert rows["mean"].plain == pytest.approx(plain.dropna(subset="order_block").final.mean())
    assert rows.worst.plain == pytest.approx(plain.groupby("order").final.mean().min())
    assert (rows.complete & (rows.spread_orders == 24)).all()


def test_a_budget_buys_whole_squares(bench):
    sampler = bench.drive(*FOUR, "orders=a>b>c>d+balanced", "budget=90")  # An order takes 7.
    assert_paired_squares(runs_of(sampler), 2)
    assert summary_of(sampler).complete.all()
    with pytest.raises(InputError, match="one balanced order and the others"):
        bench.drive(*FOUR, "orders=all+balanced", "budget=90")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["orders=balanced:8", "budget=21"], "No Latin square fits the budget"),
        (["orders=balanced:3", "restrict.before=a>b"], "restrict rules out Latin squares"),
    ],
)
def test_without_squares_the_orders_are_random_with_a_seed_each(sweep, arguments, words):
    swept = sweep(*FOUR, *arguments)
    assert words in swept.said
    runs, row = swept.table("runs").query("method == 'plain'"), finals(swept).loc["plain"]
    assert list(runs.seed) == [7, 8, 9]
    assert row.high - row["mean"] == pytest.approx(4.30265 * runs.final.sem(), rel=1e-4)
    assert row.complete


def test_a_time_budget_goes_through_the_same_orders(bench):
    timed, fixed = (bench.drive(*FOUR, "orders=balanced:8", *more) for more in (["budget=1h"], []))
    assert rows_of(timed) == rows_of(fixed)


def test_the_stopping_rule_adds_squares_until_the_reports_width(sweep):
    swept = sweep(*FOUR, "orders=balanced", "until.width=1.2", "until.difference=careful,plain")
    row = swept.table("tables/comparisons").iloc[0]
    assert "with its answer" in swept.said
    assert f"interval {row.high - row.low:.3g} wide" in swept.said
    assert row.orders > 12
    assert_paired_squares(swept.table("runs"), row.orders // 4)


def test_an_order_search_leaves_its_means_alone(bench):
    searched = bench.drive(*FOUR, "orders=balanced:8+search", "budget=160")
    assert "search" in {*runs_of(searched).order_source}
    alone = bench.drive(*FOUR, "orders=balanced:8")
    assert summary_of(searched)["mean"].equals(summary_of(alone)["mean"])


def test_a_hyper_parameter_search_judges_trials_on_it(sweep):
    space = ["space.mode=tpe", "space.points=2", "space.settings.care=0,1", "compare_with=plain"]
    swept = sweep(*FOUR, "orders=balanced:4", *space)
    assert swept.status == 0, swept.said
    runs = swept.table("chosen/runs")
    assert_paired_squares(runs.assign(seed=runs.seed - OTHER_SEEDS), 1)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("orders=balanced", "Only a budget= or until.width="),
        ("orders=balanced:0", "whole number from 1"),
        ("orders=balanced:9999999", "whole number from 1"),
        ("orders=balanced:3+balanced:6", "keep one"),
        ("orders=balanced+search budget=99", "not beside a search"),
        ("orders=balanced count=1 until.width=1", "only one order"),
        ("order_sets.balanced=[a>b>c]", "rename order_sets.balanced"),
        ("compare_with=plane", "Did you mean 'plain'"),
    ],
)
def test_bad_input_is_refused(arguments, words):
    with pytest.raises(InputError, match=words):
        load_study([TOY, *arguments.split()])
