from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

import orchestrator
from tests.trainables.bench import HEART, POLYP, small_problem
from trainables import InputError, Sequential, Trained
from trainables.segmentation.cache import read_split
from trainables.segmentation.data.source import Source
from trainables.segmentation.from_files import FileSegmentation
from trainables.segmentation.settings import Model, Prompts
from trainables.training.learner import Training
from trainables.vqa.generated import GeneratedVQA

NO_HINT = Prompts()


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folders = {role: tmp_path_factory.mktemp(role) for role in ("vision", "referee")}
    for role, folder in folders.items():
        GeneratedVQA().backbone(role).run(None, folder)
    return Model(
        name="frozen", size=48, vision=str(folders["vision"]), text=str(folders["referee"])
    )


def test_the_decoder_learns_and_a_new_image_is_read_as_the_cached_ones_were(bench, model):
    train = Training(epochs=15, batch_size=8, lr=0.01)
    problem = small_problem(model=model, prompts=NO_HINT, train=train, train_images=32, w_dice=1)
    state = bench.fit(problem, Sequential(), POLYP)
    assert bench.score(problem, POLYP, state) > bench.score(problem, POLYP, {}) + 20

    stage = bench.stage(problem, POLYP, "test")
    trained, data = Trained(stage, Sequential(), state), read_split(stage.prepared[f"{POLYP}/test"])
    for image, (cached, _) in zip(data.images, trained.loaded.masks("test"), strict=True):
        assert (trained.predict(image, "polyp") == cached).mean() > 0.999


def test_nothing_of_a_test_mask_reaches_the_model(bench, model, tmp_path):
    def logits(name, test_masks):
        (folder := tmp_path / name).mkdir()
        lines, shades = ["image,mask,split"], np.random.default_rng(0)
        masks = [np.eye(48, dtype=bool)] * 2 + test_masks
        for row, split in enumerate(["train", "val", "test", "test"]):
            image = shades.integers(256, size=(48, 48), dtype=np.uint8)
            Image.fromarray(image).save(folder / f"{row}.png")
            Image.fromarray(masks[row]).save(folder / f"{row}_mask.png")
            lines.append(f"{row}.png,{row}_mask.png,{split}")
        (folder / "set.csv").write_text("\n".join(lines))
        datasets = {"cysts": Source(preset="csv", root="set.csv", name="cyst", foreground="white")}
        problem = FileSegmentation(
            data_root=folder, datasets=datasets, model=model, prompts=NO_HINT, score_at="mask_size"
        )
        learner = problem.load(bench.stage(problem, "cysts", "test"), {})
        [batch] = learner.held_out("test")
        return learner.outputs(batch)

    corner = np.tri(48, k=-30, dtype=bool)
    assert torch.equal(logits("a", [corner, corner.T]), logits("b", [~corner, corner & False]))


def test_a_size_whose_edges_the_encoder_would_drop_is_refused(bench, model):
    with pytest.raises(InputError, match=r"model\.size must be a multiple of"):
        bench.fit(small_problem(model=replace(model, size=50)), Sequential(), POLYP)


def arguments(model):
    return (
        f"model.name=frozen model.size=32 model.vision={model.vision} model.text={model.text} "
        f"tasks={POLYP},{HEART} orders={HEART}>{POLYP} seeds=43 train.epochs=1 train_images=8 "
        "scoring_images=4 prompts.tier=visual executor=inline mlflow.enabled=false"
    ).split()


@pytest.mark.parametrize("method", ["lora", "clip_adapter", "moe_adapters", "zscl"])
def test_methods_that_need_a_whole_pretrained_model_are_refused(
    model, method, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=r"needs a model that has|frozen's decoder"):
        orchestrator.run("demo", *arguments(model), methods=[method], dry_run=True)
