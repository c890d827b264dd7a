"""The verdict, and the table beside it."""

import pandas as pd
import pytest

from orchestrator.report import find
from orchestrator.report.main_tables import main_table
from orchestrator.report.tables import _test_set
from orchestrator.report.verdict import verdict
from orchestrator.results.about import About
from orchestrator.statistics import bootstrap_items
from orchestrator.wording import abbreviations
from tests.scores import flat, noisy

BASE = {"a>b": [10, 14, 12], "b>a": [30, 30, 36]}
CLOSE = {"a>b": [14, 10, 13], "b>a": [31, 29, 38]}
HIGH = {"a>b": [60, 65, 61], "b>a": [61, 63, 63]}


def found(*tables, **about):
    return find(pd.concat(tables, ignore_index=True), About(title="t", metric="dice", **about))


def test_which_method_by_how_much_and_whether_order_matters():
    which, lead, *_ = verdict(found(flat(BASE), flat(HIGH, "n")))
    matters = verdict(found(flat(BASE)))[2]
    assert which.startswith("n has the best final test dice, 62.2 (95% interval")
    assert lead.startswith("It beats m by 40.2 (")
    assert matters.startswith("Order matters for m: its orders have a standard deviation of 14.0 (")
    assert matters.endswith("the choice of the last task moves its score by 19.9.")


def test_a_lead_within_the_noise_is_not_called_a_win():
    assert verdict(found(flat(BASE), flat(CLOSE, "n")))[1].endswith("which is not significant.")
    _, lead, order = verdict(found(noisy(seeds=1)))
    assert "too few independent runs for a test" in lead
    assert "cannot tell how much order matters for strong and weak" in order


@pytest.mark.parametrize(
    ("other", "expected"),
    [(50, "The difference between m and n is 0.0."), (49.97, "m is ahead of n by 0.03,")],
)
def test_no_method_is_ahead_by_nothing(other, expected):
    which, lead, *_ = verdict(found(flat({"a>b": [50]}), flat({"a>b": [other]}, "n")))
    assert (" tie " in which, lead.startswith(expected)) == (other == 50, True)


def test_bold_goes_by_the_printed_means():
    tables = [
        flat({"a>b": [mean]}, name)
        for name, mean in {"m": 10.45, "n": 10.55, "o": 10.65, "p": 10.6}.items()
    ]
    table = main_table(found(*tables))
    assert [table.cells.iloc[row, 1] for row, column in table.bold if column == 1] == ["10.7"]


def test_a_trivial_baseline_that_wins_or_comes_close_is_named():
    wins = found(flat(BASE), flat(HIGH, "guess"), baselines=["guess"])
    assert verdict(wins)[0].startswith("No method beats the trivial baseline guess")
    assert list(main_table(wins).cells.method) == ["guess (trivial)", "m", "untrained model"]
    close = found(flat(BASE, "guess"), flat(CLOSE), baselines=["guess"])
    assert "leads the trivial baseline guess by 0.5" in verdict(close)[1]


def test_with_a_control_the_leader_and_a_close_baseline_are_still_named():
    tables = flat(BASE), flat(HIGH, "n"), flat(HIGH, "twin")
    assert verdict(found(*tables, compare_with="m"))[1].startswith("n beats m")
    guess = flat({"a>b": [63, 60, 61], "b>a": [62, 60, 64]}, "guess")
    lead = verdict(found(*tables[:2], guess, compare_with="m", baselines=["guess"]))[1]
    assert lead.endswith("but is not significantly better than the trivial baseline guess.")


def test_the_untrained_model_is_a_methods_even_if_a_trivial_baseline_leads():
    model, guess = flat(BASE), flat(HIGH, "guess")
    model.loc[model.step == 0, "value"], guess.loc[guess.step == 0, "value"] = 7, 0
    numbers = main_table(found(model, guess, baselines=["guess"])).numbers.set_index("arm")
    assert numbers.final["untrained model"] == 7


@pytest.mark.parametrize(
    ("control", "pairs"), [(None, ["m n", "n o"]), ("m", ["m n", "m o"])], ids=["leader", "control"]
)
def test_the_test_sets_margins_are_of_the_pairs_with_the_control_or_the_leader(control, pairs):
    scores = pd.concat([flat(BASE), flat(HIGH, "n"), flat(CLOSE, "o")])
    findings = found(scores, compare_with=control)
    runs = scores[["method", "seed", "order"]].drop_duplicates()
    items = pd.DataFrame({"task": "a", "split": "test", "item": range(4), "value": range(4)})
    margins = bootstrap_items(runs.merge(items, "cross"))
    cells = _test_set(findings, margins).cells.query("less != ''")
    assert sorted(" ".join(sorted(pair)) for pair in cells[["method", "less"]].values) == pairs


def test_training_that_does_harm_is_named():
    table = flat(BASE)
    table.loc[table.step == 0, "value"] = 40
    assert verdict(found(table))[0].startswith("No method beats the untrained model")
    assert list(main_table(found(table)).cells.method) == ["untrained model", "m"]


@pytest.mark.parametrize(
    ("direction", "rows", "gap"), [("maximize", "nm", "-40.2*"), ("minimize", "mn", "+40.2*")]
)
def test_the_table_is_ranked_in_the_metrics_direction(direction, rows, gap):
    table = pd.concat([flat(BASE), flat(HIGH, "n")]).query("step > 0")
    main = main_table(found(table.assign(metric_direction=direction)))
    assert list(main.cells.method) == [*rows]
    assert list(main.cells["vs. best"]) == ["", gap]
    assert (0, 1) in main.bold
    assert (1, 1) not in main.bold


def test_the_mean_so_far_leaves_out_tasks_that_are_unseen_or_lack_the_metric():
    table = flat(BASE)
    alarms = table[table.task == "a"].assign(metric="false_alarms", value=lambda rows: rows.step)
    findings = found(table, alarms)
    assert list(findings.metric.by_step["mean"]) == [100, 22]
    [other] = findings.other_metrics
    assert (other.direction, other.tasks, other.final["mean"].item()) == ("minimize", ["a"], 2)


def test_another_metric_can_be_given_its_direction(report, without_figures):
    table = pd.concat([flat(BASE), flat(BASE).assign(metric="cost")])
    table = pd.concat([table, flat(BASE).assign(metric="latency")])
    done = report("metric=dice", "direction.cost=minimize", table=table)
    text = (done.out / "tables" / "metrics.md").read_text("utf-8")
    assert "| dice ↑ | cost ↓ |" in text
    assert "Which way is better was not given for latency" in text


def test_methods_chooses_and_orders_and_labels_rename(report, without_figures):
    table = pd.concat([flat(BASE), flat(HIGH, "n.1"), flat(CLOSE, "other")])
    done = report("methods=m,n.1", "labels.n.1=Ours, λ=1", "labels.a=Skin", table=table)
    assert "Ours, λ=1 has the best" in done.said
    assert "2 of the table's 3 methods are shown" in done.said
    assert list(done.table("tables/main").arm) == ["m", "Ours, λ=1", "untrained model"]
    assert set(done.table("summary").method) == {"m", "n.1"}
    assert "Skin>b" in (done.out / "tables" / "extremes.md").read_text()
    assert "Did you mean 'other'" in report("labels.othre=X", table=table).said
    assert "two names as 'm'" in report("labels.other=m", table=table).said


@pytest.mark.parametrize(
    ("names", "short"),
    [
        (["a", "isic"], ["a", "isic"]),
        (["generated_polyp", "generated_mole"], ["pol", "mol"]),
        (["turned30", "turned90", "plain"], ["tur30", "tur90", "pla"]),
        (["task 1", "task 10"], ["1", "10"]),
        (["liver_ct_small", "liver_ct_large", "lung_ct_small"], ["T1", "T2", "T3"]),
    ],
)
def test_abbreviations_tell_tasks_apart(names, short):
    assert list(abbreviations(names).values()) == short
