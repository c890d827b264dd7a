"""What a problem offers so that the training loop and the general methods work on it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

from trainables.interface import Method, Metrics, Problem, Split, Stage, State
from trainables.lazy import Module, Parameter, Tensor, torch
from trainables.settings import ADDED_LATER, InputError, Settings, setting

Batch = Mapping[str, Tensor]
"""Tensors on the learner's device, with a row for each item. Where rows differ in length from task
to task, as tokens do, zeros at their end must change nothing."""
Penalty = Callable[[Batch], Tensor]
"""What a method adds to the loss of each batch. It is also called for a worker's share of a batch
and for a micro-batch, and the results are averaged."""


class Term(NamedTuple):
    loss: Penalty
    """A mean over the batch's items, so that it can be taken in parts."""
    batch: Batch
    """Empty if the loss reads only the weights."""


@dataclass(frozen=True)
class SumOfTerms:
    """A penalty that runs the model on batches of its own, which the loop may then split too."""

    draw: Callable[[Batch], Sequence[Term]]
    """Called once a step, so that the items drawn do not depend on the micro-batches."""

    def __call__(self, batch: Batch) -> Tensor:
        return sum((term.loss(term.batch) for term in self.draw(batch)), torch.zeros(()))


@dataclass(frozen=True, kw_only=True)
class Training(Settings):
    """The settings of the training loop, which a study gives as `train.NAME`."""

    epochs: int = setting(50, "Passes over a task's training data, at most.", ge=1)
    min_steps: int = setting(
        0, "A task too small to give this many steps gets more epochs.", ge=0, **ADDED_LATER
    )
    batch_size: int = setting(16, "Items in a step, over all its workers.", ge=1)
    micro_batch_size: int | None = setting(
        None,
        "Accumulate a step's gradient over passes of at most this many items, to save memory.",
        ge=1,
        **ADDED_LATER,
    )
    optimizer: Literal["adamw", "adam", "sgd"] = setting(
        "adamw", "Each task gets a new one.", **ADDED_LATER
    )
    lr: float = setting(1e-4, "The learning rate at the start of each task.", gt=0)
    momentum: float = setting(0.0, "SGD's momentum.", ge=0, lt=1, **ADDED_LATER)
    weight_decay: float = setting(
        1e-2, "Weight decay: decoupled in AdamW, and added to the gradient in Adam and SGD.", ge=0
    )
    schedule: Literal["cosine", "linear", "constant"] = setting("cosine", "How the rate decays.")
    patience: int | None = setting(
        None,
        "Stop after this many epochs without a better validation score, and keep the best epoch. "
        "With null, run every epoch and keep the last.",
        ge=1,
    )

    def __post_init__(self) -> None:
        if self.momentum and self.optimizer in ("adamw", "adam"):
            raise InputError("only SGD reads train.momentum; add train.optimizer=sgd")

    def length(self, items: int) -> tuple[int, int]:
        """The epochs that a task of this many items gets at most, and the steps in each."""
        steps = math.ceil(items / self.batch_size)
        return max(self.epochs, math.ceil(self.min_steps / steps)), steps


class Learner(ABC):
    """A model, loaded with a state, and one task's data. The model is its own to change."""

    model: Module
    size: int
    """The number of training items."""
    gradient_chunk: int = 1
    """Per-sample gradients taken at once. Above 1, `log_likelihood` must work under `vmap`."""
    cue: str | None = None
    """The entry of a batch that says what is asked, such as its prompts or its head's number."""

    @abstractmethod
    def batch(self, items: Tensor) -> Batch:
        """The training items at these indices."""

    @abstractmethod
    def loss(self, batch: Batch) -> Tensor:
        """The task's own loss, averaged over the batch."""

    @abstractmethod
    def log_likelihood(self, batch: Batch) -> Tensor:
        """The log-likelihood of the batch's true labels, averaged over the batch."""

    @abstractmethod
    def evaluate(self, split: Split) -> Metrics:
        """Score the model as it is now, in eval mode and without changing it."""

    def outputs(self, batch: Batch) -> Tensor:
        """The logits for each item, as its cue asks. Methods that distil need it."""
        raise NotImplementedError(f"this method needs {type(self).__name__}.outputs(batch)")

    def distillation(self, outputs: Tensor, targets: Tensor, temperature: float) -> Tensor:
        """The cross-entropy of logits against a teacher's, both softened. Classes come last."""
        log_student = (outputs / temperature).log_softmax(-1)
        teacher = (targets / temperature).softmax(-1)
        return -(temperature**2) * (teacher * log_student).sum(-1).mean()

    def held_out(self, split: Split) -> Iterable[Batch]:
        """A split's items in batches, for a metric that a study adds with `metrics=`."""
        raise NotImplementedError(f"this metric needs {type(self).__name__}.held_out(split)")

    def share_of_batch(self, share: Tensor, whole: Tensor) -> Batch:
        """A worker's share or a micro-batch. Override it if the loss compares the `whole` batch."""
        return self.batch(share)

    def begin_epoch(self) -> None:  # noqa: B027 (optional)
        """Called before each epoch."""

    def parameters(self) -> dict[str, Parameter]:
        """The parameters that are trained, by name."""
        return {
            name: weight for name, weight in self.model.named_parameters() if weight.requires_grad
        }

    def state(self) -> State:
        """A copy of all that training can change: the trained parameters and the buffers."""
        frozen = {name for name, _ in self.model.named_parameters(remove_duplicate=False)}
        frozen -= self.parameters().keys()
        return {
            name: value.to("cpu", copy=True).contiguous()
            for name, value in self.model.state_dict().items()
            if name not in frozen
        }

    def chunks(self, size: int, at_most: int | None = None) -> Sequence[Tensor]:
        """Indices of all the training items, or `at_most` evenly spread, in chunks of `size`."""
        count = min(self.size, at_most or self.size)
        return (torch.arange(count) * self.size // count).split(size)


@dataclass(frozen=True, kw_only=True)
class GradientProblem(Problem):
    """A problem that is learned by the one training loop."""

    methods: ClassVar[Mapping[str, str | type[Method]]] = {
        "sequential": "trainables.methods.sequential:Sequential",
        "ewc": "trainables.methods.ewc:EWC",
        "self_adaptive_ewc": "trainables.methods.self_adaptive_ewc:SelfAdaptiveEWC",
        "lwf": "trainables.methods.lwf:LwF",
        "replay": "trainables.methods.replay:Replay",
        "derpp": "trainables.methods.derpp:DERPP",
        "packnet": "trainables.methods.packnet:PackNet",
        "individual": "trainables.methods.individual:Individual",
        "joint": "trainables.methods.joint:Joint",
    }

    memory_settings: ClassVar[str] = "train.batch_size"

    train: Training = setting(Training, "The training loop.", affects=["fit"])
    precision: Literal["float32", "bfloat16"] = setting(
        "float32", "bfloat16 is faster where the processor supports it, and far slower elsewhere."
    )

    def autocast(self, stage: Stage) -> AbstractContextManager[object]:
        """A context for the model's forward pass. Weights, losses and Fisher stay in float32."""
        return torch.autocast(stage.device, torch.bfloat16, enabled=self.precision == "bfloat16")

    @abstractmethod
    def learner(self, stage: Stage, state: State) -> Learner:
        """A new learner for `stage.task`: the starting model with `state` laid over it."""

    def load(self, stage: Stage, state: State) -> Learner:
        """A learner for scoring, which can read only the split that is scored."""
        return self.learner(stage, state)

    def score(self, stage: Stage, state: State, split: Split) -> Metrics:
        return self.load(stage, state).evaluate(split)


def stops_early(problem: Problem) -> bool:
    """Whether training reads the validation score, and so depends on the metric's direction."""
    return isinstance(problem, GradientProblem) and problem.train.patience is not None


def learner_for(stage: Stage, state: State) -> Learner:
    """A new learner of the stage's problem and task. An empty state gives the starting model."""
    assert isinstance(stage.problem, GradientProblem)
    return stage.problem.learner(stage, state)


def with_prefix(prefix: str, tensors: State) -> dict[str, Tensor]:
    """Name tensors `prefix/NAME`, so that a flat state can hold them beside the model's."""
    return {f"{prefix}/{name}": tensor for name, tensor in tensors.items()}


def under_prefix(state: State, prefix: str) -> dict[str, Tensor]:
    """The tensors that `with_prefix` put into a state, under their own names again."""
    start = f"{prefix}/"
    return {
        name.removeprefix(start): tensor for name, tensor in state.items() if name.startswith(start)
    }


def top_level(state: State) -> dict[str, Tensor]:
    """The tensors of a state that have no prefix, which are the model's own."""
    return {name: tensor for name, tensor in state.items() if "/" not in name}
