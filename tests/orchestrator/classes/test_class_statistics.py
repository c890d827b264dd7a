"""Means, intervals and effects of orders of classes, on tables whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from orchestrator.samplers.thompson import ThompsonSampling
from orchestrator.statistics import late_effects, precision_table, summarise, together_effects
from orchestrator.statistics.scores import matrix_scores, run_scores
from orchestrator.study.allowed import AllowedOrders
from orchestrator.study.designs import BalancedDesign
from tests.scores import flat, methods_of
from trainables import SEEN

ALLOWED = AllowedOrders(list("abcdefgh"), sizes=[2] * 4)


def balanced(orders, final_of, allowed=ALLOWED):
    noise = np.random.default_rng(0).normal(0, 0.1, orders)
    rows = BalancedDesign(allowed).first(orders)
    tables = [
        flat({">".join(order): [final_of(order) + noise[seed]]}, source="balanced").assign(
            seed=seed, order_block=block
        )
        for seed, order, _, block in rows
    ]
    return methods_of(*tables)[0]


def test_average_incremental_by_hand():
    matrix = np.array([[[np.nan] * 2, [80, np.nan], [40, 100]]])
    plain = matrix_scores(matrix, "maximize")
    assert (plain["final"], plain["average_incremental"]) == (70, 75)
    weighed = matrix_scores(matrix, "maximize", np.array([3, 1]))
    assert (weighed["final"], weighed["average_incremental"]) == (55, 67.5)


def test_steps_weigh_as_a_program_says_or_else_by_items_or_else_by_classes():
    cells = pd.DataFrame(
        {"step": [1, 2, 2], "task": ["a&b&c", "a&b&c", "d"], "value": [80, 40, 100]}
    )
    run = {"method": "m", "seed": 0, "order": "a&b&c>d", "split": "test", "metric": "dice"}
    own = pd.DataFrame({"step": [2], "task": SEEN, "value": [61]})
    for weighing, table, final in [
        ("classes", cells, 55),
        ("items", cells.assign(task_items=[10, 10, 30]), 85),
        ("log", pd.concat([cells, own]), 61),
    ]:
        [method] = methods_of(table.assign(**run))
        assert method.weighing == weighing
        for scores in (method.runs, run_scores(table.assign(**run), "dice")):
            assert (scores.final[0], scores.average_incremental[0]) == (final, (80 + final) / 2)


def test_the_interval_is_of_the_squares_means_since_a_squares_runs_share_a_grouping():
    method = balanced(20, lambda order: 50 + 10 * ("a&b" in order) + 5 * ("c" in order[0]))
    means = method.runs.groupby("order_block").final.mean()
    expected = stats.t.interval(0.95, 4, means.mean(), stats.sem(means))
    assert (method.sample("final").layout.squares, method.design.possible) == (5, 2520)
    assert method.sample("final").estimate().interval() == pytest.approx(expected)
    assert (precision_table([method]).orders % 4 == 0).all()


def test_one_grouping_gives_no_interval():
    assert summarise([balanced(4, lambda order: 50)]).low.isna().all()


def test_more_orders_than_a_float_can_count():
    allowed = AllowedOrders([str(name) for name in range(1000)], sizes=[100] * 10)
    method = balanced(20, lambda order: 50, allowed)
    final = summarise([method]).iloc[0]
    assert final.low < 50 < final.high
    assert len(precision_table([method], ["final"]))


def test_effects_name_the_class_that_hurts_late_and_the_pair_that_hurts_together():
    method = balanced(
        240, lambda order: 50 - 6 * ("c" in "".join(order[2:])) - 4 * ("a&b" in order)
    )
    late = late_effects(method).set_index("class")
    assert late.effect.idxmin() == "c"
    assert late.low["c"] < -6 < late.high["c"] < 0
    together = together_effects(method).set_index(["first", "second"])
    assert together.effect.idxmin() == ("a", "b")
    assert together.effect["a", "b"] == pytest.approx(-4, abs=0.1)
    assert together.high["a", "b"] < 0


@pytest.mark.parametrize("score", ["final", "forgetting", "average_incremental"])
def test_the_search_deals_uneven_groups_by_its_models_true_slopes(score):
    allowed = AllowedOrders(list("abcdefg"), sizes=[3, 2, 2])
    search = ThompsonSampling(allowed, score, 0)
    weights = np.random.default_rng(0).normal(size=search._model._shape)
    weights[:, 1:, 1:] = 0  # With no effect of one class on another, one deal is the best.
    orders = list(allowed.all())
    best = search._score_of(search._model.predict(orders, weights)).max()
    dealt = search._regrouped(orders[0], weights)
    assert search._score_of(search._model.predict([dealt], weights)) == pytest.approx(best)
