from dataclasses import replace

import numpy as np
import pytest

from benchmarks import designs, stopping
from benchmarks.sweeps import Table, balanced, shared_seeds
from orchestrator.statistics import Estimate, compare, precision_table
from orchestrator.statistics.comparisons import Comparison
from orchestrator.statistics.intervals import ALPHA_AFTER_STOPPING, VarianceComponent
from orchestrator.statistics.precision import (
    balanced_sizes,
    expected_stages,
    shared_seed_sizes,
    width_of,
)
from orchestrator.study.allowed import AllowedOrders
from tests.scores import methods_of, noisy


def test_a_stopping_rule_widens_intervals_and_p_values_alike():
    plain = Estimate(5, [VarianceComponent(1, 9)])
    stopped = replace(plain, alpha=ALPHA_AFTER_STOPPING)
    assert stopped.p_value() > plain.p_value()
    assert replace(stopped, mean=stopped.margin()).p_value() == pytest.approx(0.05)


@pytest.mark.parametrize("is_balanced", [True, False])
def test_the_stopping_rule_spends_little_more_than_it_needs(is_balanced):
    found = stopping.simulate(Table.made_up(1, 1, "even"), 0.75, is_balanced, 20)
    assert found["spent / needed"] < 1.5


def test_the_expected_stages_are_those_of_real_samples():
    samples = (AllowedOrders("abcdef").sample(40, seed) for seed in range(30))
    counts = [len({x[: n + 1] for x in sample for n in range(6)}) for sample in samples]
    assert expected_stages(np.array(40), 6, 720) == pytest.approx(np.mean(counts), rel=0.02)
    assert expected_stages(np.array(120), 5, 120) == 325


def test_a_sweep_of_the_size_that_a_pilot_names_has_about_that_width():
    table = Table.made_up(9, 0, "even")
    [[method]] = table.sweeps(shared_seeds(40, 8), 1)
    pilot = [method.sample("final")]
    size = shared_seed_sizes(pilot, 5, 120).cheapest(0.7)
    [margin] = designs.margins(table, shared_seeds(size.orders, size.seeds), 30)
    assert 2 * margin == pytest.approx(0.7, rel=0.25)
    size = balanced_sizes(pilot, 5, 5, 10, 1000).cheapest(0.7)
    [margin] = designs.margins(table, balanced(size.orders), 30)
    assert 2 * margin == pytest.approx(0.7, rel=0.25)


def test_the_forecast_for_the_present_size_is_the_reports_interval():
    table = noisy()
    third = table.query("method == 'weak'").assign(method="third", value=table.value * 0.9)
    methods = methods_of(table, third.dropna())
    comparison, row = Comparison(methods, "final"), compare(methods).iloc[0]
    lead = comparison.lead(*comparison.listed()[0]).sample
    assert width_of(lead) == pytest.approx(row.high - row.low)
    for question in (lead, methods[0].sample("final")):
        sizes, width = shared_seed_sizes([question], 3, 6), width_of(question)
        assert [sizes.cheapest(width * slack).seeds for slack in (1.001, 0.999)] == [3, 4]


def test_the_advice_names_a_balanced_design_where_that_is_cheapest():
    rows = precision_table(methods_of(noisy(tasks=4)), ["final"])
    assert {*zip(rows.arm, rows.against, strict=True)} == {("strong", ""), ("strong", "weak")}
    row = rows.iloc[-1]
    assert row.width < row.width_now
    assert (row.arguments, row.trainings) == (f"orders=balanced:{row.orders}", 4 * row.orders)
    assert precision_table(methods_of(noisy(seeds=1))).empty
