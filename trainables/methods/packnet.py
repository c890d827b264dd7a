"""PackNet (Mallya and Lazebnik, 2018)."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar

from trainables.interface import Stage, State
from trainables.lazy import torch
from trainables.methods.bases import ExtendsState, holding, told_the_task
from trainables.settings import ADDED_LATER, setting
from trainables.training.gradients import layers_of
from trainables.training.learner import Learner, learner_for, top_level, under_prefix, with_prefix
from trainables.training.loop import train

FREE = 0
"""The owner of a weight that no task has kept. Tasks are numbered from 1."""


@dataclass(frozen=True, kw_only=True)
class PackNet(ExtendsState):
    """Trains the free weights, prunes the smallest, retrains the rest and freezes them for good."""

    needs_task: ClassVar[bool] = True

    prune: float = setting(
        0.75, "The share of its weights that a task frees again.", affects=["fit"], gt=0, lt=1
    )
    retrain: float = setting(0.5, "Epochs after pruning, as a share.", affects=["fit"], gt=0)
    retrain_lr_scale: float = setting(
        1.0, "The factor on the learning rate after pruning.", affects=["fit"], gt=0, **ADDED_LATER
    )

    def fit(self, stage: Stage, state: State, memory: State) -> State:
        learner = learner_for(stage, top_level(state))
        task_number = len(stage.learned) + 1
        prunable = {id(layer.weight) for layer in layers_of(learner.model)}
        weights = {
            name: weight for name, weight in learner.parameters().items() if id(weight) in prunable
        }
        # For each weight, the number of the task that it belongs to.
        owners = {
            name: owner.to(stage.device, copy=True)
            for name, owner in under_prefix(state, "owner").items()
        }
        if not owners:
            for name, weight in weights.items():
                owners[name] = torch.full(
                    weight.shape, FREE, dtype=torch.int16, device=weight.device
                )

        only_free = _freeze_all_but(FREE, learner, owners, is_first_task=not state)
        self.train(stage, learner, after_step=only_free)

        # The task keeps the largest of the free weights, and the rest are set to zero.
        for name, weight in weights.items():
            free = owners[name] == FREE
            magnitudes = weight.detach().abs()[free]
            ranks = magnitudes.argsort(stable=True).argsort(stable=True)
            is_kept = ranks >= self.prune * len(ranks)
            owners[name][free] = torch.where(is_kept, task_number, FREE).short()
            weight.data.masked_fill_(owners[name] == FREE, 0)

        settings = self.training(stage)
        epochs = math.ceil(self.retrain * settings.length(learner.size)[0])
        retraining = replace(
            settings, epochs=epochs, min_steps=0, lr=self.retrain_lr_scale * settings.lr
        )
        only_kept = _freeze_all_but(task_number, learner, owners, is_first_task=not state)
        retrained = train(stage, learner, retraining, after_step=only_kept)
        return {**retrained, **with_prefix("owner", owners)}

    def load(self, stage: Stage, state: State) -> Learner:
        """The weights as they were when the task ended. A task not learned yet gets them all."""
        task_number = (*stage.learned, stage.task).index(stage.task) + 1
        without_later_tasks = {
            name: state[name].masked_fill(owner > task_number, 0)
            for name, owner in under_prefix(state, "owner").items()
        }
        return stage.problem.load(told_the_task(stage), top_level(state) | without_later_tasks)


def _freeze_all_but(
    trained_owner: int, learner: Learner, owners: State, is_first_task: bool
) -> Callable[[], None]:
    """An `after_step` hook that holds every weight that is not `trained_owner`'s.

    Biases, normalisation and embeddings have no owner. They are fixed after the first task.
    """
    live = learner.model.state_dict()
    return holding(
        (live[name], owners[name] != trained_owner if name in owners else None)
        for name in (owners if is_first_task else learner.state())
    )
