"""The report of orders of classes, from a table as another tool might write it."""

import pandas as pd
import pytest

from orchestrator.report.__main__ import main
from orchestrator.study.allowed import AllowedOrders
from orchestrator.study.designs import BalancedDesign
from tests.scores import flat

CLASSES = [f"a class named {letter}" for letter in "abcdef"]


def final_of(order, seed):
    return 50 - 10 * (CLASSES[2] in order[-1]) + seed % 3 / 10


def test_the_page_names_the_class_that_matters_and_shortens_groups(tmp_path, page):
    tables = []
    for seed, order, _, block in BalancedDesign(AllowedOrders(CLASSES, sizes=[3, 3])).first(40):
        backwards = ["&".join(step.split("&")[::-1]) for step in order]
        table = flat({">".join(backwards): [final_of(order, seed)]}, source="balanced")
        tables.append(table.assign(seed=seed, order_block=block))
    pd.concat(tables).to_csv(tmp_path / "table.csv", index=False)
    assert main([f"scores={tmp_path / 'table.csv'}", f"out={tmp_path / 'out'}"]) == 0

    late = pd.read_csv(tmp_path / "out" / "tables" / "late.csv").set_index("class").effect
    assert (late.idxmin(), late.min()) == (CLASSES[2], pytest.approx(-10, abs=0.1))
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    page.goto((tmp_path / "out" / "report.html").as_uri())
    page.wait_for_selector("#explorer[aria-busy=false]", timeout=90_000)
    text = page.inner_text("body")
    assert "40 orders of 6 classes in 2 steps" in text
    assert "A class early or late" in text
    assert "a class named a&2more-" in text
    assert errors == []
