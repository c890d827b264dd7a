from pathlib import Path

import pytest

from orchestrator.study import load_study

REPORTS = Path(__file__).parents[2] / "reports"
STUDIES = [
    file
    for paper in ("ecsa", "pa-ewc")
    for file in sorted((REPORTS / paper).glob("*.yaml"))
    if file.stem != "published"
]


@pytest.mark.parametrize("file", STUDIES, ids=lambda file: f"{file.parent.name}/{file.stem}")
def test_each_study_of_the_papers_loads_and_has_a_trivial_baseline(file):
    for study in load_study([f"study={file}"]).each_benchmark.values():
        assert any(method.is_trivial for method in study.methods.values())
