from itertools import permutations

import pandas as pd
import pytest

from orchestrator.statistics import compare, order_table, summarise, task_scores
from orchestrator.statistics.scores import SCORES, run_scores
from tests.scores import flat, methods_of, noisy

SAMPLE = {"a>b>c": [10, 12], "b>a>c": [20, 26], "c>a>b": [30, 31]}


def final(*tables, **options):
    return summarise(methods_of(*tables, **options)).query("score == 'final'")


def test_the_runs_scores_are_those_of_runs_csv_whatever_the_order_of_rows():
    table = noisy().sample(frac=0.98, random_state=0)
    found = pd.concat(method.runs for method in methods_of(table))
    both = (
        run_scores(table, "dice")
        .astype({"seed": object})
        .merge(found, on=["method", "seed", "order"])
    )
    assert len(both) == 36
    for score in SCORES:
        assert both[f"{score}_x"].equals(both[f"{score}_y"])


@pytest.mark.parametrize("source", ["search", "paper"])
def test_searched_and_named_orders_change_no_statistic_of_a_sample(source):
    drawn = [flat(SAMPLE, method, "sample") for method in "mn"]
    picked = flat({"c>b>a": [99, 0, 5]}, "m", source)
    alone, beside = methods_of(*drawn), methods_of(picked, *drawn)
    pd.testing.assert_frame_equal(summarise(alone), summarise(beside))
    pd.testing.assert_frame_equal(compare(alone), compare(beside))
    pd.testing.assert_frame_equal(task_scores(alone[0]), task_scores(beside[0]))
    listed = order_table(beside[0]).set_index("order").loc["c>b>a"]
    assert (listed.in_statistics, listed.seeds, listed.final) == (False, 3, pytest.approx(104 / 3))


def test_a_search_alone_gives_no_mean_even_if_it_met_every_order():
    row = final(flat({"a>b": [1, 2], "b>a": [3, 4]}, source="search")).iloc[0]
    assert row.orders == 0
    assert row[["mean", "low", "high"]].isna().all()


def test_only_a_random_sample_speaks_for_all_orders():
    rows = {s: final(flat(SAMPLE, source=s)).iloc[0] for s in ("sample", "", "williams", "all")}
    assert [row.design for row in rows.values()] == ["sample", "unstated", "fixed", "all"]
    assert rows["sample"].high == rows[""].high > rows["williams"].high
    assert [row.complete for row in rows.values()] == [True, True, True, False]


def test_a_lost_run_costs_its_order_and_is_never_zero():
    row = final(flat(SAMPLE | {"c>a>b": [30, None]}, source="sample")).iloc[0]
    assert (row["mean"], row.orders, row.seeds, row.complete) == (17, 2, 2, False)


def test_a_seed_that_has_just_begun_is_left_out():
    row = final(flat(SAMPLE | {"a>b>c": [10, 12, 90]}, source="sample")).iloc[0]
    assert (row["mean"], row.orders, row.seeds, row.complete) == (21.5, 3, 2, False)


def test_a_planned_run_with_no_score_is_missing():
    planned = pd.DataFrame({"method": ["m", "n"], "seed": 0, "order": "a", "order_source": "all"})
    rows = final(flat({"a": [5]}), planned=planned)
    assert rows[["method", "orders", "complete"]].to_numpy().tolist() == [
        ["m", 1, True],
        ["n", 0, False],
    ]


def test_orders_with_seeds_of_their_own_all_count():
    table = flat(SAMPLE, source="sample")
    table["seed"] += 10 * pd.factorize(table.order)[0]
    row = final(table, flat(SAMPLE, "with shared seeds", "sample")).iloc[0]
    assert (row["mean"], row.orders, row.seeds, row.complete) == (21.5, 3, 6, True)


def test_each_setting_is_an_arm_and_none_is_pooled():
    tables = [flat({"a": [w]}).assign(w=w) for w in (1, 10)] + [flat({"a": [7]}, "plain")]
    rows = final(*tables, settings=["w"])
    assert dict(zip(rows.arm, rows["mean"], strict=True)) == {
        "m (w=1.0)": 1,
        "m (w=10.0)": 10,
        "plain": 7,
    }
    with pytest.raises(ValueError, match="twice"):
        final(*tables)


def test_whole_seeds_are_preferred_to_more_runs():
    finals = {f"{a}>{b}>{c}": [1, 1, 1] for a, b, c in permutations("abc")}
    row = final(flat(finals | {"a>b>c": [7, 7, None]})).iloc[0]
    assert (row["mean"], row.orders, row.seeds, row.complete) == (2, 6, 2, False)


@pytest.mark.parametrize("order", ["0>1>2", "007>8>1.10", "3"])
def test_tasks_that_pandas_reads_as_numbers_keep_their_scores(tmp_path, order):
    flat({order: [40, 60]}).to_csv(tmp_path / "scores.csv", index=False)
    (method,) = methods_of(pd.read_csv(tmp_path / "scores.csv"))
    assert method.runs.final.tolist() == [40, 60]
