import pandas as pd
import pytest

from orchestrator.report import find
from orchestrator.report.from_table import Options, find_in_table
from orchestrator.report.narrator import for_terminal, narrate
from orchestrator.results.about import About
from tests.scores import flat, noisy

BASE = {"a>b": [10, 14, 12], "b>a": [30, 30, 36]}


def said(*tables, **about):
    findings = find(pd.concat(tables, ignore_index=True), About(title="t", metric="dice", **about))
    return " ".join(
        [*for_terminal(findings).split(), *narrate(findings).limits, *findings.about.notes]
    )


def test_the_numbers_of_one_method():
    text = said(flat(BASE))
    assert text.startswith(
        "Test dice. Over all 2 orders of 2 tasks with 3 seeds. "
        "method runs final 95% interval forgetting order sd noise sd "
        "m 6 22.0 17.0 to 27.0 78.0 14.0 2.8 Order sd is"
    )
    assert "leave out the sampling of the test set" in text


def test_a_clear_winner_is_named():
    text = said(noisy())
    assert "strong has the best" in text
    assert "It beats weak" in text


def test_close_methods_cannot_be_told_apart():
    text = said(flat(BASE), flat({"a>b": [14, 10, 13], "b>a": [31, 29, 38]}, "n"))
    assert "which is not significant." in text
    assert "would have put m ahead of n 33% of the time" in text
    assert "beats" not in text


def test_one_seed_gives_no_interval_and_no_winner():
    text = said(noisy(seeds=1))
    assert "With one seed there is no interval" in text
    assert "too few independent runs for a test" in text
    assert not [word for word in ("95%", "n/a", "noise sd") if word in text]


def test_every_kind_of_unfinished_table_is_marked():
    table = noisy()
    first = table.order < "task2"
    for text in (
        said(table[first]),
        said(table[first | (table.step < 2)].assign(order_source="sample")),
        said(table[first | (table.seed < 2)].drop(columns="order_source")),
        said(table, unfinished=True),
    ):
        assert "Incomplete: not yet a fair sample" in text
    assert "they are not a fair sample" in said(table[first].drop(columns="order_source"))
    assert "fair sample" not in said(table[first].assign(order_source="sample"))
    assert "fair sample" not in said(table[table.step == 3])


@pytest.mark.parametrize("methods", [(), ("weak",)])
def test_a_planned_run_with_no_row_makes_the_table_unfinished(methods):
    about = About(title="t", metric="dice", planned_runs=48)
    findings = find_in_table(noisy(), about, Options(scores="t", methods=methods))
    assert "Incomplete: not yet a fair sample" in for_terminal(findings)
    assert "The table has no row for 12 planned runs." in findings.about.notes


def test_methods_on_different_orders_are_marked():
    table = noisy().assign(order_source="sample")
    assert "not comparable" in said(table[(table.order < "task2") | (table.method == "weak")])


def test_chosen_orders_speak_only_for_themselves():
    assert "speak only for those orders" in said(flat({"a>b": [1, 2]}, source="paper"))
    assert said(flat(BASE, source="search")).endswith(
        "Every mean and interval leaves out 6 runs of orders found by an order search, "
        "which the table of orders lists."
    )


def test_an_order_that_makes_no_difference():
    assert "Order makes no difference to m" in said(flat({"a>b": [1, 2], "b>a": [1, 2]}))


def test_foreign_conventions_are_pointed_out():
    table = flat(BASE)
    assert "final test dice of 0.220" in said(table.assign(value=table.value / 100))
    assert "add 1 to every step" in said(table[table.step > 0].eval("step = step - 1"))


def test_a_method_that_could_not_be_tested_is_named():
    once = flat({"a>b": [90], "b>a": [91]}, "once")
    weak = flat({"a>b": [0, 5, 2], "b>a": [21, 20, 26]}, "weak")
    text = said(once, flat(BASE), weak)
    assert "once is ahead of m by 70.5, with too few independent runs for a test." in text
    assert "n/a is a number that these runs cannot give" in text
    assert "no interval for once" in text
    pairs = find(pd.concat([once, flat(BASE), weak]), About(title="", metric="dice")).comparisons
    assert pairs.query("primary and told_apart")[["better", "worse"]].values.tolist() == [
        ["m", "weak"]
    ]


def test_a_reference_can_be_the_control():
    joint = flat({"a>b": [60, 65, 61], "b>a": [61, 63, 63]}, "joint")
    assert "m is behind the reference joint by 40.2 (" in said(
        flat(BASE), joint, compare_with="joint"
    )


def test_copies_are_pointed_out():
    assert "The seeds of m change next to nothing" in said(flat({"a>b": [1, 1], "b>a": [2, 2]}))
    assert "The difference between m and twin is 0.0." in said(flat(BASE), flat(BASE, "twin"))
