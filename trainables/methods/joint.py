"""Training on all the tasks so far at once: the usual upper bound for one shared model."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import ClassVar

from trainables.interface import Metrics, Preparation, Problem, Split, Stage, State
from trainables.lazy import Tensor
from trainables.methods.bases import MixesTasks, SharesFirstTask, has_classes
from trainables.settings import Kind
from trainables.training.buffer import concatenate
from trainables.training.learner import Batch, Learner, learner_for


class Joint(SharesFirstTask, MixesTasks):
    """Trains from the starting weights on all the tasks so far, mixed."""

    is_reference: ClassVar[bool] = True

    def fit(self, stage: Stage, state: State, memory: State) -> State:
        tasks = sorted([*stage.learned, stage.task])
        learners = []
        for task in tasks:
            own = replace(stage, task=task)
            if has_classes(stage.problem):
                # A head that grows by class must know those of all the other tasks.
                own = replace(own, learned=tuple(other for other in tasks if other != task))
            learners.append(learner_for(own, {}))
        joint_learner = _JointLearner(learners, stage.problem.metric)
        # The loop draws its batches by the task's name, which must not depend on the order.
        return self.train(replace(stage, task=tasks[-1]), joint_learner)

    def needs(
        self, problem: Problem, kind: Kind, task: str, split: Split, seed: int, tasks: Sequence[str]
    ) -> list[Preparation]:
        tasks_read = tasks if kind == "fit" else [task]
        needs = []
        for name in tasks_read:
            needs += super().needs(problem, kind, name, split, seed, tasks)
        return needs

    def restarts(self) -> bool:
        return True

    def equivalent(self, prefix: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(sorted(prefix))


class _JointLearner(Learner):
    """The items of several learners, one after another, and the first one's model."""

    def __init__(self, learners: Sequence[Learner], metric: str) -> None:
        self.learners = learners
        self.metric = metric
        self.model = learners[0].model
        self.size = sum(learner.size for learner in learners)
        for learner in learners:
            learner.model = self.model

    def batch(self, items: Tensor) -> Batch:
        batches = []
        for learner in self.learners:
            own_items = items[(items >= 0) & (items < learner.size)]
            if len(own_items):
                batches.append(learner.batch(own_items))
            items = items - learner.size  # Count from the next learner's first item.
        return concatenate(batches)

    def begin_epoch(self) -> None:
        for learner in self.learners:
            learner.begin_epoch()

    def loss(self, batch: Batch) -> Tensor:
        return self.learners[0].loss(batch)

    def log_likelihood(self, batch: Batch) -> Tensor:
        return self.learners[0].log_likelihood(batch)

    def evaluate(self, split: Split) -> Metrics:
        scores = [learner.evaluate(split)[self.metric] for learner in self.learners]
        return {self.metric: fmean(scores)}
