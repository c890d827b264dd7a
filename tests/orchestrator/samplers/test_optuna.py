import shlex

import optuna
import pandas as pd
import pytest
from mlflow import MlflowClient

from orchestrator.execution import executors
from orchestrator.report.__main__ import main as report_command
from orchestrator.report.sensitivity import Sensitivity
from orchestrator.results.trials import over_orders
from orchestrator.statistics.scores import run_scores
from orchestrator.study import load_study
from orchestrator.study.search_space import SearchSpace
from orchestrator.study.space import Range, Space
from tests.orchestrator.samplers.driving import noise
from tests.sweeps import TOY, run
from trainables import InputError

TPE = ["space.mode=tpe", "space.points=12", "space.settings.ideal={low: 0, high: 10}"]


def listed(*arguments):
    return SearchSpace(load_study(arguments)).listed()


def test_the_shipped_spaces():
    ecsa = listed("study=vqa_cpu", "space=ecsa_sensitivity")
    assert (len(ecsa), ecsa[0]) == (13, {"lambda": 1, "tau": 0.07, "theta": 0.85})
    assert all(sum(each[key] != ecsa[0][key] for key in each) == 1 for each in ecsa[1:])
    assert len(listed("study=seg_cpu", "space=pa_ewc_sensitivity")) == 17
    assert len(listed("space=pa_ewc_sensitivity", "space.mode=grid", "seeds=1")) == 5**4
    assert listed("study=seg_cpu", "space=pa_ewc_tpe") == [{"w_ewc": 10, "train.lr": 0.005}]


def test_the_command_line_changes_a_space_and_wins_over_it():
    gone = [f"space.settings.alpha_{each}=null" for each in ("visual", "spatial", "medical")]
    study = load_study(
        ["orders=williams", *gone, "space.settings.w_ewc=1,1e1", "space=pa_ewc_sensitivity"]
    )
    assert ({*study.orders.values()}, SearchSpace(study).listed()) == (
        {"williams"},
        [{"w_ewc": 100}, {"w_ewc": 1}, {"w_ewc": 10}],  # The demo's own value comes first.
    )


def test_a_list_and_a_range_replace_each_other():
    typed = ["space.settings.train.lr=0.1,0.2", "space.settings.w_ewc.high=5"]
    axes = SearchSpace(load_study(["space=pa_ewc_tpe", *typed])).axes
    assert axes == {"w_ewc": Range(low=0.01, high=5, log=True), "train.lr": [0.1, 0.2]}
    ranged = ["space.mode=tpe", "space.settings.w_ewc={low: 1, high: 2}"]
    axes = SearchSpace(load_study(["space=pa_ewc_sensitivity", *ranged])).axes
    assert axes["w_ewc"] == Range(low=1, high=2)


def test_a_setting_that_only_some_points_read_makes_another_search(sweep):
    space = ["prompts.tier=basic", "space.settings.prompts.tier=basic,adaptive", "methods=ewc"]
    plans = [sweep(*space, "dry_run=true", f"prompts.probe_epochs={n}").plan for n in (1, 2)]
    assert plans[0]["sweep"] != plans[1]["sweep"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("space=pa_ewc_sensitivty", "Did you mean 'pa_ewc_sensitivity'"),
        ("space.mod=grid", "Did you mean 'space.mode'"),
        ("space.mode=grid", "no settings to vary"),
        ("space.settings.w_ewx=1,2 methods=ewc", "Did you mean 'w_ewc'"),
        ("space.settings.w_ewc=1,-2 methods=ewc", "cannot be '-2'"),
        ("space.settings.w_ewc=1,2 methods=sequential", "no single setting"),
        ("space.settings.w_ewc=1,2 methods=ewc,pa_ewc", "pass space.method="),
        ("space.settings.seeds=1,2 methods=ewc", "seeds is no single setting"),
        ("space.settings.w_ewc.low=1 space.settings.w_ewc.high=2", "only space.mode=tpe"),
        ("space=pa_ewc_tpe space.settings.w_ewc.low=0", "0 < low"),
        ("space=pa_ewc_tpe space.score=forgetting tasks=generated_xray", "at least two tasks"),
        ("space=pa_ewc_tpe space.over=worst space.paired_over=items", "space.over=mean"),
        (
            "space=pa_ewc_sensitivity space.mode=grid study=seg_cpu orders=all seeds=1,2,3",
            "too many",
        ),
    ],
)
def test_a_bad_space_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        listed(*arguments.split())


def test_the_mean_and_the_worst_order():
    runs = pd.DataFrame({"order": list("xxyy"), "final": [1, 9, 2, 4], "forgetting": [1, 9, 2, 4]})
    assert over_orders(runs, "final", Space()) == 4
    assert over_orders(runs, "final", Space(over="worst")) == 3
    assert over_orders(runs, "forgetting", Space(over="worst")) == 5


def test_one_at_a_time(sweep, tmp_path, page, capsys):
    space = ["space.settings.ideal=0,3,5", "space.settings.care=0.5,1", "seeds=1,2"]
    swept = sweep(TOY, *space, "mlflow.enabled=true")
    assert swept.status == 0, swept.said
    # First trainings serve every point, and `ideal` changes no training; then the baseline runs.
    assert swept.plan["trainings"] == 2 * (3 + 2 * 12)
    tested = 2 * (3 + 2 * 12)  # Both methods again, on seeds that no trial saw.
    assert (
        len((tmp_path / "journal").read_text().split()) == 2 * 12 + swept.plan["trainings"] + tested
    )
    assert {*swept.table("runs").seed} == {500_001, 500_002}

    scores, runs = swept.table("scores"), swept.table("runs")
    careful = scores[scores.method == "careful"]
    assert len(careful.groupby(["ideal", "care"])) == 4
    assert [*careful[careful.split == "test"].groupby(["ideal", "care"]).groups] == [(3, 1)]
    assert runs.groupby("method").ideal.count().to_dict() == {"careful": 12, "plain": 0}
    assert {"ideal", "care"} < set(swept.table("summary"))

    curve = swept.table("sensitivity").query("setting == 'ideal' and score == 'final'")
    assert dict(zip(curve.value, curve.default, strict=True)) == {0: True, 3: False, 5: False}
    by_seed = run_scores(careful.query("ideal == 5"), "points", "val").groupby("seed").final.mean()
    expected = [by_seed.mean(), by_seed.min(), by_seed.max()]
    assert list(curve[["mean", "low", "high"]].iloc[-1]) == pytest.approx(expected)
    assert (swept.out / "sensitivity.pdf").read_bytes().startswith(b"%PDF")

    def finals(table):
        return run_scores(table, "points", "val").groupby("seed").final.mean()

    at_default = finals(careful.query("ideal == 0 and care == 1"))
    [plain] = swept.table("references").query("score == 'final'").itertuples()
    assert plain.method == "plain"
    of_plain = finals(scores.query("method == 'plain' and seed < 3"))
    for row, own in ((curve.iloc[-1], by_seed), (plain, of_plain)):
        differences = own - at_default
        expected = [differences.mean(), 12.706 * differences.sem()]
        assert [row.difference, row.margin] == pytest.approx(expected, rel=1e-4, abs=1e-6)

    pasted = shlex.split(swept.said.partition("chosen settings:\n")[2].splitlines()[0])
    chosen = (swept.out / "chosen" / "scores.csv").read_text()
    assert sweep(*pasted[3:], report=False).scores == chosen

    sweep(TOY, *space, "mlflow.enabled=true")
    client = MlflowClient(f"sqlite:///{tmp_path}/mlflow.db")
    points = client.search_runs(["1"], "tags.trial LIKE '%'")
    assert sorted(float(each.data.params["ideal"]) for each in points) == [0, 0, 3, 5]
    assert not [key for each in points for key in each.data.metrics if not key.startswith("val/")]

    again = report_command([f"scores={swept.out / 'scores.csv'}"])
    said = capsys.readouterr().out
    assert (again, "Incomplete" in said) == (0, False)
    assert "Left out, with no test score: 3 settings" in said

    page.goto((swept.out / "report.html").as_uri())
    assert page.evaluate("document.images[0].naturalWidth") > 0
    assert "pruned" not in page.inner_text("body")
    assert "The score depends on ideal (by 3.00)" in page.inner_text("#verdict")
    assert "care=1 is at the edge: the highest" in page.inner_text(".failed")
    assert "ideal=3 is at the edge" not in swept.said
    assert {"plain", "careful"} <= {*page.locator("#main td:first-child").all_text_contents()}
    assert "was chosen for careful on validation data" in page.inner_text("body")


def test_bands_over_items_are_paired(sweep, tmp_path):
    # The items differ widely. A shift moves them all alike, and a tilt moves them apart.
    (tmp_path / "script.py").write_text(
        "TASKS = ['a']\n"
        "def train(state, task, shift=0.0, tilt=0.0): return [shift, tilt]\n"
        "def score(state, task, split):\n"
        "    shift, tilt = state or (0, 0)\n"
        "    items = [n + shift + tilt * (-1) ** n for n in range(100)]\n"
        "    return {'score': sum(items) / 100, 'double': 2 * shift, 'items': items}"
    )
    space = ["space.settings={shift: [1], tilt: [10]}", "space.paired_over=items"]
    space += ["space.metrics=double,triple", "space.lines={one: {seeds: [1]}, two: null}"]
    swept = sweep("problem=script.py", *space, "executor=inline", "mlflow.enabled=false")
    curves = swept.table("sensitivity").query("not default").set_index(["metric", "setting"])
    assert {*curves.line} == {"one"}
    assert list(curves.difference["score"]) == pytest.approx([1, 0])
    assert list(curves.margin["score"]) == pytest.approx([0, 2], abs=0.1)
    assert list(curves.difference["double"]) == [2, 0]
    assert curves.margin["double"].isna().all()
    assert "Not every run has triple" in swept.said
    assert {*pd.read_parquet(swept.out / "chosen/one/items.parquet").groupby("item").size()} == {1}


def test_a_grid_with_lines_and_a_failing_point(sweep, tmp_path, page):
    (tmp_path / "mine.yaml").write_text(
        "mode: grid\n"
        "settings: {ideal: [1, 2], care: [1, 1.0e+39]}\n"
        "lines: {A-B: {tasks: [a, b]}, B-C: {tasks: [b, c]}}\n"
    )
    swept = sweep(TOY, "space=mine.yaml")
    assert swept.status == 1
    assert list(swept.table("points").state) == ["complete", "failed"] * 2
    assert "careful.ideal=2.0 careful.care=1.0" in swept.said
    assert set(swept.table("sensitivity").line) == set(swept.table("runs").line) == {"A-B", "B-C"}
    assert "The benchmark is B-C." in (swept.out / "tables" / "test-B-C.md").read_text("utf-8")
    assert not [*swept.out.glob("chosen/*/tables"), *swept.out.glob("tables/spread.*")]
    page.goto((swept.out / "report.html").as_uri())
    assert page.locator("h2").all_text_contents()[:2] == ["A-B", "B-C"]
    assert "has the best final" in page.inner_text("#benchmark-2 .verdict")
    page.get_by_role("link", name="chosen/B-C/report.html").click()
    assert page.inner_text("h1").startswith("B-C")


def test_the_command_to_paste_runs_a_method_that_only_the_space_named(sweep, tmp_path):
    (tmp_path / "plain.yaml").write_text(f"extends: {TOY.partition('=')[2]}\nmethods: [plain]")
    (tmp_path / "mine.yaml").write_text("settings: {ideal: [3]}\nstudy: {methods: [careful]}")
    swept = sweep("study=plain.yaml", "space=mine.yaml", "space.over=worst")
    assert "study=plain.yaml methods=careful careful.ideal=3.0" in swept.said
    assert {*swept.table("sensitivity").over} == {"worst"}


def test_a_setting_that_does_nothing_is_the_less_important(sweep):
    ranges = [f"space.settings.{each}={{low: 0, high: 10}}" for each in ("ideal", "idle")]
    swept = sweep(TOY, "space.mode=tpe", *ranges)
    assert swept.table("importances").set_index("setting").importance["idle"] < 0.3


@pytest.mark.slow
def test_tpe_prunes_resumes_and_is_the_same_on_ray(sweep, tmp_path, monkeypatch):
    whole = sweep(TOY, *TPE, "store=other")
    points, scores = whole.table("points"), whole.table("scores")
    assert set(points.state) == {"complete", "pruned"}
    orders = scores[scores.method == "careful"].groupby("ideal").order.nunique()
    assert list(orders[points.ideal]) == [{"complete": 6, "pruned": 2}[k] for k in points.state]
    assert abs(whole.table("runs").ideal.max() - 3) < 1
    assert list(whole.table("importances").importance) == [1]

    jobs, run_job = iter(range(15)), executors.run_job

    def interrupted(job):
        if next(jobs, None) is None:
            raise KeyboardInterrupt
        return run_job(job)

    monkeypatch.setattr(executors, "run_job", interrupted)
    (tmp_path / "journal").unlink()
    assert sweep(TOY, *TPE, out="out").status == 130
    database = f"sqlite:///{tmp_path}/out/optuna.db"
    assert 0 < len(optuna.load_study(study_name=None, storage=database).trials) < 12

    resumed = run(tmp_path, TOY, *TPE, "executor=ray", f"journal={tmp_path / 'journal'}")
    assert resumed.scores == whole.scores, resumed.said
    assert len((tmp_path / "journal").read_text().split()) == 2 * 27  # The trials, and the test
    kept = optuna.load_study(study_name=None, storage=database).trials
    assert [each.params["ideal"] for each in kept] == pytest.approx(list(points.ideal))


def test_a_finished_search_notices_a_file_that_only_its_baseline_read(sweep, tmp_path):
    (tmp_path / "prior").write_text("1")
    (tmp_path / "script.py").write_text(
        "TASKS = ['a']\n"
        "def train(state, task, w=1.0, reads=False):\n"
        "    return w + (float(open('prior').read()) if reads else 0)\n"
        "def score(state, task, split): return state"
    )
    arguments = [
        "problem=script.py",
        "define.base=script",
        "methods=script,base",
        "base.reads=true",
    ]
    arguments += ["space.method=script", "space.settings.w=2", "executor=inline"]
    assert sweep(*arguments, "mlflow.enabled=false", out="same").status == 0
    (tmp_path / "prior").write_text("20")
    assert "another sweep" in sweep(*arguments, "mlflow.enabled=false", out="same").said
    chosen = sweep(*arguments, "mlflow.enabled=false").table("chosen/runs")
    assert {*chosen.query("method == 'base'").final} == {21}


SEARCH = [TOY, "methods=careful", "space.settings.ideal=0,1"]


def worse_after_a(state, evaluation):
    """By as much as the setting says."""
    loss = 20 * getattr(evaluation.method, "ideal", 0) * (state.prefix[:1] == ("a",))
    return noise(state, evaluation) - loss


def test_a_named_order_beside_a_sample_does_not_judge_a_trial(bench):
    bench.score = worse_after_a
    for trial in bench.drive(*SEARCH, "orders=a>b>c+sample:2").result().search.trials:
        assert {*trial.runs[""].order_source} == {"sample"}
        assert trial.objective == pytest.approx(trial.runs[""].final.mean())


def test_the_band_of_the_worst_order_is_of_that_order(bench):
    bench.score = worse_after_a
    search = bench.drive(*SEARCH, "orders=all", "repeats=3", "space.over=worst").result().search
    found = Sensitivity(search, bench.store, has_idle_seeds=False)
    row = found.curves.query("score == 'final' and value == 1").iloc[0]
    assert (row.seeds, row.difference < -15, row.margin < 4) == (3, True, True)
    assert found.effects.matters.tolist() == ["yes"]


def test_the_worst_order_has_no_band_where_no_seed_has_every_order(sweep):
    swept = sweep(*SEARCH, "orders=sample:2+balanced:3", "space.over=worst")
    assert swept.table("sensitivity").margin.isna().all(), swept.said
