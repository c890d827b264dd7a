from itertools import permutations

import pytest
from scipy import stats

from orchestrator.statistics import pair_effects, position_effects
from tests.scores import flat, methods_of

ORDERS = [">".join(order) for order in permutations("abc")]


def test_a_planted_position_effect_is_found():
    finals = {o: [50 + bonus * o.endswith("a") for bonus in (6, 9, 12)] for o in ORDERS}
    effects = position_effects(*methods_of(flat(finals))).set_index(["task", "position"])
    assert list(effects.effect["a"]) == pytest.approx([-3, -3, 6])
    assert list(effects.effect["b"]) == pytest.approx([1.5, 1.5, -3])
    last = effects.loc["a", 3]
    interval = stats.ttest_1samp([4, 6, 8], 0).confidence_interval()
    assert (last.low, last.high) == pytest.approx(tuple(interval))


def test_a_planted_pair_effect_is_found():
    finals = {order: [50 + 6 * (order.index("c") < order.index("a"))] for order in ORDERS}
    effects = pair_effects(*methods_of(flat(finals))).set_index(["earlier", "later"]).effect
    assert (effects["c", "a"], effects["a", "c"]) == pytest.approx((6, -6))


def test_a_cell_that_no_order_has_is_missing():
    (method,) = methods_of(flat({"a>b>c": [1, 2], "a>c>b": [3, 5]}, source="sample"))
    assert position_effects(method).query("task == 'a'").effect.isna().all()
    pairs = pair_effects(method).set_index(["earlier", "later"])
    assert pairs.effect.dropna().to_dict() == {("b", "c"): -2.5, ("c", "b"): 2.5}
    assert pairs.low.isna().all()
