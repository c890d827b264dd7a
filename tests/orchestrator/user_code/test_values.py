"""A value is text until its setting's type reads it, in a file as on the command line."""

from pathlib import Path

import pytest

from orchestrator.study import load_study
from orchestrator.study.phrases import Budget
from tests.sweeps import TOY
from trainables import InputError

HEAD = "from pathlib import Path\nfrom typing import Literal\n"
SCRIPT = "def train(state, task, {}): return {}\ndef score(state, task): return state"
INLINE = ["problem=mine/s.py", "tasks=a", "executor=inline", "mlflow.enabled=false"]


def both_ways(write, key, text, *arguments):
    write("study.yaml", f"problem: s.py\ntasks: [a]\n{key}: {text}", head="")
    yield load_study(["study=mine/study.yaml", *arguments])
    yield load_study([*INLINE, f"{key}={text}", *arguments])


@pytest.mark.parametrize("future", ["", "from __future__ import annotations\n"])
@pytest.mark.parametrize(
    ("parameter", "text", "meant"),
    [
        ("x='adam'", "off", "off"),
        ("x='1'", "1.10", "1.10"),
        ("x=None", "007", "007"),
        ("x=None", "2024_01", "2024_01"),
        ("x=None", '"Run_A"', "Run_A"),
        ("x=None", "1e-3", 0.001),
        ("x=None", "[1, 007, {a: true}]", [1, "007", {"a": True}]),
        ("x: str | None = None", "1.10", "1.10"),
        ("x: Path = None", "007", Path("007")),
        ("x=True", "off", False),
        ("x: bool = None", "Yes", True),
        ("x=True", "0", 0),
        ("x=0", "true", True),
        ("x=1", "010", 10),
        ("x=1.0", ".inf", float("inf")),
        ("x=1.0", "none", None),
        ("x: int = 1", "1e3", 1000),
        ("x: float = 1", "2", 2),
        ("x: list[str] = None", "1,010", ["1", "010"]),
        ("x=('sgd', 0.9)", "[adam, 0.5]", ("adam", 0.5)),
        ("x: Literal[1, 'off'] = 1", "off", "off"),
    ],
)
def test_a_scripts_parameter(write, future, parameter, text, meant):
    write("s.py", SCRIPT.format(parameter, 1), head=future + HEAD)
    for study in both_ways(write, "x", text):
        assert repr(study.methods["s"].x) == repr(meant)


@pytest.mark.parametrize(
    ("parameter", "text"), [("x: int = 1", "2.5"), ("x=0.1", "off"), ("x: Literal['a'] = 'a'", "b")]
)
def test_a_value_of_another_type_is_refused(write, parameter, text):
    write("s.py", SCRIPT.format(parameter, 1), head=HEAD)
    with pytest.raises(InputError, match=f"x cannot be '?{text}"):
        load_study([*INLINE, f"x={text}"])


def test_a_word_that_could_be_a_switch_gets_a_note(sweep, write):
    write("s.py", SCRIPT.format("amp=None", 1))
    assert "amp=off is passed as text" in sweep(*INLINE, "amp=off", "dry_run=true").said


def test_the_sweeps_own_settings(write):
    write("s.py", SCRIPT.format("", 1))
    write("tasks.yaml", "problem: s.py\ntasks: [007, 010, no]\norders: [[010, no, 007]]", head="")
    assert [*load_study(["study=mine/tasks.yaml"]).orders] == [("010", "no", "007")]
    assert {x.problem.version_ for x in both_ways(write, "version", "1.10")} == {"1.10"}
    for text in ("48:00:00", "1-24:00:00"):
        budgets = {x.settings.budget for x in both_ways(write, "budget", text)}
        assert budgets == {Budget(seconds=48 * 3600)}
    with pytest.raises(InputError, match="neither a time"):
        next(both_ways(write, "budget", "48:00"))


@pytest.mark.parametrize(
    ("annotation", "text", "meant"),
    [
        ("Any", "3", 3),
        ("dict", "{1: 0.5}", {1: 0.5}),
        ("int | str", "3", 3),
        ("int | str", "auto", "auto"),
        ("Literal[1, 2]", "2", 2),
        ("tuple[str, int]", "[007, 1e3]", ("007", 1000)),
    ],
)
def test_a_users_class(write, annotation, text, meant):
    method = f"@dataclass(frozen=True, kw_only=True)\nclass M(Plain):\n x: {annotation} = None"
    write("m.py", f"from typing import Any, Literal\nfrom tests.toys import Plain\n{method}")
    found = load_study([TOY, "methods=mine/m.py:M", f"x={text}"]).methods["m"].x
    assert repr(found) == repr(meant)


@pytest.mark.parametrize(
    ("name", "ours"),
    [
        ("timeout", "2h"),
        ("direction", "minimize"),
        ("depends", "mine"),
        ("ignore_changes", "x"),
        ("compare_with", "s"),
        ("keep", "final"),
        ("store", "elsewhere"),
    ],
)
@pytest.mark.without_report
def test_a_name_that_the_users_code_declares_stays_theirs(sweep, write, name, ours):
    write("s.py", SCRIPT.format(f"{name}=5", name))
    swept = sweep(*INLINE, f"{name}=7", f"orchestrator.{name}={ours}")
    assert swept.table("runs").final.tolist() == [7]
    assert f"The sweep's setting is orchestrator.{name}=" in swept.said
    again = load_study([f"study={swept.out / 'study.yaml'}"])
    assert (getattr(again.methods["s"], name), ours in str(getattr(again.settings, name))) == (
        7,
        True,
    )

    write("s.py", SCRIPT.format("", 1))
    assert ours in str(getattr(load_study([*INLINE, f"{name}={ours}"]).settings, name))
    assert name in load_study([*INLINE, f"define.{name}=s", f"methods={name}"]).methods


def test_the_qualifier_reaches_even_the_names_that_load_the_code(write):
    write("s.py", SCRIPT.format("methods=1", 1))
    write("study.yaml", "orchestrator: {problem: s.py, tasks: [a]}\ns: {methods: 2}", head="")
    study = load_study(["study=mine/study.yaml", "orchestrator.methods=s,individual"])
    assert ([*study.methods], study.methods["s"].methods) == (["s", "individual"], 2)


def test_a_shipped_study_sets_nothing_of_a_users_method(write):
    method = "@dataclass(frozen=True, kw_only=True)\nclass M(Sequential):\n seeds: int = 5"
    write("m.py", f"from trainables import Sequential\n{method}")
    study = load_study(["study=demo", "methods=mine/m.py:M"])
    assert (study.methods["m"].seeds, study.settings.seeds) == (5, load_study([]).settings.seeds)


@pytest.mark.parametrize("name", ["step", "value", "final", "state"])
def test_a_searched_setting_leaves_the_tables_own_columns_alone(sweep, write, name):
    write(
        "s.py", f"def train(s, t, {name}=1): return {name}\ndef score(s, t, split): return 10 * s"
    )
    swept = sweep(*INLINE, f"space.settings.{name}=1,3")
    scores = swept.table("scores")
    assert {*zip(scores.step, scores.value, scores[f"setting.{name}"], strict=True)} == {
        (1, 10, 1),
        (1, 30, 3),
    }
    assert {*swept.table("points").state} == {"complete"}


def test_a_scripts_own_labels_stay_its_own(sweep, write):
    write("s.py", SCRIPT.format("labels=5", "labels"))
    swept = sweep(*INLINE, "labels=7", "orchestrator.labels.s=Mine")
    assert swept.table("tables/main").iloc[0].tolist()[:2] == ["Mine", 7]
