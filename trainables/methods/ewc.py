"""Elastic weight consolidation (Kirkpatrick et al., 2017). Equation numbers are PA-EWC's."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from trainables.interface import Stage, State
from trainables.lazy import Tensor, torch
from trainables.methods.bases import SharesFirstTask
from trainables.settings import ADDED_LATER, setting
from trainables.training.gradients import fisher_and_variance, flat_weights
from trainables.training.learner import Learner, Penalty, learner_for


@dataclass(frozen=True, kw_only=True)
class EWC(SharesFirstTask):
    """Holds each weight near its earlier values, in proportion to its Fisher information."""

    memory_size: ClassVar[float] = 2

    w_ewc: float = setting(10.0, "Weight of the penalty.", affects=["fit"], ge=0)
    fisher_scale: float = setting(1000.0, "Factor on the Fisher.", affects=["consolidate"], gt=0)
    fisher_samples: int | None = setting(
        None, "Training items the Fisher is taken on; null for all.", affects=["consolidate"], ge=1
    )
    online_ewc: bool = setting(
        False,
        "Hold the weights near their latest values, and not near each task's own.",
        affects=["consolidate"],
        **ADDED_LATER,
    )

    def penalty(self, stage: Stage, learner: Learner, memory: State) -> Penalty:
        """Eq. 8 and 9: w_ewc times the sum of importance * (weight - anchor)^2."""
        parameters = list(learner.parameters().values())
        return _quadratic_penalty(parameters, self.w_ewc * memory["importance"], memory["anchor"])

    def consolidate(self, stage: Stage, state: State, memory: State) -> State:
        learner = learner_for(stage, state)
        importance, other_memory = self.importance(stage, learner, memory)
        anchor = flat_weights(learner).detach().cpu()
        merged = merge(memory, importance.cpu(), anchor)
        if self.online_ewc:  # Schwarz et al. (2018), without decay
            merged = {**merged, "anchor": anchor}
        return {**other_memory, **merged}

    def importance(self, stage: Stage, learner: Learner, memory: State) -> tuple[Tensor, State]:
        """How much each weight matters to this task (eq. 4), and what else to remember."""
        fisher, _ = fisher_and_variance(learner, self.fisher_samples)
        return self.fisher_scale * fisher, {}


def merge(memory: State, importance: Tensor, anchor: Tensor) -> State:
    """Add a task's penalty to those of the earlier tasks.

    A sum of diagonal quadratics is, up to a constant, one quadratic about the weighted mean of
    their anchors. So the memory does not grow with the number of tasks.
    """
    if memory:
        importance = importance + memory["importance"]
        earlier_share = (memory["importance"] / importance).where(importance > 0, 0)
        anchor = anchor.lerp(memory["anchor"], earlier_share)
    return {"importance": importance, "anchor": anchor}


def _quadratic_penalty(parameters: Sequence[Tensor], strength: Tensor, anchor: Tensor) -> Penalty:
    """The sum of strength * (weight - anchor)^2. Those two are flat, over all the parameters.

    Its gradient is written out, because autograd would join all the weights into one vector at
    every step, and take it apart again.
    """

    class Quadratic(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, strengths: Any, anchors: Any, *weights: Tensor) -> Any:
            distances = torch._foreach_sub(weights, anchors)
            ctx.half_gradients = torch._foreach_mul(distances, strengths)
            torch._foreach_mul_(distances, ctx.half_gradients)  # In place, to save a copy
            return torch.stack([terms.sum() for terms in distances]).sum()

        @staticmethod
        def backward(ctx: Any, grad_output: Tensor) -> Any:
            return None, None, *torch._foreach_mul(ctx.half_gradients, 2 * grad_output)

    def unflatten(flat: Tensor) -> list[Tensor]:
        """A tensor for each parameter, with its shape, its device and its layout in memory."""
        parts = flat.split([weight.numel() for weight in parameters])
        return [
            torch.empty_like(weight).copy_(part.view(weight.shape))
            for weight, part in zip(parameters, parts, strict=True)
        ]

    strengths, anchors = unflatten(strength), unflatten(anchor)
    return lambda batch: Quadratic.apply(strengths, anchors, *parameters)
