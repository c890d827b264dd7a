import math

import numpy as np
import pytest
import torch

from trainables.vqa import csdm
from trainables.vqa.language import Tokens
from trainables.vqa.methods.ecsa import ECSA, WithoutDebiasing

SIMILARITY = torch.tensor(
    [[0.9, 0.1, 0.5, 0.3], [0.2, 0.8, 0.2, -0.4], [0.7, 0.6, 0.1, 0.0], [0.0, 0.3, 0.2, 0.4]]
)
# Cosines: 0 with 2 is 0.96, 1 with 2 is 0.28, 1 with 3 is 0.8, 0 with 3 is 0.6, 2 with 3 is 0.8.
REFEREE = torch.tensor([[1, 0], [0, 1], [0.96, 0.28], [0.6, 0.8]])


def rows(mask):
    return [each.nonzero().flatten().tolist() for each in mask]


def test_eq_3_takes_the_most_similar_other_texts():
    assert rows(csdm.negatives(SIMILARITY, REFEREE, ECSA(hard_negatives=2))[0]) == [
        [2, 3],
        [0, 2],
        [0, 1],
        [1, 2],
    ]
    assert rows(csdm.negatives(SIMILARITY, REFEREE, ECSA(hard_negatives=1))[0])[1] == [0]
    assert rows(csdm.negatives(SIMILARITY, REFEREE, ECSA(hard_negatives=9))[0])[0] == [1, 2, 3]


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        (ECSA(hard_negatives=2), [[3], [0, 2], [1], [1, 2]]),
        (ECSA(hard_negatives=2, theta=0.5), [[], [0, 2], [1], []]),
        (ECSA(hard_negatives=2, theta=1), [[2, 3], [0, 2], [0, 1], [1, 2]]),
        (WithoutDebiasing(hard_negatives=2), [[1, 2, 3], [0, 2, 3], [0, 1, 3], [0, 1, 2]]),
    ],
)
def test_eq_4_drops_what_the_referee_finds_alike(method, expected):
    assert rows(csdm.negatives(SIMILARITY, REFEREE, method)[1]) == expected


def test_eq_5_against_a_sum_by_hand():
    kept = csdm.negatives(SIMILARITY, REFEREE, ECSA(hard_negatives=2, theta=0.5))[1]
    second = -math.log(math.exp(1.6) / (math.exp(1.6) + 2 * math.exp(0.4)))
    third = -math.log(math.exp(0.2) / (math.exp(0.2) + math.exp(1.2)))
    assert csdm.contrastive_loss(SIMILARITY, kept, 0.5).item() == pytest.approx(
        (second + third) / 4
    )


@pytest.mark.parametrize("size", [1, 4])
def test_no_negatives_give_zero_loss_and_gradient(size):
    similarity = SIMILARITY[:size, :size].clone().requires_grad_()
    loss = csdm.contrastive_loss(similarity, torch.zeros(size, size, dtype=torch.bool), 0.01)
    loss.backward()
    assert loss == 0
    assert not similarity.grad.any()


@pytest.fixture
def module():
    torch.manual_seed(0)
    module = csdm.CSDM(6, 16)
    for each in module.parameters():
        torch.nn.init.normal_(each, std=0.4)
    return module.requires_grad_(False)


def linear(layer, x):
    return x @ layer.weight.numpy().T + layer.bias.numpy()


def mlp(layers, x):
    hidden = linear(layers[0], x)
    return linear(layers[2], hidden * (1 + np.vectorize(math.erf)(hidden / 2**0.5)) / 2)


def norm(layer, x):
    standard = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
    return standard * layer.weight.numpy() + layer.bias.numpy()


def test_eq_6_to_9_against_numpy(module):
    image, text = torch.randn(1, 5, 6), torch.randn(1, 3, 16)
    f_v, f_t = (
        linear(module.image_adapter, image[0].numpy()),
        linear(module.text_adapter, text[0].numpy()),
    )
    q, k, v = linear(module.query, f_t), linear(module.key, f_v), linear(module.value, f_v)
    heads = []
    for head in np.split(np.arange(16), csdm.HEADS):
        weights = np.exp(q[:, head] @ k[:, head].T / math.sqrt(len(head)))
        heads.append(weights / weights.sum(1, keepdims=True) @ v[:, head])
    hidden = norm(module.attention_norm, linear(module.output, np.hstack(heads)) + f_t)
    expected = norm(module.output_norm, mlp(module.feed_forward, hidden) + hidden)
    fused = module(image, Tokens(text, torch.ones(1, 3, dtype=torch.bool)))
    np.testing.assert_allclose(fused.vectors[0], expected, atol=1e-4)


def test_the_folded_fusion_has_the_same_values_and_gradients(module):
    module.double().requires_grad_()
    mask = torch.arange(4) < torch.tensor([[2], [4], [1]])
    image, question = torch.randn(3, 5, 6).double(), Tokens(torch.randn(3, 4, 16).double(), mask)
    found = []
    for fuse in (module.forward, module.folded):
        fused = fuse(image, question).vectors[mask]
        weights = list(module.parameters())
        found.append(
            [fused, *torch.autograd.grad(fused.sin().sum(), weights, materialize_grads=True)]
        )
    torch.testing.assert_close(*found, atol=1e-4, rtol=1e-4)


def test_similarity_is_the_cosine_of_heads_on_pooled_enhanced_features(module):
    images, texts = torch.randn(2, 5, 6), torch.randn(2, 3, 16)
    z_v = mlp(module.image_head, linear(module.image_adapter, images[0].numpy()).mean(0))
    z_qa = mlp(module.text_head, linear(module.text_adapter, texts[1].numpy()).mean(0))
    cosine = z_v @ z_qa / np.linalg.norm(z_v) / np.linalg.norm(z_qa)
    assert module.similarity(images, texts.mean(1))[0, 1].item() == pytest.approx(cosine, abs=1e-5)


def test_about_as_many_parameters_as_the_paper():
    count = sum(each.numel() for each in csdm.CSDM(768, 768).parameters())
    assert count == pytest.approx(8.4e6, rel=0.02)
