"""Runs with a seed each: balanced designs, and the tables of other tools."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from orchestrator.statistics import compare, summarise
from orchestrator.study.allowed import AllowedOrders
from orchestrator.study.designs import BalancedDesign
from tests.scores import flat, methods_of

ALLOWED = AllowedOrders("abcd")
DESIGN = BalancedDesign(ALLOWED).first(34)
NOISE = np.random.default_rng(0).normal(0, 1, 34)
FINALS = 50 + 12 * np.array([row.order[-1] == "a" for row in DESIGN]) + NOISE


def squares(finals):
    tables = (
        flat({">".join(order): [final]}, source="balanced").assign(seed=seed, order_block=block)
        for (seed, order, _, block), final in zip(DESIGN, finals, strict=False)
    )
    return pd.concat(tables)


def loop(finals, method="m", order_seed=0):
    orders = ALLOWED.sample(len(finals), order_seed)
    tables = (
        flat({">".join(order): [final]}, method, "").assign(seed=seed)
        for seed, (order, final) in enumerate(zip(orders, finals, strict=True))
    )
    return pd.concat(tables)


def final(table):
    return summarise(methods_of(table)).iloc[0]


def t_interval(values):
    return pytest.approx(tuple(stats.ttest_1samp(values, 0).confidence_interval()))


def test_many_squares_have_the_t_interval_of_their_means_and_show_the_effect_of_order():
    row = final(squares(FINALS[:32]))
    assert (row.low, row.high) == t_interval(FINALS[:32].reshape(8, 4).mean(1))
    assert (row.order_p < 1e-6, row.order_position) == (True, 4)
    assert row.order_effect == pytest.approx(12, abs=1)
    assert final(squares(50 + NOISE[:32])).order_p > 0.05


def test_a_few_squares_leave_the_last_tasks_effect_out_of_their_error():
    row = final(squares(FINALS[:12]))
    assert row.high - row["mean"] < 1 < 2 * stats.sem(FINALS[:12])


def test_only_whole_squares_count():
    cut = final(squares(FINALS[:10]))
    assert (cut["mean"], cut.orders, cut.complete) == (pytest.approx(FINALS[:8].mean()), 8, True)
    table = squares(FINALS[:12])
    for lost in (table.seed == 0, (table.seed == 0) & (table.step == 4)):
        row = final(table[~lost])
        assert (row["mean"], row.complete) == (pytest.approx(FINALS[4:12].mean()), False)


def test_another_tools_loop_has_the_t_interval_over_its_runs():
    row = final(loop(FINALS[:8]))
    assert (row.own_seeds, row.orders, row.complete) == (True, 8, True)
    assert (row.low, row.high) == t_interval(FINALS[:8])


def test_such_loops_are_paired_only_if_they_ran_the_same_orders():
    ahead = loop(FINALS[:8] + 20 + NOISE[8:16], "ahead")
    paired = compare(methods_of(ahead, loop(FINALS[:8]))).iloc[0]
    assert (paired.low, paired.high) == t_interval(20 + NOISE[8:16])
    apart = compare(methods_of(ahead, loop(FINALS[:8], order_seed=1))).iloc[0]
    assert (paired.paired, apart.paired, apart.told_apart) == (True, False, True)
    assert apart.high - apart.low > 3 * (paired.high - paired.low)
