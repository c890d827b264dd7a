"""CLIP-Adapter (Gao et al., 2021), with one set of adapters that all the tasks train."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

from trainables.interface import Stage
from trainables.lazy import nn
from trainables.methods.bases import TrainsAdapters
from trainables.settings import setting


@dataclass(frozen=True, kw_only=True)
class CLIPAdapter(TrainsAdapters):
    """Freezes the model, and blends each encoder's features with a small network's of them."""

    sites: ClassVar[Sequence[str]] = ["image_features", "text_features"]

    ratio: float = setting(0.2, "The adapted features' share of the blend.", gt=0, le=1)
    reduction: int = setting(4, "How much narrower than its features an adapter is.", ge=1)

    def attach(self, stage: Stage, model: Any, scoring: bool) -> None:
        from trainables.training.adapters import bottleneck

        model.adapters = nn.ModuleList()
        for site in [*model.image_features(), *model.text_features()]:
            adapter = bottleneck(site.width, site.width, self.reduction)
            model.adapters.append(adapter)
            site.change(partial(self.blended, adapter))

    def blended(self, adapter: Any, features: Any) -> Any:
        return self.ratio * adapter(features) + (1 - self.ratio) * features
