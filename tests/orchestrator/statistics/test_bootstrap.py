import numpy as np
import pandas as pd
import pytest
from scipy import stats

from orchestrator.statistics import bootstrap_items
from tests.scores import flat, methods_of

RANDOM = np.random.default_rng(0)
EASE = RANDOM.normal(60, 20, 12)


def items(values, method="m", task="a", seed=0, group=None):
    run = {"method": method, "seed": seed, "order": "a", "task": task, "split": "test"}
    names = [f"{task}{number}" for number in range(len(values))]
    return pd.DataFrame({**run, "item": names, "group": group, "value": values})


def t_margin(values):
    return stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)


def test_means_and_paired_differences_have_the_t_interval_of_independent_items():
    gain = RANDOM.normal(2, 1, 12)
    rows = bootstrap_items(pd.concat([items(EASE + gain, "new"), items(EASE, "old")]))
    assert rows[["method", "against"]].to_numpy().tolist() == [
        ["new", ""],
        ["old", ""],
        ["new", "old"],
    ]
    assert list(rows["mean"][1:]) == pytest.approx([EASE.mean(), gain.mean()])
    assert list(rows.margin[1:]) == pytest.approx([t_margin(EASE), t_margin(gain)], rel=0.05)


def test_slices_of_one_patient_count_once():
    slices = items(np.repeat(EASE, 10), group=np.repeat(range(12), 10))
    row = bootstrap_items(slices).iloc[0]
    assert (row["items"], row.groups) == (120, 12)
    assert row.margin == pytest.approx(t_margin(EASE), rel=0.05)
    assert np.isnan(bootstrap_items(items(EASE, group="one patient")).margin[0])


def test_tasks_weigh_alike_and_a_patient_in_two_tasks_is_drawn_for_both():
    patients = np.repeat(range(12), 3)
    both = [items(EASE, group=range(12)), items(EASE[patients] + 10, task="b", group=patients)]
    row = bootstrap_items(pd.concat(both)).iloc[0]
    assert row["mean"] == pytest.approx(EASE.mean() + 5)
    assert row.margin == pytest.approx(t_margin(EASE), rel=0.1)


def test_only_the_final_models_of_the_means_runs_count():
    final = pd.concat([items(EASE), items(EASE - 50, seed=1)]).assign(step=1)
    table = pd.concat([final, items(EASE - 9).assign(step=0)])
    assert bootstrap_items(table, methods_of(flat({"a": [0]})))["mean"][0] == pytest.approx(
        EASE.mean()
    )
    assert bootstrap_items(table, split="val").empty
