"""Experience replay from a small reservoir (Chaudhry et al., 2019)."""

from dataclasses import dataclass
from typing import ClassVar

from trainables.interface import Stage, State
from trainables.lazy import Tensor
from trainables.methods.bases import MixesTasks, SharesFirstTask
from trainables.settings import setting
from trainables.training.buffer import offer, priorities, sample_batch
from trainables.training.learner import Batch, Learner, Penalty, SumOfTerms, Term, learner_for


@dataclass(frozen=True, kw_only=True)
class Replay(SharesFirstTask, MixesTasks):
    """Adds a batch of stored items of the earlier tasks to each step."""

    memory_size: ClassVar[float] = 1

    buffer: int = setting(200, "Training items that are stored.", affects=["consolidate"], ge=1)
    w_replay: float = setting(1.0, "Weight of the stored items' loss.", affects=["fit"], ge=0)

    def penalty(self, stage: Stage, learner: Learner, memory: State) -> Penalty:
        batch_size = self.training(stage).batch_size

        def replay(stored: Batch) -> Tensor:
            return self.w_replay * learner.loss(stored)

        def draw(batch: Batch) -> list[Term]:
            return [Term(replay, sample_batch(memory, batch_size, stage.device))]

        return SumOfTerms(draw)

    def consolidate(self, stage: Stage, state: State, memory: State) -> State:
        learner = learner_for(stage, state)
        learner.model.eval()
        return offer(memory, self.buffer, priorities(stage, learner.size), learner.batch)
