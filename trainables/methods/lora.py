"""Low-rank adaptation (Hu et al., 2021), with one set of updates that all the tasks train."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from trainables.interface import Stage
from trainables.lazy import nn
from trainables.methods.bases import TrainsAdapters
from trainables.settings import setting


@dataclass(frozen=True, kw_only=True)
class LoRA(TrainsAdapters):
    """Freezes the model, and trains a low-rank update of its projections."""

    sites: ClassVar[Sequence[str]] = ["projections"]

    rank: int = setting(8, "The rank of each update. The paper's alpha equals it.", ge=1)

    def attach(self, stage: Stage, model: Any, scoring: bool) -> None:
        from trainables.training.adapters import LowRank

        for layer in model.projections():
            update = LowRank(layer.weight, self.rank).to(stage.device)
            nn.utils.parametrize.register_parametrization(layer, "weight", update)
