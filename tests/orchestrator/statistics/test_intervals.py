import math
from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from scipy import stats

from benchmarks.coverage import coverage, false_alarms
from benchmarks.sweeps import Table
from orchestrator.statistics import summarise
from orchestrator.statistics.summary import variance_components
from tests.scores import flat, methods_of

VALUES = np.array([[41.0, 43.0], [44.0, 48.0], [50.0, 50.0]])


def estimate(values, tasks="abc", source="sample", **options):
    finals = dict(zip(map(">".join, permutations(tasks)), values, strict=False))
    [method] = methods_of(flat(finals, source=source), **options)
    return method.sample("final").estimate()


def test_with_all_orders_it_is_the_t_test_of_the_seeds_means():
    values = np.random.default_rng(0).normal([50, 51, 52], 1, (24, 3))
    expected, found = stats.ttest_1samp(values.mean(0), 0), estimate(values, "abcd", "all")
    assert found.interval() == pytest.approx(tuple(expected.confidence_interval()))
    assert found.p_value() == pytest.approx(expected.pvalue)


def test_seeds_that_agree_by_luck_give_no_interval():
    values = np.array([[1.0, 3.0, 2.0], [6.0, 4.0, 5.0]])  # Every seed's mean is 3.5.
    assert np.isnan(estimate(values, "ab", "all", trust_seeds=["m"]).interval()).all()


def test_a_method_that_is_known_to_be_deterministic_has_its_exact_mean():
    assert estimate([[1, 1], [4, 4]], "ab", "all", trust_seeds=["m"]).interval() == (2.5, 2.5)


def test_variance_components_worked_by_hand():
    # Order means 42, 46, 50; seed means 45, 47; residuals 0, 0, -1, 1, 1, -1.
    assert variance_components(VALUES) == pytest.approx(
        {"rest": 4 / 2, "order": 16 - 2 / 2, "seed": 2 - 2 / 3}
    )


def test_sampled_orders_add_the_luck_of_the_draw():
    margin = math.sqrt(12.7062**2 * 2 / 2 + 4.30265**2 * (1 - 3 / 6) * 16 / 3)
    assert estimate(VALUES).interval() == pytest.approx((46 - margin, 46 + margin), 1e-4)


def test_the_p_value_is_where_the_interval_reaches_zero():
    found = estimate(VALUES)
    assert replace(found, alpha=found.p_value()).margin() == pytest.approx(46)


@pytest.mark.parametrize("values", [VALUES[:, :1], VALUES[:1]], ids=["one seed", "one drawn order"])
def test_no_interval_without_replicates(values):
    found = estimate(values)
    assert found.mean == values.mean()
    assert np.isnan([*found.interval(), found.p_value()]).all()


def test_rounding_error_is_no_difference():
    assert estimate(np.full((2, 3), 0.1 + 0.2 - 0.3), "ab", trust_seeds=["m"]).p_value() == 1


@pytest.mark.parametrize(
    "design", ["all orders, 3 seeds", "20 orders, 3 seeds", "balanced:10 repeats=2", "balanced:40"]
)
def test_intervals_cover_and_the_test_of_order_seldom_cries_wolf(design):
    table = Table.made_up(1, 0.25, "early")
    assert coverage(table, design, 200).min() >= 0.92
    assert false_alarms(table, design, 100) <= 0.1


@pytest.mark.parametrize(("scale", "top"), [(1, 100), (0.01, 1)])
def test_an_interval_stays_inside_the_scores_range(scale, top):
    table = flat({"a": [2, 99]})
    row = summarise(methods_of(table.assign(value=scale * table.value))).iloc[0]
    assert (row.low, row.high) == (0, top)
