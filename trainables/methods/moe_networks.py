"""The networks of `moe_adapters`: experts, routers, and the selector of an image's router.

They have a file of their own because they need torch, which importing a method must not load.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from trainables.training.adapters import record_outputs
from trainables.training.gradients import CHUNK
from trainables.training.learner import Learner

GATE_NOISE = 0.7


class Experts(nn.Module):
    """Attaches a mixture of experts to each block of a model, and picks each item's router.

    In training, every item takes the newest task's router. With `selects_router`, it takes that of
    the task whose autoencoder best reconstructs its image, or none if no autoencoder does so well.
    """

    def __init__(self, model: Any, method: Any, tasks: int, selects_router: bool) -> None:
        """`method` is the `MoEAdapters` whose settings size the networks."""
        super().__init__()
        self.tolerance = method.tolerance
        self.selects_router = selects_router
        self.route: Tensor | None = None
        """The present batch's routers, as `Mixture.forward` takes them. None skips the experts."""
        self._is_embedding = False

        self.mixtures: Any = nn.ModuleList()
        for site in model.blocks():
            mixture = Mixture(site.width, method, tasks)
            for earlier_router in list(mixture.routers)[:-1]:
                earlier_router.requires_grad_(False)
            self.mixtures.append(mixture)
            site.change(partial(self._apply_mixture, mixture))

        width = sum(site.width for site in model.image_features())
        self.autoencoders: Any = nn.ModuleList(
            Autoencoder(width, method.components) for _ in range(tasks)
        )
        self._image_features = record_outputs(model.image_features())
        model.register_forward_pre_hook(self._choose_route)

    def frozen_weights(self) -> list[tuple[Tensor, Tensor]]:
        """Each weight of the experts, with a mask of the part that earlier tasks have frozen."""
        return [
            (weight, mixture.frozen[:, None, None])
            for mixture in self.mixtures
            for weight in (mixture.down, mixture.up)
        ]

    @torch.no_grad()
    def end_task(self, learner: Learner) -> None:
        """Freeze the experts that the task used most, and learn to recognise its images."""
        learner.model.eval()
        uses, embeddings = [], []
        for items in learner.chunks(CHUNK):
            batch = learner.batch(items)
            learner.outputs(batch)  # Leaves the batch's gates on each mixture.
            uses.append(torch.stack([(mixture.gates > 0).sum(0) for mixture in self.mixtures]))
            embeddings.append(self._embed(partial(learner.outputs, batch)))
        for mixture, counts in zip(self.mixtures, torch.stack(uses).sum(0), strict=True):
            most_used = counts.argsort(descending=True, stable=True)[: mixture.active]
            mixture.frozen[most_used] = True
        self.autoencoders[-1].fit(torch.cat(embeddings))

    def _apply_mixture(self, mixture: "Mixture", features: Tensor) -> Tensor:
        return features if self.route is None else mixture(features, self.route)

    def _embed(self, run_model: Callable[[], object]) -> Tensor:
        """A batch's pooled image features without the experts, which no training moves."""
        self.route = None
        self._is_embedding = True
        run_model()
        self._is_embedding = False
        pooled = [_pool(features).float() for features in self._image_features.values()]
        return torch.cat(pooled, 1)

    def _choose_route(self, model: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        if self._is_embedding:
            return
        images = inputs[0]
        one_hot = torch.eye(len(self.autoencoders), device=images.device)
        if not self.selects_router:
            self.route = one_hot[-1].expand(len(images), -1)
            return
        embeddings = self._embed(partial(model, *inputs))
        with torch.autocast(embeddings.device.type, enabled=False):
            errors = torch.stack([autoencoder(embeddings) for autoencoder in self.autoencoders])
            error, nearest = errors.min(0)
        worst = torch.stack([autoencoder.worst for autoencoder in self.autoencoders])[nearest]
        is_recognised = error <= self.tolerance * worst
        self.route = one_hot[nearest] * is_recognised[:, None]


class Mixture(nn.Module):
    """Bottleneck experts, of which a task's router picks a few for each item."""

    frozen: Tensor
    """For each expert, whether an earlier task has frozen it."""

    def __init__(self, width: int, method: Any, routers: int) -> None:
        super().__init__()
        self.active, self.scale = method.active, method.expert_scale
        self.dropout = nn.Dropout(method.expert_dropout)
        experts, rank = method.experts, min(method.rank, math.ceil(width / 2))
        self.down = nn.Parameter(torch.randn(experts, width, rank) / width**0.5)
        self.up = nn.Parameter(torch.zeros(experts, rank, width))
        self.routers = nn.ParameterList(torch.zeros(width, experts) for _ in range(routers))
        self.register_buffer("frozen", torch.zeros(experts, dtype=torch.bool))
        self.gates = torch.empty(0)
        """Each expert's weight for each item of the latest batch, as [items, experts]."""

    def forward(self, features: Tensor, route: Tensor) -> Tensor:
        """`route` is [items, routers], with a 1 for the item's router, or all 0 for none."""
        # b: item, c: feature, t: task's router, e: expert, r: rank
        routers = torch.stack(list(self.routers))
        logits = torch.einsum("bc,tce,bt->be", _pool(features), routers, route)
        if self.training:  # Noisy gating, without which a router would never try another expert.
            logits = logits + GATE_NOISE * torch.randn_like(logits)
        is_active = logits >= logits.topk(self.active).values[:, -1:]
        gates = logits.where(is_active, -torch.inf).softmax(1) * route.sum(1, keepdim=True)
        self.gates = gates.detach()
        hidden = torch.einsum("b...c,ecr->b...er", features, self.down).relu()
        gated = torch.einsum("b...er,be->b...er", self.dropout(hidden), self.scale * gates)
        return features + torch.einsum("b...er,erc->b...c", gated, self.up)


class Autoencoder(nn.Module):
    """A linear autoencoder. Its best weights are the principal components, and need no training."""

    mean: Tensor
    basis: Tensor
    worst: Tensor
    """The largest error on the task's own training images."""

    def __init__(self, width: int, components: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("basis", torch.zeros(components, width))
        self.register_buffer("worst", torch.zeros(()))

    def fit(self, embeddings: Tensor) -> None:
        self.mean.copy_(embeddings.mean(0))
        directions = torch.linalg.svd((embeddings - self.mean).cpu(), full_matrices=False).Vh
        # With nearly as many components as images or features, no error would be left to judge by.
        kept = min(len(self.basis), len(directions) // 2)
        self.basis[:kept] = directions[:kept]
        self.worst.copy_(self(embeddings).max())

    def forward(self, embeddings: Tensor) -> Tensor:
        """Each item's squared error of reconstruction."""
        centred = embeddings - self.mean
        return (centred - centred @ self.basis.T @ self.basis).square().sum(1)


def _pool(features: Tensor) -> Tensor:
    """The mean over positions, as [items, features]."""
    return features.reshape(len(features), -1, features.shape[-1]).mean(1)
