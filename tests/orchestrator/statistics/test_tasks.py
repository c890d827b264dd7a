import pytest

from orchestrator.statistics import disparity, forgetting_curves, task_scores
from tests.scores import methods_of, noisy

TABLE = noisy().query("method == 'weak'")
TABLE = TABLE.assign(
    position=[o.split(">").index(t) + 1 for o, t in TABLE[["order", "task"]].values]
)


def test_task_scores_and_disparity_match_a_plain_calculation():
    (method,) = methods_of(TABLE)
    found, end = task_scores(method), TABLE[TABLE.step == 3]
    moments = {"untrained": "step == 0", "just_learned": "step == position", "at_end": "step == 3"}
    for name, rows in moments.items():
        assert list(found[name]) == pytest.approx(
            list(TABLE.query(rows).groupby("task").value.mean())
        )
    by_order = end.pivot_table("value", "order", "task")
    ranges = by_order.max() - by_order.min()
    assert list(found["range"]) == pytest.approx(list(ranges))
    whole = disparity(method)
    assert (whole["mean_disparity"], whole["max_disparity"]) == pytest.approx(
        (ranges.mean(), ranges.max())
    )
    assert 0 < whole["mean_disparity_floor"] < whole["max_disparity_floor"] < ranges.min()


def test_curves_match_a_plain_calculation():
    expected = TABLE.groupby(["position", "step"]).value.mean()
    assert list(forgetting_curves(*methods_of(TABLE))["mean"]) == pytest.approx(list(expected))
