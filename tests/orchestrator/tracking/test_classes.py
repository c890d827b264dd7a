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
