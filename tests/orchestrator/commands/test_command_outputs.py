"""Per-task commands whose scores, checkpoints and configuration are in shapes of their own."""

import json
from pathlib import Path

import pytest

from orchestrator import Results

NESTED = {
    "results": {
        task: {"alias": task, "acc,none": value} for task, value in {"a": 1, "b": 3}.items()
    },
    "n-samples": {"a": {"original": 9}, "b": {"original": 9}},
}
BY_TASK = {"match_for_a": 1, "match_for_b": 3, "rouge_for_a": 5, "rouge_for_b": 5, "match": 7}
TIMED = {"eval_accuracy": 2, "eval_runtime": 1.5, "eval_samples": 9, "eval_steps_per_second": 4}


@pytest.mark.parametrize(
    ("written", "command", "metrics"),
    [
        (TIMED, {"metric": "eval_accuracy"}, {"eval_accuracy"}),
        (BY_TASK, {"metric": "match_for_{task}"}, {"match", "rouge"}),
        ({"val/a/f1": 1, "val/b/f1": 3}, {"metric": "val/{task}/f1"}, {"val/f1"}),
        (NESTED, {"metric": "acc,none"}, {"acc,none"}),
        ([1, 3], {"format": "read.py:read"}, {"score"}),
    ],
)
def test_scores_are_found_as_programs_write_them(project, sweep, written, command, metrics):
    Path("mine/given.json").write_text(json.dumps(written))
    Path("mine/read.py").write_text(
        "import json\nread = lambda path: dict(zip('ab', json.loads(path.read_text())))"
    )
    copy = 'mkdir "$3/model"; cp given.json "$3/model/results_$$.json"'
    study = project(after_score=copy, command=command | {"scores": "**/results_*.json"})
    swept = sweep(study, "tasks=a,b", "orders=[b>a]")
    assert swept.status == 0, swept.said
    assert swept.table("runs").final.tolist() == [2]
    assert set(swept.table("scores").metric) == metrics


@pytest.mark.parametrize(
    ("scores", "message"),
    [
        ("*.json", "must match one path, not given.json and scores.json"),
        ("given.json", "has several scores of a, under val.a and test.a"),
    ],
)
def test_scores_that_could_be_either_of_two_are_refused(project, sweep, scores, message):
    both = {split: {"a": {"score": 1}} for split in ("val", "test")}
    copy = f"echo '{json.dumps(both)}' > \"$3/given.json\""
    swept = sweep(project(after_score=copy, command={"scores": scores}))
    assert (swept.status, message in swept.said) == (2, True), swept.said


def test_a_checkpoint_in_a_subfolder_with_a_config_of_the_tasks_so_far(project, sweep):
    Path("mine/config").mkdir()
    Path("mine/config/plain.txt").write_text("{learned}|{task}")
    Path("mine/config/scores.json.j2").write_text(
        '{ {% for name in learned + [task] %}"acc_{{ name }}": {{ loop.index * rate|int }}, '
        '{% endfor %} "epoch": 1}'
    )
    after = """
    mkdir -p "$4/adapter" "$4/cache/deep"; mv "$4/learned" "$4/adapter"
    touch "$4/cache/deep/x.arrow" "$4/adapter/y.arrow"; cp "$5"/* "$4"; ln -s "$PWD/base" "$4/base"
    """
    command = {
        "train": "sh train.sh {checkpoint} {task} {seed} {out} config",
        "score": None,
        "start": "base",
        "checkpoint": "adap*",
        "exclude": ["cache", "*.arrow", "base/*"],
        "templates": ["config"],
        "metric": "acc_{task}",
    }
    Path("mine/base").mkdir()
    Path("mine/base/learned").write_text("start\n")
    swept = sweep(project(after, command=command, rate=10), "orders=[c>a>b]")
    assert swept.status == 0, swept.said
    last = swept.table("scores").query("step == 3")
    assert dict(zip(last.task, last.value, strict=True)) == {"c": 10, "a": 20, "b": 30}
    adapter = Results(swept.out).model("train", "c>a>b", 43).loaded
    assert (adapter / "learned").read_text().split() == ["start", "c", "a", "b"]
    assert (adapter.parent / "plain.txt").read_text() == "c,a|b"
    assert not [*adapter.parent.rglob("*.arrow"), *adapter.parent.glob("cache")]
    assert Path("mine/base/learned").exists()
    missing = sweep(project(after, command=command | {"checkpoint": "model"}, rate=10))
    assert "command.train did not write {out}/model" in missing.said


def test_order_is_still_a_setting_of_a_per_task_command(project, sweep):
    train = "sh train.sh {checkpoint} {task} {seed} {out} {order}"
    swept = sweep(project('test "$5" = 2', command={"train": train}, order=2), "tasks=a")
    assert swept.status == 0, swept.said
