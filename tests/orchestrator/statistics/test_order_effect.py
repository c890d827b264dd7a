"""The order sd, and what the verdict makes of it."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from orchestrator.report import find
from orchestrator.report.narrator import overview
from orchestrator.report.procedures import procedures
from orchestrator.report.verdict import verdict
from orchestrator.results.about import About
from orchestrator.statistics import precision_table, summarise
from orchestrator.statistics.advice import with_repeats
from orchestrator.statistics.comparisons import swaps
from orchestrator.study.allowed import AllowedOrders
from orchestrator.study.designs import BalancedDesign, BySeed, OrderDesign, Row
from tests.scores import methods_of

FIVE = AllowedOrders("abcde")
THREE = [*AllowedOrders("abc").all()]


def rows_of(design, orders, seeds=()):
    return [row for rows in design.drawn(orders, seeds) for row in rows]


REPEATED = rows_of(BalancedDesign(FIVE, repeats=2), 20)
EVERY = [Row(99, order, "all") for order in FIVE.all()]


def table(rows, level, method="m", noise=1):
    random = np.random.default_rng([*method.encode()])
    cells = [
        (method, seed, str(order), source, block, len(order), task, value)
        for seed, order, source, block in rows
        for value in [level(order) + random.normal(0, noise)]
        for task in order
    ]
    columns = ["method", "seed", "order", "order_source", "order_block", "step", "task", "value"]
    return pd.DataFrame(cells, columns=columns).assign(split="test", metric="dice")


def neighbours(order, size=16):
    """It shows in no single position."""
    return 50 + size * ((order.index("a") - order.index("b")) % 5 in (1, 4))


def found(*tables, **about):
    return find(pd.concat(tables, ignore_index=True), About(title="t", metric="dice", **about))


def test_with_repeats_it_is_the_one_way_analysis_of_variance():
    many = AllowedOrders("abcdefghijklmnopqrst")  # So that the 12 orders are no share of them all.
    rows = rows_of(OrderDesign(many, repeats=2), 12)
    [method] = methods_of(table(rows, lambda order: 40 + order.index("a")))
    row, by_order = summarise([method]).iloc[0], method.runs.groupby("order").final
    between, within = 2 * by_order.mean().var(), by_order.var().mean()
    assert (row.order_sd**2, row.noise_sd**2) == pytest.approx(((between - within) / 2, within))
    tails = np.array([0.975, 0.025])
    ends = (between - within * stats.f.ppf(tails, 11, 12)) / 2 / (stats.chi2.ppf(tails, 11) / 11)
    assert [row.order_sd_low**2, row.order_sd_high**2] == pytest.approx(ends)


@pytest.mark.parametrize(
    "rows",
    [
        REPEATED,
        rows_of(OrderDesign(FIVE), 120, [1, 2, 3]),
        EVERY + rows_of(BalancedDesign(FIVE), 40),
    ],
    ids=["repeats", "shared seeds", "all+balanced"],
)
def test_any_second_seed_shows_an_effect_that_no_position_explains(rows):
    row = found(table(rows, neighbours)).ranked.iloc[0]
    assert 4 < row.order_sd_low < 8 < row.order_sd_high < 14
    assert (row.noise_sd, row.order_p < 0.001) == (pytest.approx(1, abs=0.5), True)


def test_runs_with_a_seed_each_cannot_tell_and_the_verdict_names_the_way():
    classes = AllowedOrders("0123456789", sizes=[2] * 5)
    rows = rows_of(BySeed(classes), 20)
    scores = table(rows, lambda order: 70 - 25 * bool({"4&9", "3&5", "7&9"} & {*order}), noise=0.1)
    assert found(scores).ranked[["order_sd", "order_p"]].isna().all(axis=None)
    assert verdict(found(scores))[-1].startswith("These runs cannot tell how much order matters")
    advice = "orders=sample:10 repeats=2, if your program can be given an order."
    assert verdict(found(scores, sweep="id"))[-1].endswith(advice)


def test_no_design_is_advised_that_would_not_help():
    one = [Row(seed, order, "all") for order in THREE[:1] for seed in (1, 2)]
    only = found(table(one, lambda order: 50).assign(allowed_orders=1), sweep="id")
    assert "order" not in " ".join(verdict(only))
    # The second seed is planned, and has not begun.
    scores = table([Row(1, order, "all") for order in THREE], lambda order: 50)
    assert verdict(found(scores, sweep="id", unfinished=True))[-1].endswith("matters for m.")


def test_a_program_whose_seed_chooses_the_order_is_advised_more_seeds():
    advice = precision_table(methods_of(table(rows_of(BySeed(FIVE), 5), neighbours)))
    assert set(advice.arguments.str.lstrip("0123456789")) == {" seeds, with a random order each"}
    assert list(advice.trainings - advice.new_trainings) == [25] * 3


def test_the_cheapest_way_to_a_second_seed():
    three = [Row(7, order, "all") for order in THREE]
    designs = three, EVERY, rows_of(BalancedDesign(FIVE), 10)
    advice = [with_repeats(*methods_of(table(rows, lambda order: 50))) for rows in designs]
    assert advice == ["seeds=7,8", "orders=balanced:10 repeats=2", "repeats=2"]


def test_the_verdict_covers_every_real_method_and_sizes_the_largest_effect():
    levels = {
        "small": lambda order: 20 + neighbours(order, 6),
        "large": neighbours,
        "none": lambda order: 30,
        "guess": lambda order: neighbours(order, 30) - 45,
    }
    tables = [table(REPEATED, level, name) for name, level in levels.items()]
    matters, rest, _ = verdict(found(*tables, baselines=["guess"]))[2:]
    assert matters.startswith("Order matters for small and large, and most for large: its orders")
    assert rest.startswith("Order has no significant effect on none,")


def test_one_small_p_among_many_methods_is_not_called_an_effect():
    findings = found(*(table(REPEATED, lambda order: 50, f"m{number}") for number in range(30)))
    assert findings.ranked.order_p.min() < 0.05
    assert "Order matters" not in " ".join(verdict(findings))


@pytest.mark.parametrize(("level", "answer"), [(57, "yes"), (20, "no"), (42, "unknown")])
def test_whether_order_could_change_the_ranking(level, answer):
    methods = methods_of(table(REPEATED, neighbours), table(REPEATED, lambda order: level, "n"))
    assert [swap.answer for swap in swaps(methods)] == [answer]


@pytest.mark.parametrize("direction", ["maximize", "minimize"])
@pytest.mark.parametrize(
    ("leads", "answer"), [([2, 2, 2, 2, 32, 32], "no"), ([10, 10, 10, 10, 10, -1], "unknown")]
)
def test_skewed_leads_give_no_answer_that_the_orders_contradict(leads, answer, direction):
    rows = [Row(seed, order, "all") for order in THREE for seed in range(5)]
    sign = 1 if direction == "maximize" else -1
    rival = table(rows, lambda order: 50 - sign * leads[THREE.index(order)], "n", noise=0.2)
    methods = methods_of(table(rows, lambda order: 50, noise=0.2), rival, direction=direction)
    assert [swap.answer for swap in swaps(methods)] == [answer]


def test_no_position_is_blamed_for_an_effect_that_none_explains():
    row = found(table(REPEATED, neighbours)).ranked.iloc[0]
    assert (row.order_p < 0.001, np.isnan(row.order_position)) == (True, True)


def test_named_orders_do_not_count_beside_all_orders_on_seeds_of_their_own():
    drawn = rows_of(OrderDesign(AllowedOrders("abc"), repeats=2), 6)
    named = [Row(seed, THREE[0], "paper") for seed in (50, 51)]
    row = found(table(drawn + named, lambda order: 50)).ranked.iloc[0]
    assert (row.orders, row.seeds, row.complete) == (6, 12, True)


def test_repeats_whose_seeds_are_text_keep_their_squares():
    scores = table(REPEATED, neighbours)
    rows = [
        found(each).ranked.iloc[0][["mean", "low", "orders", "complete"]]
        for each in (scores, scores.assign(seed="s" + scores.seed.astype(str)))
    ]
    assert list(rows[0]) == list(rows[1])


def test_the_spread_beside_a_balanced_design_is_of_the_orders_that_give_its_noise_floor():
    sample = rows_of(OrderDesign(FIVE), 10, [97, 98, 99])
    [method] = methods_of(table(sample + rows_of(BalancedDesign(FIVE), 40), lambda order: 50))
    assert {*method.order_means("final").index} == {str(row.order) for row in sample}


def test_every_run_is_counted_where_orders_have_unequal_numbers_of_seeds():
    findings = found(table(rows_of(BySeed(AllowedOrders("abcd")), 20), lambda order: 50))
    assert overview(findings).cells.runs.item() == "20"
    assert "13 of the 24 orders of 4 tasks with 20 seeds among them." in procedures(findings)


def test_two_seeds_that_tie_give_no_interval_and_no_effect():
    rows = [Row(seed, order, "all") for order in AllowedOrders("ab").all() for seed in (0, 1)]
    scores = table(rows, lambda order: 70 + 3 * (order[0] == "a"), noise=0).eval(
        "value = value + seed"
    )
    row = found(scores).ranked.iloc[0]
    assert (np.isnan(row.order_sd_high), row.order_p > 0.05) == (True, True)


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        (REPEATED, "4 random Latin squares. 95% confidence intervals are Student's t intervals on"),
        (REPEATED, "the 20 orders, stratified by the last task."),
        (rows_of(BalancedDesign(FIVE), 40), "the means of the 8 Latin squares."),
        (rows_of(OrderDesign(FIVE), 9, [1, 2]), "of the 2 seeds and of the 9 orders"),
        (EVERY + REPEATED, "also uses 120 orders with 1 shared seed."),
        (EVERY + REPEATED, "Shared seeds were blocks."),
        (EVERY[1:], "Some of the planned runs are missing."),
    ],
)
def test_the_methods_paragraph_names_this_sweeps_units(rows, words):
    assert words in procedures(found(table(rows, neighbours), table(rows, neighbours, "n")))
