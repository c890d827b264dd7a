from pathlib import Path

SCRIPT = """
def train(state, task, classes):
    return 1
def score(state, task, classes, learned):
    return {"score": 10 * len(learned) + int(classes[0]), "items": 1 + int(classes[0])}
"""


def test_groups_are_logged_by_their_step(sweep, client):
    Path("mine.py").write_text(SCRIPT)
    swept = sweep(
        "problem=mine.py", "classes=4", "increment=2", "orders=sample:2", "executor=inline"
    )
    assert swept.status == 0, swept.said
    runs = client.search_runs([client.get_experiment_by_name("mine").experiment_id])
    for run in runs:
        if "order" in run.data.params:
            curves = {name for name in run.data.metrics if name.startswith("test/")}
            assert curves == {"test/score/group1", "test/score/group2"}
            assert "average_incremental" in run.data.metrics


def test_a_programs_own_score_on_all_that_it_has_seen_is_a_curve(sweep, client):
    Path("made.json").write_text('{"acc": [[9], [6, 8]], "seen": {"acc": [9, 4]}}')
    command = ["command.run=cp made.json {out}/scores.json", "command.metric=acc", "orders=[a>b]"]
    swept = sweep("problem=command", "tasks=a,b", "seeds=1", *command, "executor=inline")
    assert swept.status == 0, swept.said
    [run] = client.search_runs(["1"], "params.order = 'a>b'")
    assert run.data.metrics["test/acc/all seen"] == run.data.metrics["final"] == 4
