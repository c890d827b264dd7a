"""Frozen encoders of images and of texts, through `open_clip` or `transformers`."""

import inspect
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from trainables.data.pretrained import (
    is_open_clip,
    load_pretrained,
    masked_mean,
    text_tower,
    with_own_tower,
)
from trainables.lazy import transformers
from trainables.settings import InputError


def image_encoder(
    folder: Path, size: int, device: str, dtype: torch.dtype, to_edges: bool = False
) -> Callable[[Sequence[Image.Image]], Tensor]:
    """A function from images to the patch tokens of the last layer but one.

    A model drops the pixels that do not fill a patch, and `to_edges` refuses such a size.
    """
    if is_open_clip(folder):
        tower = _open_clip(folder, force_image_size=size).visual.to(device, dtype)
        mean, std = tower.preprocess_cfg["mean"], tower.preprocess_cfg["std"]

        def tokens(pixels: Tensor) -> Tensor:
            layers = tower.forward_intermediates(pixels, indices=2, intermediates_only=True)
            return layers["image_intermediates"][0].flatten(2).mT

    else:
        model = load_pretrained(transformers.AutoModel, folder, dtype=dtype)
        tower = getattr(model, "vision_model", model).to(device)
        processor = folder / "preprocessor_config.json"
        if not processor.is_file():
            raise InputError(f"model.vision: it has no {processor.name}; is it a vision model?")
        patch = getattr(tower.config, "patch_size", 1)
        if to_edges and size % patch:
            raise InputError(f"with this model.vision, model.size must be a multiple of {patch}")
        config = json.loads(processor.read_bytes())
        mean, std = config.get("image_mean", 0.0), config.get("image_std", 1.0)
        resizes = "interpolate_pos_encoding" in inspect.signature(tower.forward).parameters
        options = {"interpolate_pos_encoding": True} if resizes else {}

        def tokens(pixels: Tensor) -> Tensor:
            layer = tower(pixels, output_hidden_states=True, **options).hidden_states[-2]
            if layer.ndim == 4:
                return layer.flatten(2).mT
            # Class and register tokens come before the patches.
            return layer[:, -((size // tower.config.patch_size) ** 2) :]

    def encode(images: Sequence[Image.Image]) -> Tensor:
        # Squeezed, not cropped: a question may be about the image's edge.
        resized = [
            image.convert("RGB").resize((size, size), Image.Resampling.BICUBIC) for image in images
        ]
        pixels = torch.from_numpy(np.array(resized)) / 255
        pixels = (pixels - torch.tensor(mean)) / torch.tensor(std)
        return tokens(pixels.permute(0, 3, 1, 2).to(device, dtype))

    return encode


def text_encoder(
    folder: Path, device: str, dtype: torch.dtype
) -> Callable[[Sequence[str]], Tensor]:
    """A function from texts to unit vectors: for `transformers`, the last layer's mean."""
    if is_open_clip(folder):
        import open_clip

        clip = _open_clip(folder).to(device, dtype)
        tokenise = open_clip.get_tokenizer(f"local-dir:{folder}")
        return lambda texts: F.normalize(clip.encode_text(tokenise(texts).to(device)).float())

    model = load_pretrained(transformers.AutoModel, folder, dtype=dtype)
    tower = getattr(model, "text_model", model).to(device)
    if tower.main_input_name != "input_ids":
        raise InputError("the model that was given as a text encoder does not read texts.")
    tower = tower.get_encoder() if tower.config.is_encoder_decoder else tower
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    longest = min(tokenizer.model_max_length, getattr(tower.config, "max_position_embeddings", 512))

    def embed(texts: Sequence[str]) -> Tensor:
        batch = tokenizer(
            list(texts), padding=True, truncation=True, max_length=longest, return_tensors="pt"
        ).to(device)
        tokens = tower(input_ids=batch.input_ids, attention_mask=batch.attention_mask)
        return F.normalize(masked_mean(tokens.last_hidden_state, batch.attention_mask))

    return embed


def _open_clip(folder: Path, **options: Any) -> Any:
    import open_clip

    try:
        with with_own_tower(folder) as model:
            return open_clip.create_model(
                f"local-dir:{model}", require_pretrained=True, **options
            ).eval()
    except OSError as error:
        text_model = text_tower(folder)
        if not text_model:
            raise
        raise InputError(
            f"This open_clip model also needs the config.json of '{text_model}', which could not "
            "be fetched. Put that file in a folder, and give the folder's absolute path as "
            "`hf_model_name` in the open_clip_config.json of a local copy of the model."
        ) from error
