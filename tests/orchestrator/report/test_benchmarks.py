"""One report of several benchmarks."""

from pathlib import Path

import pandas as pd
import pytest

from orchestrator.report import Extras, find, make_report, write_report
from orchestrator.report import page as report_page
from orchestrator.report.benchmarks import Overview, page_as_text, summed_up
from orchestrator.report.latex import latex
from orchestrator.results.about import About
from orchestrator.results.folder import benchmark_folder, write_scores
from orchestrator.statistics import Design
from tests.orchestrator.report.test_paper import compiled
from tests.scores import flat

pytestmark = pytest.mark.usefixtures("without_figures")


def scores(means, order="a>b", metric="dice", noise=1):
    """One order with three seeds. Its methods differ in their noise, so that tests have some."""
    tables = [
        flat({order: [mean + noise * (1 + at / 10) * seed for seed in (-1, 0, 1)]}, method, "list")
        for at, (method, mean) in enumerate(means.items())
    ]
    return pd.concat(tables, ignore_index=True).assign(metric=metric)


def stacked(**tables):
    return pd.concat(table.assign(benchmark=name) for name, table in tables.items())


def found(table, **about):
    return find(table, About(**{"title": "", "metric": table.metric.iloc[0]} | about))


def bold(table):
    return {(table.cells.iloc[row, 0], column) for row, column in table.bold}


ONE = scores({"er": 70, "ewc": 50, "joint": 90})
TWO = scores({"er": 20, "ewc": 10, "lwf": 30}, "x>y>z", "loss").query("step > 0")


def test_each_column_has_its_own_metric_and_best():
    table = Overview({"one": found(ONE), "two": found(TWO)}).main_table()
    assert [*table.cells] == ["method", "one\ndice ↑", "two\nloss ↓"]
    assert table.cells.to_numpy().tolist() == [
        ["er", "70.0 [67.5, 72.5]", "20.0 [17.5, 22.5]"],
        ["ewc", "50.0 [47.3, 52.7]", "10.0 [7.3, 12.7]"],
        ["lwf", "", "30.0 [27.0, 33.0]"],
        ["joint (reference)", "90.0 [87.0, 93.0]", ""],
    ]
    assert bold(table) == {("er", 1), ("ewc", 2)}


def test_ranks_are_among_the_same_rivals():
    means = {
        "p": {"a": 60, "b": 50, "c": 40, "only_here": 90},
        "q": {"a": 60, "b": 70, "c": 40},
        "r": {"a": 60, "b": 50, "c": 50.01},
        "alone": {"c": 99},
    }
    overview = Overview({name: found(scores(own)) for name, own in means.items()})
    assert overview.mean_ranks.to_dict() == pytest.approx({"a": 4 / 3, "b": 5.5 / 3, "c": 8.5 / 3})
    best = overview.rank_table().numbers.set_index("arm").best_on
    assert best.to_dict() == {"a": 1, "b": 1, "c": 0, "only_here": 1}
    assert "a beats every other method significantly on r." in overview.verdict()


def test_a_lead_over_the_control_alone_is_no_win():
    table = scores({"a": 60, "b": 59.9, "c": 10})
    overview = Overview({name: found(table, compare_with="c") for name in "pq"})
    assert "significantly" not in " ".join(overview.verdict())


def test_a_setting_makes_rows_only_for_a_method_that_has_several_on_one_benchmark(report):
    def tuned(lr):
        return pd.concat(
            [
                ONE.assign(lr=ONE.method.map({"er": lr}).fillna(1)),
                ONE[ONE.method == "ewc"].assign(lr=2),
            ]
        )

    done = report("settings=lr", table=stacked(p=tuned(0.1), q=tuned(0.5)))
    rows = (done.out / "tables/main.md").read_text().splitlines()[2:6]
    assert [row.split(" | ")[0][2:] for row in rows] == [
        "er",
        "ewc (lr=1)",
        "ewc (lr=2)",
        "joint (reference)",
    ]


def test_an_experiments_table_gives_its_report_again(report, tmp_path):
    design = Design("fixed", ("a", "b"), (1, 1))
    given = {
        "one": (pd.concat([ONE, ONE.assign(metric="hd95")]), {"metric": "hd95", "design": design}),
        "two": (TWO, {"metric": "loss", "unfinished": True, "disclaimer": "Made up."}),
        "begun": (ONE[ONE.step == 0], {"metric": "dice"}),
        "failed": (ONE.iloc[:0], {"metric": "f1"}),
    }
    out, reports = tmp_path / "results", {}
    for name, (table, said) in given.items():
        about = About(title=name, benchmark=name, sweep=name, **said)
        write_scores(benchmark_folder(out, name), table, about)
        reports[benchmark_folder(Path(), name)] = own = make_report(find(table, about), Extras())
        write_report(benchmark_folder(out, name), own)
    write_scores(out, stacked(**{name: table for name, (table, _) in given.items()}))
    write_report(out, page := summed_up("All", reports))
    assert "On begun, failed: No run has a final score" in page_as_text(page)
    main = (out / "tables/main.md").read_text()
    assert "| one hd95 ↓ | two† loss ↓ | begun† dice ↑ | failed† f1 ↑ |" in main
    assert "On two: Made up." in main
    assert "tab:two-main" in (out / "benchmarks/two/tables/main.tex").read_text()

    again = report("scores=results/scores.csv")
    for name in ("tables/main.md", "tables/ranks.md", "summary.csv", "methods.md"):
        assert (again.out / name).read_text() == (out / name).read_text()
    # What about.json says of the design does not hold for other rows than its own.
    stacked(one=ONE, two=TWO[TWO.seed > 0]).to_csv(out / "scores.csv", index=False)
    assert "two†" not in report("scores=results/scores.csv", out="edited").said


def test_an_option_applies_to_the_benchmarks_that_have_what_it_names(report):
    table = stacked(one=ONE, two=pd.concat([TWO, TWO.assign(metric="f1")]), three=ONE)
    options = "methods=lwf,er compare_with=lwf metric=dice,loss benchmarks=two,one labels.two=II"
    main = (report(*options.split(), table=table).out / "tables/main.md").read_text().splitlines()
    assert main[0] == "| method | II loss ↓ | one dice ↑ |"
    assert [line.split()[1] for line in main[2:4]] == ["lwf", "er"]


@pytest.mark.parametrize(
    ("names", "arguments", "message"),
    [
        (["one", ""], [], "line 56: the value '100.0' has no benchmark"),
        (["a/b", "A_b"], [], "named too alike"),
        (["one", "two"], ["direction=minimize"], "direction.dice="),
        (["one", "two"], ["metric=dise"], "Did you mean 'dice'"),
        (["one", "two"], ["compare_with=sgd"], "unknown method to compare with"),
        (["one", "two"], ["ignore=benchmark"], "first order's tasks"),
    ],
)
def test_mistakes_leave_no_files(report, names, arguments, message):
    done = report(*arguments, table=stacked(**dict(zip(names, [ONE, TWO], strict=True))))
    assert (done.status, done.out.exists()) == (2, False)
    assert message in done.said


def test_tables_are_joined_within_a_benchmark(report):
    stacked(one=ONE, two=TWO).to_csv("ours.csv", index=False)
    scores({"mine": 80}).to_csv("bare.csv", index=False)
    scores({"mine": 80}).assign(Benchmark="one").to_csv("theirs.csv", index=False)
    assert "bare.csv needs a column" in report("scores=ours.csv,bare.csv").said
    summary = report("scores=ours.csv,theirs.csv").table("summary")
    assert {*summary.benchmark[summary.method == "mine"]} == {"one"}


def test_twelve_methods_on_six_benchmarks_fit_two_columns(tmp_path):
    means = {f"A method's name, number {number}": 0.5 + number / 50 for number in range(12)}
    findings = found(scores(means, metric="accuracy", noise=0.01).query("step == 2"))
    names = ["CIFAR-100", "CUB-200", "ImageNet-A", "ImageNet-R", "OmniBenchmark", "VTAB"]
    table = Overview(dict.fromkeys(names, findings)).main_table()
    faults, log = compiled(tmp_path, latex(table))
    assert (faults, log.count("WIDTH")) == ([], 1)


def test_the_page_holds_each_verdict_and_links_to_each_page(report, page, monkeypatch):
    name = "<b>../C#"
    out = report(table=stacked(**{"one": ONE, name: TWO})).out
    page.goto((out / "report.html").as_uri())
    assert page.locator("h2").all_text_contents()[:2] == ["one", name]
    assert page.inner_text("#benchmark-2 .verdict").startswith("ewc has the best final test loss")
    assert page.locator("#benchmark-2 table").count() == 1
    ids = page.locator("[id]").evaluate_all("(all) => all.map((one) => one.id)")
    assert len(ids) == len({*ids})
    page.click("#benchmark-2 a:has(code)")
    assert page.inner_text("h1").startswith(name)

    monkeypatch.setattr(report_page, "MAX_BYTES", report_page.TEXT_BYTES)
    small = Path(report("scores=table.csv").out, "report.html").read_text()
    assert ("ewc has the best" in small, 'id="one-main"' in small) == (True, False)
