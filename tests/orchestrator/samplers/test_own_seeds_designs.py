"""`repeats=` and `orders=by_seed`."""

import numpy as np
import pandas as pd
import pytest

from orchestrator.study import load_study
from tests.orchestrator.samplers.driving import runs_of, summary_of
from tests.sweeps import TOY, graph_of
from trainables import InputError

FOUR = [TOY, "count=4", "methods=plain"]


def names(*arguments):
    return [run.name[1:] for run in graph_of(*FOUR, *arguments).runs]


def test_repeats_keep_the_runs_of_fewer_repeats_and_of_fewer_orders():
    twice = names("orders=balanced:8", "repeats=2")
    assert twice[::2] == names("orders=balanced:8")
    assert twice == names("orders=balanced:12", "repeats=2")[:16]
    assert len({seed for seed, _ in twice}) == 16


@pytest.mark.parametrize(
    ("arguments", "orders"),
    [
        ("orders=balanced:8", 8),
        ("orders=sample:6", 6),
        ("orders=all", 24),
        ("orders=balanced budget=85", 8),
    ],
)
def test_each_drawn_order_gets_seeds_of_its_own_and_so_an_order_sd(bench, arguments, orders):
    sampler = bench.drive(*FOUR, *arguments.split(), "repeats=2")
    row = summary_of(sampler).iloc[0]
    assert runs_of(sampler).seed.is_unique
    assert (row.orders, row.seeds_per_order, row.own_seeds, row.complete) == (orders, 2, True, True)
    assert row.low < row.high
    assert row.order_sd_low <= row.order_sd <= row.order_sd_high


def test_by_seed_gives_numpys_permutation_or_its_inverse():
    def of_seed(seed, turn):
        return seed, tuple("abcd"[at] for at in turn(np.random.RandomState(seed).permutation(4)))

    for word, turn in (("by_seed", list), ("by_seed:inverse", np.argsort)):
        assert names(f"orders={word}", "seeds=1993,5") == [of_seed(1993, turn), of_seed(5, turn)]
    assert [seed for seed, _ in names("orders=by_seed:3", "seeds=1993")] == [1993, 1994, 1995]


def test_by_seed_grows_with_a_budget_or_a_stopping_rule(bench):
    assert list(runs_of(bench.drive(*FOUR, "orders=by_seed", "budget=13")).seed) == [43, 44, 45]
    row = summary_of(bench.drive(*FOUR, "orders=by_seed", "until.width=0.6")).iloc[0]
    assert (row.own_seeds, row.high - row.low <= 0.6) == (True, True)


def test_a_dry_run_lists_the_planned_runs(sweep):
    swept = sweep(*FOUR, "orders=balanced:4", "repeats=2", "dry_run=true")
    planned = pd.read_csv(swept.out / "planned_runs.csv")
    assert "4 balanced orders with 2 seeds each" in swept.said
    expected = [(seed, ">".join(order)) for seed, order in names("orders=balanced:4", "repeats=2")]
    assert [*zip(planned.seed, planned.order, strict=True)] == expected


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("orders=a>b>c>d repeats=2", "pass repeats=1"),
        ("orders=by_seed repeats=2", "the seeds alone decide"),
        ("orders=by_seed restrict.first=a", "the seeds alone decide"),
        ("orders=all+by_seed", "cannot be joined"),
        ("repeats=0", "repeats"),
    ],
)
def test_bad_input_is_refused(arguments, words):
    with pytest.raises(InputError, match=words):
        load_study([*FOUR, *arguments.split()]).design.first(1)
