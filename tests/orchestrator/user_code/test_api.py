"""The names for notebooks, and `keep=final`."""

import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import orchestrator
from orchestrator.store.__main__ import main as store_command
from tests.orchestrator.user_code.conftest import SHRINK, TINY
from tests.sweeps import REPOSITORY, TOY, environment
from tests.trainables.bench import same_bits
from trainables import InputError
from trainables.segmentation.cache import read_split

ORDER = "generated_xray>generated_heart>generated_polyp"
IOU = f"metrics={REPOSITORY / 'examples' / 'iou.py'}:iou"


@pytest.fixture
def run(sweep):
    """`sweep` gives it an empty folder, and reports without figures."""
    return lambda **settings: orchestrator.run(
        "demo", *TINY[2:], tasks=ORDER.split(">"), **settings
    )


def test_a_model_predicts_what_was_scored_and_is_trained_again_if_it_is_gone(run, tmp_path):
    results = run(methods=["ewc", "packnet"], seeds=[1], w_dice=5, lr_scale=3)
    model = results.model("ewc", ORDER, 1)
    data = read_split(model.stage.prepared["generated_polyp/test"])
    found = np.array([*map(model.predict, data.images, data.prompts["basic"])])
    dice = 200 * (found & data.masks).sum((1, 2)) / (found.sum((1, 2)) + data.masks.sum((1, 2)))
    scored = results.scores.query(
        "method == 'ewc' and order == @ORDER and step == 3 and split == 'test'"
    ).set_index("task")
    assert dice.mean() == pytest.approx(scored.value["generated_polyp"])
    assert dice.mean() > 0

    Image.fromarray(data.images[0]).resize((50, 30)).save(file := tmp_path / "new.png")
    assert model.predict(file, "polyp").shape == (30, 50)
    with pytest.raises(InputError, match="pass task="):
        results.model("packnet", ORDER, 1)

    assert store_command(["free", "prepared=true"]) == 0
    again = orchestrator.Results(results.out).model("ewc", ORDER.split(">"), 1)
    assert same_bits(again.state, model.state)
    assert np.array_equal(again.predict(file, "polyp"), model.predict(file, "polyp"))


@pytest.mark.without_report
def test_kept_models_outlast_eviction_so_a_later_metric_costs_no_training(sweep):
    arguments = [*TINY, "methods=sequential,individual", "store.max_gb=0"]
    first = sweep(*arguments, "keep=final")
    assert sweep(*arguments, "seeds=44").status == store_command(["free"]) == 0
    later = sweep(*arguments, IOU)
    assert (later.status, later.plan["trainings_to_run"]) == (0, 0)
    scores = later.table("scores")
    iou = scores[scores.metric == "iou"]
    assert (len(iou), {*iou.step}) == (2 * 6 * 3 * 2, {3})
    assert (
        iou.value.to_numpy() <= scores.query("metric == 'dice' and step == 3").value + 1e-4
    ).all()
    assert later.table("runs").equals(first.table("runs"))

    store_command(["free", "kept=true"])
    assert sweep(*arguments, "keep=final", "dry_run=true").plan["trainings_to_run"] == 15


def test_models_are_refused_once_their_code_has_changed(run, write):
    write("helper.py", "FACTOR = 0.9")
    out = run(methods=f"{write('shrink.py', SHRINK)}:Shrink", orders=ORDER, seeds=1).out
    assert orchestrator.Results(out).model("shrink", ORDER, 1).state
    write("helper.py", "FACTOR = 0.1")
    with pytest.raises(InputError, match="the code or the data has changed"):
        orchestrator.Results(out).model("shrink", ORDER, 1)


@pytest.mark.slow
def test_a_notebook_runs_on_ray_twice(tmp_path):
    cell = f"""
import orchestrator, shutil
results = orchestrator.run({TOY[6:]!r}, executor="ray", orders="a>b>c", methods="careful")
shutil.rmtree("store/checkpoints")
print("learned", results.model("careful", "a>b>c", 43).loaded["learned"].tolist())
"""
    command = [sys.executable, "-c", cell]
    ran = subprocess.run(
        command, cwd=tmp_path, env=environment(tmp_path), capture_output=True, text=True
    )
    assert "3 trainings to repeat" in ran.stdout
    assert "learned [97, 98, 99]" in ran.stdout, ran.stderr
