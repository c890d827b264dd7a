"""Nearest class mean (Mensink et al., 2013), on the features that the MLP would be given."""

from typing import Any, ClassVar

from trainables.interface import Method, Metrics, Split, Stage, State
from trainables.lazy import Tensor, torch
from trainables.training.learner import Learner, learner_for, under_prefix, with_prefix


class ClassSums(Method):
    """What one task adds: each of its classes' sum of features, and their number."""

    def fit(self, stage: Stage, state: State, memory: State) -> State:
        learner: Any = learner_for(stage, {})
        items, targets = learner.split("train"), learner.targets(stage.task)
        of_classes = [items["inputs"][items["targets"] == target] for target in targets.values()]
        return {
            "sums": torch.stack([rows.double().sum(0).cpu() for rows in of_classes]),
            "counts": torch.tensor([len(rows) for rows in of_classes]),
        }


class NearestMean(ClassSums):
    """Answers with the class whose mean is nearest. No order can change its final accuracy."""

    is_trivial: ClassVar[bool] = True

    def fit(self, stage: Stage, state: State, memory: State) -> State:
        # The task's sums come as the memory, through `apart`, unless stages are not shared.
        sums = memory or super().fit(stage, {}, {})
        return {**state, **with_prefix(stage.task, sums)}

    def apart(self) -> Method:
        return ClassSums()

    def score(self, stage: Stage, state: State, split: Split) -> Metrics:
        return self.load(stage, state).evaluate(split) if stage.task in stage.learned else {}

    def load(self, stage: Stage, state: State) -> Learner:
        from trainables.classification.learner import RULED_OUT

        learner = stage.problem.load(stage, {})
        # By class and target. Tasks are sorted, so that not even the last bits follow the order.
        totals: dict[tuple[str, int], tuple[Tensor, Tensor]] = {}
        for task in sorted(stage.learned):
            kept = under_prefix(state, task)
            classes = learner.targets(task).items()
            for key, added, count in zip(classes, kept["sums"], kept["counts"], strict=True):
                if key in totals:
                    added, count = added + totals[key][0], count + totals[key][1]
                totals[key] = added, count
        means = torch.stack([added / count for added, count in totals.values()]).to(stage.device)
        targets = torch.tensor([target for _, target in totals], device=stage.device)

        class Nearness(torch.nn.Module):
            def forward(self, inputs: Tensor) -> Tensor:
                """For each output, how near the nearest of its means is, from -1 to 0."""
                distances = torch.cdist(inputs.double(), means)
                nearness = -distances / distances.amax(1, keepdim=True).clamp(min=1e-12)
                logits = nearness.new_full((len(inputs), len(learner.classes)), RULED_OUT)
                return logits.scatter_reduce(1, targets.expand_as(nearness), nearness, "amax")

        learner.model = Nearness()
        return learner
