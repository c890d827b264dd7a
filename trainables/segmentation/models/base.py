"""What the segmentation problem asks of a model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from torch import Tensor, nn

from trainables.training.adapters import Site
from trainables.training.gradients import layers_of
from trainables.training.prompted import Group

__all__ = ["PromptedModel", "Site"]


class PromptedModel(nn.Module, ABC):
    """Only `tokenize` and `forward` are needed.

    Some methods attach networks to the `Site`s that further functions list. `blocks` are the main
    blocks, for `progressive` and `moe_adapters`. `image_features` and `text_features` are where the
    encoders hand over to the decoder, for `clip_adapter` and `moe_adapters`.
    """

    gradient_chunk: int = 1
    """See `Learner.gradient_chunk`."""

    @abstractmethod
    def tokenize(self, prompts: Sequence[str]) -> Tensor:
        """A row of token ids for each prompt, padded alike. More zeros must change nothing."""

    @abstractmethod
    def forward(self, images: Tensor, tokens: Tensor) -> Tensor:
        """Logits [batch, height, width] for RGB images [batch, 3, height, width] in 0 to 1."""

    def module_group(self, parameter: str) -> Group:
        """For `pa_ewc.groups=modules`: a parameter's group by its place (PA-EWC's Table 2)."""
        raise NotImplementedError("groups=modules needs the model's module_group(parameter)")

    def in_decoder(self, parameter: str) -> bool:
        """Whether `model.train=decoder` trains this parameter."""
        return parameter.startswith("decoder.")

    def projections(self) -> list[nn.Module]:
        """For `lora`: the layers whose weights get an update."""
        return layers_of(self)
