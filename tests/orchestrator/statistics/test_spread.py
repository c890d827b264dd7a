import numpy as np
import pytest

from benchmarks.synthetic import Tree
from orchestrator.statistics import summarise
from orchestrator.statistics.summary import (
    lowest_held_out,
    noise_ranges,
    order_range,
    variance_components,
)
from tests.scores import flat, methods_of


def noise(seeds, sweeps=1000):
    drawn = Tree(5).noise(np.random.default_rng(0), seeds * sweeps, (16, 8, 4, 2, 1))
    return np.split(drawn, sweeps, axis=1)


def test_the_summary_worked_by_hand():
    finals = {"a>b>c": [10, 30], "b>a>c": [20, 16], "c>a>b": [50, 60]}
    summary = summarise(methods_of(flat(finals, source="list"))).set_index("score")
    final = summary.loc["final"]
    assert (final["mean"], final["range"], final.sd) == pytest.approx((31, 37, 433**0.5))
    assert (final.worst_order, final.worst, final.worst_tenth) == ("b>a>c", 18, 18)
    assert (final.best_order, final.best, final.best_held_out) == ("c>a>b", 55, 55)
    # Seed 0 picks a>b>c, which scores 30 on seed 1. Seed 1 picks b>a>c, which scores 20 on seed 0.
    assert final.worst_held_out == 25
    # The differences between the seeds run from -4 to 20, and a residual is half of one.
    assert final.noise_floor == pytest.approx(12)
    assert final.order_share + final.seed_share + final.rest_share == pytest.approx(1)
    forgetting = summary.loc["forgetting"]
    assert (forgetting.worst_order, forgetting.worst, forgetting.worst_held_out) == (
        "b>a>c",
        82,
        75,
    )


def test_the_worst_tenth_rounds_up():
    orders = [">".join("abcd"[task] for task in order) for order in Tree(4).orders]
    table = flat({order: [score] for score, order in enumerate(orders)})
    final = summarise(methods_of(table)).iloc[0]
    assert final.worst_tenth == (0 + 1 + 2) / 3
    assert final[["low", "noise_floor", "worst_held_out", "order_share"]].isna().all()


@pytest.mark.parametrize("seeds", [2, 3, 5])
def test_without_an_order_effect_the_floor_is_the_range(seeds):
    sweeps = noise(seeds)
    floor = np.mean([noise_ranges(each).mean() for each in sweeps])
    assert floor == pytest.approx(np.mean([order_range(each) for each in sweeps]), rel=0.03)


def test_held_out_seeds_undo_the_luck_of_the_pick():
    sweeps = noise(3)
    assert np.mean([each.mean(1).min() for each in sweeps]) < -1
    assert np.mean([lowest_held_out(each, 1) for each in sweeps]) == pytest.approx(0, abs=0.07)


def test_shared_noise_is_not_taken_for_an_effect_of_order():
    effects = Tree(5).order_effects(np.random.default_rng(1))[:, None]
    found = [variance_components(effects + each)["order"] for each in noise(3)]
    assert np.mean(found) == pytest.approx(1, rel=0.05)
