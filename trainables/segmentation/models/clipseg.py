"""CLIPSeg (Lüddecke and Ecker, 2022), called so that gradients reach its encoders too."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from trainables.data.pretrained import check_libraries
from trainables.lazy import transformers
from trainables.segmentation.models.base import PromptedModel, Site
from trainables.settings import InputError
from trainables.training.prompted import Group


class CLIPSeg(PromptedModel):
    """The stock `forward` runs both encoders under `no_grad`, and would train the decoder alone."""

    mean: Tensor
    std: Tensor

    def __init__(self, folder: Path, size: int) -> None:
        super().__init__()
        stock, processor = _load(folder)
        patch = stock.config.vision_config.patch_size
        if size % patch:
            raise InputError(f"model.size={size} is not a multiple of CLIPSeg's patch, {patch}")
        self.tokenizer = processor.tokenizer
        for name in ("mean", "std"):
            values = torch.tensor(getattr(processor.image_processor, f"image_{name}"))
            self.register_buffer(name, values[:, None, None], persistent=False)

        # Only what the logits depend on is kept: the rest would fill states and dilute the Fisher.
        vision = stock.clip.vision_model
        self.extract_layers = stock.config.extract_layers
        self.vision_embeddings = _resized(vision.embeddings, size)
        self.vision_norm = vision.pre_layrnorm
        self.vision_layers = vision.encoder.layers[: max(self.extract_layers) + 1]
        self.text_model = stock.clip.text_model
        self.text_projection = stock.clip.text_projection
        self.decoder = stock.decoder
        self.config = stock.config
        # These change nothing. They mark where a method may attach an adapter.
        self.handovers = nn.ModuleList(nn.Identity() for _ in self.extract_layers)
        self.text_handover = nn.Identity()

    def tokenize(self, prompts: Sequence[str]) -> Tensor:
        longest = self.text_model.config.max_position_embeddings
        return self.tokenizer(
            list(prompts), padding=True, truncation=True, max_length=longest, return_tensors="pt"
        ).input_ids

    def forward(self, images: Tensor, tokens: Tensor) -> Tensor:
        hidden = self.vision_norm(self.vision_embeddings((images - self.mean) / self.std))
        activations = {}
        for number, layer in enumerate(self.vision_layers):
            activations[number] = hidden = layer(hidden, None)
        # Attention is causal and the text is read at its end token, so padding needs no mask.
        text = self.text_projection(self.text_model(input_ids=tokens).pooler_output)
        taken = zip(self.handovers, self.extract_layers, strict=True)
        features = [handover(activations[number]) for handover, number in taken]
        return self.decoder(features, self.text_handover(text)).logits

    def module_group(self, parameter: str) -> Group:
        if parameter.startswith("text_"):
            return "medical"
        return "spatial" if self.in_decoder(parameter) else "visual"

    def blocks(self) -> list[Site]:
        vision, decoder = self.config.vision_config.hidden_size, self.config.reduce_dim
        return [
            *(Site(layer, vision, -1) for layer in self.vision_layers),
            *(Site(layer, decoder, -1) for layer in self.decoder.layers),
        ]

    def image_features(self) -> list[Site]:
        width = self.config.vision_config.hidden_size
        return [Site(handover, width, -1) for handover in self.handovers]

    def text_features(self) -> list[Site]:
        return [Site(self.text_handover, self.config.projection_dim, -1)]

    def projections(self) -> list[nn.Module]:
        return [
            module for name, module in self.named_modules() if name.endswith(("q_proj", "v_proj"))
        ]


def _load(folder: Path) -> tuple[Any, Any]:
    """The stock model and processor. Left alone, the library makes up what a folder lacks."""
    refusal = f"{folder} is not a whole CLIPSeg model"
    if not (folder / "config.json").is_file():
        raise InputError(f"{refusal}: it lacks config.json")
    check_libraries()
    transformers.logging.disable_progress_bar()
    try:
        loaded: Any = transformers.CLIPSegForImageSegmentation.from_pretrained(
            folder, dtype=torch.float32, weights_only=True, output_loading_info=True
        )
        processor: Any = transformers.CLIPSegProcessor.from_pretrained(folder)
    except Exception as error:  # The errors of its several readers share no base class.
        cause = str(error).strip().partition(". ")[0]
        raise InputError(f"{refusal}: {cause}") from error
    stock, loading = loaded
    if missing := sorted(loading["missing_keys"]):
        raise InputError(f"{refusal}: it lacks {missing[0]}")
    # Without its files the tokenizer still loads, and reads every prompt as the same text.
    found, wanted = len(processor.tokenizer), stock.config.text_config.vocab_size
    if found != wanted:
        raise InputError(
            f"{refusal}: its tokenizer has {found} tokens and its text encoder {wanted}. "
            "Copy the model's vocab.json and merges.txt there."
        )
    return stock, processor


@torch.no_grad()
def _resized(embeddings: Any, size: int) -> nn.Module:
    """Resize the position table once: bicubic resizing has no deterministic backward on CUDA."""
    positions = (size // embeddings.patch_size) ** 2 + 1
    table = embeddings.interpolate_pos_encoding(
        torch.empty(1, positions, embeddings.embed_dim), size, size
    )
    embeddings.position_embedding = nn.Embedding.from_pretrained(table[0], freeze=False)
    embeddings.position_ids = torch.arange(positions)[None]
    return embeddings
