"""A user's method, model or problem, in files of their own."""

import shutil
from pathlib import Path

import pytest

import orchestrator
from tests.orchestrator.user_code.conftest import SHRINK, TINY
from tests.sweeps import REPOSITORY, TOY, graph_of, run

pytestmark = pytest.mark.without_report

BOTH = "methods=sequential,mine/shrink.py:Shrink"
NET = """
from torch import nn
from trainables.segmentation.models.base import PromptedModel

class Net(PromptedModel):
    def __init__(self, width=4):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(3, width, 3, padding=1), nn.Conv2d(width, 1, 1))

    def tokenize(self, prompts):
        return torch.zeros(len(prompts), 1).long()

    def forward(self, images, tokens):
        return self.body(images)[:, 0]
"""


@pytest.fixture(autouse=True)
def shrink(write):
    write("helper.py", "FACTOR = 0.9")
    write("shrink.py", SHRINK)


def finals(*arguments):
    return {each.method: each.steps[-1][0].key for each in graph_of(*TINY, *arguments).runs}


def test_an_edit_repeats_that_method_alone_and_the_plan_says_why(sweep, write):
    first = sweep(*TINY, BOTH, "orders=sample:1")
    assert (first.status, first.plan["trainings_to_run"]) == (0, 6)
    assert "changed" not in first.said

    write("helper.py", "FACTOR = 0.1")
    edited = sweep(*TINY, BOTH, "orders=sample:1")
    assert edited.plan["trainings_to_run"] == 3
    assert "changed    the file helper.py\n" in edited.said
    assert edited.scores != first.scores  # The same process ran the new text.

    changed = sweep(*TINY, BOTH, "orders=sample:1", "extra=2", "dry_run=true")
    assert "changed    shrink.extra (was 1.0, now 2.0)\n" in changed.said


def test_a_moved_folder_or_an_unrelated_file_changes_no_key(write):
    before = finals(BOTH)
    write("other.py", "x = 1")
    shutil.copytree("mine", "moved")
    assert finals(BOTH.replace("mine", "moved")) == finals(BOTH) == before


def test_a_pinned_version_stands_for_the_files(sweep, write):
    write("shrink.py", SHRINK + "    version = 1")
    before = finals(BOTH)
    write("helper.py", "FACTOR = 0.1")
    assert finals(BOTH) == before
    assert "Shrink is pinned at version 1" in sweep(*TINY, BOTH, "dry_run=true").said
    write("variant.py", SHRINK + "    version = 1")
    assert finals("methods=mine/variant.py:Shrink")["shrink"] != before["shrink"]
    write("shrink.py", SHRINK + "    version = 2")
    assert finals(BOTH)["shrink"] != before["shrink"]


@pytest.mark.parametrize(
    "imports",
    [
        "def later():\n    from lib.deep import FACTOR",
        "import sys; sys.path.append(__file__.replace('a.py', 'lib')); import deep",
    ],
)
def test_files_count_however_they_are_imported(write, monkeypatch, imports):
    monkeypatch.syspath_prepend("nowhere")  # So that sys.path is restored.
    write("a.py", f"{imports}\nclass A(Sequential): pass")
    keys = set()
    for factor in (1, 2):
        write("lib/deep.py", f"FACTOR = {factor}")
        keys.add(finals("methods=mine/a.py:A")["a"])
    assert len(keys) == 2


def test_a_file_counts_that_only_passes_a_class_on(write):
    keys = set()
    for factor in (1, 2):
        write("trial.py", f"import shrink; from shrink import Shrink; shrink.FACTOR = {factor}")
        keys.add(finals("methods=mine/trial.py:Shrink")["shrink"])
    assert len(keys) == 2


def test_a_package_is_read_anew_and_its_files_can_import_their_neighbours(write):
    write("pk/__init__.py", "")
    write("pk/a.py", "import beside\nclass A(Sequential): pass"), write("pk/beside.py", "")
    write("pk/b.py", "from . import helper\nclass B(Sequential): factor = helper.FACTOR")
    for factor in (1, 2):
        write("pk/helper.py", f"FACTOR = {factor}")
        study = graph_of(*TINY, "methods=mine/pk/a.py:A,mine/pk/b.py:B").study
        assert study.methods["b"].factor == factor


def test_what_a_method_prepares_for_itself_depends_on_its_code(write):
    text = """
    from trainables import Preparation
    class A(Sequential):
        def needs(self, *arguments):
            return [*super().needs(*arguments), Preparation("mine", None, print)]
    """
    prepared = []
    for edit in ("", "# An edit"):
        write("a.py", text + edit)
        prepared.append({*graph_of(*TINY, "methods=mine/a.py:A").preparations})
    assert [key.split("-")[2] for key in prepared[1] - prepared[0]] == ["mine"]


@pytest.mark.slow
def test_workers_get_the_code_and_keep_it_although_the_files_are_gone(tmp_path, sweep, write):
    lazy = SHRINK.replace("from helper import FACTOR", "").replace(
        "        return {",
        "        import shutil; shutil.rmtree(stage.problem.journal, ignore_errors=True)\n"
        "        from helper import FACTOR\n        return {",
    )
    lazy = lazy.replace("stage.problem.journal", repr(str(tmp_path / "mine")))
    arguments = [*TINY, "methods=mine/shrink.py:Shrink", "model.name=mine/net.py:Net"]
    found = []
    for swept in (sweep, lambda *given: run(tmp_path, *given, "executor=ray", "store=other")):
        write("helper.py", "FACTOR = 0.9"), write("shrink.py", lazy), write("net.py", NET)
        result = swept(*arguments)
        assert result.status == 0, result.said
        assert not Path("mine").exists()
        found.append(result.scores)
    assert found[0] == found[1]


def test_their_settings_are_searched_like_ours(sweep, write):
    space = [
        "space.settings.extra=0,1",
        "space.settings.model.options.width=2,4",
        "space.mode=grid",
    ]
    model = f"model.name={write('net.py', NET)}:Net"
    swept = sweep(*TINY, BOTH, model, "orders=sample:1", *space, report=True)
    assert swept.status == 0, swept.said
    points = swept.table("points")
    assert {*zip(points.extra, points["model.options.width"], strict=True)} == {
        (extra, width) for extra in (0, 1) for width in (2, 4)
    }
    assert points[points.extra == 1].objective.nunique() == 2


def test_a_frozen_models_batch_normalisation_learns_nothing(sweep, write):
    normalised = NET.replace(
        "nn.Conv2d(width, 1, 1)", "nn.BatchNorm2d(width), nn.Conv2d(width, 1, 1)"
    )
    model = f"model.name={write('net.py', normalised)}:Net"
    results = orchestrator.Results(
        sweep(*TINY, model, "methods=sequential,lora", "orders=sample:1").out
    )
    order = results.table("runs").order[0]
    moved = [
        results.model(x, order, 43).state["body.1.running_mean"].any()
        for x in ("sequential", "lora")
    ]
    assert moved == [True, False]


@pytest.mark.parametrize("method", ["joint", "replay", "derpp", "lwf"])
@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [('batch["head"]]', "self.head]", "has another loss"), ('cue = "head"', "", "has no `cue`")],
)
def test_a_learner_that_cannot_serve_other_tasks_is_found_before_any_training(
    sweep, write, method, right, wrong, message
):
    text = (REPOSITORY / "examples" / "split_digits.py").read_text().replace(right, wrong)
    problem = f"problem={write('digits.py', text, head='')}:SplitDigits"
    swept = sweep(problem, f"methods={method}", "orders=sample:1", "train.epochs=1", *TINY[-2:])
    assert message in swept.said
    assert (swept.status, [*Path("store").rglob("*.safetensors")]) == (2, [])


def test_an_edited_model_changes_every_key(write):
    model = f"model.name={write('net.py', NET)}:Net"
    before = finals(model)
    write("net.py", NET.replace("[:, 0]", "[:, 0] * 2"))
    assert not {*before.values()} & {*finals(model).values()}


def test_an_installed_package_offers_its_own_by_entry_points(tmp_path, monkeypatch, write):
    write("site-packages/plug/__init__.py", "class Own(Sequential): pass" + NET)
    entries = (
        "[task_order_sweep.methods]\nplugged = plug:Own\n[task_order_sweep.models]\nnet = plug:Net"
    )
    entries += "\n[task_order_sweep.problems]\ntoy = tests.toys:Toy"
    write("site-packages/plug-1.dist-info/entry_points.txt", entries, head="")
    write("site-packages/plug-1.dist-info/METADATA", "Name: plug\nVersion: 1", head="")
    monkeypatch.syspath_prepend(tmp_path / "mine" / "site-packages")
    graph = graph_of(*TINY, "methods=plugged", "plugged.lr_scale=2", "model.name=net")
    assert graph.study.methods["plugged"].lr_scale == 2
    assert "plug" in graph.study.code.sources
    assert graph_of(TOY, "problem=toy").study.problem.metric == "points"


def test_a_study_names_files_beside_it_and_one_method_twice(write):
    text = "extends: demo\nmethods: [weak, strong]\ndefine: {weak: 'shrink.py:Shrink', strong: ewc}"
    study = graph_of(f"study={write('study.yaml', text, head='')}", *TINY, "strong.w_ewc=9").study
    assert (study.methods["weak"].extra, study.methods["strong"].w_ewc) == (1, 9)


def test_a_subclass_does_not_inherit_a_claim_that_it_learns_as_the_baseline(write):
    write("a.py", "from trainables.methods.ewc import EWC\nclass A(EWC): pass")
    trainings = [
        sum(node.trains for node in graph_of(*TINY, f"methods=sequential,{name}").nodes.values())
        for name in ("ewc", "mine/a.py:A")
    ]
    assert trainings == [27, 30]


@pytest.mark.parametrize(
    ("text", "argument", "message"),
    [
        ("", "methods=mine/b.py:A", "there is no file"),
        ("class B: pass", "methods=mine/a.py:A", "has no 'A'. It defines: B"),
        ("class A: pass", "methods=mine/a.py:A", "not a subclass of Method"),
        ("class A(Method): pass", "methods=mine/a.py:A", "must define fit"),
        ("", "methods=mine/a.py", "name the class"),
        ("1 / 0", "methods=mine/a.py:A", "ZeroDivisionError: division by zero (a.py, line 4)"),
        ("def (", "methods=mine/a.py:A", "SyntaxError"),
        ("raise SystemExit(2)", "problem=mine/a.py", '__name__ == "__main__"'),
        ("class EWC(Sequential): pass", "methods=mine/a.py:EWC", "the name 'ewc' is taken"),
        ("class A(Sequential):\n x: int = setting(1, '')", "methods=mine/a.py:A", "put @dataclass"),
        ("class A(Sequential):\n x = setting(1, '')", "methods=mine/a.py:A", "x: float = setting"),
        ("class A(Sequential):\n lr_scale: float = 2", "methods=mine/a.py:A", "no setting yet"),
        ("class A(Sequential):\n def consolidate(s): pass", "methods=mine/a.py:A", "memory_size"),
        (
            "def f():\n class A(Sequential): pass\n return A\nA = f()",
            "methods=mine/a.py:A",
            "top level",
        ),
        (NET, "model.name=mine/a.py:Net methods=progressive", "needs a model that has blocks()"),
        (NET, "model.name=mine/a.py:Net model.options.widht=3", "Choose from: width"),
        ("def dice(model, split): pass", "metrics=mine/a.py:dice", "a metric of that name"),
        ("", "methods=zscl zscl.reference=generated_polyp", "must be no task of the sweep"),
    ],
)
def test_a_mistake_is_named_before_any_training(sweep, write, text, argument, message):
    write("a.py", text)
    swept = sweep(*TINY, *argument.split())
    assert (swept.status, Path("store").exists()) == (2, False)
    assert message in swept.said


@pytest.mark.parametrize("name", ["random.py", "torch.py", "trainables.py"])
def test_a_file_may_not_hide_a_library(sweep, write, name):
    assert "rename" in sweep(*TINY, f"methods={write(name, '')}:A").said
