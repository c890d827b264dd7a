"""What is said of few orders, of runs with a seed each, and of stopped or joined sweeps."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest

from orchestrator.report import Extras, find, make_report
from orchestrator.report.main_tables import main_table
from orchestrator.report.narrator import for_terminal, narrate
from orchestrator.report.verdict import verdict
from orchestrator.results.about import About
from orchestrator.statistics import Design, order_table
from orchestrator.study.allowed import AllowedOrders
from orchestrator.study.designs import BalancedDesign
from tests.scores import flat

EVERY = [">".join(order) for order in permutations("abcd")]


def score(method, order, seed):
    """Beginning with a costs 20."""
    noise = np.random.default_rng([ord(method), EVERY.index(order), seed]).normal()
    return {"A": 60, "B": 50}[method] - 20 * order.startswith("a") + noise


def shared(method="A", orders=EVERY, seeds=3, source="all"):
    finals = {order: [score(method, order, seed) for seed in range(seeds)] for order in orders}
    return flat(finals, method, source)


def run(method, order, seed, source=""):
    return flat({order: [score(method, order, seed)]}, method, source).assign(seed=seed)


def balanced(size, method="A", first_seed=100):
    design = BalancedDesign(AllowedOrders("abcd"), first_seed, [first_seed]).first(size)
    return pd.concat(
        run(method, ">".join(order), seed, "balanced").assign(order_block=block)
        for seed, order, _, block in design
    )


def begun(table):
    return table[table.step < 2]


def found(*tables):
    return find(pd.concat(tables, ignore_index=True), About(title="t", metric="dice"))


def test_a_position_is_named_only_with_enough_orders():
    few = found(shared(orders=["a>b>c>d", "b>c>d>a", "c>d>a>b", "d>a>b>c"], source="list"))
    assert verdict(few)[2].endswith("from training noise.")
    assert few.ranked.order_position.isna().all()
    assert "the choice of the first task" in verdict(found(shared()))[2]


def test_a_map_without_its_balanced_runs_is_incomplete_and_no_search():
    findings = found(shared(seeds=1), begun(balanced(4)))
    assert narrate(findings).warnings[0].startswith("Incomplete")
    assert for_terminal(findings).endswith(verdict(findings)[0])
    assert "none of those that the means rest on" in verdict(findings)[0]


def test_a_missing_range_is_not_taken_for_no_difference():
    for beside in (begun(shared(seeds=1)), shared(orders=EVERY[:1], seeds=1, source="sample")):
        findings = found(beside, balanced(4, first_seed=200))
        assert verdict(findings)[2].startswith("These runs cannot tell")
        assert "n/a" not in " ".join(verdict(findings))


def test_two_failed_runs_leave_the_comparison():
    table = pd.concat([shared("A"), shared("B")])
    failed = (table.order == EVERY[0]) & (table.seed == (table.method == "B"))
    lead = found(table[~failed]).leads.iloc[0]
    assert (lead.orders, lead.seeds, lead.is_beaten, lead.complete) == (23, 3, True, False)
    assert lead.difference == pytest.approx(10, abs=0.5)


def test_every_run_of_a_balanced_design_is_used_and_gives_the_extremes():
    findings = found(balanced(40))
    assert findings.methods[0].sample("final").values.size == 40
    assert findings.ranked[["orders", "seeds", "seeds_per_order"]].values.tolist() == [[40, 40, 1]]
    row, means = findings.ranked.iloc[0], order_table(findings.methods[0]).set_index("order").final
    assert (row.worst_order, row.best_order) == (means.idxmin(), means.idxmax())
    assert [row.worst, row.best, row["range"], row.sd] == pytest.approx(
        [means.min(), means.max(), np.ptp(means), means.std()]
    )


def test_runs_with_a_seed_each_are_described_as_such():
    findings = found(
        *(run("A", order, seed) for seed, order in enumerate(EVERY[::4])),
        *(run("B", order, seed) for seed, order in enumerate(EVERY[1::4])),
    )
    assert "of 4 tasks with a seed each" in main_table(findings).caption
    assert (findings.leads.paired.item(), findings.ranked.arm.iloc[0]) == (False, "A")
    assert "not comparable" not in for_terminal(findings)


def test_a_balanced_design_beside_a_map_is_compared_with_a_map_alone():
    findings = found(shared("A"), balanced(8), shared("B"))
    lead = findings.comparisons.iloc[0]
    assert (lead.better, lead.orders, lead.seeds, lead.told_apart) == ("A", 24, 3, True)
    assert findings.ranked.noise_floor.count() == 2
    assert "With one seed" not in " ".join(narrate(findings).limits)


def test_joined_squares_count_once_each_and_stay_paired():
    first, second = balanced(8), balanced(12, first_seed=200)
    findings = found(first, second, balanced(12, "B", 200))
    assert (findings.methods[0].sample("final").layout.squares, findings.complete) == (5, True)
    assert (findings.leads.paired.item(), findings.leads.orders.item()) == (True, 12)
    assert found(first[first.seed != 101], second).methods[0].sample("final").layout.squares == 4


def test_a_square_in_two_files_counts_once(report, without_figures):
    balanced(4).to_csv("a.csv", index=False)
    balanced(8).to_csv("b.csv", index=False)
    balanced(4, first_seed=200).to_csv("c.csv", index=False)
    assert report("scores=a.csv,b.csv,c.csv").table("summary").orders[0] == 12


@pytest.mark.parametrize("first", ["shared", "balanced"])
def test_a_running_sweep_is_read_by_its_stored_design(first):
    runs = {"shared": shared(seeds=2), "balanced": balanced(8)}
    design = Design.of(pd.concat(runs.values()).drop_duplicates(["seed", "order"]))
    about = About(title="t", metric="dice", design=design, unfinished=True)
    findings = find(runs[first], about)
    assert {*findings.summary.design} == {"balanced"}
    assert len(findings.ranked) == (first == "balanced")
    assert "Incomplete" in for_terminal(findings)
    assert "tables/orders.csv" in make_report(findings, Extras()).exhibits.files
