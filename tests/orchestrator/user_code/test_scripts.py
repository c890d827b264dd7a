"""A script with two functions."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

import orchestrator
from orchestrator.execution.checkpoints import from_bytes, to_bytes
from tests.sweeps import graph_of, run
from trainables import InputError
from trainables.user_code.states import from_state, to_state

pytestmark = pytest.mark.without_report

SCRIPT = """
import random
import numpy as np

TASKS = [0, 1, 2]
OFFSET = torch.rand(()).item()  # As a split that is drawn on import

def train(state, task, log, rate=1, name=None):
    open('mine/heads.py').close()  # A relative path
    heads = state or {}
    for each in heads.values():
        each -= 10 * rate
    heads[task] = torch.rand(()) + np.random.rand() + random.random() + OFFSET + 90
    log.update(heads=np.int64(len(heads)), seconds=torch.tensor(7), kind=Exception)
    return heads

def score(state, task):
    return state[task]

def predict(state, task, factor):
    return factor * state[task].item()
"""
INLINE = ["problem=mine/heads.py", "executor=inline", "mlflow.enabled=false"]
ONE_ORDER = [*INLINE, "orders=2>0>1"]


@pytest.fixture(autouse=True)
def script(write):
    write("heads.py", SCRIPT)


def test_two_functions_get_the_tree_ray_and_the_report(tmp_path, sweep, write):
    """On Ray too, each stage starts from the import, and the files that it opened are seen."""
    counts = "    COUNTS.append(1), log.update(counted=sum(COUNTS))\n    return heads"
    reads = "COUNTS = [int(open('cfg.json').read())]"
    write("heads.py", SCRIPT.replace("    return heads", counts) + reads)
    Path("cfg.json").write_text("5")
    on_ray = run(tmp_path, "problem=mine/heads.py", "seeds=1,2", "rate=0.5", "mlflow.enabled=false")
    assert on_ray.status == 0, on_ray.said
    assert (on_ray.plan["trainings"], on_ray.plan["trainings_unshared"]) == (30, 36)
    assert on_ray.scores == sweep(*INLINE, "seeds=1,2", "rate=0.5", "share=false").scores

    scores, runs = on_ray.table("scores"), on_ray.table("runs")
    assert {*scores.split} == {"test"}
    assert scores.groupby("step").size().tolist() == [12, 24, 36]  # Only what is learned
    assert runs.forgetting.tolist() == pytest.approx([7.5] * 12, abs=1e-4)
    assert runs.forward_transfer.isna().all()
    assert "Incomplete" not in (on_ray.out / "report.html").read_text()
    stages = on_ray.table("stages")
    assert ({*stages.heads}, {*stages.log_seconds}) == ({1, 2, 3}, {7})

    assert {*stages.counted} == {6}
    again = [*ONE_ORDER, "seeds=1", "rate=0.5"]
    assert sweep(*again).plan["trainings_to_run"] == 0
    Path("cfg.json").write_text("90")
    assert {*sweep(*again).table("stages").counted} == {91}


def test_its_text_its_data_and_its_settings_count_and_a_version_pins_the_text(sweep, write):
    def to_do(*arguments):
        swept = sweep(*ONE_ORDER, "data_root=data.txt", *arguments)
        return swept.plan["trainings_to_run"], swept.said.partition("changed    ")[2].split("\n")[0]

    Path("data.txt").write_text("a")
    assert [to_do(), to_do()] == [(3, ""), (0, "")]
    write("heads.py", SCRIPT + "# An edit")
    assert to_do() == (3, "the file heads.py")
    Path("data.txt").write_text("b")
    assert to_do() == (3, "the file data.txt")
    assert to_do("name=3", "dry_run=true") == (3, "heads.name (was null, now 3)")
    to_do("version=1")
    write("heads.py", SCRIPT)
    assert to_do("version=1") == (0, "")


def test_data_behind_a_link_counts_and_is_not_served_from_an_earlier_import(sweep, write):
    write(
        "heads.py", SCRIPT + "DATA = int(open('data/train/x').read())\ndef score(s, t): return DATA"
    )
    for folder in ("data", "real"):
        Path(folder).mkdir()
    Path("data/train").symlink_to("../real"), Path("real/loop").symlink_to("../data")
    for value in (10, 90):
        Path("real/x").write_text(str(value))
        assert {*sweep(*ONE_ORDER, "data_root=data").table("runs").final} == {value}


@pytest.mark.parametrize(
    ("default", "typed", "meant"),
    [
        ("None", "False", False),
        ("None", "resnet", "resnet"),
        ("1", ".5", 0.5),
        ("1.0", "2", 2.0),
        ("'a'", "007", "007"),
        ("[]", "10,20", [10, 20]),
        ("(0, 0.99)", "[0, 0.9]", (0, 0.9)),
        ("Path('a')", "b", Path("b")),
        ("0.0", "inf", float("inf")),
    ],
)
def test_a_setting_has_the_type_that_was_meant(write, default, typed, meant):
    write("heads.py", "from pathlib import Path" + SCRIPT.replace("name=None", f"name={default}"))
    found = graph_of(*INLINE, f"name={typed}").study.methods["heads"].name
    assert (found, type(found)) == (meant, type(meant))


def test_with_two_splits_its_settings_can_be_searched(sweep, write):
    assert "one held-out split" in sweep(*INLINE, "space.settings.rate=1,2").said
    write("heads.py", SCRIPT.replace("def score(state, task)", "def score(state, task, split)"))
    points = sweep(*ONE_ORDER, "space.settings.rate=2,0.5", report=True).table("points")
    assert points.rate[points.objective.idxmax()] == 0.5


def test_its_model_is_what_train_returned(sweep):
    results = orchestrator.Results(sweep(*ONE_ORDER).out)
    model = results.model("heads", [2, 0, 1], 43, task="0")
    assert [*model.loaded] == [2, 0, 1]
    assert model.predict(2) == 2 * model.loaded[0].item()
    with pytest.raises(InputError, match="pass task="):
        results.model("heads", [2, 0, 1], 43)


def test_the_working_folder_is_refused_as_its_data(sweep):
    assert "holds the working folder" in sweep(*INLINE, "data_root=.").said


def test_seeds_may_be_a_range_or_an_array(sweep):
    for seeds in (range(2), np.arange(2)):
        assert orchestrator.run(None, *INLINE, seeds=seeds, dry_run=True).plan["runs"] == 12


@pytest.mark.parametrize(
    ("old", "new", "status", "message"),
    [
        ("def score", "def test", 2, "must define score(state, task)"),
        ("TASKS = [0, 1, 2]", "", 2, "name the tasks"),
        ("log, rate", "loader, log, rate", 2, "such as loader, needs a default"),
        ("return heads", "return", 1, "returned nothing"),
        (
            "return heads",
            "return [torch.nn.ReLU()]",
            1,
            "ReLU as state[0]; return its .state_dict()",
        ),
        ("return state[task]\n", "return {'acc': 1}\n", 2, 'METRIC = "acc"'),
    ],
)
def test_a_mistake_says_what_to_fix(sweep, write, old, new, status, message):
    write("heads.py", SCRIPT.replace(old, new))
    swept = sweep(*ONE_ORDER)
    assert swept.status == status
    assert message in swept.said


def test_a_nested_state_comes_back_as_it_was():
    weight = torch.nn.Parameter(torch.ones(2))
    (optimiser := torch.optim.Adam([weight])).step(lambda: weight.sum().backward())
    state = [optimiser.state_dict(), (np.arange(3), np.float32(2), float("inf")), {(1, "a"): None}]
    assert repr(from_state(to_state(state))) == repr(state)
    shuffled = {name: torch.ones(1) for name in "zebra"}
    assert [*from_bytes(to_bytes(shuffled))] == [*"zebra"]
    with pytest.raises(InputError, match=r"set as state\['seen'\]"):
        to_state({"seen": {1}})
    assert json.loads(to_state(1)["(outline)"].numpy().tobytes()) == 1
