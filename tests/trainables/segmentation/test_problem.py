import json
import shutil
import subprocess
from dataclasses import replace

import pytest

import orchestrator
from orchestrator.study import load_study
from tests.release.projects import IN_THIS_PROCESS
from tests.sweeps import SMALL_DEMO
from tests.trainables.bench import HEART, POLYP, XRAY, same_bits, small_problem
from trainables.methods.pa_ewc import PAEWC
from trainables.methods.sequential import Sequential
from trainables.segmentation.cache import read_split
from trainables.segmentation.learner import SegmentationLearner
from trainables.segmentation.settings import Prompts

CORE = ["visual", "spatial", "medical"]
ADAPTIVE = small_problem(prompts=Prompts(tier="adaptive", eval="same", probe_epochs=3))


def chosen_tier(stage, task):
    return json.loads((stage.prepared[f"{task}/probe"] / "tier.json").read_text())


@pytest.mark.parametrize("task", [POLYP, XRAY, HEART])
def test_the_adaptive_tier_has_the_best_validation_dice_after_a_short_training(bench, task):
    scores = {}
    for tier in CORE:
        short = small_problem(
            prompts=Prompts(tier=tier, eval="same"), train=replace(ADAPTIVE.train, epochs=3)
        )
        scores[tier] = bench.score(short, task, bench.fit(short, Sequential(), task), "val")
    best = max(scores, key=scores.get)
    assert chosen_tier(bench.stage(ADAPTIVE, task), task) == best

    fixed = small_problem(prompts=Prompts(tier=best, eval="same"))
    state = bench.fit(ADAPTIVE, Sequential(), task)
    assert same_bits(state, bench.fit(fixed, Sequential(), task))
    assert bench.score(ADAPTIVE, task, state) == bench.score(fixed, task, state)


@pytest.mark.parametrize("best", CORE)
def test_the_probe_is_given_no_test_data(bench, tmp_path, monkeypatch, best):
    def evaluate(learner, split):
        assert split == "val"
        return {"dice": 60 if learner.tier == best else 50}

    monkeypatch.setattr(SegmentationLearner, "evaluate", evaluate)
    probe = ADAPTIVE.needs(POLYP, "test", 43)[-1]
    stage = bench.stage(ADAPTIVE, "", needs=probe.inputs)
    probe.run(stage, tmp_path)
    assert set(stage.prepared) == {f"{POLYP}/train", f"{POLYP}/val"}
    assert stage.log["tier"] == json.loads((tmp_path / "tier.json").read_text()) == best


def test_early_stopping_is_given_validation_data_and_no_test_data():
    problem = small_problem(train=replace(ADAPTIVE.train, patience=1))
    assert [need.name for need in problem.needs(XRAY, "train", 43)] == [
        f"{XRAY}/train",
        f"{XRAY}/val",
    ]


def test_eval_basic_scores_with_the_name_alone_and_trains_as_before(bench):
    plain = small_problem(prompts=Prompts(tier="comprehensive", eval="basic"))
    state = bench.fit(plain, Sequential(), POLYP)
    assert same_bits(state, bench.fit(small_problem(), Sequential(), POLYP))
    score = bench.score(plain, POLYP, state)
    assert score == bench.score(small_problem(prompts=Prompts(tier="basic")), POLYP, state)
    assert score != bench.score(small_problem(), POLYP, state)
    assert plain.identity("fit") == small_problem().identity("fit")
    assert plain.identity("score") != small_problem().identity("score")


@pytest.mark.parametrize(
    ("tier", "scored", "leaks"),
    [
        ("adaptive", "same", True),
        ("adaptive", "basic", False),
        ("adaptive", "name", False),
        ("medical", "same", False),
        ("basic", "spatial", True),
    ],
)
def test_the_disclaimer_says_when_test_prompts_come_from_test_masks(tier, scored, leaks):
    disclaimer = small_problem(prompts=Prompts(tier=tier, eval=scored)).disclaimer
    assert disclaimer.startswith("Generated tasks")
    assert ("true masks" in disclaimer) == leaks


@pytest.mark.parametrize("study", ["demo", "seg_cpu", "seg_dino", "seg_paper", "seg_downloads"])
def test_a_shipped_study_scores_with_the_name_unless_the_papers_protocol_is_typed(study):
    problem = load_study([f"study={study}"]).problem
    assert problem.prompts == Prompts(tier="comprehensive", eval="name", basic_share=0.5)
    assert "masks" not in problem.disclaimer
    assert "true masks" in load_study([f"study={study}", "prompts.eval=same"]).problem.disclaimer


@pytest.mark.parametrize("kind", ["fit", "score"])
def test_prompts_that_never_held_a_hint_keep_their_keys(kind):
    def as_stored(**values):
        return {name: value for name, value in values.items() if name != "eval" or kind == "score"}

    assert Prompts().identity(kind) == as_stored(
        tier="comprehensive", eval="basic", basic_share=0.5
    )
    assert Prompts(tier="basic").identity(kind) == as_stored(tier="basic", eval="same")


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs pdftotext")
def test_every_table_and_figure_names_the_papers_protocol(tmp_path):
    arguments = [*SMALL_DEMO, f"tasks={POLYP},{XRAY}", "methods=sequential", "prompts.eval=same"]
    out = orchestrator.run(
        "demo", *arguments, *IN_THIS_PROCESS, out=tmp_path / "out", store=tmp_path / "store"
    ).out
    said = "Scored with prompts that describe the true masks."
    tables, figures = [*out.glob("tables/*.tex")], [*out.glob("figures/*.pdf")]
    assert tables and all(said in table.read_text("utf-8") for table in tables)
    assert figures
    for figure in figures:
        text = subprocess.check_output(["pdftotext", figure, "-"], text=True)
        assert said in " ".join(text.split())


def test_complexity_is_of_each_study_tasks_training_prompts_in_its_own_tier(bench):
    needs = PAEWC().needs(ADAPTIVE, "consolidate", XRAY, "train", 43, [POLYP, XRAY])
    stage = bench.stage(ADAPTIVE, XRAY, needs=needs)
    assert ADAPTIVE.training_prompts(stage) == {
        task: read_split(stage.prepared[f"{task}/train"]).prompts[chosen_tier(stage, task)]
        for task in (POLYP, XRAY)
    }
