import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from tests.trainables.logistic import START, Logistic, activations, sample_gradients, state_of
from trainables.methods.self_adaptive_ewc import SelfAdaptiveEWC, task_similarity


def test_eq_5_by_hand():
    before = {"activation_mean": torch.tensor([0.0, 1]), "activation_std": torch.tensor([1.0, 2])}
    now = {"activation_mean": torch.tensor([0.0, 3]), "activation_std": torch.tensor([1.0, 1])}
    assert task_similarity(before, now) == pytest.approx((1 + 1 / 4) / 2)


@pytest.mark.parametrize("first", [1, 0.4])
def test_eq_6_compares_each_task_with_the_one_before_as_that_one_ended(bench, first):
    method = SelfAdaptiveEWC(first_similarity=first)
    memory, expected, before = {}, 0, None
    for task, theta in zip("abc", [START, -2 * START, START + 1], strict=True):
        memory = bench.consolidate(Logistic(), method, task, state_of(theta), memory)

        gradients, now = sample_gradients(task, theta), activations(task, theta)
        stability, similarity = 1 / (1 + np.exp(gradients.var(0))), first
        if before is not None:
            change = abs(before.mean(0) - now.mean(0)) + abs(before.std(0) - now.std(0))
            similarity = np.mean(1 / (1 + change))
            assert similarity < 0.9
        expected += 1000 * (gradients**2).mean(0) * stability * similarity
        before = now

        assert_allclose(memory["importance"], expected, rtol=1e-4)
        logged = [bench.log[key] for key in ("similarity", "stability_min", "stability_max")]
        assert_allclose(logged, [similarity, stability.min(), stability.max()], rtol=1e-4)
