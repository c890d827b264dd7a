"""Zero-shot continual learning (Zheng et al., 2023)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from trainables.interface import Preparation, Problem, Split, Stage, State
from trainables.lazy import Tensor, torch
from trainables.methods.bases import warn_unless_pretrained
from trainables.methods.sequential import Sequential
from trainables.settings import InputError, Kind, setting
from trainables.training.gradients import flat_weights
from trainables.training.learner import Batch, SumOfTerms, Term, learner_for
from trainables.training.prompted import REFERENCE


@dataclass(frozen=True, kw_only=True)
class ZSCL(Sequential):
    """Distils the starting model on unrelated images, and averages the weights of its training."""

    w_distil: float = setting(1.0, "Weight of the distillation.", affects=["fit"], ge=0)
    temperature: float = setting(2.0, "Softens both models' outputs.", affects=["fit"], gt=0)
    w_anchor: float = setting(
        1.0, "Weight of the squared distance from the previous weights.", affects=["fit"], ge=0
    )
    reference: str = setting(
        REFERENCE, "The images distilled on: generated, or a data set that is no task.", affects=[]
    )

    def fit(self, stage: Stage, state: State, memory: State) -> State:
        learner = learner_for(stage, state)
        batch_size = self.training(stage).batch_size
        teacher = learner_for(replace(stage, task=self.reference), {})
        teacher.model.eval()
        anchor = flat_weights(learner).detach()
        average = {
            name: weight.detach().cpu().clone() for name, weight in learner.parameters().items()
        }

        def draw(batch: Batch) -> list[Term]:
            # As in the paper, the images and the texts are unrelated, and no label is read.
            images = teacher.batch(torch.randint(teacher.size, (batch_size,)))
            texts = teacher.batch(torch.randint(teacher.size, (batch_size,)))
            assert teacher.cue
            unrelated = {**images, teacher.cue: texts[teacher.cue]}
            return [Term(distil, unrelated), Term(distance, {})]

        def distil(unrelated: Batch) -> Tensor:
            with torch.no_grad():
                targets = teacher.outputs(unrelated)
            loss = learner.distillation(learner.outputs(unrelated), targets, self.temperature)
            return self.w_distil * loss

        def distance(batch: Batch) -> Tensor:
            return self.w_anchor * (flat_weights(learner) - anchor).square().sum()

        def update_average(epoch: int) -> None:
            """The weight ensemble: a mean of the task's first weights and those of each epoch."""
            for name, weight in learner.parameters().items():
                average[name] = average[name].lerp(weight.cpu(), 1 / (epoch + 1))

        penalty = SumOfTerms(draw)
        trained = self.train(stage, learner, penalty, after_epoch=update_average, carried=average)
        return {**trained, **average}

    def notes(self, problem: Problem) -> list[str]:
        return warn_unless_pretrained(problem)

    def needs(
        self, problem: Problem, kind: Kind, task: str, split: Split, seed: int, tasks: Sequence[str]
    ) -> list[Preparation]:
        allowed = {REFERENCE, *problem.task_names()} - set(tasks)
        if self.reference not in allowed:
            raise InputError(
                f"zscl.reference must be no task of the sweep: one of {', '.join(sorted(allowed))}"
            )
        reference = problem.needs(self.reference, "train", seed) if kind == "fit" else []
        return [*problem.needs(task, split, seed), *reference]
