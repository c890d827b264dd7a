"""Learning without Forgetting (Li and Hoiem, 2017)."""

import copy
from dataclasses import dataclass
from typing import ClassVar

from trainables.interface import Stage, State
from trainables.lazy import Tensor, torch
from trainables.methods.bases import MixesTasks, SharesFirstTask
from trainables.settings import setting
from trainables.training.buffer import concatenate
from trainables.training.learner import Batch, Learner, Penalty, SumOfTerms, Term, learner_for

CUES_PER_TASK = 64


@dataclass(frozen=True, kw_only=True)
class LwF(SharesFirstTask, MixesTasks):
    """Keeps the previous model's answers to the old tasks' questions, on the new task's images."""

    memory_size: ClassVar[float] = 0.01

    w_lwf: float = setting(1.0, "Weight of the distillation.", affects=["fit"], ge=0)
    temperature: float = setting(2.0, "Softens both models' outputs.", affects=["fit"], gt=0)

    def penalty(self, stage: Stage, learner: Learner, memory: State) -> Penalty:
        teacher = copy.copy(learner)
        teacher.model = copy.deepcopy(learner.model).eval()

        def draw(batch: Batch) -> list[Term]:
            if learner.cue:
                # The paper sums over the old heads. Here each image asks one of them at random.
                picks = torch.randint(len(memory["cues"]), (len(batch[learner.cue]),))
                batch = {**batch, learner.cue: memory["cues"][picks].to(stage.device)}
            return [Term(distil, batch)]

        def distil(batch: Batch) -> Tensor:
            with torch.no_grad():
                targets = teacher.outputs(batch)
            loss = learner.distillation(learner.outputs(batch), targets, self.temperature)
            return self.w_lwf * len(stage.learned) * loss

        return SumOfTerms(draw)

    def consolidate(self, stage: Stage, state: State, memory: State) -> State:
        """Keep some of the task's cues, such as its prompts, and none of its images or labels."""
        learner = learner_for(stage, state)
        if not learner.cue:
            return {}
        evenly_spread = torch.arange(CUES_PER_TASK) * learner.size // CUES_PER_TASK
        new = {"cues": learner.batch(evenly_spread)[learner.cue].cpu()}
        return concatenate([memory, new] if memory else [new])
