"""Scripts as methods side by side, their baselines, and their output."""

import ctypes
import io
import json
import os
from pathlib import Path

import pytest
import torch

from orchestrator import Results
from orchestrator.execution import checkpoints
from orchestrator.execution.logs import log_file, printed_to
from orchestrator.report.__main__ import main as report
from orchestrator.store import Store
from orchestrator.store.__main__ import main as store_command

pytestmark = pytest.mark.without_report

QUICK = ["tasks=a,b", "executor=inline", "mlflow.enabled=false"]
TRAIN = """
import random

def train(state, task, tasks, log, gain=1):
    print("learning", *tasks)
    log["loss"] = [3, 2, 1]
    return [*(state or []), *([name, gain * random.random()] for name in tasks)]
"""
SCORE = """
def score(state, task):
    return sum(value for name, value in state)
"""


def test_two_scripts_are_compared_with_the_keys_that_each_has_alone(write, sweep):
    mine = write("mine.py", TRAIN + SCORE, head="")
    theirs = write("theirs.py", TRAIN.replace("gain=1", "gain=2") + SCORE, head="")
    alone = sweep(f"problem={theirs}", *QUICK)
    both = sweep(f"methods={mine},{theirs}", *QUICK, report=True)
    assert "4 trainings (the store saves 4)" in both.said, both.said
    finals = both.table("runs").groupby("method").final.mean()
    assert finals["theirs"] == alone.table("runs").final.mean() == pytest.approx(2 * finals["mine"])
    assert len(Results(both.out).model("theirs", "a>b", 43).loaded) == 2
    write("mine.py", TRAIN + SCORE + "# Edited", head="")
    again = sweep(f"methods={mine},{theirs}", *QUICK, "dry_run=true")
    assert "4 trainings (the store saves 4)" in again.said

    other = write("other.py", TRAIN + SCORE + "METRIC = 'f1'", head="")
    assert "must have the same METRIC" in sweep(f"methods={mine},{other}", *QUICK).said
    assert "only with other scripts" in sweep("study=demo", f"methods={mine}").said


def test_a_script_gets_individual_and_joint(write, sweep):
    script = write("mine.py", TRAIN + SCORE, head="")
    arguments = [f"problem={script}", "methods=mine,joint,individual", *QUICK, "tasks=a,b,c"]
    swept = sweep(*arguments)
    assert swept.plan["trainings"] == 15 + 4, swept.said
    runs = (
        swept.table("runs").groupby("method").final.agg(lambda finals: finals.max() - finals.min())
    )
    assert runs[["joint", "individual"]].max() < 1e-9
    results = Results(swept.out)
    assert [name for name, _ in results.model("joint", "c>b>a", 43).loaded] == ["a", "b", "c"]
    assert [name for name, _ in results.model("individual", "c>b>a", 43, "b").loaded] == ["b"]
    alone = sweep(*arguments, "orders=[c>b>a,b>c>a]", "share=false").scores
    assert set(alone.replace(",list", ",all").splitlines()) < set(swept.scores.splitlines())

    single = write("single.py", "def train(state, tasks): return [[tasks, 1]]" + SCORE, head="")
    assert sweep(f"problem={single}", *QUICK, "tasks=a").status == 0
    assert "a parameter `tasks`" in sweep(f"problem={single}", "methods=joint", *QUICK).said


def test_fixing_a_score_in_its_own_file_trains_nothing(write, sweep):
    script = write("mine.py", TRAIN + 'score = "scoring.py"', head="")
    write("scoring.py", SCORE, head="")
    first = sweep(f"problem={script}", *QUICK)
    write("scoring.py", SCORE.replace("sum", "100 * sum") + "METRIC = 'f1'", head="")
    fixed = sweep(f"problem={script}", *QUICK)
    assert "0 trainings (the store saves 4)" in fixed.said
    assert fixed.table("scores").value.tolist() == pytest.approx(100 * first.table("scores").value)
    assert set(fixed.table("scores").metric) == {"f1"}


def test_a_scripts_output_curves_and_items_are_kept(write, sweep):
    score = "\ndef score(state, task): return {'score': 50, 'items': torch.tensor([0, 100])}"
    swept = sweep(f"problem={write('mine.py', TRAIN + score)}", *QUICK)
    first = swept.table("stages").iloc[0]
    assert (swept.out / first.output_file).read_text() == "learning a\n"
    assert swept.table("curves").query("prefix == 'a'").value.tolist() == [3, 2, 1]
    assert Results(swept.out).items.value.head(2).tolist() == [0, 100]


def test_on_a_worker_the_output_of_c_libraries_is_kept_too(tmp_path):
    store = Store(tmp_path / "store")
    store.open_for_writing()
    with log_file(store, "quiet.log"), log_file(store, "loud.log") as log, printed_to(log, False):
        os.write(1, b"one\n")
        ctypes.CDLL(None).write(2, b"two\n", 4)
    logs = (tmp_path / "store/stage-logs").iterdir()
    assert {file.name: file.read_text() for file in logs} == {"loud.log": "one\ntwo\n"}


def test_a_large_checkpoint_is_held_in_a_file_and_is_the_same(tmp_path, monkeypatch):
    store = Store(tmp_path / "store")
    store.open_for_writing()
    tied = torch.arange(12.0)
    state = {"z": tied, "a": tied, "part": torch.arange(9)[2:5], "t": torch.eye(3)[:, :2].T}
    monkeypatch.setattr(checkpoints, "MAX_BYTES_IN_MEMORY", 0)
    checkpoints.TensorCheckpoints(store, "writer").put("fit-1-a", checkpoints.Saved.of(state), True)
    assert store.checkpoint("fit-1-a") == checkpoints.to_bytes(state)
    reader = checkpoints.TensorCheckpoints(store, "reader")
    reader.get("fit-1-a").checkpoint.load()["z"].zero_()
    again = reader.get("fit-1-a").checkpoint.load()
    assert [*again] == [*state]
    assert all(again[name].equal(state[name]) for name in state)
    store.files.write_from(
        "checkpoints/fit-1-b.safetensors", io.BytesIO(store.checkpoint("fit-1-a")[:-1])
    )
    assert reader.get("fit-1-b") is None


def test_two_machines_stores_and_tables_are_joined_and_conflicts_named(
    write, sweep, capsys, monkeypatch
):
    score = (
        "\nimport os\ndef score(state, task): return state[-1][1] + int(os.environ['SLURM_SHIFT'])"
    )
    arguments = [f"problem={write('mine.py', TRAIN + score, head='')}", *QUICK]
    monkeypatch.setenv("SLURM_SHIFT", "0")
    here, there = sweep(*arguments, "seeds=1,2"), sweep(*arguments, "seeds=2,3", "store=there")
    monkeypatch.setenv("SLURM_SHIFT", "1")
    odd = sweep(*arguments, "seeds=3,4", "store=odd")

    assert store_command(["merge", "from=there,odd"]) == 2
    assert "disagree on 4 models:\n  fit-1-a-" in capsys.readouterr().out
    assert len([*Path("store/records").iterdir()]) == 8
    assert store_command(["merge", "from=there"]) == 0
    assert store_command(["merge", "from=odd", "conflicts=keep"]) == 0
    joined = sweep(*arguments, "seeds=1,2,3,4")
    assert "0 trainings (the store saves 16), 0 states" in joined.said
    assert joined.table("scores").groupby("seed").value.max().gt(1).tolist() == [False] * 3 + [True]

    tables = f"scores={here.out}/scores.csv,{there.out}/scores.csv"
    assert report([tables, "out=joined"]) == 0
    assert "3 seeds" in Path("joined/report.html").read_text()
    assert report([f"{tables},{odd.out}/scores.csv", "out=clash"]) == 2
    said = "".join(capsys.readouterr())
    assert f"of {there.out}/scores.csv and 2 of {odd.out}/scores.csv give" in said


LEVEL = "def train(state, task): return {}\ndef score(state, task): return LEVEL\n"
APPENDS = "import sys; sys.path.append(__file__.rpartition('/')[0] + '/lib')\n"


def project(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


@pytest.mark.parametrize("methods", ["p/one.py,q/two.py", "q/two.py,p/one.py"])
@pytest.mark.parametrize(
    ("two", "words"),
    [
        (f"{APPENDS}from helper import LEVEL\n", "have one name"),
        ("try: from bare.conf import LEVEL\nexcept ImportError: LEVEL = 20\n", "would get"),
        ("try: from unused.conf import LEVEL\nexcept ImportError: LEVEL = 20\n", "would get"),
        ("try: from local import LEVEL\nexcept ImportError: LEVEL = 20\n", "would get"),
    ],
)
def test_no_script_gets_a_module_of_anothers(sweep, monkeypatch, methods, two, words):
    monkeypatch.syspath_prepend("nowhere")  # So that sys.path is restored.
    helpers = {"p/lib/helper.py": "LEVEL = 90", "q/lib/helper.py": "LEVEL = 20"}
    helpers["p/bare/conf.py"] = helpers["p/unused/conf.py"] = "LEVEL = 90"
    one = f"{APPENDS}from helper import LEVEL\nimport bare.conf\n"
    project({"p/one.py": one + LEVEL, "q/two.py": two + LEVEL, "p/local.py": "", **helpers})
    swept = sweep(f"methods={methods}", *QUICK)
    assert (swept.status, words in swept.said) == (2, True), swept.said
    assert sweep("problem=q/two.py", *QUICK, "tasks=a").table("runs").final[0] == 20


def test_scripts_in_two_folders_keep_their_stages_as_benchmarks(sweep):
    project({"p/one.py": f"LEVEL = 1\n{LEVEL}", "q/two.py": f"LEVEL = 2\n{LEVEL}", "data/x": ""})
    settings, scripts = [*QUICK, "tasks=a", "data_root=data"], ["p/one.py", "q/two.py"]
    for script in scripts:
        assert sweep(f"problem={script}", *settings).status == 0
    project({"table.yaml": "benchmarks: {one: {problem: p/one.py}, two: {problem: q/two.py}}"})
    assert "to do      0 trainings" in sweep("study=table.yaml", *settings, "dry_run=true").said


def test_a_benchmarks_version_and_variables_are_its_own(sweep, monkeypatch):
    one = f"import os; os.environ['MODE'] = '90'; LEVEL = 1\n{LEVEL}"
    run = """sh -c 'echo [[$((MODE + 20 + $BONUS))]] > $0/scores.json' {out}"""
    benchmarks = {
        "one": {"problem": "one.py", "version": 1},
        "two": {"problem": "two.py"},
        "program": {"problem": "command", "command": {"run": run}},
    }
    project({"one.py": one, "two.py": f"exec(open('conf.py').read())\n{LEVEL}"})
    project({"table.yaml": json.dumps({"benchmarks": benchmarks})})
    for level in (1, 2):
        project({"conf.py": f"LEVEL = {level}0"})
        monkeypatch.setenv("BONUS", str(level))
        swept = sweep("study=table.yaml", *QUICK, "tasks=a", report=True)
        assert swept.status == 0, swept.said
        assert swept.table("runs").final.tolist() == [1, 10 * level, 20 + level]


def test_scripts_may_share_a_module_that_extends_the_path(sweep, monkeypatch):
    monkeypatch.syspath_prepend("nowhere")
    script = f"import paths\nfrom nets.model import LEVEL\n{LEVEL}"
    project({"paths.py": APPENDS, "one.py": script, "two.py": script})
    for level in (10, 77):
        project({"lib/nets/model.py": f"LEVEL = {level}"})
        swept = sweep("methods=one.py,two.py", *QUICK, "tasks=a")
        assert swept.table("runs").final.tolist() == [level, level], swept.said


def test_a_pinned_script_stays_pinned_although_a_warning_opens_its_file(sweep):
    script = "import linecache\nLEVEL = len(linecache.getline(__file__, 1))\n" + LEVEL
    project({"one.py": script})
    assert sweep("problem=one.py", "version=1", *QUICK, "tasks=a").status == 0
    project({"one.py": f"{script}# Edited"})
    assert "to do      0 trainings" in sweep("problem=one.py", "version=1", *QUICK, "tasks=a").said
