"""What a report refuses to rank, to pool, to guess or to show unless it is asked."""

import json
import zipfile
from pathlib import Path

import pandas as pd
import pytest
import yaml
from matplotlib.figure import Figure

from orchestrator.report import page
from orchestrator.results.about import About
from tests.release.projects import RECORDED
from tests.scores import flat, noisy
from tests.sweeps import TOY

pytestmark = pytest.mark.usefixtures("without_figures")
ALL_FIGURES = page._figures
LOW = {"a>b": [10, 14, 12], "b>a": [30, 30, 36]}
MIDDLE = {"a>b": [40, 45, 41], "b>a": [41, 43, 43]}
HIGH = {"a>b": [60, 65, 61], "b>a": [61, 63, 63]}
IGNORES_ITS_SEED = """
import os, random
def train(state, task, w=0):
    return {"luck": random.Random(repr([state, task, w])).gauss(70, 2)}
def score(state, task, split):
    return state["luck"] + random.Random(os.urandom(8)).gauss(0, 0.01)
"""
SCRIPT = ["problem=s.py", "tasks=a,b,c", "executor=inline", "mlflow.enabled=false"]


def test_a_script_that_ignores_its_seed_gets_no_interval_and_its_baselines_no_rank(sweep):
    Path("s.py").write_text(IGNORES_ITS_SEED)
    swept = sweep(*SCRIPT, "seeds=1,2,3", "methods=s,individual")
    assert swept.table("summary").low.isna().all()
    assert "trust_seeds=s,individual" in swept.said
    assert "individual (reference)" in swept.said
    trusted = sweep(*SCRIPT, "seeds=1,2,3", "trust_seeds=s")
    assert trusted.table("summary").low.notna()[0]


def test_a_search_of_a_script_that_ignores_its_seed_has_no_band_and_no_test(sweep):
    Path("s.py").write_text(IGNORES_ITS_SEED)
    for trusted, is_tested in {"[]": False, "s": True}.items():
        swept = sweep(*SCRIPT, "seeds=1,2,3", "space.settings.w=1,2", f"trust_seeds={trusted}")
        assert swept.table("tables/settings").p.notna().any() == is_tested
        assert swept.table("sensitivity").margin.notna().any() == is_tested


def test_a_disclaimer_reaches_every_table_and_figure(sweep, monkeypatch):
    Path("leaky.py").write_text(
        "from tests.toys import Toy\nclass Leaky(Toy): disclaimer = 'Scored with a leak.'"
    )
    monkeypatch.setattr(page, "_figures", ALL_FIGURES)
    stamps = []
    monkeypatch.setattr(Figure, "suptitle", lambda figure, text, **style: stamps.append(text))
    leaky = [TOY, "problem=leaky.py:Leaky", "count=2"]
    for swept in (sweep(*leaky), sweep(*leaky, "space.settings.ideal=1,2")):
        names = ("tables/*", "summary.csv", "sensitivity.csv", "references.csv", "verdict.md")
        files = [file for name in (*names, "report.html") for file in swept.out.rglob(name)]
        assert [file for file in files if "with a leak" not in file.read_text("utf-8")] == []
        assert "with a leak" in swept.said
    assert stamps == ["Scored with a leak."] * (5 + 5 + 1)


def test_a_deterministic_baseline_can_be_beaten(report):
    table = pd.concat([flat(HIGH), flat({"a>b": [5] * 3, "b>a": [5] * 3}, "guess")])
    for arguments, is_beaten in {(): 0, ("baselines=guess",): 1, ("trust_seeds=guess",): 1}.items():
        assert (
            report(*arguments, table=table).table("tables/comparisons").told_apart[0] == is_beaten
        )


def test_a_direction_in_doubt_is_asked_for(report):
    table = flat(LOW).assign(metric="latency")
    refused = report(table=table)
    assert (refused.status, "direction=minimize" in refused.said) == (2, True)
    assert report("direction=minimize", table=table).status == 0
    assert report(table=table.assign(metric_direction="minimize")).status == 0


def test_another_metric_of_unknown_direction_has_no_arrow_and_no_bold(report):
    table = pd.concat([flat(LOW), flat(HIGH, "n")])
    done = report("metric=dice", table=pd.concat([table, table.assign(metric="latency")]))
    header, _, best, other = (done.out / "tables/metrics.md").read_text("utf-8").splitlines()[:4]
    assert header == "| method | dice ↑ | latency |"
    assert (best.count("**"), other.count("**")) == (2, 0)


def test_a_reference_is_shown_last_and_wins_nothing(report):
    table = pd.concat([flat(HIGH, "joint"), flat(MIDDLE, "n"), flat(LOW)])
    done = report(table=table)
    verdict = (done.out / "verdict.md").read_text()
    assert verdict.startswith("n has the best")
    assert "joint reaches 62.2" in verdict
    rows = (done.out / "tables/main.md").read_text("utf-8").splitlines()[2:6]
    assert [row.split(" | ")[0] for row in rows[::3]] == ["| n", "| joint (reference)"]
    assert ("**" in rows[0], "**" in rows[3]) == (True, False)
    assert "joint has the best" in report("references=[]", table=table).said
    assert "joint has the best" in report("references=n", table=table).said


@pytest.mark.parametrize(
    ("methods", "references"),
    [
        ("plain told joint guess", "told joint"),
        ("told also_told joint guess", "joint"),
        ("told also_told", ""),
        ("joint individual guess", ""),
    ],
)
def test_methods_that_all_share_an_advantage_are_ranked(methods, references):
    about = About(title="", told_the_task=["told", "also_told", "guess"], baselines=["guess"])
    roles = dict.fromkeys(references.split(), "reference") | {"guess": "trivial"}
    assert about.roles_among(methods.split()) == roles


@pytest.mark.parametrize("tells_all", [False, True])
def test_a_sweep_records_who_is_told_the_task(sweep, tells_all):
    Path("told.py").write_text(
        "from tests.toys import Plain, Toy\n"
        "class Told(Plain): needs_task = True\n"
        f"class Own(Toy): needs_task = {tells_all}\n"
    )
    own = ["problem=told.py:Own", "define.told=told.py:Told", "methods=plain,told"]
    swept = sweep(TOY, "count=2", *own)
    assert (swept.status, "told (reference)" in swept.said) == (0, not tells_all)


@pytest.mark.parametrize("scenario", ["class", "domain", "task"])
def test_packnet_is_ranked_only_where_every_method_is_told_the_task(sweep, scenario):
    digits = ["problem=digits", "groups.a=0,1", "groups.b=2,3", "orders=a>b", "train.epochs=1"]
    here = ["executor=inline", "mlflow.enabled=false", "resources.gpus=0"]
    swept = sweep(*digits, *here, "methods=sequential,packnet", f"scenario={scenario}")
    assert (swept.status, "packnet (reference)" in swept.said) == (0, scenario != "task")


def folder(name, table, **study):
    Path(name).mkdir()
    table.to_csv(f"{name}/scores.csv", index=False)
    usual = {"problem": "classification", "methods": [*table.method.unique()], "seeds": [name]}
    Path(name, "study.yaml").write_text(yaml.safe_dump(usual | study))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"data_root": "mnist"}, {"data_root": "fashion"}),
        ({"data": {"path": "a.npz"}}, {"data": {"path": "b.npz"}}),
        ({"datasets": {"a": {"root": "."}}}, {"datasets": {"b": {"root": "."}}}),
        ({"split_seed": 0}, {"split_seed": 1}),
        ({"problem": "digits"}, {"data_root": "mnist"}),
        ({"m": {"dataset": "mnist"}}, {"n": {"dataset": "cifar"}}),
    ],
)
def test_sweeps_on_different_data_are_not_joined(report, ours, theirs):
    folder("a", flat(LOW), **ours)
    folder("b", flat(HIGH, "n"), **theirs)
    refused = report("scores=a/scores.csv,b/scores.csv")
    assert (refused.status, "not scored on the same data" in refused.said) == (2, True)
    assert report("scores=a/scores.csv,b/scores.csv", "check_studies=false").status == 0


def test_two_methods_may_differ_in_their_training_and_one_may_not(report):
    folder("a", flat(LOW), train={"lr": 1}, m={"w": 1})
    folder("b", flat(HIGH, "n"), train={"lr": 2})
    folder("c", flat(HIGH).eval("seed = seed + 3"), train={"lr": 1}, m={"w": 2})
    assert "differ in train.lr" in report("scores=a/scores.csv,b/scores.csv").said
    assert "has m.w=1 and" in report("scores=a/scores.csv,c/scores.csv").said


def test_a_column_that_varies_is_pooled_only_if_asked(report):
    table = noisy().assign(lr=lambda rows: rows.seed // 2)
    refused = report(table=table)
    assert (refused.status, "settings=lr" in refused.said) == (2, True)
    assert report("ignore=lr", table=table).table("summary").arm.nunique() == 2
    assert report("settings=lr", table=table).table("summary").arm.nunique() == 4


def test_a_column_of_data_sets_is_refused(report):
    by_method = noisy().assign(Dataset=lambda rows: rows.method)
    crossed = pd.concat([noisy().assign(data=name) for name in "xy"])
    for table in (by_method, crossed):
        assert "different data" in report(table=table).said


def test_released_scores_with_leaking_prompts_are_stamped_everywhere(report, tmp_path):
    with zipfile.ZipFile(RECORDED / "written.zip") as archive:
        archive.extractall(tmp_path)
    scores = Path("results/segmentation/scores.csv")
    for name in ("whole", "edited"):
        out = report(f"scores={scores}", out=name).out
        files = [*out.glob("tables/*"), out / "summary.csv", out / "verdict.md"]
        unstamped = [file for file in files if "true masks" not in file.read_text("utf-8")]
        assert [file for file in unstamped if len(file.read_text().splitlines()) > 1] == []
        pd.read_csv(scores).query("split == 'test'").to_csv(scores, index=False)


def test_a_released_note_says_who_was_told_the_task(report, tmp_path):
    folder("a", pd.concat([flat(LOW), flat(HIGH, "packnet")]))
    note = "PackNet is told which task a test item is of, which makes its work easier."
    Path("a/about.json").write_text(json.dumps({"scores_digest": "", "notes": [note]}))
    assert "packnet (reference)" in report("scores=a/scores.csv").said
