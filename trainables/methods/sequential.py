"""Fine-tune on each task in turn, with no protection against forgetting."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from trainables.interface import Method, Preparation, Problem, Split, Stage, State
from trainables.settings import InputError, Kind, setting
from trainables.training.learner import GradientProblem, Learner, Penalty, Training, learner_for
from trainables.training.loop import train


@dataclass(frozen=True, kw_only=True)
class Sequential(Method):
    """Plain fine-tuning, the baseline that forgets."""

    lr_scale: float = setting(1.0, "This method's factor on train.lr.", affects=["fit"], gt=0)

    def fit(self, stage: Stage, state: State, memory: State) -> State:
        learner = learner_for(stage, state)
        is_first_task = not (memory or stage.learned)
        penalty = None if is_first_task else self.penalty(stage, learner, memory)
        return self.train(stage, learner, penalty)

    def penalty(self, stage: Stage, learner: Learner, memory: State) -> Penalty | None:
        """What a subclass adds to each batch's loss, from the second task on."""
        return None

    def train(
        self, stage: Stage, learner: Learner, penalty: Penalty | None = None, **hooks: Any
    ) -> State:
        """Run the training loop. `trainables.training.loop.train` describes the hooks."""
        return train(stage, learner, self.training(stage), penalty, **hooks)

    def training(self, stage: Stage) -> Training:
        """The problem's settings of the loop, with this method's learning rate."""
        assert isinstance(stage.problem, GradientProblem)
        return replace(stage.problem.train, lr=stage.problem.train.lr * self.lr_scale)

    def needs(
        self, problem: Problem, kind: Kind, task: str, split: Split, seed: int, tasks: Sequence[str]
    ) -> list[Preparation]:
        if not isinstance(problem, GradientProblem):
            raise InputError(f"{type(self).__name__} needs a problem that is a GradientProblem")
        return problem.needs(task, split, seed)
