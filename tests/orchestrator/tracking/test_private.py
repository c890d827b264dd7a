"""Real items go to MLflow only when the user asks."""

from pathlib import Path

import pytest

SCRIPT = """
def train(state, task, gain=0):
    return gain
def score(state, task, split):
    return {"score": state, "items": [{"value": state, "item": "PATIENT.png", "group": "PATIENT"}]}
"""


@pytest.mark.parametrize(
    ("study", "private"),
    [
        ("problem=mine.py tasks=a", "items.parquet"),
        ("problem=mine.py tasks=a space.settings.gain=0,1", "items.parquet"),
        ("problem=mine.py tasks=a benchmarks.p.examples=true benchmarks.q.gain=1", "items.parquet"),
        ("study=vqa_demo methods=majority orders=sample:1 seeds=1", "predictions.csv"),
    ],
)
def test_files_of_items_are_logged_only_with_examples(sweep, client, database, study, private):
    def logged():
        return {file.name for file in Path("mlruns").rglob("*")}

    Path("mine.py").write_text(SCRIPT)
    arguments = [*study.split(), "executor=inline", "resources.gpus=0"]
    swept = sweep(*arguments, out="same")
    assert swept.status == 0, swept.said
    assert any(swept.out.rglob(private))
    assert {"scores.csv", "report.html"} <= logged()
    assert private not in logged()
    files = filter(Path.is_file, [database, *Path("mlruns").rglob("*")])
    assert not [file for file in files if b"PATIENT" in file.read_bytes()]

    sweep(*arguments, "examples=true", out="same")
    assert private in logged()
