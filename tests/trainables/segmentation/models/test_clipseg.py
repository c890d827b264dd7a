import shutil
from fractions import Fraction

import pytest
import torch
from safetensors.torch import load, load_file, save, save_file
from torch.testing import assert_close
from transformers import CLIPSegForImageSegmentation, CLIPSegProcessor

from tests.tiny_clipseg import MEAN, SIZE, STD, save_processor, save_tiny_clipseg
from tests.trainables.bench import POLYP, XRAY, same_bits, small_problem
from trainables import InputError
from trainables.methods.pa_ewc import PAEWC
from trainables.segmentation.learner import starting_model
from trainables.segmentation.settings import Model

PROMPTS = ["polyp", "left lung located in top right", "Tumor"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_tiny_clipseg(tmp_path_factory.mktemp("clipseg"))


@pytest.fixture
def own_folder(folder, tmp_path):
    return shutil.copytree(folder, tmp_path / "model")


def settings(folder, size=SIZE, train="all"):
    return Model(name="clipseg", weights=str(folder), size=size, train=train)


def images(size=SIZE):
    return torch.rand(len(PROMPTS), 3, size, size, generator=torch.Generator().manual_seed(0))


@torch.no_grad()
def logits(folder, size=SIZE):
    model = starting_model(settings(folder, size), 0).eval()
    return model(images(size), model.tokenize(PROMPTS))


@pytest.mark.parametrize("size", [SIZE, 16, 80])
def test_logits_equal_the_stock_forwards_on_each_unpadded_prompt(folder, size):
    stock = CLIPSegForImageSegmentation.from_pretrained(folder).eval()
    processor = CLIPSegProcessor.from_pretrained(folder)
    pixels = (images(size) - torch.tensor(MEAN)[:, None, None]) / torch.tensor(STD)[:, None, None]
    expected = [
        stock(pixel_values=image[None], **processor(text=[prompt], return_tensors="pt")).logits[0]
        for image, prompt in zip(pixels, PROMPTS, strict=True)
    ]
    assert_close(logits(folder, size), torch.stack(expected), atol=1e-4, rtol=1e-4)


def test_the_prompt_moves_the_logits_and_a_long_one_is_cut(folder):
    model = starting_model(settings(folder), 0)
    tokens = model.tokenize(["left lung", "right lung", "lung " * 99])
    assert tokens.shape == (3, 77)
    left, right, _ = model(images()[:1].expand(3, -1, -1, -1), tokens)
    assert (left - right).abs().max() > 1e-2


def test_the_processor_may_be_in_the_older_or_the_newer_layout(folder, own_folder, tmp_path):
    newer = tmp_path / "newer"
    CLIPSegProcessor.from_pretrained(folder).save_pretrained(newer)
    for name in ("config.json", "model.safetensors"):
        shutil.copy(folder / name, newer)
    save_processor(own_folder, "ViTFeatureExtractor")
    assert torch.equal(logits(own_folder), logits(folder))
    assert torch.equal(logits(newer), logits(folder))


def test_gradients_reach_every_tensor_of_vision_text_and_decoder(bench, folder):
    problem = small_problem(model=settings(folder, 48))
    learner = problem.learner(bench.stage(problem, POLYP), {})
    learner.loss(learner.batch(torch.arange(4))).backward()
    for name, each in learner.model.named_parameters():
        # A softmax ignores the bias of its keys.
        assert each.grad.any() or name.endswith("k_proj.bias"), name
    assert {
        (name.split(".")[0], learner.model.module_group(name)) for name in learner.parameters()
    } == {
        *((f"vision_{part}", "visual") for part in ("embeddings", "norm", "layers")),
        ("text_model", "medical"),
        ("text_projection", "medical"),
        ("decoder", "spatial"),
    }


@pytest.mark.parametrize("train", ["all", "decoder"])
def test_pa_ewc_learns_two_tasks(bench, folder, train):
    problem, method = small_problem(model=settings(folder, 48, train), train_images=4), PAEWC()
    first = load(save(bench.fit(problem, method, POLYP)))
    memory = load(save(bench.consolidate(problem, method, POLYP, first, tasks=[POLYP, XRAY])))
    second = bench.fit(problem, method, XRAY, first, memory)
    memory = bench.consolidate(problem, method, XRAY, second, memory, tasks=[POLYP, XRAY])

    moved = {name.split(".")[0] for name in first if not torch.equal(first[name], second[name])}
    assert len(moved) == (6 if train == "all" else 1)
    assert all(name.startswith("decoder.") for name in second) == (train == "decoder")
    assert sum(each.nbytes for each in second.values()) == problem.state_bytes()
    assert memory["importance"].nbytes == problem.state_bytes()
    assert all(each.isfinite().all() for each in memory.values())
    assert 0 < bench.log["similarity"] < 1
    assert 0 <= bench.score(problem, POLYP, second) <= 100
    assert same_bits(bench.fit(problem, method, POLYP), first)


def test_a_size_that_patches_do_not_fill_is_refused(folder):
    with pytest.raises(InputError, match="multiple"):
        logits(folder, 40)


def test_a_checkpoint_without_the_decoder_is_refused(own_folder):
    weights = load_file(own_folder / "model.safetensors")
    kept = {name: each.clone() for name, each in weights.items() if name.startswith("clip.")}
    save_file(kept, own_folder / "model.safetensors")
    with pytest.raises(InputError, match="lacks decoder"):
        logits(own_folder)


@pytest.mark.parametrize(
    "names", ["vocab.json merges.txt", "merges.txt", "preprocessor_config.json", "config.json"]
)
def test_a_folder_that_lacks_a_file_is_refused(own_folder, names):
    for name in names.split():
        (own_folder / name).unlink()
    with pytest.raises(InputError, match=str(own_folder)):
        logits(own_folder)


def as_bin(folder, **extra):
    torch.save({**load_file(folder / "model.safetensors"), **extra}, folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    return folder


def test_a_bin_file_of_tensors_is_read(folder, own_folder):
    assert_close(logits(as_bin(own_folder)), logits(folder))


def test_a_bin_file_with_other_objects_is_not_unpickled(own_folder):
    with pytest.raises(InputError, match=r"(?i)weights.only"):
        logits(as_bin(own_folder, note=Fraction(1, 3)))
