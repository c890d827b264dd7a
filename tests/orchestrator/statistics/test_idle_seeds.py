"""Seeds that change next to nothing are one sample, however many there are."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest

from orchestrator.statistics import compare, position_effects, summarise, task_scores
from orchestrator.study.allowed import AllowedOrders
from orchestrator.study.designs import BalancedDesign
from tests.scores import methods_of

EVERY = [*permutations("abcd")]
DESIGNS = {
    "all": [(order, seed, None) for order in EVERY for seed in range(3)],
    "sample": [(order, seed, None) for order in EVERY[::5] for seed in range(2)],
    "list": [(EVERY[0], seed, None) for seed in range(5)],
    "balanced": [
        (row.order, row.seed, row.block) for row in BalancedDesign(AllowedOrders("abcd")).first(12)
    ],
    "": [(order, seed, None) for seed, order in enumerate(EVERY[::3])],
}


def table(method, design, noise, level=70, luck=2, scale=1):
    """`luck` is that of one training whatever the seed, and `noise` what the seed adds to it."""
    rows = []
    for order, seed, block in DESIGNS[design]:
        for step in range(1, 5):
            path = [ord(method), *map(ord, order[:step])]
            scores = level + np.random.default_rng(path).normal(0, luck, step)
            scores += np.random.default_rng([seed + 1, *path]).normal(0, noise, step)
            run = method, seed, ">".join(order), block, step
            rows += [(*run, *cell) for cell in zip(order, scale * scores, strict=False)]
    columns = ["method", "seed", "order", "order_block", "step", "task", "value"]
    return pd.DataFrame(rows, columns=columns).assign(
        split="test", metric="dice", order_source=design
    )


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize(("jitter", "scale"), [(0, 1), (0.01, 1), (0.01, 0.01), (0.01, 1000)])
def test_jitter_gives_no_interval_and_no_test(design, jitter, scale):
    methods = methods_of(*(table(name, design, jitter, scale=scale) for name in "AB"))
    of_noise = ["low", "order_p", "noise_floor", "worst_held_out", "order_share", "order_sd"]
    assert summarise(methods)[of_noise].isna().all(axis=None)
    assert summarise(methods)["mean"][0] == pytest.approx(methods[0].runs.final.mean())
    assert not compare(methods).told_apart.any()
    assert position_effects(methods[0]).low.isna().all()
    assert task_scores(methods[0]).noise_floor.isna().all()


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize(
    ("level", "noise", "scale"), [(70, 0.1, 1), (70, 0.1, 0.01), (99.5, 0.02, 1), (0.3, 0.002, 1)]
)
def test_honest_low_noise_keeps_its_interval(design, level, noise, scale):
    methods = methods_of(table("A", design, noise, level, luck=0.03, scale=scale))
    assert summarise(methods).low.notna()[0]


def test_a_steady_final_score_of_a_training_that_varies_keeps_its_interval():
    steady, varied = table("A", "all", 0.001), table("A", "all", 1)
    assert summarise(methods_of(steady[steady.step == 4], varied[varied.step < 4])).low.notna()[0]


def test_one_idle_method_leaves_the_others_their_test():
    tables = table("A", "all", 0.01, 90), table("B", "all", 1, 80), table("C", "all", 1, 70)
    pairs = compare(methods_of(*tables), ["final"]).set_index(["better", "worse"]).told_apart
    assert pairs.to_dict() == {("A", "B"): False, ("A", "C"): False, ("B", "C"): True}
    assert compare(methods_of(*tables, trust_seeds=["A"]), ["final"]).told_apart.all()
