import math

import numpy as np
import pytest
from scipy import stats

from orchestrator.statistics import compare
from orchestrator.statistics.comparisons import reversal_chance
from tests.scores import arms_of, flat

BASE = {"a>b": [10, 40, 70], "b>a": [20, 50, 80]}
AHEAD = {"a>b": [12, 43, 73], "b>a": [22, 53, 82]}


def test_pairing_finds_a_lead_that_the_seeds_would_drown():
    table = compare(arms_of(flat(BASE, "base"), flat(AHEAD, "ahead")))
    assert list(table.better) == ["ahead", "ahead"]  # A higher final score, and less forgetting.
    row, test = table.iloc[0], stats.ttest_rel([17, 48, 77.5], [15, 45, 75])
    assert row.p == pytest.approx(2 * test.pvalue)
    assert (row.low, row.high) == pytest.approx(tuple(test.confidence_interval(0.975)))
    assert row.told_apart


def test_more_methods_mean_a_stronger_correction():
    others = [flat({"a>b": [n, 0, 1], "b>a": [0, 1, 0]}, f"other{n}") for n in range(12)]
    table = compare(arms_of(flat(BASE, "base"), flat(AHEAD, "ahead"), *others))
    assert set(table.corrected_for) == {2 * math.comb(14, 2)}
    assert set(table.better) == {"ahead"}
    assert not table.iloc[0].told_apart


def test_only_shared_runs_are_compared():
    # Its mean is the higher, because it lacks the worst seed.
    partial = flat({"a>b": [None, 39, 69], "b>a": [None, 49, 79]}, "partial")
    row = compare(arms_of(flat(BASE, "base"), partial)).iloc[0]
    assert (row.better, row.difference, row.seeds) == ("base", 1, 2)


def test_methods_with_no_seed_in_common_are_not_compared():
    apart = flat(AHEAD, "ahead").eval("seed = seed + 10")
    row = compare(arms_of(flat(BASE, "base"), apart)).iloc[0]
    assert math.isnan(row.difference)
    assert not row.told_apart


def test_equal_methods_are_not_told_apart():
    row = compare(arms_of(flat(BASE, "one"), flat(BASE, "two"))).iloc[0]
    assert (row.difference, row.p, row.told_apart) == (0, 1, False)
    assert math.isnan(row.reversed_1)


def test_reversals_counted_by_hand():
    lead = np.array([[-5.0], [1], [1], [4], [4], [0]])
    assert reversal_chance(lead, 1, 6) == 1 / 6
    # -5 with 1 and 1, or with 0 and a 1 or a 4. A tie is no reversal.
    assert reversal_chance(lead, 3, 6) == 5 / 20
    assert math.isnan(reversal_chance(lead[:5], 5, 120))


@pytest.mark.parametrize("population", [60, 5040])
def test_drawn_reversals_match_the_exact_chance(population):
    lead = np.repeat([-1.0, 1.0], [24, 36])[:, None]
    losses = stats.hypergeom(60, 24, 5) if population == 60 else stats.binom(5, 0.4)
    assert reversal_chance(lead, 5, population) == pytest.approx(losses.sf(2), abs=0.007)
