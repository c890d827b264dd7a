"""Self-adaptive EWC, from PA-EWC's Table 5. Equation numbers are PA-EWC's."""

from dataclasses import dataclass

from trainables.interface import Stage, State
from trainables.lazy import Tensor
from trainables.methods.ewc import EWC
from trainables.settings import ADDED_LATER, setting
from trainables.training.gradients import activation_statistics, fisher_and_variance
from trainables.training.learner import Learner


@dataclass(frozen=True, kw_only=True)
class SelfAdaptiveEWC(EWC):
    """EWC whose Fisher is scaled by gradient stability and by the similarity of the tasks."""

    first_similarity: float = setting(
        1.0,
        "Eq. 5's A for the first task, which has none before it to be compared with.",
        affects=["consolidate"],
        gt=0,
        le=1,
        **ADDED_LATER,
    )

    def importance(self, stage: Stage, learner: Learner, memory: State) -> tuple[Tensor, State]:
        """Eq. 6. The activations' statistics are kept, to compare the next task with."""
        fisher, variance = fisher_and_variance(learner, self.fisher_samples)
        stability = (-variance).sigmoid()
        mean, std = activation_statistics(learner, self.fisher_samples)
        activations = {"activation_mean": mean, "activation_std": std}
        similarity = task_similarity(memory, activations) if memory else self.first_similarity
        stage.log.update(
            similarity=similarity,
            stability_min=stability.min().item(),
            stability_max=stability.max().item(),
        )
        return self.fisher_scale * fisher * stability * similarity, activations


def task_similarity(before: State, now: State) -> float:
    """Eq. 5: 1 if two tasks' activations have equal statistics, and less as they differ."""
    mean_shift = (before["activation_mean"] - now["activation_mean"]).abs()
    std_shift = (before["activation_std"] - now["activation_std"]).abs()
    return (1 / (1 + mean_shift + std_shift)).mean().item()
