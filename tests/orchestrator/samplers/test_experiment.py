"""`benchmarks:` and `tune:`."""

import sys
from pathlib import Path

import pytest
import yaml

from orchestrator import Results
from orchestrator.results.folder import parts_of
from orchestrator.study import load_study
from tests.sweeps import REPOSITORY, TOY
from trainables import InputError

BASE = str(REPOSITORY / "tests" / "toy.yaml")
TWO = {"two": {"extends": BASE, "count": 2}, "three": {"extends": BASE}}


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def written(**settings):
        study = {"orders": "balanced:6", "benchmarks": TWO, **settings}
        Path("table.yaml").write_text(yaml.safe_dump(study, sort_keys=False))
        return "study=table.yaml"

    return written


def ideal_is(best):
    def score(state, evaluation):
        return 50 - abs(getattr(evaluation.method, "ideal", best) - best)

    return score


def tuned(bench, *arguments, best=3):
    bench.score = ideal_is(best)
    return bench.drive(*arguments).result()


def test_a_benchmarks_base_lies_beneath_the_file_and_its_changes_beneath_the_command_line(table):
    study = table(count=4, methods=["plain"])
    counts = {name: len(own.tasks) for name, own in load_study([study]).benchmarks.items()}
    assert counts == {"two": 2, "three": 4}
    typed = load_study(
        [
            study,
            "count=5",
            "benchmarks.two=null",
            "benchmarks.six.count=6",
            f"benchmarks.six.extends={BASE}",
        ]
    )
    assert {name: len(own.tasks) for name, own in typed.benchmarks.items()} == {
        "three": 5,
        "six": 6,
    }
    assert [*typed.methods] == ["plain"]


def test_a_benchmark_can_be_given_another_base_and_qualified_changes(table):
    Path("long.yaml").write_text(f"extends: {BASE}\ncount: 5\n")
    Path("short.yaml").write_text(f"extends: {BASE}\ncount: 2\n")
    study = table(benchmarks={"one": {"extends": "long.yaml"}})
    assert len(load_study([study, "benchmarks.one.extends=short.yaml"]).tasks) == 2
    assert len(load_study([study, "orchestrator.benchmarks.one.count=4"]).tasks) == 4


def test_a_typed_value_is_never_overruled_by_the_tuning(bench, table):
    study = table(tune={"settings": {"ideal": [1, 3], "care": [1, 2]}}, trust_seeds=["plain"])
    for typed in ("ideal=7", "careful.ideal=7", "benchmarks.three.ideal=7"):
        with pytest.raises(InputError, match="ideal=null"):
            bench.sampler(study, typed)
    result = tuned(bench, study, "careful.ideal=7", "tune.settings.ideal=null")
    assert result.tested["three"].graph.study.methods["careful"].ideal == 7


def test_halving_chooses_the_best_for_a_third_of_the_runs_on_seeds_of_its_own(bench, table):
    result = tuned(bench, table(tune={"settings": {"ideal": [*range(12)]}}))
    assert [*result.tunings] == [("two", "careful"), ("three", "careful")]
    tuning = result.tunings["three", "careful"]
    assert (tuning.chosen.values, tuning.edges) == ({"ideal": 3}, {})
    assert sum(trial.size for trial in tuning.trials) == 12 * 12 / 3
    seen = {seed for trial in tuning.trials for seed in trial.runs[""].seed}
    assert {split for trial in tuning.trials for split in trial.scores[""].split} == {"val"}
    graph = result.tested["three"].graph
    assert (len(seen), seen & {run.seed for run in graph.runs}) == (12, set())
    assert graph.study.methods["careful"].ideal == 3


@pytest.mark.parametrize(
    ("values", "best", "chosen", "edge"),
    [([1, 2, 4], 8, 8, "highest"), ([1, 2, 4], 4.5, 4, None), ([0, 1, 2], 0, 0, None)],
)
def test_a_choice_at_the_edge_is_tried_further_out_once(bench, values, best, chosen, edge):
    result = tuned(bench, TOY, f"tune.settings.careful.ideal={values}", best=best)
    [tuning] = result.tunings.values()
    assert (tuning.chosen.values["ideal"], tuning.edges.get("ideal")) == (chosen, edge)
    assert len(tuning.trials) == 3 + bool(best)


@pytest.mark.parametrize("space", ["{low: 0, high: 10}", str([*range(30)])])
def test_a_larger_space_gets_the_budget_of_distinct_trials(bench, space):
    [tuning] = tuned(bench, TOY, f"tune.settings.ideal={space}", "tune.trials=8").tunings.values()
    tried = {trial.values["ideal"] for trial in tuning.trials}
    assert len(tried) in (8, 9)
    assert tuning.chosen.values["ideal"] == min(tried, key=lambda value: abs(value - 3))


def test_tuning_on_one_benchmark_reports_the_others(bench, table):
    result = tuned(bench, table(tune={"on": "two", "settings": {"ideal": [1, 3, 5]}}))
    assert ([*result.tunings], [*result.tested]) == ([("two", "careful")], ["three"])
    assert result.tested["three"].graph.study.methods["careful"].ideal == 3


def test_a_method_whose_every_trial_fails_is_left_out(bench, table):
    study = table(tune={"settings": {"care": [1, 2]}}, compare_with="careful")
    result = bench.drive(study, fails=lambda node: node.seed > 1000 and "c" in node.prefix).result()
    methods = {name: [*scored.graph.study.methods] for name, scored in result.tested.items()}
    assert methods == {"two": ["plain", "careful"], "three": ["plain"]}


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"tune": {"settings": {"idael": [1, 2]}}}, "no method has the setting idael"),
        ({"tune": {"settings": {"count": [1, 2]}}}, "same for every method"),
        ({"tune": {"settings": {"careful.idael": [1, 2]}}}, "idael"),
        ({"tune": {"settings": {"ideal": [1, "high"]}}}, "ideal"),
        ({"tune": {"on": "tow", "settings": {"ideal": [1, 2]}}}, "Did you mean 'two'"),
        ({"benchmarks": TWO | {"bad": {"extends": BASE, "cuont": 2}}}, "benchmark bad: unknown"),
        ({"benchmarks": TWO | {"far": {"extends": BASE, "store": "x"}}}, "another store.path"),
        ({"benchmarks": {"../up": {"extends": BASE}}}, "rename the benchmark"),
        ({"benchmarks": dict.fromkeys(["a b", "a_b"], TWO["two"])}, "rename the benchmark"),
        ({"benchmarks": {"a": "digits"}}, "extends: digits"),
        ({"tune": {"settings": {"careful.count": [1, 2]}}}, "same for every method"),
        ({"benchmarks": TWO | {"bare": None}}, "unknown benchmark 'bare'"),
        ({"extends": BASE}, "own problem would override"),
        ({"benchmarks": {"a": {"extends": BASE, "benchmarks": {"b": {}}}}}, "cannot have bench"),
        (
            {
                "benchmarks": TWO | {"two": {"extends": BASE, "tune": None}},
                "tune": {"on": "two", "settings": {"ideal": [1, 2]}},
            },
            "two needs the same `tune:`",
        ),
        (
            {
                "benchmarks": TWO | {"two": {"extends": BASE, "methods": ["plain"]}},
                "tune": {"on": "two", "settings": {"ideal": [1, 2]}},
            },
            "a method careful",
        ),
        ({"budget": 100}, "no budget"),
    ],
)
def test_a_mistake_anywhere_is_refused_before_training(bench, table, settings, words):
    with pytest.raises(InputError, match=words):
        bench.sampler(table(**settings))


def test_one_folder_takes_a_further_benchmark_and_a_failing_one_costs_no_other(sweep, table):
    tune = {"runs": 2, "settings": {"ideal": [1, 3, 5]}}
    first = sweep(table(tune=tune, benchmarks={"two": TWO["two"]}), out="same")
    assert first.status == 0, first.said
    assert first.table("tables/tuning").chosen.tolist() == [3]
    before = Path("journal").read_text()
    written = (first.out / "scores.csv").stat().st_mtime_ns
    again = sweep(table(tune=tune, benchmarks={"two": TWO["two"]}), out="same")
    assert "to do      0 trainings" in again.said
    assert (first.out / "scores.csv").stat().st_mtime_ns == written

    broken = {"extends": BASE, "count": 4, "trouble": "raise", "unprepared": "d/train"}
    second = sweep(table(tune=tune, benchmarks=TWO | {"broken": broken}), out="same")
    assert second.status == 1
    assert "Every trial failed for careful on broken" in second.said
    finals = second.table("runs").groupby("benchmark").final.count()
    assert finals.to_dict() == {"two": 12, "three": 12, "broken": 0}
    assert not list(second.out.glob("scores.replaced*"))
    assert Path("journal").read_text().startswith(before)
    assert "Stages failed" not in (second.out / "benchmarks/two/report.html").read_text()
    run = second.table("runs").query("benchmark == 'three'").iloc[-1]
    model = Results(second.out / "benchmarks/three").model("careful", run.order, run.seed)
    assert model.state["learned"].numel() == 3
    assert [*load_study([f"study={second.out / 'study.yaml'}"]).benchmarks] == [*TWO, "broken"]

    sweep(table(), "dry_run=true", out="same")
    assert [*load_study([f"study={second.out / 'study.yaml'}"]).benchmarks] == [*TWO, "broken"]
    third = sweep(table(), "benchmarks.three=null", out="same")
    assert [*load_study([f"study={third.out / 'study.yaml'}"]).benchmarks] == ["two"]
    assert [part.name for part in parts_of(third.out)] == ["two"]
    assert not [*third.out.glob("trials.csv"), *third.out.glob("tables/tuning.*")]


def test_a_study_that_is_only_tuned_has_the_verdict_of_a_plain_sweep(sweep):
    swept = sweep(TOY, "count=2", "seeds=1,2", "tune.runs=2", "tune.settings.ideal=[1,3,5]")
    assert swept.status == 0, swept.said
    [part] = parts_of(swept.out)
    verdict = (swept.out / "verdict.md").read_text()
    assert (part / "verdict.md").read_text().strip() in verdict
    assert "benchmark" not in verdict


def test_a_script_and_a_command_are_tuned_side_by_side(sweep, table):
    Path("mine.py").write_text(
        "METRIC = 'accuracy'\n"
        "def train(state, task, rate=0.0):\n    return {'rate': rate}\n"
        "def score(state, task, split):\n    return 50 - abs((state or {'rate': 9})['rate'] - 2)\n"
    )
    Path("program.py").write_text(
        "import json, sys\n"
        "scores = {'wer': 10 + abs(float(sys.argv[1]) - 3)}\n"
        "both = dict.fromkeys(['val', 'test'], {'a': scores})\n"
        "json.dump(both, open(sys.argv[2] + '/scores.json', 'w'))\n"
    )
    train = f"{sys.executable} -S program.py {{rate}} {{out}} {{task}} {{seed}} {{checkpoint}}"
    command = {"train": train, "metric": "wer", "splits": ["val", "test"]}
    benchmarks = {
        "script": {"problem": "mine.py"},
        "program": {"problem": "command", "command": command, "rate": 0},
    }
    tune = {"runs": 2, "settings": {"rate": [1, 2, 3, 4]}}
    study = table(tasks=["a"], orders="all", benchmarks=benchmarks, tune=tune)
    swept = sweep(study, "executor=inline", "mlflow.enabled=false", "resources.gpus=0")
    assert swept.status == 0, swept.said
    assert swept.table("runs").final.tolist() == [50, 10]
