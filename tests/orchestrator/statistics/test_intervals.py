import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.coverage import coverage, false_alarms
from benchmarks.sweeps import Table
from orchestrator.statistics import Grid, estimate_mean, summarise
from orchestrator.statistics.intervals import variance_components
from tests.scores import flat, methods_of

VALUES = np.array([[1.0, 3.0], [4.0, 8.0], [10.0, 10.0]])


def test_with_all_orders_it_is_the_t_test_of_the_seeds_means():
    values = np.random.default_rng(0).normal([0, 1, 2], 1, (24, 3))
    expected, found = stats.ttest_1samp(values.mean(0), 0), estimate_mean(values, 24)
    assert found.interval() == pytest.approx(tuple(expected.confidence_interval()))
    assert found.p_value() == pytest.approx(expected.pvalue)


def test_seeds_that_agree_by_luck_leave_the_noise_of_the_runs():
    values = np.array([[1.0, 3.0, 2.0], [6.0, 4.0, 5.0]])  # Every seed's mean is 3.5.
    margin = 4.30265 * math.sqrt(4 / 2 / 6)  # Residuals 1, 1, 0, twice; 2 degrees of freedom
    assert estimate_mean(values, 2).interval() == pytest.approx((3.5 - margin, 3.5 + margin), 1e-4)


@pytest.mark.parametrize("start", ["", "first>"])
def test_orders_that_repeat_their_branchs_noise_do_not_lower_that_floor(start):
    values = np.array([[1.0, 3.0, 2.0], [6.0, 4.0, 5.0]])
    orders = [start + each for each in ("a>b>c", "b>a>c", "a>c>b", "b>c>a")]
    twice = Grid(pd.DataFrame(np.tile(values, (2, 1)), orders), 4, True)
    assert twice.estimate().interval() == pytest.approx(estimate_mean(values, 2).interval())


def test_variance_components_worked_by_hand():
    # Order means 2, 6, 10; seed means 5, 7; residuals 0, 0, -1, 1, 1, -1.
    assert variance_components(VALUES) == pytest.approx(
        {"rest": 4 / 2, "order": 16 - 2 / 2, "seed": 2 - 2 / 3}
    )


def test_sampled_orders_add_the_luck_of_the_draw():
    seeds, orders = 12.7062**2 * 2 / 2, 4.30265**2 * (1 - 3 / 6) * 15 / 3
    margin = math.sqrt(seeds + orders)
    assert estimate_mean(VALUES, 6).interval() == pytest.approx((6 - margin, 6 + margin), 1e-4)


def test_the_p_value_is_where_the_interval_reaches_zero():
    estimate = estimate_mean(VALUES, 6)
    assert estimate.interval(estimate.p_value())[0] == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("values", [VALUES[:, :1], VALUES[:1]], ids=["one seed", "one drawn order"])
def test_no_interval_without_replicates(values):
    estimate = estimate_mean(values, 6)
    assert estimate.mean == values.mean()
    assert np.isnan([*estimate.interval(), estimate.p_value()]).all()


def test_rounding_error_is_no_difference():
    assert estimate_mean(np.full((2, 3), 0.1 + 0.2 - 0.3), 2).p_value() == 1


@pytest.mark.parametrize(
    "design", ["all orders, 3 seeds", "20 orders, 5 seeds", "balanced:10", "balanced:40"]
)
def test_intervals_cover_and_the_test_of_order_seldom_cries_wolf(design):
    table = Table.made_up(1, 0.25, "early")
    assert coverage(table, design, 200) >= 0.92
    assert false_alarms(table, design, 100) <= 0.1


@pytest.mark.parametrize(("scale", "top"), [(1, 100), (0.01, 1)])
def test_an_interval_stays_inside_the_scores_range(scale, top):
    table = flat({"a": [2, 99]})
    row = summarise(methods_of(table.assign(value=scale * table.value))).iloc[0]
    assert (row.low, row.high) == (0, top)
