import json
import subprocess
import sys

import pandas as pd
import pytest
from mlflow import MlflowClient

from tests.scores import flat, noisy
from tests.sweeps import environment

ONE = flat({"a": [50]})
LIGHT = """
import sys
from orchestrator.report.__main__ import main
assert main(sys.argv[1:]) == 0
assert not {"ray", "torch"} & sys.modules.keys()
"""


def test_one_task_one_order_one_seed_one_method(report):
    done = report(table=ONE)
    final = done.table("summary").iloc[0]
    assert list(final.index[:5]) == ["method", "score", "mean", "low", "high"]
    assert final["mean"] == 50
    assert done.table("summary").low.isna().all()
    assert sorted(each.name for each in (done.out / "figures").iterdir()) == [
        "distribution.pdf",
        "distribution.png",
    ]


def test_settings_get_a_column_and_what_varies_within_a_run_does_not(report, without_figures):
    table = pd.concat([ONE.assign(w=1, gpu=[0, 1]), ONE.assign(w=10, gpu=0, value=60)])
    done = report(table=table)
    assert done.table("summary").query("score == 'final'").set_index("w")["mean"].to_dict() == {
        1: 50,
        10: 60,
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Add metric= one of dice, iou"),
        (["metric=dise"], "Did you mean 'dice'"),
        (["split=val"], "unknown split 'val'"),
        (["metirc=dice"], "Did you mean 'metric'"),
        (["metric=dice", "settings=w"], "unknown column 'w'"),
        (["experiment=demo"], "either scores=FILE"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(report, arguments, message):
    done = report(*arguments, table=pd.concat([ONE, ONE.assign(metric="iou")]))
    assert (done.status, done.out.exists()) == (2, False)
    assert message in done.said


def test_a_report_replaces_only_its_own(report, tmp_path):
    first = report(table=ONE)
    ONE.to_csv(tmp_path / "other.csv", index=False)
    assert "holds another report" in report("scores=other.csv").said
    again = report(table=ONE.assign(value=None))
    assert "Replacing the earlier report" in again.said
    assert "No run has a final score" in again.said
    assert not [*first.out.glob("figures/*"), *first.out.glob("tables/*.tex")]
    (tmp_path / "swept").mkdir()
    (tmp_path / "swept" / "plan.json").touch()
    assert "a sweep's own folder" in report(table=ONE, out="swept").said


def test_an_unfinished_table_is_marked_in_every_file(report):
    table = noisy(tasks=2)
    done = report(table=table[(table.seed < 2) | (table.order == "task0>task1")])
    for name in ("report.html", "tables/summary.tex", "tables/comparisons.md"):
        assert "not yet a fair sample" in (done.out / name).read_text()
    for name in ("summary", "tables/comparisons", "tables/positions"):
        assert not done.table(name).complete.any()


def test_mlflow_gives_the_sweeps_own_report_without_ray_or_torch(reference, tmp_path):
    uri = f"sqlite:///{reference.out.parent / 'mlflow.db'}"
    command = [sys.executable, "-c", LIGHT, "experiment=demo"]
    variables = environment(tmp_path, MLFLOW_TRACKING_URI=uri)
    subprocess.run(command, cwd=tmp_path, env=variables, check=True)
    rebuilt = tmp_path / "report"
    pd.testing.assert_frame_equal(pd.read_csv(rebuilt / "summary.csv"), reference.table("summary"))
    page = (rebuilt / "report.html").read_text()
    for text in ("python -m orchestrator.sweep", "Saved by sharing", "What the stages logged"):
        assert text in page
    assert "Generated tasks" in (rebuilt / "tables" / "summary.tex").read_text()


def test_a_sweep_that_is_still_running_is_read_from_its_latest_table(
    report, tmp_path, monkeypatch, without_figures
):
    assert "there is no" in report("experiment=it's").said
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := f"sqlite:///{tmp_path / 'runs.db'}")
    client = MlflowClient(uri)
    experiment = client.create_experiment("it's", str(tmp_path / "artifacts"))
    for sweep in ("one", "two"):
        parent = client.create_run(experiment, tags={"sweep.id": sweep, "sweep.run": "parent"})
    rows = [f"m,0,a,1,a,test,dice,{50 + w},{w}\n" for w in (1, 10)]
    table = "".join(["method,seed,order,step,task,split,metric,value,w\n", *rows])
    client.log_text(parent.info.run_id, table, "scores.csv")
    assert "sweep=two" in report("experiment=it's").said
    assert "Did you mean 'it's'" in report("experiment=its").said
    done = report("experiment=it's", "sweep=two")
    assert "Incomplete" in done.said
    assert list(done.table("summary").query("score == 'final'")["mean"]) == [51, 60]
    assert json.loads((done.out / "report.json").read_text())["of"] == "two"


@pytest.mark.parametrize("rows", ["method == 'weak'", "seed == seed.max()"])
def test_fractions_among_points_are_refused(report, rows, without_figures):
    table = noisy()
    table.loc[table.eval(rows), "value"] /= 100
    refused = report(table=table)
    assert (refused.status, f"no score of {rows.split()[0]} " in refused.said) == (2, True)
    assert report("check_scale=false", table=table).status == 0


@pytest.mark.parametrize("name", ["[old] scores.csv", "${HOME}.csv", "null"])
def test_a_files_name_is_taken_as_typed(report, name):
    assert f"Cannot read {name}: No such file" in report(f"scores={name}").said
