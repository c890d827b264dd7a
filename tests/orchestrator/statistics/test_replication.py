import numpy as np
import pandas as pd
import pytest

from orchestrator.statistics.replication import shifts


def table(runs, finals):
    """Each run scores its final value throughout."""
    rows = [
        ("m", seed, order, step, task, "test", "accuracy", value)
        for (seed, order), value in zip(runs, finals, strict=True)
        for step in (1, 2, 3)
        for task in "abc"
    ]
    columns = ["method", "seed", "order", "step", "task", "split", "metric", "value"]
    return pd.DataFrame(rows, columns=columns)


def is_noise(runs, before, again):
    found = shifts(table(runs, before), table(runs, again))
    return (found.moved <= found.limit).all()


ORDERS = ["a>b>c", "a>c>b", "b>a>c", "b>c>a", "c>a>b", "c>b>a"]
REPEATED = [(seed, ORDERS[seed % 6]) for seed in range(24)]
EFFECTS = 50 + 8.0 * (np.arange(24) % 6)


@pytest.mark.parametrize(("shift", "passes"), [(0, True), (2, False)])
def test_new_noise_passes_and_a_shared_shift_of_two_sds_does_not(shift, passes):
    for first, second in np.random.default_rng(0).normal(size=(5, 2, 24)):
        assert is_noise(REPEATED, EFFECTS + first, EFFECTS + second + shift) == passes


def test_the_effect_of_order_is_not_taken_for_noise():
    one_seed = [(1, order) for order in ORDERS]
    assert not is_noise(one_seed, EFFECTS[:6], EFFECTS[:6] + 0.1)
    assert is_noise(one_seed, EFFECTS[:6], EFFECTS[:6] + 1e-6)
    assert not is_noise(REPEATED[:6], EFFECTS[:6], EFFECTS[:6] + 12)
