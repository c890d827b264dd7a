"""Train, score and use a segmentation model on one task. Equation numbers are PA-EWC's."""

import copy
import json
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file
from scipy.ndimage import binary_erosion
from torch import Tensor, nn
from torch.nn import functional as F

from trainables.data.pretrained import model_folder
from trainables.interface import ItemScore, Metrics, Split, Stage, State
from trainables.segmentation.cache import PackedMasks, read_masks, read_split
from trainables.segmentation.data.pixels import resized
from trainables.segmentation.models.base import PromptedModel
from trainables.segmentation.models.unet import UNet
from trainables.segmentation.settings import Model, SegmentationSettings
from trainables.training import workers
from trainables.training.buffer import concatenate
from trainables.training.learner import Batch
from trainables.training.prompted import PromptedLearner, Tier
from trainables.training.seeding import seeded

EPSILON = 1e-6
SCORING_BATCH = 32
DRAWING_SIZE = 192
PREDICTED_COLOUR, TRUE_COLOUR = np.array([230, 159, 0]), np.array([86, 180, 233])


def dice_loss(logits: Tensor, masks: Tensor) -> Tensor:
    """The soft Dice loss of eq. 10, averaged over the batch."""
    soft = logits.sigmoid()
    overlap = (soft * masks).sum((1, 2))
    return 1 - (2 * overlap / (soft.sum((1, 2)) + masks.sum((1, 2)) + EPSILON)).mean()


def dice(predicted: np.ndarray, truth: np.ndarray) -> float:
    """One image's Dice (eq. 11). Finding nothing where there is nothing scores 1."""
    total = np.count_nonzero(predicted) + np.count_nonzero(truth)
    return 2 * np.count_nonzero(predicted & truth) / total if total else 1.0


def mask_at(logits: Tensor, shape: tuple[int, ...]) -> np.ndarray:
    """The mask that one image's logits give, at any size."""
    if logits.shape != shape:
        logits = F.interpolate(logits[None, None], shape, mode="bilinear")[0, 0]
    return logits.numpy() > 0


def dice_metrics(scores: Tensor, is_empty: Tensor) -> Metrics:
    """A split's metrics, from each image's Dice and whether its true mask is empty.

    Empty masks reward a model for finding nothing, so the two kinds of case are also given apart.
    """
    metrics = {"dice": 100 * scores.mean().item()}
    if is_empty.any():
        if not is_empty.all():
            metrics["dice_non_empty"] = 100 * scores[~is_empty].mean().item()
        # On an empty mask Dice is 1, or 0 if any pixel was predicted.
        metrics["false_alarms"] = 100 * (1 - scores[is_empty]).mean().item()
    return metrics


def starting_model(settings: Model, seed: int) -> PromptedModel:
    """The model before any task. Every node in this process shares it, so copy it before use."""
    values = json.dumps(vars(settings))
    return _starting_model(values, settings.user_class(), seed)


@lru_cache(maxsize=2)
def _starting_model(values: str, user_class: Any, seed: int) -> PromptedModel:
    settings = Model(**json.loads(values))
    # Whether the cache had it must not show in the generator's later draws.
    with seeded(seed, "starting weights"):
        model: PromptedModel
        if user_class:
            model = user_class(**settings.options)
        elif settings.name == "clipseg":
            from trainables.segmentation.models.clipseg import CLIPSeg

            model = CLIPSeg(model_folder(settings.weights, "model.weights"), settings.size)
        else:
            model = UNet(settings.widths)
    for name, parameter in model.named_parameters():
        if settings.train == "decoder" and not model.in_decoder(name):
            parameter.requires_grad_(False)
    return model


class SegmentationLearner(PromptedLearner):
    model: Any
    cue = "tokens"

    def __init__(
        self,
        problem: SegmentationSettings,
        stage: Stage,
        state: State,
        tier: Tier,
        scoring: bool = False,
    ) -> None:
        self.problem, self.stage, self.tier = problem, stage, tier
        # Early stopping and the probe go by the wording that holds no hint, if it is trained on.
        self._scored_tier: Tier = "basic" if problem.prompts.basic_share and not scoring else tier
        self.model = self._starting_model()
        unexpected = self.model.load_state_dict(state, strict=False).unexpected_keys
        if unexpected:
            raise ValueError(f"the state is of another model: it has {unexpected[0]}")
        self.model.to(stage.device)
        self.gradient_chunk = self.model.gradient_chunk
        self._tokens: dict[tuple[Split, Tier], Tensor] = {}

    @cached_property
    def size(self) -> int:  # type: ignore[override]
        return len(read_split(self._folder("train")).masks)

    def begin_epoch(self) -> None:
        if share := self.problem.prompts.basic_share:
            self._gets_basic = torch.rand(self.size) < share

    def batch(self, items: Tensor, tier: Tier | None = None) -> Batch:
        batch = self._batch("train", items, tier or self.tier)
        return batch if tier else {**batch, "tokens": self.prompts(items).to(self.stage.device)}

    def prompts(self, items: Tensor) -> Tensor:
        """The tokens that these training items have in this epoch."""
        own = self._tokens_of("train", self.tier)[items]
        if not self.problem.prompts.basic_share:
            return own
        both = concatenate([{"tokens": own}, {"tokens": self._tokens_of("train", "basic")[items]}])
        return both["tokens"][torch.arange(len(items)) + len(items) * self._gets_basic[items]]

    def loss(self, batch: Batch) -> Tensor:
        """The first two terms of eq. 8."""
        logits, masks = self.outputs(batch), batch["masks"].float()
        cross_entropy = F.binary_cross_entropy_with_logits(logits, masks)
        return self.problem.w_seg * cross_entropy + self.problem.w_dice * dice_loss(logits, masks)

    def log_likelihood(self, batch: Batch) -> Tensor:
        logits = self.outputs(batch)
        return F.logsigmoid(logits.where(batch["masks"], -logits)).mean()

    def evaluate(self, split: Split) -> Metrics:
        def scores_of(items: Tensor) -> list[tuple[float, bool]]:
            pairs = self._predicted_and_true(split, items)
            return [(dice(predicted, truth), not truth.any()) for predicted, truth in pairs]

        chunks = workers.spread(scores_of, self._scoring_chunks(split))
        scores, is_empty = zip(*chain(*chunks), strict=True)
        if split == "test":
            self.stage.outputs.items[:] = [ItemScore(100 * score) for score in scores]
        return dice_metrics(torch.tensor(scores, dtype=torch.float64), torch.tensor(is_empty))

    def masks(self, split: Split) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each item's predicted and true mask, at the size at which they are scored."""
        for items in self._scoring_chunks(split):
            yield from self._predicted_and_true(split, items)

    def held_out(self, split: Split) -> Iterator[Batch]:
        return (
            self._batch(split, items, self._scored_tier) for items in self._scoring_chunks(split)
        )

    def distillation(self, outputs: Tensor, targets: Tensor, temperature: float) -> Tensor:
        wanted = (targets / temperature).sigmoid()
        return temperature**2 * F.binary_cross_entropy_with_logits(outputs / temperature, wanted)

    @torch.no_grad()
    def predict(self, image: np.ndarray, prompt: str) -> np.ndarray:
        """The mask of a uint8 image, at the image's own size."""
        self.model.eval()
        inputs = self._new_inputs(resized(image, self.problem.model.size), prompt)
        logits = self.outputs({name: rows.to(self.stage.device) for name, rows in inputs.items()})
        return mask_at(logits[0].cpu(), image.shape[:2])

    def draw(self) -> Image.Image:
        """The first test image that has a mask, with the true and the predicted mask over it."""
        data = read_split(self._folder("test"))
        item = next((row for row, mask in enumerate(data.masks) if mask.any()), 0)
        [(predicted, truth)] = self._predicted_and_true("test", torch.tensor([item]))
        return _overlay(data.images[item], truth, predicted)

    @cached_property
    def _gets_basic(self) -> Tensor:
        """Which training items have the basic prompt. Outside training, they are evenly spread."""
        count = (torch.arange(self.size + 1) * (self.problem.prompts.basic_share or 0)).floor()
        return count.diff() > 0

    @torch.no_grad()
    def _predicted_and_true(
        self, split: Split, items: Tensor
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        self.model.eval()
        logits = self.outputs(self._batch(split, items, self._scored_tier)).cpu()
        # NaN compares as background, which would pass for an honest Dice.
        if not logits.isfinite().all():
            raise FloatingPointError("the model's output is NaN or infinite")
        truths: np.ndarray | PackedMasks = read_split(self._folder(split)).masks
        if at_own_size := self.stage.prepared.get(f"{self.stage.task}/{split}/masks"):
            truths = read_masks(at_own_size)
        for item, own_logits in zip(items.tolist(), logits, strict=True):
            truth = np.asarray(truths[item])
            yield mask_at(own_logits, truth.shape), truth

    def _scoring_chunks(self, split: Split) -> tuple[Tensor, ...]:
        return torch.arange(len(read_split(self._folder(split)).masks)).split(SCORING_BATCH)

    def _folder(self, split: Split) -> Path:
        return self.stage.prepared[f"{self.stage.task}/{split}"]

    def _batch(self, split: Split, items: Tensor, tier: Tier) -> Batch:
        images, masks = self._images_and_masks(split, items.numpy())
        return {
            "images": torch.from_numpy(images).to(self.stage.device),
            "masks": torch.from_numpy(masks).to(self.stage.device),
            "tokens": self._tokens_of(split, tier)[items].to(self.stage.device),
        }

    def _tokens_of(self, split: Split, tier: Tier) -> Tensor:
        if (split, tier) not in self._tokens:
            self._tokens[split, tier] = self._tokenize(split, tier)
        return self._tokens[split, tier]

    # What follows is all that depends on the model's reading pixels and tokens.

    def outputs(self, batch: Batch) -> Tensor:
        with self.problem.autocast(self.stage):
            return self.model(batch["images"].permute(0, 3, 1, 2) / 255, batch["tokens"]).float()

    def _starting_model(self) -> nn.Module:
        settings = self.problem.model
        if copy_in_store := self.stage.prepared.get("model/weights"):
            settings = replace(settings, weights=str(copy_in_store))
        model = copy.deepcopy(starting_model(settings, self.stage.seed))
        if pretrained := self.stage.prepared.get("pretrained"):
            model.load_state_dict(load_file(pretrained / "weights.safetensors"), strict=False)
        return model

    def _images_and_masks(self, split: Split, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        data = read_split(self._folder(split))
        return data.images[rows], data.masks[rows]

    def _tokenize(self, split: Split, tier: Tier) -> Tensor:
        return self.model.tokenize(read_split(self._folder(split)).prompts[tier])

    def _new_inputs(self, image: np.ndarray, prompt: str) -> Batch:
        """A batch of one item that is in no split."""
        return {"images": torch.from_numpy(image)[None], "tokens": self.model.tokenize([prompt])}


def _overlay(image: np.ndarray, truth: np.ndarray, predicted: np.ndarray) -> Image.Image:
    def enlarged(values: np.ndarray) -> np.ndarray:
        # Without smoothing, so that the masks are shown as they were scored.
        size = (DRAWING_SIZE, DRAWING_SIZE)
        return np.array(Image.fromarray(values).resize(size, Image.Resampling.NEAREST))

    pixels, truth, predicted = enlarged(image), enlarged(truth), enlarged(predicted)
    pixels[predicted] = 0.4 * pixels[predicted] + 0.6 * PREDICTED_COLOUR
    pixels[truth & ~binary_erosion(truth, iterations=3)] = TRUE_COLOUR
    return Image.fromarray(pixels)
