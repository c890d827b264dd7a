"""`command.run`: a program that learns a whole order itself."""

import json
import sys
import tarfile
from pathlib import Path

import pytest
from mlflow import MlflowClient

from orchestrator.check.__main__ import main as check
from tests.sweeps import run

PYTHON = f"{sys.executable} -S"
RUN = f"{PYTHON} main.py {{order}} {{seed}} {{out}}"
# A score spells out the step, the first member of the task, and the seed.
PROGRAM = """
import json, os, sys
order, seed, out, lr = sys.argv[1].split(","), int(sys.argv[2]), sys.argv[3], 0
size, name = 1 + order[0].isdigit(), "scores.json"
{before}
first = [int(member, 16) for member in order[::size]]
rows = [[10 * n + task + seed / 100 + lr for task in first[:n]] for n in range(1, len(first) + 1)]
scores = dict(accuracy=rows)
{after}
print(json.dumps(dict(step=1, loss=0.5, train_runtime=3)))
json.dump(scores, open(os.path.join(out, name), "a"))
"""
CLASSES = ["tasks=null", "classes=6", "increment=2"]


@pytest.fixture
def whole(project):
    def write(before="", after="", command=None, **settings):
        Path("mine/main.py").write_text(PROGRAM.format(before=before, after=after))
        own = {"train": None, "score": None, "run": RUN, "metric": "accuracy"}
        return project(command=own | (command or {}), **{"seeds": [1]} | settings)

    return write


def is_right(swept, method="main"):
    scores = swept.table("scores").query("method == @method and task != '(seen)'")
    tasks = [int(str(task)[0], 16) for task in scores.task]
    right = scores.step * 10 + tasks + scores.seed / 100
    return swept.status == 0 and len(scores) > 0 and (scores.value - right).abs().max() < 1e-9


def trainings():
    return len([*Path("store/checkpoints").iterdir()])


def test_a_run_is_one_training_and_another_metric_only_reads_again(whole, sweep):
    study = whole(after="scores['loss'] = [[-value for value in row] for row in rows]")
    swept = sweep(study)
    assert (swept.plan["runs"], swept.plan["trainings"], swept.plan["trainings_unshared"]) == (
        6,
    ) * 3
    assert swept.table("runs").final.tolist() == pytest.approx([41.01] * 6)
    assert swept.table("runs").forgetting.notna().all()
    again = sweep(study, "command.metric=loss")
    assert again.plan["trainings_to_run"] == 0
    assert again.table("runs").final.tolist() == pytest.approx([-41.01] * 6)


@pytest.mark.parametrize(
    ("arguments", "runs"),
    [
        ([*CLASSES, "orders=balanced:3"], 3),
        ([*CLASSES, "orders=by_seed", "seeds=5,9"], 2),
        (["orders=balanced", "budget=6"], 6),
        (["orders=sample:2", "share=false"], 2),
    ],
)
def test_every_design_files_its_scores_under_the_right_task(whole, sweep, arguments, runs):
    swept = sweep(whole(after="scores['order'] = order"), *arguments)
    assert is_right(swept), swept.said
    assert len(swept.table("runs")) == trainings() == runs


def test_searches_choose_on_the_validation_matrix(whole, sweep):
    after = "scores = dict(val=scores, test=dict(accuracy=[[-v for v in row] for row in rows]))"
    command = {"run": f"{RUN} {{lr}}", "splits": ["val", "test"]}
    study = whole("lr = float(sys.argv[4])", after, command, lr=0, tasks=["a", "b"])
    swept = sweep(study, "space={settings: {lr: [1, 3, 2]}}")
    assert swept.table("chosen/runs").final.tolist() == pytest.approx([-33.5 - 500_001 / 100] * 2)
    assert sweep(study, "orders=search", "budget=12").status == 0


def test_it_is_compared_with_a_per_task_method_and_reaches_mlflow(project, whole, sweep):
    whole(after="scores = dict(score=rows, seen=dict(loss=[3, 2, 1]))")
    study = project(methods=["mine", "main"], main={"command": {"run": RUN}}, seeds=[1])
    swept = sweep(study, "orders=[b>a>c]", "mlflow.enabled=true")
    assert is_right(swept), swept.said
    assert (swept.plan["trainings"], swept.table("runs").final.notna().sum()) == (3 + 1, 2)
    client = MlflowClient(f"sqlite:///{Path('mlflow.db').absolute()}")
    experiment = client.get_experiment_by_name("study").experiment_id
    [child] = client.search_runs([experiment], "params.method = 'main' and params.order = 'b>a>c'")
    assert [name for name in child.data.metrics if "curve" in name] == ["curve/run/loss"]
    assert child.data.metrics["test/loss/all seen"] == 1


def test_a_programs_own_score_on_all_that_it_has_seen_is_the_final_one(whole, sweep):
    swept = sweep(whole(after="scores['seen'] = dict(accuracy=[9, 8, 4])"), "orders=[b>a>c]")
    assert swept.table("runs")[["final", "average_incremental"]].to_numpy().tolist() == [[4, 7]]


@pytest.mark.parametrize(
    ("after", "message"),
    [
        ("scores['order'] = order", "says that the order was a>b>c, and not a>c>b"),
        ("scores['order'] = sys.argv[1]", "the same matrix for the orders a>b>c and a>c>b"),
    ],
)
def test_an_order_that_was_ignored_ends_the_sweep_each_time(whole, sweep, after, message):
    study = whole("order.sort()", after)
    for _ in range(2):
        swept = sweep(study)
        assert (swept.status, message in swept.said) == (2, True), swept.said
    assert trainings() < 6
    assert check([study]) == 1


@pytest.mark.parametrize(
    ("after", "message"),
    [
        ("sys.exit()", "command.run did not write {out}/scores.json"),
        ("name = 'other.json'", "It left other.json there"),
        ("rows.pop()", "{out}/scores.json has scores for 2 steps, and the order has 3"),
        ("rows[1][0] = 'high'", "{out}/scores.json: accuracy has 'high'"),
        ("rows[2][0] = None", "test accuracy after the last step is NaN or missing"),
        ("scores = dict(acc=rows)", "Its metrics there are: acc"),
    ],
)
def test_a_bad_matrix_stops_the_first_run_and_is_kept(whole, sweep, after, message):
    swept = sweep(whole(after=after))
    assert (swept.status, message in swept.said, trainings()) == (2, True, 1), swept.said
    assert tarfile.is_tarfile(swept.said.partition("output is in ")[2].split()[0])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([f"command.run={PYTHON} main.py {{seed}} {{out}}"], "command.run has no {order}"),
        ([f"command.run={RUN} {{task}}"], "so it has no {task}"),
        (["command.start=base"], "no use for command.start"),
        (["methods=main,joint"], "joint is made from command.train"),
        (["command.format=mamoth"], "mammoth, pycil"),
        (["command.format=gone.py:read"], "there is no gone.py"),
        (["command.scores=../scores.json"], "must be a pattern inside {out}"),
        (["command.templates=gone.json"], "command.templates has gone.json"),
        (["command.templates=train.sh"], "has no placeholder"),
        (["command.templates=study.yaml"], "must name each of command.templates"),
    ],
)
def test_bad_settings_are_refused_before_any_training(whole, sweep, arguments, message):
    swept = sweep(whole(), *arguments)
    assert (swept.status, message in swept.said) == (2, True), swept.said
    assert not Path("store").exists()


@pytest.fixture
def framework(whole):
    """It reads a configuration file, and appends to a log in its own folder."""
    before = """
config = json.load(open(sys.argv[4].partition("=")[2]))
order, seed, out = config["order"].split(","), config["seed"], "logs/mine"
assert config["kept"] == "${home} {order}" and config["note"] == 'é"'
lr = float(open("../offset").read()) + os.path.exists("extra") + __import__("helper").MORE
os.makedirs(out, exist_ok=True)
open("best.pt", "a").write(config["order"])
assert open("best.pt").read() == config["order"]
"""
    command = {
        "run": f"{PYTHON} main.py a 0 . --config=config.json",
        "templates": ["config.json"],
        "scores": "logs/**/*.json",
    }
    study = whole(before, command=command, note='é"')
    config = '{"order": "{order}", "seed": {seed}, "note": "{note}", "kept": "$${home} {{order}}"}'
    files = {"mine/config.json": config.replace("$$", "$"), "mine/logs/mine/scores.json": "old"}
    Path("mine/logs/mine").mkdir(parents=True)
    for name, text in (files | {"offset": "0", "mine/helper.py": "MORE = 0"}).items():
        Path(name).write_text(text, encoding="utf-8")
    return study


def test_runs_that_write_in_their_own_folder_do_not_collide_on_ray(framework, tmp_path):
    swept = run(tmp_path, framework, "executor=ray", "resources.concurrency=2")
    assert is_right(swept), swept.said
    assert Path("mine/logs/mine/scores.json").read_text() == "old"
    assert not Path("mine/best.pt").exists()


@pytest.mark.parametrize("name", ["offset", "mine/extra", "mine/helper.py", "mine/config.json"])
def test_what_a_run_reads_through_its_view_counts(framework, sweep, name):
    assert is_right(sweep(framework, "orders=[c>a>b]"))
    Path("mine/logs/mine/scores.json").write_text("from a run by hand")
    assert sweep(framework, "orders=[c>a>b]", "dry_run=true").plan["trainings_to_run"] == 0
    with Path(name).open("a") as file:
        file.write("\n")
    assert sweep(framework, "orders=[c>a>b]", "dry_run=true").plan["trainings_to_run"] == 1


def test_a_file_that_runs_share_through_a_linked_folder_is_found(whole, sweep):
    Path("mine/cache").mkdir()
    before = "os.path.exists('cache/x') and open('cache/x').read(); open('cache/x', 'a').write('1')"
    swept = sweep(whole(before))
    assert (swept.status, "mine/cache/x" in swept.said) == (2, True), swept.said


def test_a_users_reader_is_one_function_and_its_edit_trains_nothing(whole, sweep):
    study = whole(after="scores = dict(log=json.dumps(rows))", command={"format": "read.py:read"})
    reader = "import json\nread = lambda path: json.loads(json.loads(path.read_text())['log'])"
    Path("mine/read.py").write_text(reader.replace("'log'", "'wrong'"))
    swept = sweep(study, "orders=[c>a>b]")
    assert (swept.status, "KeyError: 'wrong'" in swept.said) == (2, True), swept.said
    Path("mine/read.py").write_text(reader)
    swept = sweep(study, "orders=[c>a>b]")
    assert (is_right(swept), swept.plan["trainings_to_run"]) == (True, 0)
    Path("mine/read.py").write_text("read = lambda path: [[1], [1, 1], [1, 1, 1]]")
    assert sweep(study, "orders=[c>a>b]").table("runs").final.tolist() == [1]


def test_the_check_runs_all_the_classes(whole):
    study = whole("assert len(order) == 10")
    assert check([study, *CLASSES, "classes=10", "orders=sample:2"]) == 0


@pytest.mark.parametrize("matrix", ["accuracy=rows, ", ""])
def test_an_order_search_goes_by_the_programs_own_score(whole, sweep, matrix):
    seen = "dict(accuracy=[50, 50, 90 - first[0] * 5 + seed / 100])"
    after = f"scores = dict.fromkeys(['val', 'test'], dict({matrix}seen={seen}))"
    study = whole(after=after, command={"splits": ["val", "test"]})
    swept = sweep(study, "orders=search", "budget=12", "order_search.fresh_seeds=1", report=True)
    found = json.loads((swept.out / "about.json").read_text())["found"]
    assert [(one["which"], one["order"][0]) for one in found] == [("worst", "c"), ("best", "a")]


@pytest.mark.parametrize("orders", ["by_seed:2+search", "a>b>c+search"])
def test_no_order_is_searched_for_a_program_that_is_not_given_it(whole, sweep, orders):
    study = whole(command={"run": "true {seed} {out}", "splits": ["val", "test"]})
    assert "has no {order}" in sweep(study, f"orders={orders}", "budget=12").said
