"""Every call of a user's code starts as its import left it."""

import os
import pty
import subprocess
from pathlib import Path

import pytest

from orchestrator.execution.runner import close_runners
from tests.orchestrator.user_code.test_inputs import INLINE, SCORE, finals, put
from tests.sweeps import QUICK_COMMAND, TOY, environment, run

pytestmark = pytest.mark.without_report

LEAKS = {
    "a DataFrame": (
        "import pandas as pd; F = pd.DataFrame({'x': [10.0] * 100})",
        "F['x'] = F.x / 2; return F.x.mean()",
    ),
    "functools.cache": (
        "import functools, numpy; data = functools.cache(lambda: numpy.full(9, 10.0))",
        "x = data(); x /= 2; return x.mean()",
    ),
    "a long list": ("L = [*range(10_001)]", "L.reverse(); return L[0] / 2000"),
    "a large tensor": ("X = torch.full([2**23], 10.0)", "return X.div_(2)[0]"),
    "a closure": ("add = (lambda seen: lambda: seen.append(5) or sum(seen))([])", "return add()"),
    "a default": ("def add(buffer=[]): buffer.append(5); return sum(buffer)", "return add()"),
    "a library": ("import json", "json.n = getattr(json, 'n', 0) + 5; return json.n"),
    "the environment": (
        "import os",
        "os.environ['N'] = os.getenv('N', '') + 'fives'; return len(os.environ['N'])",
    ),
    "an open file": ("F = open(__file__); F.seek(0)", "return 5 * F.read().count('Sequential,')/2"),
    "a temporary file": (
        "import tempfile; F = tempfile.TemporaryFile(buffering=0)",
        "F.write(b'fives'); return F.tell()",
    ),
    "shared memory": ("X = torch.zeros(1).share_memory_()", "return X.add_(5)[0]"),
    "a thread of the import's": (
        "from concurrent.futures import ThreadPoolExecutor as Pool\n"
        "L, P = [], Pool(1); P.submit(int).result()",
        "P.submit(L.append, 5).result(timeout=60); return sum(L)",
    ),
}


@pytest.mark.parametrize("leak", LEAKS)
def test_nothing_that_a_training_changes_reaches_another(sweep, write, leak):
    made, body = LEAKS[leak]
    write("s.py", f"{made}\ndef train(state, task): {body}{SCORE}")
    assert finals(sweep(*INLINE)) == {5}


MODULE_LEVEL = """
import functools, numpy as np
def make():
    model = torch.nn.Linear(1, 1)
    return model, torch.optim.Adam(model.parameters(), 0.5)
{made}
SEEN, DRAWS, STEPS = [], np.random.default_rng(0), 0

def train(state, task):
    global STEPS
    {fetched}
    if state:
        model.load_state_dict(state)
    SEEN.append(task)
    STEPS += 1
    for _ in range(STEPS + len(SEEN)):
        optimiser.zero_grad()
        (model(torch.ones(1)) - ord(task) - DRAWS.random()).square().sum().backward()
        optimiser.step()
    return model.state_dict()

def score(state, task):
    return state["weight"].item()
"""


@pytest.mark.parametrize(
    ("made", "fetched"),
    [
        ("model, optimiser = make()", ""),
        ("make = functools.cache(make)", "model, optimiser = make()"),
        ("", "from late import model, optimiser"),
    ],
)
def test_module_level_objects_carry_nothing_from_one_order_to_another(sweep, write, made, fetched):
    write(
        "late.py", "model = torch.nn.Linear(1, 1); optimiser = torch.optim.Adam(model.parameters())"
    )
    write("s.py", MODULE_LEVEL.format(made=made, fetched=fetched))
    every, alone = sweep(*INLINE), sweep(*INLINE, "orders=b>a", "store=alone")
    assert every.table("runs").set_index("order").final["b>a"] == alone.table("runs").final[0]


def test_nor_from_one_score_to_another_states_or_in_a_users_method(sweep, write):
    text = """
    from tests.toys import Plain
    CALLS = []

    class Counting(Plain):
        def score(self, stage, state, split):
            CALLS.append(stage.learned)
            return {"points": len({*CALLS})}
    """
    assert finals(sweep(TOY, "count=2", f"methods={write('m.py', text)}:Counting")) == {1}


def test_a_library_that_draws_as_it_loads_moves_no_stages_numbers(sweep, write, monkeypatch):
    put("lib/site-packages/drawing.py", "__import__('random').random()")
    monkeypatch.syspath_prepend("lib/site-packages")
    write(
        "s.py", "import random\ndef train(s, t):\n import drawing\n return random.random()" + SCORE
    )
    first, later = (sweep(*INLINE, f"tasks={tasks}", f"store={tasks}") for tasks in ("b", "a,b"))
    assert finals(first) < finals(later)


def test_an_import_that_changes_folder_does_so_for_its_stages_alone(sweep, write):
    moves = "import os; os.chdir(os.path.dirname(__file__))"
    write("s.py", f"{moves}\ndef train(s, t): return int(open('n').read())" + SCORE)
    put("mine/n", 5)
    assert (finals(sweep(*INLINE)), Path("store").is_dir()) == ({5}, True)


def test_module_level_data_loads_once_and_not_for_each_stage(sweep, write):
    write("s.py", "print('.', file=open('loads', 'a'))\ndef train(s, t): return 1" + SCORE)
    assert finals(sweep(*INLINE)) == {1}
    assert len(Path("loads").read_text().split()) == 2  # To plan, and to be forked


def test_a_large_state_passes_between_the_processes(sweep, write):
    text = "def train(s, t): return torch.ones(10**7) + (0 if s is None else s)"
    write("s.py", text + "\ndef score(s, t): return s[-1].item()")
    assert finals(sweep(*INLINE, "orders=a>b")) == {2}


def test_a_stage_that_dies_or_hangs_costs_only_its_own_orders(sweep, write):
    text = """
    import ctypes, time
    def train(state, task, learned):
        if (learned, task) == (["a"], "b"):
            ctypes.string_at(0)
        if (learned, task) == (["a"], "c"):
            time.sleep(600)
        return 1
    def score(state, task): return state
    """
    write("s.py", text)
    swept = sweep(*INLINE, "tasks=a,b,c", "orders=a>b>c,a>c>b,b>a>c", "timeout=3s")
    assert (swept.status, swept.table("runs").final.notna().sum()) == (1, 1), swept.said
    assert "died each time" in swept.said
    assert "longer than the timeout" in swept.said


def test_a_score_that_has_never_worked_stops_the_sweep_at_once(sweep, write):
    write("s.py", "def train(s, t): return 1\ndef score(s, t): return s['no such key']")
    swept = sweep(*INLINE, "tasks=a,b,c")
    assert (swept.status, "not subscriptable" in swept.said) == (2, True), swept.said
    assert len([*Path("store/checkpoints").iterdir()]) == 1


def test_a_debugger_gets_the_terminal(write, tmp_path):
    write("s.py", "def train(s, t):\n n = [1]\n breakpoint()\n return n[0]" + SCORE)
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"!n[0] = 77\ncontinue\n")
    said = subprocess.check_output(
        [*QUICK_COMMAND, *INLINE, "tasks=a"], stdin=terminal, env=environment(tmp_path), timeout=200
    )
    os.close(keyboard), os.close(terminal)
    assert b"(Pdb)" in said
    assert b"77.0" in said


@pytest.mark.slow
def test_a_users_method_trains_on_two_workers_together(write, tmp_path):
    text = """
    from tests.toys import Plain
    from trainables import workers
    CALLS = []

    class Together(Plain):
        def help_from(self, memory):
            CALLS.append(1)
            assert workers.add_up(torch.tensor(len(CALLS))) == 2
            return 0
    """
    method = f"methods={write('m.py', text)}:Together"
    swept = run(tmp_path, TOY, "orders=a>b>c", method, "executor=train", "resources.workers=2")
    assert len(finals(swept)) == 1


def test_a_sweep_works_after_one_that_was_interrupted_while_torch_loaded(sweep, write, monkeypatch):
    def interrupt(connection):
        raise KeyboardInterrupt

    close_runners()
    write("s.py", f"def train(state, task): return 5{SCORE}")
    with monkeypatch.context() as meanwhile:
        meanwhile.setattr("multiprocessing.connection.Connection.recv", interrupt)
        assert sweep(*INLINE).status == 130
    assert finals(sweep(*INLINE)) == {5}
