"""The report of orders of classes, from a table as another tool might write it."""

import numpy as np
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


def test_the_page_names_the_pair_that_matters_and_finds_its_orders(tmp_path, page, monkeypatch):
    monkeypatch.setattr("orchestrator.report.page._figures", lambda *arguments: ())
    random, finals = np.random.default_rng(0), {}
    for number in range(24):
        others = random.permutation([name for name in range(16) if name not in (0, 5)])
        groups = np.insert(others, [0, 0 if number % 2 else 3], [0, 5]).reshape(8, 2)
        order = ">".join(f"{min(group)}&{max(group)}" for group in random.permutation(groups))
        finals[order] = [60 - 20 * (number % 2) + random.normal() for _ in range(2)]
    flat(finals, source="sample").to_csv(tmp_path / "table.csv", index=False)
    assert main([f"scores={tmp_path / 'table.csv'}", f"out={tmp_path / 'out'}"]) == 0

    page.goto((tmp_path / "out" / "report.html").as_uri())
    page.wait_for_selector("#explorer[aria-busy=false]", timeout=90_000)
    _, pair, effect, *_ = page.locator("#together tbody tr").first.locator("td").all_inner_texts()
    assert (pair, float(effect)) == ("0 and 5", pytest.approx(-20, abs=1))
    starts = sum("5" in order.split(">")[0].split("&") for order in finals)
    for text, rows in {"0&5": 12, "5 & 0": 12, "^5": starts, "5&99": 0}.items():
        page.fill("#filter", text)
        assert page.text_content("#status").endswith(f" of {rows}."), text
    colours = page.locator("#order-1 .plot").evaluate(
        "(plot) => plot.data.filter((line) => line.showlegend).map((line) => line.line.color)"
    )
    assert len(set(colours)) == 8

    few = flat(dict([*finals.items()][:6]), source="sample")
    few.to_csv(tmp_path / "table.csv", index=False)
    assert main([f"scores={tmp_path / 'table.csv'}", f"out={tmp_path / 'few'}"]) == 0
    page.goto((tmp_path / "few" / "report.html").as_uri())
    assert "These runs cannot tell" in page.inner_text("#together")
