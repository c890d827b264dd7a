"""Base classes for what several methods have in common. A method may combine them."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from trainables.interface import (
    Method,
    Metrics,
    Preparation,
    Problem,
    Split,
    Stage,
    State,
    is_built_in,
)
from trainables.lazy import Tensor
from trainables.methods.sequential import Sequential
from trainables.settings import InputError, Kind
from trainables.training.learner import Learner, learner_for
from trainables.training.prompted import PromptedProblem
from trainables.training.seeding import seed_everything

MIXING_CHECK_ITEMS = 8


class SharesFirstTask(Sequential):
    """A method that learns the first task by plain fine-tuning, and shares that training."""

    def acting(self, position: int) -> Method:
        if position == 0:
            return Sequential(lr_scale=self.lr_scale)
        return self


class MixesTasks(Sequential):
    """A method that passes one task's items, or its cue, through another task's learner.

    A user's problem is first checked for that: with the wrong head it would train without an error,
    to a plausible score.
    """

    def needs(
        self, problem: Problem, kind: Kind, task: str, split: Split, seed: int, tasks: Sequence[str]
    ) -> list[Preparation]:
        usual = super().needs(problem, kind, task, split, seed, tasks)
        if kind != "fit" or len(tasks) < 2 or is_built_in(type(problem)):
            return usual
        pair = tasks[:2]
        check = Preparation(
            name="(mixing tasks)",
            identity=[pair, problem.identity("fit")],
            run=partial(_check_mixing, pair),
            inputs=[need for name in pair for need in problem.needs(name, "train", seed)],
            uses_model=True,
            seeded=True,
        )
        return [*usual, check]


def _check_mixing(tasks: Sequence[str], stage: Stage, folder: Path) -> None:
    """Raise unless the learners of two tasks give one batch the same loss."""
    learners = []
    for task in tasks:
        seed_everything(stage.seed, "same weights")
        learners.append(learner_for(replace(stage, task=task), {}))
    first = learners[0]
    batch = first.batch(first.chunks(MIXING_CHECK_ITEMS)[0])
    losses = []
    for learner in learners:
        seed_everything(stage.seed, "same draws")
        learner.model.eval()
        losses.append(learner.loss(batch))

    if stage.problem.needs_task and not first.cue:
        fault = "the problem needs to be told the task, and its learner has no `cue`"
    elif not losses[0].allclose(losses[1], equal_nan=True):
        fault = f"a batch of {tasks[0]} has another loss under the learner of {tasks[1]}"
    else:
        return
    raise InputError(
        f"joint, replay, derpp and lwf use one learner for several tasks, but {fault}. Put what "
        "differs by task, such as the head's number, into the batch, read it from there in `loss` "
        "and `outputs`, and name that entry in the learner's `cue`."
    )


class ExtendsState(Sequential):
    """A method whose state is more than the model's weights, so that only it can load one."""

    @abstractmethod
    def load(self, stage: Stage, state: State) -> Learner: ...

    def score(self, stage: Stage, state: State, split: Split) -> Metrics:
        return self.load(stage, state).evaluate(split)


class ExtendsModel(ExtendsState):
    """A method that attaches networks to the model, at the sites that the model names."""

    sites: ClassVar[Sequence[str]]
    """The names of the model's functions that list those sites, such as `blocks`."""

    def needs(
        self, problem: Problem, kind: Kind, task: str, split: Split, seed: int, tasks: Sequence[str]
    ) -> list[Preparation]:
        for name in self.sites:
            if not (isinstance(problem, PromptedProblem) and problem.model_has(name)):
                raise InputError(f"{type(self).__name__} needs a model that has {name}()")
        return super().needs(problem, kind, task, split, seed, tasks)


class TrainsAdapters(ExtendsModel):
    """A method that freezes the starting model, and trains only what it attaches."""

    version: ClassVar[int] = 2

    @abstractmethod
    def attach(self, stage: Stage, model: Any, scoring: bool) -> None:
        """Add the modules that are trained to the frozen model."""

    def notes(self, problem: Problem) -> list[str]:
        return warn_unless_pretrained(problem)

    def fit(self, stage: Stage, state: State, memory: State) -> State:
        learner = self.adapted(stage, learner_for(stage, {}), state, scoring=False)
        return self.train(stage, learner)

    def load(self, stage: Stage, state: State) -> Learner:
        learner = stage.problem.load(stage, {})
        if not state:
            return learner
        return self.adapted(stage, learner, state, scoring=True)

    def adapted(self, stage: Stage, learner: Learner, state: State, scoring: bool) -> Learner:
        """The same learner, with its model frozen and the adapters of `state` attached."""
        # Batch normalisation learns without a gradient, whenever the loop asks for train mode.
        for layer in learner.model.modules():
            if getattr(layer, "track_running_stats", False):
                layer.register_forward_pre_hook(lambda layer, _: setattr(layer, "training", False))
        learner.model.requires_grad_(False)
        self.attach(stage, learner.model, scoring)
        learner.model.to(stage.device).load_state_dict(state, strict=False)
        return learner


def holding(weights: Iterable[tuple[Tensor, Tensor | None]]) -> Callable[[], None]:
    """An `after_step` hook that puts each weight back as it is now, or the part that a mask marks.

    Masking gradients would not do, since weight decay moves even a weight with no gradient.
    """
    held = [(weight, weight.detach().clone(), mask) for weight, mask in weights]

    def put_back() -> None:
        for weight, before, mask in held:
            weight.copy_(before if mask is None else before.where(mask, weight))

    return put_back


def has_classes(problem: Problem) -> bool:
    """Whether it lists classes. Calling `class_names` could read all the data, on every worker."""
    return type(problem).class_names is not Problem.class_names


def told_the_task(stage: Stage) -> Stage:
    """The stage in which to load one task's own model: other tasks' classes do not compete."""
    if not has_classes(stage.problem):
        return stage
    return replace(stage, learned=(stage.task,) if stage.task in stage.learned else ())


def warn_unless_pretrained(problem: Problem) -> list[str]:
    """The `notes` of a method that builds on what the starting model knows."""
    if problem.starting_weights():
        return []
    return [
        "The model is not pretrained, which is unfair to lora, clip_adapter, moe_adapters and "
        "zscl: they build on what it knows at the start. Pass pretraining.epochs=20."
    ]
