"""A results folder's record, and running it again."""

import json
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest

from orchestrator.verify import main
from tests.sweeps import TOY

SCRIPT = """
import os, random
from pathlib import Path

TASKS = ["a", "b"]

def train(state, task, data_root=None):
    os.environ.get("MY_KEY")
    return (state or 50) + random.random() + float(Path("gain.txt").read_text())

def score(state, task, data_root=None):
    return state + float((data_root / "bonus.txt").read_text())
"""


@pytest.fixture
def verify(capsys):
    return lambda *arguments: (main([*map(str, arguments)]), "".join(capsys.readouterr()))


def git(*arguments):
    as_someone = ["git", "-c", "user.name=a", "-c", "user.email=a@example.org"]
    return subprocess.check_output([*as_someone, *arguments], text=True).strip()


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_a_project_is_handed_over(sweep, verify, tmp_path, monkeypatch):
    (tmp_path / "mine" / "data").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "mine")
    for name, text in {"m.py": SCRIPT, "gain.txt": "1", "data/bonus.txt": "2"}.items():
        Path(name).write_text(text)
    git("init", "-q"), git("add", "m.py"), git("commit", "-qm", "first")
    git("remote", "add", "origin", "https://me:hunter2@example.org/mine.git")
    monkeypatch.setenv("MY_KEY", "hunter2")
    settings = ["executor=inline", "resources.gpus=0", "mlflow.enabled=false", "data_root=data"]
    out = sweep("problem=m.py", *settings, "orders=balanced", "budget=8").out
    manifest = json.loads((out / "manifest.json").read_text())
    assert manifest["commits"] == {".": git("rev-parse", "HEAD")}
    assert manifest["variables"] == {"MY_KEY": "set"}
    assert manifest["files"].keys() == {"gain.txt", "data/bonus.txt"}
    assert not any(b"hunter2" in content for content in contents(out).values())

    monkeypatch.chdir((tmp_path / "mine").rename(tmp_path / "theirs"))
    shutil.move("data", tmp_path / "moved")
    before = contents(tmp_path)
    status, said = verify(out, f"data_root={tmp_path / 'moved'}", "sample=1")
    assert (status, "Running 1 of 4 runs" in said, "Differs" in said) == (0, True, False), said
    assert {*before} == {*contents(tmp_path)}
    assert contents(out).items() <= before.items()

    Path("gain.txt").write_text("9")
    Path("m.py").write_text(SCRIPT + "# A comment\n")
    (tmp_path / "moved" / "bonus.txt").write_text("3")
    monkeypatch.delenv("MY_KEY")
    manifest["libraries"][""]["numpy"] = "1.0"
    (out / "manifest.json").write_text(json.dumps(manifest))
    status, said = verify(out, f"data_root={tmp_path / 'moved'}", "sample=1")
    assert status == 4
    for named in ("-dirty", "code: m.py", "gain.txt", "in data", "MY_KEY was set", "numpy was 1.0"):
        assert named in said


@pytest.mark.parametrize(("shift", "status"), [(0, 0), (0.01, 3), (20, 4)])
def test_the_status_says_how_far_the_scores_are(sweep, verify, shift, status):
    out = sweep(TOY, "count=2", "seeds=1,2,3").out
    scores = pd.read_csv(out / "scores.csv")
    scores.loc[scores.method == "careful", "value"] += shift
    scores.to_csv(out / "scores.csv", index=False)
    Path("journal").unlink()
    assert verify(out)[0] == status
    assert len(Path("journal").read_text().split()) == 18  # Nothing came from the old store.


def test_a_run_that_fails_here_is_not_called_equal(sweep, verify):
    out = sweep(TOY, "count=2").out
    assert verify(out, "trouble=raise", "trouble_at=a>b")[0] == 1


def test_a_searchs_chosen_trial_is_verified(sweep, verify):
    search = sweep(TOY, "count=2", "methods=careful", "space.settings.care=1,2").out
    status, said = verify(search)
    assert (status, str(search / "chosen") in said) == (0, True), said


def test_each_benchmark_of_the_main_table_is_verified_with_its_own_settings(sweep, verify):
    out = sweep(TOY, "methods=plain", "benchmarks.two.count=2", "benchmarks.a b.count=1").out
    status, said = verify(out, "benchmarks.two.trouble=raise", "benchmarks.two.trouble_at=a")
    assert (status, said.count(" 0 are missing")) == (1, 1), said

    (out / "benchmarks/two/manifest.json").write_text("{")
    status, said = verify(out)
    assert (status, "is damaged" in said, "0 are missing" in said) == (2, True, True), said
    shutil.rmtree(out / "benchmarks/two")
    assert (verify(out)[0], verify(out, "benchmarks.two=null")[0]) == (2, 0)

    assert "Did you mean 'two'" in verify(out, "benchmarks.tow.count=2")[1]

    scores = pd.read_csv(out / "scores.csv")
    scores.assign(value=scores.value + 1).to_csv(out / "scores.csv", index=False)
    assert verify(out, "benchmarks.two=null")[0] == 4


@pytest.mark.parametrize("arguments", [[], ["absent"], ["."], ["out0"], ["out0", "sample=-1"]])
def test_bad_input_trains_nothing(sweep, verify, arguments):
    sweep(TOY, "dry_run=true")
    assert verify(*arguments)[0] == 2
    assert not Path("journal").exists()
