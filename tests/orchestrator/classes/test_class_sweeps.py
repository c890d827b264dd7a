"""Orders of classes from end to end: for the built-in problem, a script and a command."""

import json
from pathlib import Path

import numpy as np
import pytest

from orchestrator import Results
from orchestrator.results.reading import read_scores
from orchestrator.statistics import split_into_arms

INLINE = ["executor=inline", "mlflow.enabled=false"]
# A group's score is 100 less 10 for each later step. Class n has n + 1 test items.
SCRIPT = """
CLASSES = [0, 1, 2, 3]
def train(state, task, classes):
    return [*(state or []), classes]
def score(state, task, classes, split):
    age = next(age for age, group in enumerate(state[::-1]) if {*classes} <= {*group})
    return {"score": 100 - 10 * age, "items": sum(classes) + len(classes)}
"""


def run(sweep, arguments):
    swept = sweep(*arguments.split(), *INLINE)
    assert swept.status == 0, swept.said
    return swept


def test_the_built_in_problem_shares_safely_and_no_order_moves_nearest_mean(sweep):
    study = "study=digits classes=4 initial=2 increment=1 orders=sample:3 train.epochs=2"
    study += " repeats=1 methods=derpp,lwf,joint,nearest_mean"
    shared, alone = run(sweep, study), run(sweep, f"{study} share=false")
    assert shared.scores == alone.scores
    runs = shared.table("runs").query("method == 'nearest_mean'")
    assert np.ptp(runs.final) < 1e-9 < np.ptp(runs.average_incremental)

    # The final score is the accuracy on all the test items, however they are grouped.
    results = Results(shared.out)
    by_run = results.items.groupby(["method", "order"], observed=True).value.mean()
    finals = shared.table("runs").set_index(["method", "order"]).final
    assert by_run.to_dict() == pytest.approx(finals.to_dict())
    backwards = ">".join("&".join(step.split("&")[::-1]) for step in runs.order.iloc[0].split(">"))
    assert results.model("nearest_mean", backwards, 43).predict(np.zeros(64)) in "0123"


def test_a_script_gets_its_classes_and_scores_are_weighed_by_its_items(sweep):
    Path("mine.py").write_text(SCRIPT)
    swept = run(sweep, "problem=mine.py increment=2 orders=3&0>1&2,2&3>0&1 methods=mine,joint")
    runs = swept.table("runs").set_index(["method", "order"])
    assert runs.final["mine", "2&3>0&1"] == pytest.approx((7 * 90 + 3 * 100) / 10)
    assert runs.average_incremental["mine", "2&3>0&1"] == pytest.approx((100 + 93) / 2)
    assert runs.forgetting["mine"].tolist() == [10, 10]
    assert runs.final["joint"].tolist() == [100, 100]
    assert Results(swept.out).model("mine", "0&3>1&2", 43).loaded == [[0, 3], [1, 2]]
    [method, _] = split_into_arms(read_scores(swept.out / "scores.csv"), "score")
    assert method.runs.final.tolist() == pytest.approx(runs.final["mine"].tolist())


@pytest.mark.without_report
def test_a_scripts_own_settings_keep_the_new_names(sweep):
    Path("mine.py").write_text(
        "def train(state, task, classes=10, increment=1, initial=0):\n"
        "    return [classes, increment, initial]\n"
        "def score(state, task):\n"
        "    return 1\n"
    )
    swept = run(sweep, "problem=mine.py tasks=a classes=7 increment=3 initial=2")
    assert Results(swept.out).model("mine", "a", 43).loaded == [7, 3, 2]
    swept = run(
        sweep, "problem=mine.py orchestrator.classes=2 orchestrator.increment=2 increment=3"
    )
    assert Results(swept.out).model("mine", "0&1", 43).loaded == [["0", "1"], 3, 0]


@pytest.mark.without_report
def test_a_script_may_count_its_classes_and_a_value_for_its_own_is_not_lost(sweep):
    Path("mine.py").write_text(
        "CLASSES = 4\n"
        "def train(state, task, classes=None):\n"
        "    return classes\n"
        "def score(state, task):\n"
        "    return 1\n"
    )
    swept = run(sweep, "problem=mine.py increment=4")
    assert Results(swept.out).model("mine", "0&1&2&3", 43).loaded == [0, 1, 2, 3]
    swept = sweep("problem=mine.py", "increment=4", "classes=2", *INLINE)
    assert swept.status
    assert "write orchestrator.classes=" in swept.said


def test_a_command_gets_large_groups_which_are_weighed_by_their_classes(sweep):
    Path("train.sh").write_text('echo "$2" > "$3/classes"')
    Path("score.sh").write_text(
        '[ "$(cat "$1/classes")" = "$2" ] && score=100 || score=0\n'
        'echo "{\\"score\\": $score}" > "$3/scores.json"'
    )
    command = {
        name: f"sh {name}.sh {{checkpoint}} {{classes}} {{out}}" for name in ("train", "score")
    }
    Path("study.yaml").write_text(json.dumps({"problem": "command", "command": command}))
    sizes = "classes=400 initial=300 increment=100 orders=sample:1"
    swept = run(sweep, f"study=study.yaml {sizes} methods=sequential,individual")
    assert swept.table("runs").final.tolist() == [25, 100]


def test_an_order_search_runs_on_classes(sweep):
    """samplers/test_order_search.py shows that it learns."""
    Path("mine.py").write_text(SCRIPT)
    search = "orders=search budget=12 order_search.find=best order_search.fresh_seeds=1"
    swept = run(sweep, f"problem=mine.py increment=2 {search}")
    [found] = json.loads((swept.out / "about.json").read_text())["found"]
    assert sorted(found["order"].replace(">", "&").split("&")) == [*"0123"]
    assert 90 < found["test"][0] < 100
