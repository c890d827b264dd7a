import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from tests.trainables.bench import POLYP, same_bits, small_problem
from tests.trainables.logistic import (
    SIZE,
    START,
    Logistic,
    LogisticLearner,
    sample_gradients,
    theta_of,
)
from tests.trainables.test_resume_checkpoints import EveryEpoch
from trainables import Host, InputError
from trainables.training.gradients import flat_weights
from trainables.training.learner import Training
from trainables.training.loop import train


@pytest.fixture
def stage(bench):
    return bench.stage(Logistic(), "a")


@pytest.mark.parametrize(
    ("schedule", "rates"),
    [
        ("constant", [1, 1, 1, 1]),
        ("linear", [1, 0.75, 0.5, 0.25]),
        ("cosine", [1, 0.853553, 0.5, 0.146447]),
    ],
)
def test_steps_are_adamw_on_the_loss_plus_the_penalty(stage, schedule, rates):
    theta, first, second = START, 0, 0
    for step, rate in enumerate(0.1 * np.array(rates), 1):
        gradient = -sample_gradients("a", theta).mean(0) + 0.6 * theta
        first, second = 0.9 * first + 0.1 * gradient, 0.999 * second + 0.001 * gradient**2
        direction = first / (1 - 0.9**step) / (np.sqrt(second / (1 - 0.999**step)) + 1e-8)
        theta = theta * (1 - rate * 0.2) - rate * direction

    learner = LogisticLearner("a", {})
    settings = Training(epochs=4, batch_size=SIZE, lr=0.1, weight_decay=0.2, schedule=schedule)
    state = train(
        stage, learner, settings, lambda batch: 0.3 * flat_weights(learner).square().sum()
    )
    assert_allclose(theta_of(state), theta, atol=1e-5)


def test_each_weight_of_a_channels_last_model_gets_its_own_gradient(bench):
    """The fused optimiser walks memory, so it relies on a gradient being laid out as its weight."""
    problem = small_problem(w_seg=0, w_dice=0)
    stage = bench.stage(problem, POLYP)
    learner = problem.learner(stage, {})
    before = flat_weights(learner).detach()
    signs = torch.tensor(np.random.RandomState(0).choice([-1.0, 1.0], len(before))).float()
    settings = Training(epochs=1, batch_size=99, lr=0.1, weight_decay=0)
    train(stage, learner, settings, lambda batch: signs @ flat_weights(learner))
    assert_allclose(flat_weights(learner).detach(), before - 0.1 * signs, atol=1e-5)


def test_an_epoch_shows_each_item_once_in_a_new_order(stage):
    learner, seen = LogisticLearner("a", {}), []
    batch = learner.batch
    learner.batch = lambda items: seen.extend(items.tolist()) or batch(items)
    train(stage, learner, Training(epochs=2, batch_size=8))
    assert sorted(seen[:SIZE]) == sorted(seen[SIZE:]) == list(range(SIZE))
    assert seen[:SIZE] != seen[SIZE:]


@pytest.mark.parametrize(
    ("scores", "best", "last"),
    [
        ([10, 30, 20, 30, 99, 99], 2, 4),
        ([10, 5, 20, 5, 30, 5], 5, 6),
        ([1, 2, 3, 4, 5, 6], 6, 6),
        ([0, 0, 0, 0, 0, 0], 1, 3),
    ],
)
def test_early_stopping_keeps_the_best_validation_epoch(stage, scores, best, last):
    learner, states = LogisticLearner("a", {}), []

    def evaluate(split):
        assert split == "val"
        states.append(learner.state())
        return {"accuracy": scores[len(states) - 1]}

    learner.evaluate = evaluate
    state = train(stage, learner, Training(epochs=6, lr=0.1, patience=2))
    assert (stage.log["best_epoch"], stage.log["epochs"], len(states)) == (best, last, last)
    assert [same_bits(state, each) for each in states] == [n == best - 1 for n in range(last)]
    assert same_bits(state, learner.state())


def test_without_patience_every_epoch_runs_and_nothing_is_evaluated(stage):
    learner = LogisticLearner("a", {})
    learner.evaluate = lambda split: pytest.fail(f"read {split}")
    train(stage, learner, Training(epochs=3))
    assert stage.log["epochs"] == 3


@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_a_loss_that_is_not_finite_raises(stage, bad):
    with pytest.raises(FloatingPointError, match=r"train\.lr"):
        train(stage, LogisticLearner("a", {}), Training(epochs=1), lambda batch: torch.tensor(bad))


def test_a_last_batch_of_one_item_passes_batch_normalisation(stage):
    learner = LogisticLearner(stage.task, {})
    learner.model.see = torch.nn.Sequential(learner.model.see, norm := torch.nn.BatchNorm1d(1))
    train(stage, learner, Training(epochs=2, batch_size=SIZE - 1))
    assert (norm.num_batches_tracked, norm.training, len(norm._forward_hooks)) == (2, True, 0)


def test_sgd_has_momentum_and_adds_the_decay_to_the_gradient(stage):
    theta, velocity = START, 0
    for _ in range(3):
        velocity = 0.9 * velocity - sample_gradients("a", theta).mean(0) + 0.2 * theta
        theta = theta - 0.1 * velocity
    common = {"batch_size": SIZE, "lr": 0.1, "weight_decay": 0.2, "schedule": "constant"}
    settings = Training(epochs=3, optimizer="sgd", momentum=0.9, **common)
    assert_allclose(theta_of(train(stage, LogisticLearner("a", {}), settings)), theta, atol=1e-5)


def test_adam_adds_the_decay_to_the_gradient(stage):
    settings = Training(epochs=1, batch_size=SIZE, lr=0.1, weight_decay=5, optimizer="adam")
    expected = START - 0.1 * np.sign(5 * START - sample_gradients("a", START).mean(0))
    assert_allclose(theta_of(train(stage, LogisticLearner("a", {}), settings)), expected, atol=1e-5)


def test_sgd_resumes_with_its_momentum(stage):
    def fit(checkpoint):
        settings = Training(epochs=3, batch_size=8, lr=0.1, optimizer="sgd", momentum=0.9)
        resumable = replace(stage, host=Host(new_resume_checkpoint=lambda: checkpoint))
        return train(resumable, LogisticLearner("a", {}), settings)

    whole = fit(checkpoint := EveryEpoch())
    assert same_bits(whole, fit(EveryEpoch(checkpoint.saved[1])))


def test_momentum_is_refused_where_it_would_do_nothing():
    with pytest.raises(InputError, match="only SGD"):
        Training(momentum=0.9)
