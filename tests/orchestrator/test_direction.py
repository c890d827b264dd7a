"""Metrics of which less is better."""

import json
from itertools import permutations
from pathlib import Path

import pandas as pd
import pytest

from orchestrator.report.__main__ import main as report
from orchestrator.statistics import compare, split_into_arms, summarise
from tests.sweeps import TOY, graph_of
from trainables import direction_of

INLINE = ["problem=s.py", "tasks=a,b,c", "executor=inline", "mlflow.enabled=false"]
SCRIPT = """
METRIC = "cost"
def train(state, task, rise=1):
    return {k: v + rise * (ord(task) - 96) for k, v in (state or {}).items()} | {task: 20}
def score(state, task, split):
    return {"cost": state[task], "gain": 100 - state[task]}
"""


def perplexities(metric="perplexity"):
    rows = [
        (method, seed, ">".join(order), step, task, "test", metric, value)
        for method, rise in (("keeps", 1), ("forgets", 10))
        for seed in (1, 2, 3)
        for order in permutations("abc")
        for step in (1, 2, 3)
        for position, task in enumerate(order[:step], 1)
        for value in [20 + rise * (seed - 2) / 10 + rise * (step - position)]
    ]
    return pd.DataFrame(rows, columns="method seed order step task split metric value".split())  # noqa: SIM905


LOWER = "loss val_loss perplexity PPL WER HD95 hd_95 top1_error test/rmse false_alarms"
HIGHER = "score dice mIoU acc@1 val_acc macro_f1 accuracy_open accuracy_on_slake dice_non_empty"
IN_DOUBT = (
    "latency nrmse top1err mCE error_free_rate accuracy_drop drop_in_accuracy neg_loss -loss "
    "1-wer 1-dice error_detection_f1 gloss brier_score loss_reduction cost"
)


@pytest.mark.parametrize(
    ("names", "direction"), [(LOWER, "minimize"), (HIGHER, "maximize"), (IN_DOUBT, None)]
)
def test_only_a_name_beyond_doubt_has_a_direction_unless_one_is_declared(names, direction):
    for name in names.split():
        assert direction_of(name) == direction, name
        assert direction_of(name, {name: "maximize"}) == "maximize"


@pytest.mark.parametrize("metric", ["latency", "nrmse", "top1err", "mCE", "error_free_rate"])
def test_a_sweep_asks_for_the_direction_before_it_trains(sweep, metric):
    Path("s.py").write_text(SCRIPT.replace("cost", metric))
    swept = sweep(*INLINE)
    assert swept.status == 2
    assert f"lower {metric} better? Pass direction=" in swept.said
    assert not any(Path("store").glob("records/*"))


def test_the_statistics_follow_the_name_or_the_argument():
    for methods in (
        split_into_arms(perplexities(), "perplexity"),
        split_into_arms(perplexities("x"), "x", direction="minimize"),
    ):
        means = summarise(methods).set_index(["method", "score"])["mean"]
        for score in ("forgetting", "peak_forgetting"):
            assert [means["keeps", score], means["forgets", score]] == pytest.approx([1.5, 15])
        assert means["keeps", "final"] == pytest.approx(21)
        assert compare(methods).better.tolist() == ["keeps", "keeps"]


def test_the_report_of_another_tools_table(tmp_path, capsys, without_figures):
    perplexities().to_csv(table := tmp_path / "scores.csv", index=False)
    assert report([f"scores={table}", f"out={tmp_path / 'out'}"]) == 0
    said = capsys.readouterr().out
    assert "It beats forgets by 9.0" in said
    assert "perplexity (lower is better)" in said
    report([f"scores={table}", f"out={tmp_path / 'out'}", "direction=maximize"])
    assert "It beats keeps by 9.0" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("declared", "arguments"),
    [
        ("", ["direction=minimize"]),
        ("", ["direction.cost=Minimise"]),
        ("DIRECTION = 'minimize'", []),
    ],
)
def test_a_sweep_and_its_table_know_the_direction(sweep, declared, arguments):
    Path("s.py").write_text(SCRIPT + declared)
    swept = sweep(*INLINE, *arguments)
    final = swept.table("summary").set_index("score").loc["final"]
    assert (final.worst_order, final.best_order) == ("a>b>c", "c>b>a")
    assert swept.table("runs").set_index("order").forgetting["a>b>c"] == 4
    assert "Test cost (lower is better). Over" in swept.said
    stated = swept.table("scores").fillna("").groupby("metric").metric_direction.first()
    assert stated.to_dict() == {"cost": "minimize", "gain": ""}


def test_both_searches_seek_the_lowest(sweep):
    Path("s.py").write_text(SCRIPT + "DIRECTION = 'minimize'")
    assert "rise=1 has the best" in sweep(*INLINE, "tasks=a,b", "space.settings.rise=3,1,2").said
    searched = sweep(*INLINE, "orders=search", "budget=200", "order_search.fresh_seeds=1")
    found = json.loads((searched.out / "about.json").read_text())["found"]
    assert {x["which"]: x["order"] for x in found} == {"worst": "a>b>c", "best": "c>b>a"}


def test_the_direction_is_in_the_keys_only_with_early_stopping():
    def keys(*arguments):
        return {*graph_of("orders=sample:1", *arguments).nodes}

    assert keys() == keys("direction=minimize")
    assert keys("train.patience=1") == keys("train.patience=1", "direction=maximize")
    assert keys("train.patience=1") != keys("train.patience=1", "direction=minimize")


@pytest.mark.without_report
def test_early_stopping_keeps_the_lowest_epoch(sweep):
    demo = ["tasks=generated_polyp", "methods=sequential", "seeds=43", "prompts.tier=basic"]
    demo += ["train.patience=9", "executor=inline", "mlflow.enabled=false"]
    highest, lowest = (
        sweep(*demo, f"direction={x}").table("scores").query("step == 1 and split == 'val'").value
        for x in ("maximize", "minimize")
    )
    assert lowest.item() < highest.item()


def test_a_slip_is_named(sweep):
    assert "minimize or maximize, not 'down'" in sweep(TOY, "direction=down").said
    assert "pionts has a direction" in sweep(TOY, "direction.pionts=minimize", report=False).said
