"""Commands under `benchmarks:`, `tune:` and `space=`."""

from pathlib import Path

import pandas as pd
import pytest
import yaml
from mlflow import MlflowClient

from orchestrator import Results
from orchestrator.remote.submit import _files_to_send, _replace
from orchestrator.report.__main__ import main as report
from orchestrator.study import load_study
from orchestrator.study.tuning import studies_in

HERE = ["executor=inline", "resources.gpus=0", "mlflow.enabled=false"]
TRAIN = "sh train.sh {out} {method} {lr} {level} {seed} {task} {checkpoint}"
PROGRAM = """
[ "$2 $4" = "good 0" ] && exit 1
case $3 in NaN | null) points=$3 ;; *) points=$(($3 + $4 + $5 % 3)) ;; esac
scores="{\\"a\\": {\\"accuracy\\": $points}}"
[ "$4" = 7 ] && echo '{"step": 1, "loss": 2}' && echo '{"step": 2, "loss": 1}'
[ "$6" = whole ] && scores="{\\"accuracy\\": [[$points]]}"
echo "{\\"val\\": $scores, \\"test\\": $scores}" > "$1/scores.json"
"""


@pytest.fixture
def study(sweep):
    def written(**settings):
        Path("train.sh").write_text(PROGRAM)
        command = {"train": TRAIN, "metric": "accuracy", "splits": ["val", "test"]}
        own = {"problem": "command", "command": command, "tasks": ["a"], "seeds": [1, 2]}
        own |= {"methods": ["good", "poor"], "lr": 1, "level": 50, **settings}
        Path("study.yaml").write_text(yaml.safe_dump(own, sort_keys=False))
        return ["study=study.yaml", *HERE]

    return written


def finals(swept):
    return swept.table("runs").groupby("benchmark").final.mean().to_dict()


def test_one_command_line_in_two_folders_gives_each_its_own_scores(sweep):
    command = {"run": "sh run.sh {seed} {out}", "metric": "accuracy"}
    for name, level in {"easy": 90, "hard": 20}.items():
        Path(name).mkdir()
        Path(name, "level.json").write_text(f'{{"accuracy": [[{level}]]}}')
        Path(name, "run.sh").write_text('cp level.json "$2/scores.json"')
        own = {"problem": "command", "tasks": ["a"], "command": command}
        Path(name, "study.yaml").write_text(yaml.safe_dump(own))
    both = [f"benchmarks.{name}.extends={name}/study.yaml" for name in ("easy", "hard")]
    Path("table.yaml").write_text("seeds: [1]")
    first = sweep("study=table.yaml", *both, *HERE)
    assert finals(first) == {"easy": 90, "hard": 20}

    turned = sweep("study=table.yaml", *both[::-1], *HERE)
    assert (finals(turned), "to do      0 trainings" in turned.said) == (finals(first), True)
    model = Results(first.out / "benchmarks/hard").model("run", "a", 1)
    assert "20" in (model.loaded / "scores.json").read_text()


@pytest.mark.parametrize(
    ("diverged", "command"),
    [
        ("NaN", []),
        ("null", []),
        ("NaN", ["command.train=null", f"command.run={TRAIN.partition(' {task}')[0]} whole"]),
    ],
)
def test_a_first_trial_that_diverges_costs_only_itself(sweep, study, diverged, command):
    typed = study(methods=["good"], tune={"runs": 2, "settings": {"lr": [0, 1, 2]}})
    Path("train.sh").write_text(f'[ $3 = 0 ] && set -- "$1" $2 {diverged} $4 $5 $6{PROGRAM}')
    swept = sweep(*typed, *command)
    assert swept.table("trials").state[0] == "failed", swept.said
    assert swept.table("tables/tuning").chosen[0] >= 2


def test_trials_without_validation_scores_are_an_error(sweep, study):
    typed = study(tune={"runs": 2, "settings": {"lr": [1, 2]}})
    Path("train.sh").write_text(f'set -- "$1" $2 null $4 $5{PROGRAM}')
    swept = sweep(*typed)
    assert (swept.status, "validation score" in swept.said) == (2, True), swept.said


def test_no_rival_wins_because_a_methods_tuning_failed(sweep, study, capsys):
    tune = {"runs": 2, "settings": {"good.lr": [30, 40]}}
    benchmarks = {"easy": {"level": 50}, "hard": {"level": 0}}
    methods = {"methods": ["good", "mid", "poor"], "mid": {"lr": 10}}
    swept = sweep(*study(tune=tune, benchmarks=benchmarks, **methods))
    assert report([f"scores={swept.out}", "out=again"]) == 0
    for said in (swept.said, capsys.readouterr().out):
        assert "hard†" in said
        assert "mid beats" not in said
    assert "failed for good" in Path("again/benchmarks/hard/report.html").read_text()
    assert Results(swept.out / "benchmarks/hard").plan["runs"] == 4


def test_a_rerun_in_which_every_trial_fails_leaves_the_earlier_results_alone(sweep, study):
    typed = study(methods=["good"], tune={"runs": 2, "settings": {"lr": [1, 3]}})
    first = sweep(*typed, "mlflow.enabled=true", out="same")
    assert "same model" not in first.said  # One trial scores as the other does on another seed.
    trials = first.table("trials")
    assert sweep(*typed, "mlflow.enabled=true", "level=0", out="same").status == 1
    pd.testing.assert_frame_equal(first.table("trials"), trials)
    runs = MlflowClient(f"sqlite:///{Path('mlflow.db').absolute()}").search_runs(["1"])
    assert [(run.info.status, run.data.tags["sweep.superseded"]) for run in runs] == [
        ("FINISHED", "false")
    ] * 3


def test_a_rerun_leaves_no_table_that_it_would_not_write(sweep, study):
    typed = study(methods=["good"], benchmarks={"one": {"level": 7}})
    curves = sweep(*typed, out="same").out / "benchmarks/one/curves.csv"
    assert curves.exists()
    sweep(*typed, "level=8", out="same")
    assert not curves.exists()


def test_a_report_of_a_search_keeps_its_benchmarks_apart(sweep, study):
    benchmarks = {"easy": {"level": 50}, "hard": {"level": 10, "command": {"metric": "dice"}}}
    typed = study(benchmarks=benchmarks)
    Path("train.sh").write_text(
        f'{PROGRAM}[ $4 = 50 ] || sed -i s/accuracy/dice/g "$1/scores.json"'
    )
    swept = sweep(*typed, "space.method=good", "space.settings.lr=1,2")
    assert report([f"scores={swept.out}", "out=again"]) == 0
    again, columns = pd.read_csv("again/summary.csv"), ["method", "mean", "complete"]
    for name in benchmarks:
        own = Results(swept.out / "chosen" / name).table("summary").query("score == 'final'")
        rows = again.query("benchmark == @name and score == 'final'")
        assert rows[columns].to_numpy().tolist() == own[columns].to_numpy().tolist()


def test_a_template_is_read_once_and_sent_whole(study):
    Path("exps").mkdir()
    Path("exps/base").touch()
    Path("exps/own").write_text("{lr}")
    typed = study(tune={"settings": {"lr": [1, 2]}})
    loaded = load_study([*typed, f"command.train={TRAIN} exps/own", "command.templates=exps"])
    Path("exps/own").write_text("{lr} edited")
    texts = {
        own.methods["good"].command.identity("fit")["templates"][0] for own in studies_in(loaded)
    }
    assert (len(texts), "exps/base" in _files_to_send(loaded)) == (1, True)


def test_a_benchmark_without_validation_scores_is_no_success(sweep, study):
    typed = study(
        tune={"runs": 2, "settings": {"lr": [1, 2]}},
        benchmarks={"a": {"level": 1}, "b": {"level": 2}},
    )
    Path("train.sh").write_text(f'[ $4 = 2 ] && set -- "$1" $2 null $4 $5{PROGRAM}')
    swept = sweep(*typed)
    assert (swept.status, "lacked a validation score" in swept.said) == (1, True), swept.said


def test_results_from_a_cluster_replace_earlier_ones_as_a_rerun_does(sweep, study):
    typed = study(methods=["good"], benchmarks={"one": {"level": 7}})
    here, head = sweep(*typed), sweep(*typed, "level=8")
    earlier, curves = here.scores, here.out / "benchmarks/one/curves.csv"
    for _ in range(2):
        _replace(here.out, head.out)
        assert [file.read_text() for file in here.out.glob("scores.replaced*")] == [earlier]
    assert (here.scores, curves.exists()) == (head.scores, False)
