"""Mixture-of-experts adapters (Yu et al., 2024). The networks are in `moe_networks.py`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from trainables.interface import Stage, State
from trainables.methods.bases import TrainsAdapters, holding
from trainables.settings import ADDED_LATER, InputError, setting
from trainables.training.learner import learner_for


@dataclass(frozen=True, kw_only=True)
class MoEAdapters(TrainsAdapters):
    """Freezes the model, and trains shared expert adapters with a router for each task."""

    sites: ClassVar[Sequence[str]] = ["blocks", "image_features"]

    experts: int = setting(22, "Experts at each block.", ge=1)
    active: int = setting(2, "Experts that an item uses, and that each task freezes.", ge=1)
    rank: int = setting(64, "The width of an expert, up to half its block's.", ge=1)
    expert_scale: float = setting(1.0, "The factor on the experts' output.", gt=0, **ADDED_LATER)
    expert_dropout: float = setting(0.0, "Dropout within an expert.", ge=0, lt=1, **ADDED_LATER)
    components: int = setting(8, "The width of each task's autoencoder.", ge=1)
    tolerance: float = setting(
        2.0,
        "An image goes to the frozen model if its error is this many times the worst in training.",
        affects=["score"],
        gt=0,
    )

    def __post_init__(self) -> None:
        if self.active > self.experts:
            raise InputError("moe_adapters.active cannot be more than its experts")

    def attach(self, stage: Stage, model: Any, scoring: bool) -> None:
        from trainables.methods.moe_networks import Experts

        # In a fit, `learned` does not yet include the task, which gets a router of its own.
        tasks = len(stage.learned) if scoring else len(stage.learned) + 1
        model.experts = Experts(model, self, tasks, selects_router=scoring)

    def fit(self, stage: Stage, state: State, memory: State) -> State:
        learner = self.adapted(stage, learner_for(stage, {}), state, scoring=False)
        experts: Any = learner.model.experts
        self.train(stage, learner, after_step=holding(experts.frozen_weights()))
        experts.end_task(learner)
        # The earlier tasks' routers are frozen, so the learner's state leaves them out.
        return {**state, **learner.state()}
