"""What the model is given of each item: its pixels or numbers, or a frozen encoder's features.

A split's folder holds a row for each item in `features.npy`, and the rest in `index.json`.
"""

import json
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from trainables.classification.listing import Item, is_picture
from trainables.data import images
from trainables.data.encoders import text_encoder
from trainables.data.pretrained import load_pretrained
from trainables.lazy import transformers
from trainables.settings import InputError

CHUNK = 64


class Prepared(NamedTuple):
    """One split."""

    features: np.ndarray
    classes: list[str]
    rows: dict[str, dict[str, list[int]]]
    """The rows of each class, by task. Items that name no task are under empty text."""
    groups: list[str]
    """Each row's patient or group, or empty text."""


def write_split(
    folder: Path,
    items: Sequence[Item],
    classes: Sequence[str],
    encode: Callable[[Sequence[Any]], np.ndarray],
) -> None:
    contents = [item.content for item in items]
    # Texts of like length go together, since a batch is padded to its longest.
    lengths = [len(content) if isinstance(content, str) else 0 for content in contents]
    order = np.argsort(lengths, kind="stable")
    features = None
    for start in range(0, len(order), CHUNK):
        chunk = order[start : start + CHUNK]
        encoded = encode([contents[row] for row in chunk])
        if features is None:
            features = np.empty((len(items), encoded.shape[1]), encoded.dtype)
        features[chunk] = encoded
    assert features is not None
    np.save(folder / "features.npy", features)
    rows: dict[str, dict[str, list[int]]] = {}
    for row, item in enumerate(items):
        rows.setdefault(item.task or "", {}).setdefault(item.label, []).append(row)
    index = {"classes": classes, "rows": rows, "groups": [item.group for item in items]}
    (folder / "index.json").write_text(json.dumps(index))


@lru_cache(maxsize=6)
def read_split(folder: Path) -> Prepared:
    index = json.loads((folder / "index.json").read_text())
    features = np.load(folder / "features.npy", mmap_mode="r")
    groups = index.get("groups") or [""] * len(features)
    return Prepared(features, index["classes"], index["rows"], groups)


def as_inputs(features: np.ndarray) -> Tensor:
    """Pixels are stored as bytes, and given to the model between 0 and 1."""
    tensor = torch.from_numpy(features)
    return tensor / 255 if tensor.dtype == torch.uint8 else tensor


def encoder_for(
    folder: Path | None, size: int, device: str
) -> Callable[[Sequence[Any]], np.ndarray]:
    """A function from items' contents to their rows of features."""

    @torch.no_grad()
    def encode(contents: Sequence[Any]) -> np.ndarray:
        if folder:
            vectors = _encoder(folder, isinstance(contents[0], str), device)(contents)
            # At a mean square of 1, the usual learning rates suit every encoder.
            return (vectors * vectors.shape[1] ** 0.5).cpu().numpy()
        if is_picture(contents[0]):
            resample = Image.Resampling.BICUBIC
            contents = [_picture(file).resize((size, size), resample) for file in contents]
        rows = np.stack([np.asarray(content).ravel() for content in contents])
        return rows if rows.dtype == np.uint8 else rows.astype(np.float32)

    return encode


def _picture(content: Any) -> Image.Image:
    if is_picture(content):
        with images.reading(content):
            content = images.read_pixels(content).values
    if content.ndim == 3 and content.shape[0] in (1, 3) and content.shape[2] not in (1, 3):
        content = np.moveaxis(content, 0, -1)
    if content.ndim == 3 and content.shape[2] == 1:
        content = content[..., 0]
    if content.ndim < 2 or content.shape[2:] not in ((), (3,)):
        raise InputError(
            f"An item of shape {content.shape} is no picture. If the items are features already, "
            "pass model.encoder=null."
        )
    return Image.fromarray(images.to_eight_bits(content)).convert("RGB")


@lru_cache(maxsize=1)
def _encoder(folder: Path, reads_text: bool, device: str) -> Callable[[Sequence[Any]], Tensor]:
    """A function from texts or pictures to unit vectors."""
    if reads_text:
        return text_encoder(folder, device, torch.float32)
    model = load_pretrained(transformers.AutoModel, folder, dtype=torch.float32)
    model = getattr(model, "vision_model", model).to(device)
    if model.main_input_name == "input_ids":
        raise InputError("model.encoder does not read pictures.")
    processor = transformers.AutoImageProcessor.from_pretrained(folder)
    names = (name for name, _ in model.named_parameters())
    has_class_token = any(name.endswith(("cls_token", "class_embedding")) for name in names)

    def embed(contents: Sequence[Any]) -> Tensor:
        """The last layer's class token, or its mean over positions if it has none.

        The model's own pooled output would not do: ViT's checkpoints leave that layer untrained.
        """
        pixels = processor([_picture(content) for content in contents], return_tensors="pt")
        layer = model(pixel_values=pixels.pixel_values.to(device)).last_hidden_state
        if layer.ndim == 4:
            return F.normalize(layer.mean((2, 3)))
        return F.normalize(layer[:, 0] if has_class_token else layer.mean(1))

    return embed
