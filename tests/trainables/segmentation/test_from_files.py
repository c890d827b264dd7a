from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from trainables.methods.sequential import Sequential
from trainables.segmentation.cache import read_split
from trainables.segmentation.data.source import Source
from trainables.segmentation.from_files import FileSegmentation
from trainables.segmentation.mean_mask import MeanMask
from trainables.segmentation.settings import Model, Prompts
from trainables.training.prompted import TIERS


@pytest.fixture
def problem(tmp_path):
    """Builds a problem on three images, with the table's `text` column as one tier's prompts."""
    lines = ["image,mask,split,text"]
    for number, split in enumerate(["train", "val", "test"], 1):
        mask = np.zeros((16, 16), np.uint8)
        mask[: number + 1, :4] = 255
        Image.fromarray(mask // 2).save(tmp_path / f"{split}.png")
        Image.fromarray(mask).save(tmp_path / f"{split}_mask.png")
        lines.append(f"{split}.png,{split}_mask.png,{split},own words for {split}")
    (tmp_path / "set.csv").write_text("\n".join(lines))

    def build(mapped, **prompts):
        source = Source(preset="csv", root="set.csv", name="cyst", prompts={mapped: "text"})
        return FileSegmentation(
            data_root=tmp_path,
            datasets={"cysts": source},
            model=Model(size=16, widths=(4,)),
            prompts=Prompts(**prompts),
        )

    return build


def test_a_sets_own_prompts_take_the_place_of_the_mapped_tier_alone(bench, problem):
    stage = bench.stage(problem("visual", tier="visual"), "cysts", "test")
    prompts = read_split(stage.prepared["cysts/test"]).prompts
    assert prompts["visual"] == ["own words for test"]
    assert prompts["spatial"] == ["cyst located in top left"]


@pytest.mark.parametrize(
    ("mapped", "prompts", "warned"),
    [
        ("basic", {"eval": "basic"}, True),
        ("basic", {"tier": "medical", "eval": "same"}, True),
        ("medical", {"tier": "medical", "eval": "same"}, True),
        ("medical", {"tier": "adaptive", "eval": "same"}, True),
        ("visual", {"eval": "basic"}, False),
        ("basic", {}, False),
        ("medical", {"tier": "medical"}, False),
    ],
)
def test_the_disclaimer_says_that_own_prompts_may_leak(problem, mapped, prompts, warned):
    """medvlsm's plainest prompt for BUSI is "No tumor ..." wherever the mask is empty."""
    assert ("true masks" in problem(mapped, **prompts).disclaimer) == warned


@pytest.mark.parametrize("mapped", TIERS)
@pytest.mark.parametrize("method", [Sequential(), MeanMask()])
def test_by_default_a_model_is_scored_with_the_name_alone(bench, problem, mapped, method):
    asked = problem(mapped, tier=mapped)
    learner = method.load(bench.stage(asked, "cysts", "test"), {})
    tokenize, given = learner.model.tokenize, []
    learner.model.tokenize = lambda prompts: given.extend(prompts) or tokenize(prompts)
    learner.evaluate("test")
    assert given == ["cyst"]


def test_own_basic_prompts_are_scored_if_asked_for_under_a_key_of_their_own(bench, problem):
    typed, default = problem("basic", eval="basic"), problem("basic")
    folder = bench.stage(typed, "cysts", "test").prepared["cysts/test"]
    assert read_split(folder).prompts["basic"] == ["own words for test"]
    assert typed.pairs("cysts", "test").identity != default.pairs("cysts", "test").identity


def test_scores_at_the_masks_own_size(bench, problem, tmp_path):
    truth = np.zeros((48, 80), bool)
    truth[:, :31] = True  # No whole number of the model's pixels
    Image.fromarray(truth).save(tmp_path / "test_mask.png")
    Image.fromarray(np.full((48, 80), 90, np.uint8)).save(tmp_path / "test.png")
    left_half = torch.ones(1, 16, 16).where(torch.arange(16) < 8, -1)

    def score(where):
        asked = replace(problem("visual", tier="basic"), score_at=where)
        learner = asked.load(bench.stage(asked, "cysts", "test"), {})
        learner.model.forward = lambda images, tokens: left_half
        return learner.evaluate("test")["dice"]

    assert score("mask_size") == pytest.approx(200 * 31 / (31 + 40))
    assert score("model_size") == pytest.approx(200 * 6 / (6 + 8))
