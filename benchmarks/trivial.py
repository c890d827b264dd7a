"""A problem whose stages take no time, so that only the engine's own work is left."""

from dataclasses import dataclass
from typing import ClassVar

from trainables import Method, Problem, setting

STATE_BYTES = 10_000


@dataclass(frozen=True, kw_only=True)
class Trivial(Problem):
    metric = "points"
    DIRECTION = "maximize"
    methods: ClassVar = {"idle": "benchmarks.trivial:Idle"}

    count: int = setting(5, "Tasks.", affects=[])

    def task_names(self):
        return list("abcdefghijkl"[: self.count])

    def needs(self, task, split, seed):
        return []

    def state_bytes(self):
        return STATE_BYTES

    def score(self, stage, state, split):
        return {"points": len(stage.learned) + (stage.task in stage.learned[-1:])}


@dataclass(frozen=True, kw_only=True)
class Idle(Method):
    def fit(self, stage, state, memory):
        import torch

        return {"weights": torch.zeros(STATE_BYTES - 80, dtype=torch.uint8)}  # And a header.
