"""The Clinical-Semantic Disambiguation Module (§3.2): all that ECSA trains."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainables.vqa.attention import attend, unpacked
from trainables.vqa.language import Tokens
from trainables.vqa.settings import ECSASettings

HEADS = 8
CONTRASTIVE_WIDTH = 128


class CSDM(nn.Module):
    """Fuses a question's tokens with an image's, and has two heads for the contrastive loss."""

    def __init__(self, image_width: int, width: int) -> None:
        super().__init__()
        # The fusion reads the adapters too. Without them, eq. 5 would train only its own heads.
        self.image_adapter = nn.Linear(image_width, width)
        self.text_adapter = nn.Linear(width, width)
        nn.init.eye_(self.text_adapter.weight)
        self.image_head, self.text_head = (
            _mlp(width, CONTRASTIVE_WIDTH, CONTRASTIVE_WIDTH) for _ in range(2)
        )
        self.query, self.key, self.value, self.output = (nn.Linear(width, width) for _ in range(4))
        for projection in (self.query, self.key, self.value):
            nn.init.xavier_uniform_(projection.weight)
        self.attention_norm = nn.LayerNorm(width)
        self.feed_forward = _mlp(width, 4 * width, width)
        # At first the output stays near the text, which the frozen decoder can already read.
        nn.init.zeros_(self.feed_forward.get_parameter("2.weight"))
        self.output_norm = nn.LayerNorm(width)

    def forward(self, image: Tensor, question: Tokens) -> Tokens:
        """Eq. 6 to 9: the question attends to the image."""
        image, text = self.image_adapter(image), self.text_adapter(question.vectors)
        # Written out, because `nn.MultiheadAttention` is far slower on a CPU in bfloat16.
        query, key, value = (
            projected.unflatten(-1, (HEADS, -1)).transpose(1, 2)
            for projected in (self.query(text), self.key(image), self.value(image))
        )
        weights = (query @ key.mT / query.shape[-1] ** 0.5).softmax(-1)
        attended = self.output((weights @ value).transpose(1, 2).flatten(2))
        return Tokens(self._add_and_norm(attended, text), question.mask)

    def folded(self, image: Tensor, question: Tokens) -> Tokens:
        """`forward` in half the operations: no layer is applied to the image, or to padding."""
        mask, adapter = question.mask, self.image_adapter
        text = self.text_adapter(question.vectors[mask])
        queries = unpacked(self.query(text), mask).unflatten(-1, (HEADS, -1))
        # The keys' bias is the same for every patch, and so cancels in the softmax.
        key, value = (layer.weight @ adapter.weight for layer in (self.key, self.value))
        attended = attend(queries / queries.shape[-1] ** 0.5, image, key, value)[mask]
        attended = self.output(attended + self.value(adapter.bias))
        return Tokens(unpacked(self._add_and_norm(attended, text), mask), mask)

    def _add_and_norm(self, attended: Tensor, text: Tensor) -> Tensor:
        """Eq. 8 and 9."""
        hidden = self.attention_norm(attended.float() + text)
        return self.output_norm(self.feed_forward(hidden) + hidden)

    def similarity(self, image: Tensor, pooled_pair: Tensor) -> Tensor:
        """The cosine of each image (rows) with each question-and-answer text (columns)."""
        # The adapters are affine, so pooling before them equals pooling after.
        z_image = self.image_head(self.image_adapter(image.mean(1)))
        z_text = self.text_head(self.text_adapter(pooled_pair))
        return F.normalize(z_image) @ F.normalize(z_text).T


class Concatenation(nn.Module):
    """What stands in for the module in the ablation: projected image tokens joined to the text."""

    def __init__(self, image_width: int, width: int) -> None:
        super().__init__()
        self.projection = nn.Linear(image_width, width)

    def forward(self, image: Tensor, question: Tokens) -> Tokens:
        return Tokens(
            torch.cat([self.projection(image).float(), question.vectors], 1),
            F.pad(question.mask, (image.shape[1], 0), value=True),
        )


def in_batch_negatives(similarity: Tensor) -> Tensor:
    """A mask of every text in the batch but each image's own."""
    return ~torch.eye(len(similarity), dtype=torch.bool, device=similarity.device)


def negatives(similarity: Tensor, referee: Tensor, method: ECSASettings) -> tuple[Tensor, Tensor]:
    """Masks of each image's candidates (eq. 3), and of those that the loss uses (eq. 4)."""
    others = in_batch_negatives(similarity)
    if method.negatives != "debiased":
        chosen = others & (method.negatives == "all")  # With none, eq. 5 is exactly zero.
        return chosen, chosen
    order = similarity.masked_fill(~others, -torch.inf).argsort(descending=True, stable=True)
    candidates = others & (order.argsort() < method.hard_negatives)
    # Rounding can put a cosine above 1, and theta = 1 must keep every candidate.
    return candidates, candidates & ((referee @ referee.T).clamp(max=1) <= method.theta)


def contrastive_loss(similarity: Tensor, negatives: Tensor, tau: float) -> Tensor:
    """Eq. 5, averaged over the anchors. One that has no negative adds zero."""
    left_out = in_batch_negatives(similarity) & ~negatives
    return -(similarity / tau).masked_fill(left_out, -torch.inf).log_softmax(1).diagonal().mean()


def _mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.GELU(), nn.Linear(hidden, outputs))
