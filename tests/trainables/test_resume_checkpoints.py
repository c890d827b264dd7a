"""A stage that is begun again from its saved progress ends with the same bits."""

from dataclasses import replace

import pytest

from orchestrator.execution.checkpoints import from_bytes, to_bytes
from tests.trainables.bench import POLYP, same_bits, small_problem
from tests.trainables.vqa.conftest import Nodes
from trainables import Host
from trainables.methods.sequential import Sequential
from trainables.training.learner import Training
from trainables.vqa.generated import GeneratedVQA
from trainables.vqa.methods.ecsa import ECSA
from trainables.vqa.settings import Models

TRAINING = Training(epochs=4, batch_size=4, lr=0.01, patience=3)
MODELS = Models(image_size=32, max_answer_tokens=4)


class EveryEpoch:
    def __init__(self, start=None):
        self.start, self.saved = start, []

    def load(self):
        return from_bytes(self.start) or {}

    def is_due(self):
        return True

    def save(self, progress):
        self.saved.append(to_bytes(progress))


@pytest.mark.parametrize(
    ("problem", "method", "task"),
    [
        (small_problem(train=TRAINING), Sequential(), POLYP),
        (small_problem(train=TRAINING, precision="bfloat16"), Sequential(), POLYP),
        (
            GeneratedVQA(model=MODELS, train=TRAINING, train_images=9, scoring_images=4),
            ECSA(),
            "generated_colour",
        ),
    ],
)
def test_from_the_end_of_any_epoch(tmp_path, problem, method, task):
    def fit(checkpoint):
        stage = replace(
            Nodes(tmp_path).stage(problem, method, task),
            host=Host(new_resume_checkpoint=lambda: checkpoint),
        )
        return method.fit(stage, {}, {}), stage.log

    expected, log = fit(None)
    whole = EveryEpoch()
    assert same_bits(fit(whole)[0], expected)
    assert len(whole.saved) == 3
    for epoch, saved in enumerate(whole.saved, 1):
        state, resumed_log = fit(rest := EveryEpoch(saved))
        assert same_bits(state, expected)
        assert resumed_log == {**log, "resumed_after_epoch": epoch}
        assert len(rest.saved) == 3 - epoch
    assert same_bits(fit(EveryEpoch(whole.saved[0][:-9]))[0], expected)
