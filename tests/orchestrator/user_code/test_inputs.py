"""What a script reads outside its keys and its state."""

import json
import pickle
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import pandas as pd
import pytest

import orchestrator
from tests.sweeps import environment, graph_of
from trainables import InputError, user_code

pytestmark = pytest.mark.without_report

INLINE = ["problem=mine/s.py", "tasks=a,b", "executor=inline", "mlflow.enabled=false"]
ONE_TASK = [*INLINE, "tasks=a"]
SCORE = "\ndef score(state, task): return state\n"
READERS = {
    "in train": ("cfg.json", "def train(s, t): return int(open('cfg.json').read())"),
    "at import": ("cfg.json", "N = int(open('cfg.json').read())\ndef train(s, t): return N"),
    "its own data_root": (
        "data/x",
        "def train(s, t, data_root='data'): return int(open(data_root + '/x').read())",
    ),
    "a thread": (
        "cfg.json",
        "from concurrent.futures import ThreadPoolExecutor as Pool\n"
        "def train(s, t): return Pool().submit(lambda: int(open('cfg.json').read())).result()",
    ),
    "a DataLoader's worker": (
        "data/x",
        "def train(s, t):\n"
        "    read = lambda items: int(open('data/x').read())\n"
        "    return [*torch.utils.data.DataLoader([0], collate_fn=read, num_workers=1)][0]",
    ),
    "a spawned process": (
        "data/x",
        "import multiprocessing as m\ndef read(): return int(open('data/x').read())\n"
        "def train(s, t): return m.get_context('spawn').Pool(1).apply(read)",
    ),
    "pandas": (
        "x.parquet",
        "import pandas\ndef train(s, t): return int(pandas.read_parquet('x.parquet').n[0])",
    ),
    "a child process": (
        "data/x",
        "import subprocess as p\ndef train(s, t): return int(p.check_output(['cat', 'data/x']))",
    ),
    "a computed name": (
        "mine/lib/deep.py",
        "N = __import__('importlib').import_module('lib.' + 'deep').N\ndef train(s, t): return N",
    ),
    "sys.path": (
        "my-lib/m.py",
        "import sys\ndef train(s, t):\n    sys.path.insert(0, 'my-lib')\n    import m\n"
        "    return m.N",
    ),
    "by path": (
        "my-lib/m.py",
        "import importlib.util as u\ndef train(s, t):\n"
        "    spec = u.spec_from_file_location('m', 'my-lib/m.py')\n"
        "    spec.loader.exec_module(m := u.module_from_spec(spec))\n    return m.N",
    ),
}


def put(name, number):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    if name.endswith(".parquet"):
        pd.DataFrame({"n": [number]}).to_parquet(name)
    else:
        Path(name).write_text(f"N = {number}" if name.endswith(".py") else str(number))


def finals(swept):
    assert swept.status == 0, swept.said
    return {*swept.table("runs").final}


def changed(swept):
    return swept.said.partition("changed    ")[2].split("\n")[0]


@pytest.mark.parametrize("how", READERS)
def test_a_changed_file_gives_new_scores_and_undoing_it_the_old_ones(sweep, write, how):
    file, text = READERS[how]
    write("s.py", text + SCORE, head="import torch\n" * ("torch" in text)), put(file, 5)
    assert finals(sweep(*ONE_TASK)) == {5}
    put(file, 90)
    again = sweep(*ONE_TASK, "seeds=43,44")
    assert (finals(again), changed(again)) == ({90}, f"the file {file}")
    put(file, 5)
    assert sweep(*ONE_TASK, "dry_run=true").plan["trainings_to_run"] == 0


def test_a_variable_that_the_code_names_counts_but_slurms_do_not(sweep, write, monkeypatch):
    text = """
    import os
    os.environ.setdefault("LORA_RANK", "1")
    def train(s, t): return int(os.environ["LORA_RANK"]) + 0 * len(os.getenv("SLURM_JOB_ID", ""))
    def score(state, task): return state
    """
    write("s.py", text)
    assert finals(sweep(*ONE_TASK)) == {1}
    monkeypatch.setenv("SLURM_JOB_ID", "7"), monkeypatch.setenv("UNRELATED", "7")
    assert sweep(*ONE_TASK).plan["trainings_to_run"] == 0
    monkeypatch.setenv("LORA_RANK", "71")
    again = sweep(*ONE_TASK)
    assert (finals(again), changed(again)) == ({71}, "the variable LORA_RANK")
    assert "71" not in [
        *json.loads(next(Path("store/opened").iterdir()).read_text())["variables"].values()
    ]


def test_another_version_of_a_library_that_was_used_stops_the_sweep(sweep, write, monkeypatch):
    def install(name, version):
        for old in site.glob(f"{name}-*"):
            shutil.rmtree(old)
        (site / f"{name}-{version}.dist-info").mkdir(parents=True)
        (site / f"{name}-{version}.dist-info/RECORD").write_text(f"{name}.py,,\n")
        (site / f"{name}.py").write_text(f"N = {version}")

    site = Path("lib/site-packages").absolute()
    install("used", 1), install("unused", 1), monkeypatch.syspath_prepend(site)
    write("s.py", "def train(s, t):\n import used\n return used.N" + SCORE)
    assert finals(sweep(*ONE_TASK)) == {1}
    install("unused", 2)
    assert finals(sweep(*ONE_TASK)) == {1}
    install("used", 22)
    stopped = sweep(*ONE_TASK, "seeds=43,44")
    assert (stopped.status, "used was 1, and is 22" in stopped.said) == (2, True), stopped.said
    assert finals(sweep(*ONE_TASK, "store=new")) == {22}
    assert finals(sweep(*ONE_TASK, "ignore_changes=used")) == {1}


def test_two_sweeps_that_see_other_inputs_at_once_do_not_mix(sweep, write):
    """The other sweep's list of what it saw appears while this one trains."""
    write("s.py", READERS["in train"][1] + SCORE), put("cfg.json", 90)
    sweep(*ONE_TASK, "store=other"), put("cfg.json", 5)
    with pytest.MonkeyPatch.context() as meanwhile:
        copy = partial(shutil.copytree, "other/opened", "store/opened", dirs_exist_ok=True)
        meanwhile.setattr("orchestrator.execution.executors.forget_code", copy)
        stopped = sweep(*ONE_TASK)
    assert (stopped.status, "cfg.json changed while" in stopped.said) == (2, True), stopped.said
    assert finals(sweep(*ONE_TASK)) == {5}


def test_without_tracing_every_file_of_the_project_counts(sweep, write):
    write("s.py", READERS["in train"][1] + SCORE), put("cfg.json", 5)
    small = [*INLINE, "tasks=a", "trace_files=false"]
    assert finals(sweep(*small)) == {5}
    assert sweep(*small).plan["trainings_to_run"] == 0
    put("cfg.json", 90)
    assert finals(sweep(*small)) == {90}


def test_a_change_can_be_ignored(sweep, write):
    write("s.py", READERS["at import"][1] + SCORE), put("cfg.json", 5)
    sweep(*ONE_TASK)
    put("cfg.json", 90)
    assert finals(sweep(*ONE_TASK, "ignore_changes=*.json")) == {5}


def test_a_file_that_appears_or_goes_is_a_change_but_clutter_is_not(sweep, write):
    write("s.py", "import os\ndef train(s, t): return len(os.listdir('data'))" + SCORE)
    put("data/x", 1)
    assert finals(sweep(*ONE_TASK)) == {1}
    put("data/.DS_Store", 1)
    assert finals(sweep(*ONE_TASK)) == {1}
    put("data/y", 1)
    assert finals(sweep(*ONE_TASK)) == {3}

    optional = "def train(s, t):\n try: return int(open('o').read())\n except OSError: return 1"
    write("s.py", optional + SCORE)
    assert finals(sweep(*ONE_TASK)) == {1}
    put("o", 7)
    assert finals(sweep(*ONE_TASK)) == {7}
    Path("o").unlink()
    assert finals(sweep(*ONE_TASK)) == {1}


@pytest.mark.parametrize(
    ("folder", "before"),
    [
        ("mine", "pass"),
        ("data", "os.makedirs('data', exist_ok=True)"),
        ("data", "open('data/sums.csv', 'w').write('0')"),
    ],
)
def test_more_data_counts_in_a_folder_that_holds_code_or_output(sweep, write, folder, before):
    sums = f"sum(int(open(name).read()) for name in glob.glob('{folder}/*.csv'))"
    write("s.py", f"import glob, os\ndef train(s, t): {before}; return {sums}" + SCORE)
    put(f"{folder}/1.csv", 10)
    assert finals(sweep(*INLINE)) == {10}
    assert sweep(*INLINE).plan["trainings_to_run"] == 0
    put(f"{folder}/2.csv", 20)
    assert finals(sweep(*INLINE)) == {30}


def test_files_above_the_working_folder_count_even_after_a_copy(sweep, write, monkeypatch):
    text = """
    import os
    def train(state, task):
        return int(open("../local/n" if os.path.exists("../local/n") else "../conf/n").read())
    def score(state, task): return state
    """
    write("one/exp/s.py", text), put("mine/one/conf/n", 10), monkeypatch.chdir("mine/one/exp")
    small = [*INLINE, "problem=s.py", "tasks=a"]
    assert finals(sweep(*small)) == {10}
    shutil.copytree("..", "../../two"), monkeypatch.chdir("../../two/exp")
    assert sweep(*small).plan["trainings_to_run"] == 0
    put("../conf/n", 300)
    assert finals(sweep(*small)) == {300}
    put("../local/n", 7)
    assert finals(sweep(*small)) == {7}


def test_loggers_that_look_around_or_roll_over_retrain_nothing(sweep, write):
    text = """
    import logging.handlers, pathlib, subprocess
    def train(state, task):
        subprocess.run(["git", "status"]), [*pathlib.Path().rglob("*.py")]
        log = logging.handlers.RotatingFileHandler("t.log", backupCount=3)
        return log.doRollover() or 1
    def score(state, task): return state
    """
    write("s.py", text), subprocess.run(["git", "init", "-q"], check=True)
    assert finals(sweep(*INLINE, out="results/first")) == {1}
    assert sweep(*INLINE, out="results/second").plan["trainings_to_run"] == 0


def test_two_sweeps_that_reload_one_file_at_once_are_stopped(sweep, write):
    write("s.py", "def train(s, t): torch.save(1, 'best.pt'); return torch.load('best.pt')" + SCORE)
    with pytest.MonkeyPatch.context() as meanwhile:

        def other_sweep():
            meanwhile.undo()
            assert finals(sweep(*INLINE, "seeds=2", out="other")) == {1}

        meanwhile.setattr("orchestrator.execution.executors.forget_code", other_sweep)
        stopped = sweep(*INLINE)
    assert (stopped.status, "each write best.pt and read it back" in stopped.said) == (2, True)
    assert sweep(*INLINE, "seeds=2").plan["trainings_to_run"] == 4


def test_what_a_script_writes_for_itself_is_no_input(sweep, write):
    text = """
    import os, tempfile
    def train(state, task):
        os.makedirs("logs", exist_ok=True)
        open(f"logs/{len(os.listdir('logs'))}", "w").close()
        torch.save(torch.rand(()), "best.pt")
        with tempfile.TemporaryDirectory() as folder:
            open(folder + "/x", "w").close(), open(folder + "/x").close()
        return torch.load("best.pt")
    def score(state, task): return state
    """
    write("s.py", text)
    first = sweep(*INLINE, report=True)
    shutil.rmtree("logs"), Path("best.pt").unlink()
    assert finals(sweep(*INLINE)) == finals(first)
    assert "Note" not in first.said


def test_mending_the_file_that_made_a_stage_fail_is_no_change(sweep, write):
    write("s.py", "def train(s, t): return 1\ndef score(s, t): return int(open(t).read())")
    put("a", 1), put("b", "broken")
    assert sweep(*INLINE).status == 1
    put("b", 1)
    assert finals(sweep(*INLINE)) == {1}


@pytest.mark.parametrize("declared", ["data_root=data", "depends=data", "seeds=43"])
def test_nothing_is_stored_from_data_that_changed_meanwhile(sweep, write, declared):
    def edit_after_a_training(progress, seconds, trained):
        if trained:
            put("data/x", 90)

    write("s.py", READERS["a child process"][1] + SCORE), put("data/x", 5)
    with pytest.MonkeyPatch.context() as meanwhile:
        meanwhile.setattr("orchestrator.execution.progress.Progress.count", edit_after_a_training)
        stopped = sweep(*INLINE, declared)
    assert (stopped.status, "data/x changed while the sweep ran" in stopped.said) == (2, True)
    put("data/x", 5)
    resumed = sweep(*INLINE, declared)
    assert (finals(resumed), resumed.plan["trainings_to_run"]) == ({5}, 3)


def test_a_stage_that_overwrites_declared_data_stops_the_sweep(sweep, write):
    write("s.py", "def train(s, t): return open('data/x', 'w').write('90')" + SCORE)
    put("data/x", 5)
    assert "data/x changed while the sweep ran" in sweep(*INLINE, "data_root=data").said


def test_a_stray_file_retrains_nothing_and_a_real_change_is_named(sweep, write):
    write("s.py", "from importlib import import_module\ndef train(s, t): return 1" + SCORE)
    write("model.py", ""), put("data/x", 1)
    command = [*INLINE, "data_root=data"]
    sweep(*command)
    write("plot.py", ""), put("data/.DS_Store", 1), put("data/__pycache__/a.pyc", 1)
    assert sweep(*command).plan["trainings_to_run"] == 0
    write("plot.py", "# An edit")
    assert sweep(*command).plan["trainings_to_run"] == 0
    put("data/y", 2), Path("data/x").unlink()
    assert changed(sweep(*command)) == "the new file data/y, the removed file data/x"
    write("model.py", "# It is never imported.")
    assert sweep(*command).plan["trainings_to_run"] == 0


def test_a_later_file_is_watched_once_it_is_imported(sweep, write):
    text = "import importlib\ndef train(s, t, net='old'): return importlib.import_module(net).N"
    write("s.py", text + SCORE), put("mine/old.py", 1)
    sweep(*ONE_TASK), put("mine/new.py", 2)
    assert finals(sweep(*ONE_TASK, "net=new")) == {2}
    put("mine/new.py", 3)
    assert finals(sweep(*ONE_TASK, "net=new")) == {3}
    assert sweep(*ONE_TASK).plan["trainings_to_run"] == 0


@pytest.mark.parametrize(
    ("pattern", "message"), [("absent*", "matches no file"), (".", "every sweep writes to")]
)
def test_a_bad_depends_is_refused(sweep, write, pattern, message):
    write("s.py", "def train(s, t): return 1" + SCORE)
    assert message in sweep(*INLINE, f"depends={pattern}").said


def test_depends_is_found_beside_its_study_and_reaches_a_machine_without_it(write, tmp_path):
    reads = "N = int(open(__file__.replace('s.py', 'n')).read()) + int(open('mine/n').read())"
    write("s.py", f"{reads}\ndef train(s, t): return N" + SCORE), put("mine/n", 4)
    write("study.yaml", "{problem: s.py, tasks: [a], depends: [n]}", head="")
    study = graph_of("study=mine/study.yaml").study
    study.code.files = user_code.pack(study.depends)
    job = pickle.dumps((study.code, study.problem))
    shutil.rmtree("mine")
    worker = "import pickle, sys; print(pickle.load(sys.stdin.buffer)[1].script.N)"
    said = subprocess.check_output(
        [sys.executable, "-c", worker], input=job, env=environment(tmp_path)
    )
    assert int(said) == 8


HANDS_ON = """
import os
def train(state, task):
    total = 1 + (torch.load("last.pt") if os.path.exists("last.pt") else 0)
    torch.save(total, "last.pt")
    return total
"""


@pytest.mark.parametrize(
    ("text", "file"),
    [
        (HANDS_ON + SCORE, "last.pt"),
        ("def train(s, t): torch.save(1, t); return t\ndef score(s, t): return torch.load(s)", "a"),
    ],
)
def test_handing_on_through_a_file_stops_the_sweep_unless_it_is_a_cache(sweep, write, text, file):
    write("s.py", text)
    for _ in range(2):
        stopped = sweep(*INLINE)
        assert stopped.status == 2, stopped.said
        assert f"one stage writes {file}, and another reads it" in stopped.said
    assert sweep(*INLINE, "ignore_changes=last.pt,a,b").status == 0


def test_an_evicted_model_is_not_trained_again_from_a_changed_file(sweep, write):
    write("s.py", READERS["in train"][1] + SCORE), put("cfg.json", 5)
    out = sweep(*INLINE, "store.max_gb=0").out
    put("cfg.json", 90)
    with pytest.raises(InputError, match="the data has changed since"):
        orchestrator.Results(out).model("s", "a>b", 43)


def test_new_numbers_for_the_same_sweep_are_announced_and_the_old_ones_kept(
    sweep, write, monkeypatch
):
    write("s.py", "import os\ndef train(s, t): return int(os.environ['SLURM_N'])" + SCORE)
    monkeypatch.setenv("SLURM_N", "90")
    sweep(*ONE_TASK, "store=other")
    monkeypatch.setenv("SLURM_N", "5")
    first = sweep(*ONE_TASK, out="same")
    before = first.scores
    shutil.rmtree("store")
    assert "numbers have changed" not in sweep(*ONE_TASK, out="same").said
    shutil.rmtree("store"), shutil.move("other", "store")
    again = sweep(*ONE_TASK, out="same")
    assert (finals(again), "numbers have changed" in again.said) == ({90}, True)
    assert (again.out / "scores.replaced-1.csv").read_text() == before
