"""`model.name=frozen`: two frozen encoders run once for all orders, and only a decoder is trained.

A split's folder of features holds `patches.npy` for each distinct image, `texts.npy` for each
distinct prompt, `masks.npy` at the decoder's size, and in `rows.npz` each item's rows in the first
two.
"""

import hashlib
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F

from trainables.data.encoders import image_encoder, text_encoder
from trainables.interface import Split, Stage
from trainables.segmentation.cache import read_split
from trainables.segmentation.data.pixels import resized_mask
from trainables.segmentation.learner import SegmentationLearner
from trainables.segmentation.models.decoder import UPSCALE, Decoder
from trainables.training.learner import Batch
from trainables.training.prompted import TIERS, Tier
from trainables.training.seeding import seeded

CHUNK = 16


class Features(NamedTuple):
    patches: np.ndarray
    texts: np.ndarray
    masks: np.ndarray
    rows: dict[str, np.ndarray]
    """Under `images`, and under each tier."""


class Encoders:
    """The features are given a mean square of 1, at which one learning rate suits any encoder."""

    def __init__(self, vision: Path, text: Path, size: int, device: str, precision: str) -> None:
        dtype = getattr(torch, precision)
        self._of_images = image_encoder(vision, size, device, dtype, to_edges=True)
        self._of_texts = text_encoder(text, device, dtype)

    @torch.no_grad()
    def patches(self, images: Sequence[np.ndarray]) -> np.ndarray:
        """[images, grid, grid, channels], in half precision, which halves the store's share."""
        tokens = self._of_images([Image.fromarray(image) for image in images]).float()
        grid = round(tokens.shape[1] ** 0.5)
        tokens = F.layer_norm(tokens, tokens.shape[2:]).unflatten(1, (grid, grid))
        return tokens.half().cpu().numpy()

    @torch.no_grad()
    def texts(self, prompts: Sequence[str]) -> np.ndarray:
        vectors = self._of_texts(prompts)
        return (vectors * vectors.shape[1] ** 0.5).cpu().numpy()


_load_encoders = lru_cache(maxsize=1)(Encoders)


def encoders_of(stage: Stage, size: int, precision: str) -> Encoders:
    folders = stage.prepared["model/vision"], stage.prepared["model/text"]
    return _load_encoders(*folders, size, stage.device, precision)


def write_features(folder: Path, pairs: Path, stage: Stage, precision: str) -> None:
    data = read_split(pairs)
    encoders = encoders_of(stage, data.images.shape[1], precision)
    # An image with several targets is several items, and is encoded once.
    contents = [hashlib.sha256(image).hexdigest() for image in data.images]
    _, firsts, image_rows = np.unique(contents, return_index=True, return_inverse=True)
    patches = _in_chunks(lambda rows: encoders.patches(list(data.images[rows])), firsts)
    np.save(folder / "patches.npy", patches)
    size = UPSCALE * patches.shape[1]
    np.save(folder / "masks.npy", [resized_mask(mask, size) for mask in data.masks])

    # Tier by tier, so that not even a basic prompt's last bits depend on a word about a mask.
    rows, texts = {"images": image_rows}, list[np.ndarray]()
    for tier in TIERS:
        prompts, places = np.unique(data.prompts[tier], return_inverse=True)
        rows[tier] = places + sum(map(len, texts))
        texts.append(_in_chunks(encoders.texts, prompts.tolist()))
    np.save(folder / "texts.npy", np.concatenate(texts))
    np.savez(folder / "rows.npz", allow_pickle=False, **rows)


@lru_cache(maxsize=64)  # A folder is named by its content, so an entry cannot go stale.
def read_features(folder: Path) -> Features:
    arrays = (np.load(folder / f"{name}.npy", mmap_mode="r") for name in Features._fields[:3])
    with np.load(folder / "rows.npz") as rows:
        return Features(next(arrays), next(arrays), next(arrays), dict(rows))


def _in_chunks(encode: Callable[[Any], np.ndarray], items: Any) -> np.ndarray:
    starts = range(0, len(items), CHUNK)
    return np.concatenate([encode(items[start : start + CHUNK]) for start in starts])


class FrozenLearner(SegmentationLearner):
    """A batch's `images` are patch features, and its `tokens` are the prompts' embeddings."""

    def outputs(self, batch: Batch) -> Tensor:
        with self.problem.autocast(self.stage):
            return self.model(batch["images"].float(), batch["tokens"]).float()

    def _starting_model(self) -> nn.Module:
        # Only the shapes are read, and those are the same in every split.
        prepared = self.stage.prepared
        features = read_features(
            next(prepared[name] for name in prepared if name.endswith("/features"))
        )
        _, grid, _, image_width = features.patches.shape
        text_width, width = features.texts.shape[1], self.problem.model.decoder_width
        with seeded(self.stage.seed, "starting weights"):
            return Decoder(grid, image_width, text_width, width)

    def _images_and_masks(self, split: Split, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        features = self._features(split)
        return features.patches[features.rows["images"][rows]], features.masks[rows]

    def _tokenize(self, split: Split, tier: Tier) -> Tensor:
        features = self._features(split)
        return torch.from_numpy(features.texts[features.rows[tier]])

    def _new_inputs(self, image: np.ndarray, prompt: str) -> Batch:
        encoders = encoders_of(self.stage, len(image), self.problem.precision)
        return {
            "images": torch.from_numpy(encoders.patches([image])),
            "tokens": torch.from_numpy(encoders.texts([prompt])),
        }

    def _features(self, split: Split) -> Features:
        return read_features(self.stage.prepared[f"{self.stage.task}/{split}/features"])
