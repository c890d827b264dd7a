"""A model of its own for each task: what could be had without sharing anything between tasks."""

from dataclasses import replace
from typing import ClassVar

from trainables.interface import Method, Stage, State
from trainables.methods.bases import ExtendsState, told_the_task
from trainables.methods.sequential import Sequential
from trainables.training.learner import Learner, under_prefix, with_prefix


class Individual(ExtendsState):
    """A model for each task, trained from the starting weights."""

    needs_task: ClassVar[bool] = True
    is_reference: ClassVar[bool] = True

    def fit(self, stage: Stage, state: State, memory: State) -> State:
        # The task's model comes as the memory, through `apart`, unless stages are not shared.
        model = memory or self.apart().fit(replace(stage, learned=()), {}, {})
        models = {**state, **with_prefix(stage.task, model)}
        stage.log["parameters"] = sum(tensor.numel() for tensor in models.values())
        return models

    def load(self, stage: Stage, state: State) -> Learner:
        """The task's own model, or the starting model if the task is not learned yet."""
        return stage.problem.load(told_the_task(stage), under_prefix(state, stage.task))

    def apart(self) -> Method:
        return Sequential(lr_scale=self.lr_scale)

    def equivalent(self, prefix: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(sorted(prefix))
