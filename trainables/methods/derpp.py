"""Dark Experience Replay++ (Buzzega et al., 2020)."""

from dataclasses import dataclass
from functools import lru_cache, partial
from typing import ClassVar

from trainables.interface import Stage, State
from trainables.lazy import Tensor
from trainables.methods.bases import ExtendsState, MixesTasks
from trainables.settings import setting
from trainables.training.buffer import OUTPUTS, offer, priorities, sample_batch
from trainables.training.learner import (
    Batch,
    Learner,
    SumOfTerms,
    Term,
    learner_for,
    top_level,
    under_prefix,
    with_prefix,
)


@dataclass(frozen=True, kw_only=True)
class DERPP(ExtendsState, MixesTasks):
    """Replays stored items against their labels, and against the logits that they once had."""

    version: ClassVar[int] = 2

    buffer: int = setting(200, "Training items that are stored.", affects=["fit"], ge=1)
    alpha: float = setting(0.1, "Weight of the stored logits' loss.", affects=["fit"], ge=0)
    beta: float = setting(0.5, "Weight of the stored labels' loss.", affects=["fit"], ge=0)
    replay_batch_size: int | None = setting(
        None, "Stored items in each of the two; null for train.batch_size.", affects=["fit"], ge=1
    )

    def fit(self, stage: Stage, state: State, memory: State) -> State:
        learner = learner_for(stage, top_level(state))
        batch_size = self.replay_batch_size or self.training(stage).batch_size
        # The buffer fills during training, so it is part of the state and not a consolidation.
        buffer = {name: rows.clone() for name, rows in under_prefix(state, "buffer").items()}
        priorities_in = lru_cache(maxsize=1)(partial(priorities, stage, learner.size))

        def draw(batch: Batch) -> list[Term]:
            """Eq. 6, whose two terms each draw a batch."""
            if not buffer:
                return []
            return [
                Term(loss, sample_batch(buffer, batch_size, stage.device))
                for loss in (against_logits, against_labels)
            ]

        def against_logits(stored: Batch) -> Tensor:
            return self.alpha * (learner.outputs(stored) - stored[OUTPUTS]).square().mean()

        def against_labels(stored: Batch) -> Tensor:
            return self.beta * learner.loss(stored)

        def with_logits(items: Tensor, places: Tensor) -> Batch:
            # The few items that enter get a pass of their own, in eval mode, so that every worker
            # stores the same logits, and batch normalisation does not learn from them twice.
            learner.model.eval()
            batch = learner.batch(items[places])
            logits = learner.outputs(batch)
            learner.model.train()
            return {**batch, OUTPUTS: logits}

        def store(epoch: int, items: Tensor) -> None:
            """Algorithm 2: each step offers its items, with the logits of that step's weights."""
            offered, load = priorities_in(epoch)[items], partial(with_logits, items)
            buffer.update(offer(buffer, self.buffer, offered, load, may_overwrite=True))

        weights = self.train(stage, learner, SumOfTerms(draw), before_step=store, carried=buffer)
        return {**weights, **with_prefix("buffer", buffer)}

    def load(self, stage: Stage, state: State) -> Learner:
        return stage.problem.load(stage, top_level(state))
