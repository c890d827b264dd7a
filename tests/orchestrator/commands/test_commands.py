"""`problem=command`: what a sweep of a user's programs computes, and when it computes again."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from mlflow import MlflowClient

from orchestrator import Results
from orchestrator.check.__main__ import main as check
from tests.sweeps import graph_of

pytestmark = pytest.mark.without_report


def is_right(swept):
    scores = swept.table("scores")
    places = [row.order.split(">").index(row.task) + 1 for row in scores.itertuples()]
    return swept.status == 0 and len(scores) > 0 and scores.value.tolist() == places


def test_the_tree_is_shared_and_only_an_edit_of_train_trains_again(project, sweep):
    first = sweep(project(), report=True)
    assert is_right(first), first.said
    assert (first.plan["trainings"], len(first.table("scores"))) == (15, 36)
    assert set(first.table("runs").method) == {"train"}
    assert [*Path("store/scratch").iterdir()] == []

    rescored = sweep(project(after_score="# Edited"), "orders=[b>c>a]")
    assert "0 trainings (the store saves 3)" in rescored.said
    assert "mine/score.sh" in rescored.said
    assert is_right(rescored)
    assert "15 trainings (the store saves 0)" in sweep(project("# Edited"), "dry_run=true").said


def test_a_python_program_is_known_by_the_modules_it_imports(project, sweep):
    train = f"{sys.executable} -S fit.py {{checkpoint}} {{task}} {{out}}"
    study = project(command={"train": train}, tasks=["a"])
    Path("mine/fit.py").write_text("import sys, lib\nlib.save(sys.argv[2], sys.argv[3])")
    Path("mine/lib.py").write_text(
        "save = lambda task, out: open(out + '/learned', 'w').write(task)"
    )
    assert is_right(sweep(study))
    Path("mine/plot.py").write_text("")
    assert "0 trainings" in sweep(study, "dry_run=true").said
    with Path("mine/lib.py").open("a") as file:
        file.write("\n")
    assert "1 training (the store saves 0)" in sweep(study, "dry_run=true").said


@pytest.mark.parametrize(
    ("word", "files"),
    [
        ("results/base", {"results/base/weights": ""}),
        ("{data_root}/{task}", {"data/a.train": ""}),
        ("run.sh", {"run.sh": "cd src; sh inner.sh", "src/inner.sh": ""}),
        ("run.sh", {"run.sh": 'sh "$HOME/code/inner.sh"', "code/inner.sh": ""}),
    ],
)
def test_what_a_command_reads_in_a_roundabout_way_counts(project, monkeypatch, word, files):
    monkeypatch.setenv("HOME", str(Path("mine").absolute()))
    train, score = "sh train.sh {checkpoint} {task} {out}", "sh score.sh {checkpoint} {out} test.py"
    study = project(command={"train": f"{train} {word}", "score": score})
    for name, text in files.items():
        (file := Path("mine", name)).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    before = graph_of(study, "data_root=mine/data").runs[0].final_state
    file.write_text("# Edited")
    assert graph_of(study, "data_root=mine/data").runs[0].final_state != before


def test_methods_that_differ_only_in_their_folder_or_as_baselines_are_kept_apart(project):
    score = "sh score.sh {checkpoint} {task} {out} {method}"
    study = project(command={"score": score}, other={"command": {"folder": "copy"}})
    shutil.copytree("mine", "copy")
    runs = graph_of(study, "methods=mine,other,individual", "orders=[a>b>c]").runs
    assert len({run.final_state for run in runs}) == 3


@pytest.mark.parametrize("more", [[], ["store.max_gb=0"]])
def test_writing_into_a_checkpoint_or_the_start_harms_no_other_order(project, sweep, more):
    study = project(
        'echo "a b c" > "$1/learned"\necho "$1" > "$4/base"',
        'echo "c b a" > "$1/learned"',
        {"start": "base"},
    )
    Path("mine/base").mkdir()
    Path("mine/base/learned").touch()
    swept = sweep(study, "orders=[a>b>c,a>c>b,b>a>c]", *more)
    assert is_right(swept), swept.said
    assert Path("mine/base/learned").read_text() == ""
    # An adapter notes where its base model was, and must find it there later.
    assert {link.resolve() for link in Path("store/starts").glob("*/*")} == {
        Path("mine/base").resolve()
    }


def test_a_checkpoint_that_is_cut_short_is_trained_again(project, sweep):
    swept = sweep(project('ln -s "$4/seed" "$4/link"'), "orders=[a>b>c]")
    for file in Path("store/checkpoints").iterdir():
        content = file.read_bytes()
        file.write_bytes(content[: content.index(b"checkpoint/seed")])
    folder = Results(swept.out).model("train", "a>b>c", 43).loaded
    assert (folder / "learned").read_text().split() == ["a", "b", "c"]
    assert (folder / "link").read_text() == (folder / "seed").read_text() == "43\n"


def test_placeholders_are_settings_and_each_stays_one_argument(project, sweep):
    train = "sh train.sh {checkpoint} {task} {seed} {out} {note} {learned}"
    study = project(
        'printf "%s|%s|%s" "$5" "$6" "$#" > "$4/arguments"',
        command={"train": train},
        methods=["plain", "odd", "other"],
        note="007",
        odd={"note": "a b; touch x `id`"},
        other={"command": {"train": "sh train.sh {checkpoint} {task} {seed} {out}"}},
    )
    swept = sweep(study, "orders=[c>a>b]")
    assert is_right(swept), swept.said
    results = Results(swept.out)
    assert [
        (results.model(method, "c>a>b", 43).loaded / "arguments").read_text()
        for method in ("plain", "odd", "other")
    ] == ["007|c,a|6", "a b; touch x `id`|c,a|6", "||4"]


def test_a_search_varies_a_placeholder(project, sweep):
    study = project(
        'echo "$5" > "$4/lr"',
        'echo "{\\"score\\": $(cat "$1/lr")}" > "$3/scores.json"',
        {
            "train": "sh train.sh {checkpoint} {task} {seed} {out} {lr}",
            "score": "sh score.sh {checkpoint} {task} {out} {split}",
        },
        tasks=["a", "b"],
        lr=1,
        space={"settings": {"lr": [1, 3, 2]}},
    )
    swept = sweep(study, report=True)
    assert swept.status == 0, swept.said
    assert set(swept.table("chosen/scores").value) == {3}


def test_train_may_write_the_scores_itself(project, sweep):
    scores = """
    awk '{printf "%s\\"%s\\": {\\"score\\": %d}", (NR > 1 ? "," : "{"), $1, NR} END {print "}"}' \\
        "$4/learned" > "$4/scores.json"
    """
    assert is_right(sweep(project(scores, command={"score": None}), "orders=[a>c>b,b>a>c]"))


def test_individual_and_joint_come_from_a_program_that_takes_a_list(project, sweep):
    refused = sweep(project(), "methods=joint")
    assert (refused.status, "write {tasks} in place of {task}" in refused.said) == (2, True)
    study = project(
        after_score='echo "{\\"score\\": $(wc -c < "$1/learned")}" > "$3/scores.json"',
        command={"train": "sh train.sh {checkpoint} {tasks} {seed} {out}"},
    )
    swept = sweep(study, "methods=mine,joint,individual")
    assert swept.status == 0, swept.said
    assert swept.plan["trainings"] == 15 + 4
    results = Results(swept.out)
    for method, learned in {"joint": "a,b,c\n", "individual": "b\n", "mine": "c\nb\na\n"}.items():
        assert (results.model(method, "c>b>a", 43, "b").loaded / "learned").read_text() == learned
    two_orders = ["methods=joint,individual", "orders=[c>b>a,b>c>a]"]
    assert sweep(study, *two_orders, "share=false").scores == sweep(study, *two_orders).scores


def test_output_curves_and_costs_reach_the_results_and_mlflow(project, sweep):
    printed = """
    echo "learning $2" >&2
    echo '{"step": 10, "loss": 0.5}'
    echo "{'step': 20, 'loss': '0.25'}"
    echo "threads $OMP_NUM_THREADS, gpus [$CUDA_VISIBLE_DEVICES]"
    i=0; while [ $i -lt 40000 ]; do i=$((i + 1)); done
    """
    tracked = [project(printed), "orders=[b>a>c]", "mlflow.enabled=true", "resources.gpus=0"]
    swept = sweep(*tracked, report=True)
    fits = swept.table("stages").query("kind == 'fit'")
    log = (swept.out / fits.output_file.iloc[0]).read_text()
    assert "learning b\n" in log
    assert "threads 1, gpus []" in log
    curve = swept.table("curves").query("prefix == 'b>a'")
    assert curve[["curve", "step", "value"]].to_numpy().tolist() == [
        ["loss", 10, 0.5],
        ["loss", 20, 0.25],
    ]
    costs = swept.table("costs").iloc[0]
    assert costs.peak_memory_mb > 0
    assert costs.cpu_seconds > 0.03

    client = MlflowClient(f"sqlite:///{Path('mlflow.db').absolute()}")
    experiment = client.get_experiment_by_name("study").experiment_id
    [child] = client.search_runs([experiment], "params.order = 'b>a>c'")
    history = client.get_metric_history(child.info.run_id, "curve/a/loss")
    assert [(point.step, point.value) for point in history] == [(10, 0.5), (20, 0.25)]
    output = Path(client.download_artifacts(child.info.run_id, "output.log")).read_text()
    assert output.index("learning b") < output.index("learning a") < output.index("learning c")
    again = sweep(*tracked, report=True)
    assert "superseded" not in again.said


def test_a_program_that_ignores_its_seed_is_found_out_early(project, sweep):
    assert "Warning" not in sweep(project(), "seeds=100,200", "tasks=a,b", report=True).said
    said = sweep(project('echo 42 > "$4/seed"'), "seeds=100,200", report=True).said
    assert said.count("seeds 100 and 200 gave train the same model") == 1
    began = sorted(Path("store/records").glob("fit-*"), key=lambda file: file.stat().st_mtime_ns)
    samples = [json.loads(file.read_text()).get("sample") for file in began[-30:]]
    assert samples[0] in samples[1:12]


def test_item_scores_are_kept_for_the_final_models(project, sweep):
    items = [{"value": 100, "id": "x", "patient": 1}, {"value": 0, "id": "y", "patient": 2}]
    score = "echo '{}' > \"$3/scores.json\""
    study = project(after_score=score.format(json.dumps({"score": 50, "items": items})))
    swept = sweep(study, "tasks=a,b", report=True)
    table = Results(swept.out).items
    assert (len(table), set(table.step)) == (2 * 2 * 2, {2})
    assert table[["item", "group", "value"]].head(2).to_numpy().tolist() == [
        ["x", "1", 100],
        ["y", "2", 0],
    ]
    study = project(after_score=score.format('{"score": 50, "items": [1, 0]}'))
    other_unit = sweep(study, "tasks=a")
    assert "have the mean 0.5, but its score is 50" in other_unit.said


def test_the_check_finds_a_program_that_does_not_repeat(project, capsys):
    assert check([project(), "tasks=a,b"]) == 0
    unsteady = project(
        'echo $$ > "$4/pid"', 'echo "{\\"score\\": $(cat "$1/pid")}" > "$3/scores.json"'
    )
    assert check([unsteady, "tasks=a,b"]) == 1
    assert "repeats" in capsys.readouterr().out
