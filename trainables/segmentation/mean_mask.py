"""The blind baseline: a target's mean training mask, whatever the image shows."""

from collections.abc import Sequence
from typing import ClassVar

from trainables.interface import Method, Metrics, Preparation, Problem, Split, Stage, State
from trainables.segmentation.problem import Segmentation
from trainables.settings import Kind
from trainables.training.learner import Learner, under_prefix, with_prefix


class TaskMasks(Method):
    """What one task adds: a mask for each of its basic prompts, which are its targets' names."""

    def fit(self, stage: Stage, state: State, memory: State) -> State:
        from trainables.segmentation.blind import masks_by_prompt

        return masks_by_prompt(stage.prepared[f"{stage.task}/train"])

    def needs(
        self, problem: Problem, kind: Kind, task: str, split: Split, seed: int, tasks: Sequence[str]
    ) -> list[Preparation]:
        assert isinstance(problem, Segmentation)
        return [problem.pairs(task, split), *problem.true_masks(task, split)]


class MeanMask(TaskMasks):
    """Marks where the named target usually is, and never looks at the image."""

    is_trivial: ClassVar[bool] = True
    needs_task: ClassVar[bool] = True

    def fit(self, stage: Stage, state: State, memory: State) -> State:
        # The task's masks come as the memory, through `apart`, unless stages are not shared.
        return {**state, **with_prefix(stage.task, memory or super().fit(stage, {}, {}))}

    def apart(self) -> Method:
        return TaskMasks()

    def equivalent(self, prefix: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(sorted(prefix))

    def score(self, stage: Stage, state: State, split: Split) -> Metrics:
        return self.load(stage, state).evaluate(split)

    def load(self, stage: Stage, state: State) -> Learner:
        from trainables.segmentation.blind import BlindLearner

        assert isinstance(stage.problem, Segmentation)
        return BlindLearner(stage.problem, stage, under_prefix(state, stage.task))
