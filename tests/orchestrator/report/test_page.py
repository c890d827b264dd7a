"""The page in a real browser, with no network."""

import csv
import json
import shutil

import pandas as pd
import pytest
from playwright.sync_api import expect

from orchestrator.report import Extras, find, make_report, write_report
from orchestrator.report import page as report_page
from orchestrator.report.__main__ import main
from orchestrator.results.about import About
from orchestrator.study.allowed import AllowedOrders
from orchestrator.study.designs import BalancedDesign
from tests.scores import noisy

NAME = "</script><img src=x> $a^$ _"
LOST, NAMED = "task 1>task 2>task 3>task 10", "task 10>task 3>task 2>task 1"
PLOTTED = """(plot) => Object.fromEntries(
    plot.data.filter((line) => line.showlegend).map((line) => [line.name, line.y]))"""


def scores():
    table = noisy(tasks=4, seeds=2).replace({"method": {"weak": NAME}})
    for number, name in enumerate(["task 1", "task 2", "task 3", "task 10"]):
        for column in ("order", "task"):
            table[column] = table[column].str.replace(f"task{number}", name)
    table.loc[table.order == NAMED, "order_source"] = "paper"
    table = table[~((table.method == NAME) & (table.order == LOST) & (table.step == 4))]
    return pd.concat([table, table.assign(metric="hd95", value=100 - table.value)])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The report's folder. Beside it, sent.html is the page as someone gets it by mail."""
    folder = tmp_path_factory.mktemp("page")
    scores().to_csv(folder / "table.csv", index=False)
    assert main([f"scores={folder / 'table.csv'}", "metric=dice", f"out={folder / 'out'}"]) == 0
    shutil.copy(folder / "out" / "report.html", folder / "sent.html")
    return folder / "out"


def wait(page):
    page.wait_for_selector("#explorer[aria-busy=false]", timeout=90_000)


def column(page, name):
    place = page.locator(f"#orders th[data-column={name}]").evaluate("(cell) => cell.cellIndex")
    cells = page.locator(f"#orders td:nth-child({place + 1})").all_text_contents()
    return [cell.removeprefix("show") for cell in cells]


def downloaded(page, locator):
    with page.expect_download() as download:
        locator.click()
    return download.value.path().read_bytes()


def test_the_page_alone_does_everything(folder, page):
    """One test, since each would start a browser."""
    trouble, asked = [], []
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", trouble.append)
    page.on("request", lambda request: asked.append(request.url))
    page.set_viewport_size({"width": 1366, "height": 768})
    page.goto(address := folder.with_name("sent.html").as_uri())
    wait(page)
    check_the_first_screen(page)
    check_the_downloads(page, folder)
    check_the_explorer(page)
    check_the_table_of_orders(page)
    check_a_phone(page)
    assert trouble == []
    assert [url for url in asked if not url.startswith(("data:", "blob:"))] == [address]

    page.select_option("#method", "strong")
    page.fill("#filter", "")
    page.goto("about:blank")
    page.go_back()
    wait(page)
    assert page.input_value("#method") == "strong"
    assert set(column(page, "method")) == {"strong"}


def check_the_first_screen(page):
    verdict = page.locator("#verdict li").all_text_contents()
    assert verdict[0].startswith("strong has the best")
    assert f"It beats {NAME} by" in verdict[1]
    rows = page.locator("#main td:first-child").all_text_contents()
    assert rows == ["strong", NAME, "untrained model"]
    for part in ("#verdict", "#main table", "#figure-distribution img"):
        expect(page.locator(part)).to_be_in_viewport(ratio=0.8)  # Below two warnings.
    assert page.locator("#metrics th").all_text_contents() == ["method", "dice ↑", "hd95 ↓"]
    assert page.locator("#metrics tr:first-child td.best").count() == 2


def check_the_downloads(page, folder):
    for place, link, file in [
        ("#figure-steps", "PDF", "figures/steps.pdf"),
        ("#figure-steps", "PNG", "figures/steps.png"),
        ("#main", "LaTeX", "tables/main.tex"),
        ("#main", "CSV", "tables/main.csv"),
    ]:
        got = downloaded(page, page.locator(place).get_by_role("link", name=link))
        assert got == (folder / file).read_bytes()
    assert downloaded(page, page.locator("#order-1").get_by_text("PNG")).startswith(b"\x89PNG")
    for pdf in folder.glob("figures/*.pdf"):
        assert b"/Type3" not in pdf.read_bytes()


def check_the_explorer(page):
    table = scores()
    finals = table.query("metric == 'dice' and step == 4").groupby(["method", "order"]).value.mean()

    def check(side, method, order, metric="dice"):
        expect(page.locator(f"{side} .query")).to_contain_text(f"params.order = '{order}'")
        own = table[(table.method == method) & (table.order == order) & (table.metric == metric)]
        means = own.groupby(["task", "step"]).value.mean()
        lines = page.locator(f"{side} .plot").evaluate(PLOTTED)
        for learned, task in enumerate(order.split(">"), 1):
            assert lines[task][learned:] == pytest.approx(list(means[task])[learned:], abs=0.001)

    for menu in ("#order-1 .method", "#order-2 .method", "#tree-method"):
        page.select_option(menu, "strong")
    page.click("#order-1 .worst")
    page.click("#order-2 .best")
    check("#order-1", "strong", finals["strong"].idxmin())
    check("#order-2", "strong", finals["strong"].idxmax())
    page.select_option("#order-2 .method", NAME)
    page.click("#order-2 .worst")
    check("#order-2", NAME, finals[NAME].idxmin())
    page.select_option("#metric", "hd95")
    expect(page.locator("#order-2 .plot")).to_contain_text("hd95 (lower is better)")
    check("#order-2", NAME, finals[NAME].idxmin(), "hd95")

    firsts = finals["strong"].groupby(lambda order: order.split(">")[0]).mean()
    tree = page.locator("#tree-plot")
    drawn = tree.evaluate(
        "({data: [tree]}) => [tree.ids.slice(1, 5), tree.marker.colors.slice(1, 5)]"
    )
    assert {name[1:]: mean for name, mean in zip(*drawn, strict=True)} == pytest.approx(
        firsts.to_dict(), abs=0.01
    )
    # The best branch is drawn first, and its last column holds single orders.
    tree.locator(".slice").nth(1).click()
    page.wait_for_timeout(100)
    expect(tree.locator(".slice")).to_have_count(1 + 3 + 6 + 6)
    tree.locator(".slice").last.click()
    expect(page.locator("#order-1 .query")).to_contain_text(f"'{firsts.idxmax()}>")


def check_the_table_of_orders(page):
    assert page.text_content("#status") == "Showing 15 of 48."
    page.click("#more")
    ended = scores().query("metric == 'dice' and step == 4")
    means = ended.groupby(["method", "order"]).value.mean()
    for descending in (True, False):
        *finals, missing = column(page, "final")
        expected = sorted(means, reverse=descending)
        assert [float(final) for final in finals] == pytest.approx(expected, abs=0.0501)
        assert missing == "n/a"
        page.locator("#orders").get_by_role("button", name="final").click()

    for text, rows in {"^task 1": 12, "^10": 12, "task 1 > task 2": 12, "^nothing": 0}.items():
        page.fill("#filter", text)
        assert page.text_content("#status").endswith(f" of {rows}."), text
    page.select_option("#method", NAME)
    page.fill("#filter", "paper")
    assert column(page, "order") == [NAMED]
    page.fill("#filter", "^task 2, task 1>task 10$")
    assert column(page, "order") == ["task 2>task 3>task 1>task 10"]
    [row] = csv.DictReader(downloaded(page, page.locator("#orders-csv")).decode().splitlines())
    assert (row["method"], row["order"]) == (NAME, "task 2>task 3>task 1>task 10")


def check_a_phone(page):
    page.set_viewport_size({"width": 390, "height": 800})
    expect(page.locator("html")).to_have_js_property("scrollWidth", 390)
    assert (
        page.locator("#main td.best").first.evaluate("(cell) => cell.getBoundingClientRect().right")
        < 390
    )
    # A figure's 7 points, in pixels. Its picture has 300 dots an inch.
    sizes = page.evaluate(
        "[...document.images].map((one) => 7 / 72 * 300 * one.width / one.naturalWidth)"
    )
    assert min(sizes) > 10


LONG = "Elastic weight consolidation with a long name and λ="
TASKS = [f"{organ} segmentation at the hospital" for organ in ("heart", "liver", "skin")]


def shared_and_balanced():
    """All orders on seed 0, on which the heart is the worst start, and two balanced squares."""
    table = noisy(tasks=3, seeds=13).replace({"method": {"weak": f"{LONG}1", "strong": f"{LONG}2"}})
    for number, name in enumerate(TASKS):
        for column in ("order", "task"):
            table[column] = table[column].str.replace(f"task{number}", name)
    table.loc[(table.seed == 0) & table.order.str.startswith("heart"), "value"] -= 10
    drawn = BalancedDesign(AllowedOrders(TASKS)).first(12)
    runs = [(str(row.order), seed, row.block) for seed, row in enumerate(drawn, 1)]
    balanced = table.merge(pd.DataFrame(runs, columns=["order", "seed", "order_block"]))
    table = pd.concat([table[table.seed == 0], balanced.assign(order_source="balanced")])
    steady = table[table.method == f"{LONG}1"].assign(method="steady", value=99.0)
    return pd.concat([table, steady], ignore_index=True)


def test_a_page_of_two_designs_and_long_names(page, tmp_path, monkeypatch):
    monkeypatch.setattr(report_page, "_figures", lambda *arguments: ())
    table = shared_and_balanced()
    findings = find(table, About(title="", metric="dice", disclaimer="Made-up scores."))
    write_report(tmp_path, make_report(findings, Extras()))
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto((tmp_path / "report.html").as_uri())
    wait(page)

    # The best method is one that order cannot affect.
    assert findings.ranked.arm.iloc[0] == "steady"
    method = page.input_value("#tree-method")
    assert method == f"{LONG}1"
    order = page.input_value("#order-1 .order")
    seeds = table[(table.method == method) & (table.order == order)].seed.nunique()
    assert seeds > 1
    assert f"{seeds} seeds" in page.text_content("#order-1 .says")

    ids, means = page.evaluate(
        "byId('tree-plot').data.flatMap((one) => [one.ids, one.marker.colors])"
    )
    mean = findings.ranked.set_index("arm")["mean"][method]
    first = findings.numbers["positions"].query("arm == @method and position == 1")
    expected = {">": mean, **dict(zip(">" + first.task, mean + first.effect, strict=True))}
    assert dict(zip(ids[:4], means[:4], strict=True)) == pytest.approx(expected, abs=0.001)

    for figure in ("#order-1", "#tree"):
        with page.expect_download() as download:
            page.locator(figure).get_by_text("SVG").click()
        assert "long-name-and-λ=1" in download.value.suggested_filename
        assert all(text in download.value.path().read_text() for text in ("λ=1", "Made-up scores."))
    ticks = page.locator("#order-1 .xtick text")
    expect(ticks).to_have_count(4)
    expect(ticks.last).to_be_visible()
    check_the_keyboard(page)

    name = page.locator("#main td.name").first
    left = name.bounding_box()["x"]
    assert page.locator("#main .scroll").evaluate("(box) => (box.scrollBy(999, 0), box.scrollLeft)")
    assert name.bounding_box()["x"] == pytest.approx(left, abs=1)


def check_the_keyboard(page):
    page.get_by_role("link", name="Explore").press("Enter")
    page.keyboard.press("Tab")
    expect(page.locator("#metric")).to_be_focused()

    page.focus("#tree-method")
    page.keyboard.press("Tab")
    first, _, _ = page.locator("#branches button:focus").text_content().rpartition(" ")
    page.keyboard.press("Enter")
    expect(page.locator("#branches button:focus")).to_have_text("back")
    page.keyboard.press("Tab")
    second, _, _ = page.locator("#branches button:focus").text_content().rpartition(" ")
    page.keyboard.press("Enter")
    expect(page.locator("#explorer")).to_be_focused()
    begun = page.input_value("#order-1 .order").split(">")[:2]
    assert [begun[0][:3], begun[1][:3]] == [first[:3], second[:3]]


def test_steps_that_do_not_fit_are_left_out_for_the_middling_orders(report, monkeypatch):
    monkeypatch.setattr(report_page, "_figures", lambda *arguments: ())
    monkeypatch.setattr(report_page, "MAX_BYTES", 150_000)
    text = (report(table=noisy(tasks=5, seeds=1)).out / "report.html").read_text()
    assert "leaves out the steps of middling orders" in text
    data = json.loads(text.partition('type="application/json">')[2].partition("</script>")[0])
    assert 0 < data["runs"]["order"]["length"] < data["orders"]["order"]["length"] == 240
    assert len(json.dumps(data)) < 17_000  # A tenth of the limit is always left to it.
