import math
from itertools import permutations

import numpy as np
import pytest
from scipy import stats

from orchestrator.statistics import compare
from orchestrator.statistics.comparisons import reversal_chance
from tests.scores import flat, methods_of

BASE = {"a>b": [10, 40, 70], "b>a": [20, 50, 80]}
AHEAD = {"a>b": [12, 43, 73], "b>a": [22, 53, 82]}


def test_pairing_finds_a_lead_that_the_seeds_would_drown():
    table = compare(methods_of(flat(BASE, "base"), flat(AHEAD, "ahead")))
    assert list(table.better) == ["ahead", "ahead"]  # A higher final score, and less forgetting.
    row, test = table.iloc[0], stats.ttest_rel([17, 48, 77.5], [15, 45, 75])
    assert row.p == pytest.approx(test.pvalue)
    assert (row.low, row.high) == pytest.approx(tuple(test.confidence_interval()))
    assert list(table.primary) == [True, False]
    assert row.told_apart


def test_more_methods_mean_a_stronger_correction():
    others = [flat({"a>b": [n, 0, 1], "b>a": [0, 1, 0]}, f"other{n}") for n in range(12)]
    table = compare(methods_of(flat(BASE, "base"), flat(AHEAD, "ahead"), *others))
    assert set(table.corrected_for) == {math.comb(14, 2)}
    assert set(table.better) == {"ahead"}
    assert not table.iloc[0].told_apart


def three_methods(noises):
    """By method and seed: a shift that all methods share, and noise of their own."""
    return np.array([10, 40, 70, 20, 50]) + np.array([[9], [5], [0]]) + noises


def compared(values, **options):
    tables = [flat({"a": list(row)}, f"m{number}") for number, row in enumerate(values)]
    return compare(methods_of(*tables), ["final"], **options).set_index(["better", "worse"])


@pytest.mark.parametrize(("control", "tests"), [(None, 3), ("m1", 2)])
def test_each_pair_has_a_paired_t_test_with_bonferronis_correction(control, tests):
    values = three_methods(np.array([[1, -1, 0, 0, 0], [1, 0, -1, 0, 0], [-1, 0, 0, 1, 0]]))
    rows, test = compared(values, compare_with=control), stats.ttest_rel(*values[:2])
    row = rows.loc["m0", "m1"]
    assert (len(rows), row.p) == (tests, pytest.approx(tests * test.pvalue))
    assert (row.low, row.high) == pytest.approx(tuple(test.confidence_interval(1 - 0.05 / tests)))


@pytest.mark.parametrize(("seeds", "p"), [(2, 0.5), (7, 1 / 64)])
def test_differences_that_tie_get_the_sign_test(seeds, p):
    row = compared([range(73, 73 + seeds), range(70, 70 + seeds)]).iloc[0]
    assert (row.difference, row.p, row.told_apart) == (3, p, p < 0.05)
    assert math.isnan(row.low) == (p > 0.05)


def test_a_noisy_method_cannot_borrow_the_quiet_ones_error():
    quiet = np.random.default_rng(0).normal(50, 0.1, (9, 3))
    row = compared([[52, 60, 56], *quiet]).iloc[0]
    assert row.name[0] == "m0"
    assert not row.told_apart


def test_a_quiet_pair_is_not_drowned_by_a_noisy_method():
    assert compared([[60, 61, 62], [50.1, 51, 52], [0, 60, 20]]).told_apart["m0", "m1"]


def test_a_larger_lead_that_moves_with_the_seed_is_judged_by_its_own_error():
    random = np.random.default_rng(0)
    orders = [">".join(order) for order in random.permutation([*permutations("abcde")])[:20]]
    shared, noise = random.normal(50, 5, (20, 3)), random.normal(0, 0.3, (10, 20, 3))
    noise[2] = -random.uniform(0, 4, (20, 1)) - [0, 1, 2]
    behind = np.array([0, 5.2, 9.5, *range(14, 21)])[:, None, None]
    tables = [
        flat(dict(zip(orders, finals, strict=True)), f"m{number}", "sample")
        for number, finals in enumerate(shared + noise - behind)
    ]
    rows = compare(methods_of(*tables), ["final"])
    # Three seeds that differ by a point each are too few for one of 45 comparisons.
    assert list(rows.query("better == 'm0' and not told_apart").worse) == ["m2"]
    assert (rows.told_apart == (rows.p < 0.05)).all()


def test_only_shared_runs_are_compared():
    # Its mean is the higher, because it lacks the worst seed.
    partial = flat({"a>b": [None, 39, 69], "b>a": [None, 49, 79]}, "partial")
    row = compare(methods_of(flat(BASE, "base"), partial)).iloc[0]
    assert (row.better, row.difference, row.seeds) == ("base", 1, 2)


def test_methods_with_no_seed_in_common_are_not_compared():
    apart = flat(AHEAD, "ahead").eval("seed = seed + 10")
    row = compare(methods_of(flat(BASE, "base"), apart)).iloc[0]
    assert math.isnan(row.difference)
    assert not row.told_apart


def test_equal_methods_are_not_told_apart():
    row = compare(methods_of(flat(BASE, "one"), flat(BASE, "two"))).iloc[0]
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
