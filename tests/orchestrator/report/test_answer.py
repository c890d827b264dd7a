import pandas as pd

from orchestrator.report import find
from orchestrator.report.answer import answer
from orchestrator.results.about import About
from tests.scores import flat, noisy

BASE = {"a>b": [10, 14, 12], "b>a": [30, 30, 36]}


def said(*tables, **about):
    findings = find(pd.concat(tables, ignore_index=True), About(title="t", metric="dice", **about))
    return " ".join([*findings.warnings, *answer(findings), *findings.about.notes])


def test_the_numbers_of_one_method():
    text = said(flat(BASE))
    assert text.startswith(
        "Over all 2 orders of 2 tasks with 3 seeds, the mean final test dice is 22.0 for m "
        "(95% interval 17.0 to 27.0)."
    )
    assert "from 12.0 to 32.0, a range of 20.0, where noise alone would give about 1.9" in text
    assert "leave out the sampling of the test set" in text


def test_a_clear_winner_is_named():
    text = said(noisy())
    assert "On final score, strong is better than weak." in text
    assert "significant" not in text


def test_close_methods_cannot_be_told_apart():
    text = said(flat(BASE), flat({"a>b": [14, 10, 13], "b>a": [31, 29, 38]}, "n"))
    assert "On final score, these methods do not differ significantly." in text
    assert "would have put m ahead of n 33% of the time" in text
    assert "is better" not in text


def test_one_seed_gives_no_interval_and_no_winner():
    text = said(noisy(seeds=1))
    assert "With one seed there is no interval" in text
    assert "no difference is significant" in text
    assert "95%" not in text


def test_every_kind_of_unfinished_table_is_marked():
    table = noisy()
    first = table.order < "task2"
    for text in (
        said(table[first]),
        said(table[first | (table.step < 2)].assign(order_source="sample")),
        said(table[first | (table.seed < 2)].drop(columns="order_source")),
        said(table, planned_runs=48),
        said(table, unfinished=True),
    ):
        assert text.startswith("Incomplete: not yet a fair sample")
    assert "they are not a fair sample" in said(table[first].drop(columns="order_source"))
    assert "fair sample" not in said(table[first].assign(order_source="sample"))
    assert "fair sample" not in said(table[table.step == 3])


def test_methods_on_different_orders_are_marked():
    table = noisy().assign(order_source="sample")
    assert "not comparable" in said(table[(table.order < "task2") | (table.method == "weak")])


def test_chosen_orders_speak_only_for_themselves():
    assert "speak only for those orders" in said(flat({"a>b": [1, 2]}, source="paper"))
    assert said(flat(BASE, source="search")).startswith(
        "Every mean and interval leaves out 6 runs of orders found by an order search, "
        "which the table of orders lists."
    )


def test_an_order_that_makes_no_difference():
    assert "every order gives the same" in said(flat({"a>b": [1, 2], "b>a": [1, 2]}))


def test_foreign_conventions_are_pointed_out():
    table = flat(BASE)
    assert "0.220 for m" in said(table.assign(value=table.value / 100))
    assert "add 1 to every step" in said(table[table.step > 0].eval("step = step - 1"))


def test_a_method_that_could_not_be_tested_is_named():
    once = flat({"a>b": [90], "b>a": [91]}, "once")
    weak = flat({"a>b": [0, 5, 2], "b>a": [21, 20, 26]}, "weak")
    text = said(once, flat(BASE), weak)
    assert "m is better than weak. m shares too few runs with once for a test." in text
    assert "no interval for once" in text
    assert "m and twin do not differ significantly" in said(once, flat(BASE), flat(BASE, "twin"))


def test_copies_are_pointed_out():
    assert "The seeds of m change next to nothing" in said(flat({"a>b": [1, 1], "b>a": [2, 2]}))
    assert "m and twin score the same in every run" in said(flat(BASE), flat(BASE, "twin"))
