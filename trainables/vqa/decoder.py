"""T5's decoder, run on short answers. It gives what `transformers`' own forward pass gives.

An answer has a few tokens, and its context has dozens. That forward pass spends most of its time
on the context's keys and values, and on padding. Here the tokens of all the answers stand in one
list, each sees only those before it in its own answer, and `attend` reads the context as it is.
"""

import math
from itertools import groupby
from typing import Any

import torch
from torch import Tensor

from trainables.vqa.attention import attend, unpacked


class Decoder:
    """Decodes answers to one batch of contexts, and keeps the tokens that it has been given."""

    def __init__(self, t5: Any, context: Tensor, mask: Tensor) -> None:
        self._t5, self._context, self._mask = t5, context, mask
        self._positions = torch.empty(0, dtype=torch.long, device=mask.device)
        self._keys_and_values: dict[int, Tensor] = {}

    def logits(self, ids: Tensor, rows: Tensor, sees: Tensor) -> Tensor:
        """What follows each of some new tokens, of which `rows` gives the contexts.

        `sees` has a row for each new token and a column for each token so far, the new ones last.
        It is true for the token itself and for those before it in its answer.
        """
        stack, config = self._t5.decoder, self._t5.config
        bias = self._bias(sees)
        of_chunks, filled = _chunks(rows)
        context, mask = self._context.index_select(0, of_chunks), self._mask[of_chunks]
        # Found once, because indexing by a mask would make a GPU wait at each layer.
        places = filled.flatten().nonzero()[:, 0]
        states = stack.embed_tokens(ids)
        for depth, block in enumerate(stack.block):
            own, cross, feed_forward = block.layer
            attended = self._attend_to_answer(
                depth, own.SelfAttention, own.layer_norm(states), bias
            )
            states = states + attended
            layer = cross.EncDecAttention
            queries = unpacked(layer.q(cross.layer_norm(states)), filled)
            queries = queries.unflatten(-1, (config.num_heads, -1))
            attended = attend(queries, context, layer.k.weight, layer.v.weight, mask)
            states = feed_forward(states + layer.o(attended.flatten(0, 1).index_select(0, places)))
        states = stack.final_layer_norm(states)
        if config.scale_decoder_outputs:
            states = states * config.d_model**-0.5
        return self._t5.lm_head(states).float()

    def _bias(self, sees: Tensor) -> Tensor:
        """T5's bias for each distance, and minus infinity for the tokens that are not seen."""
        positions = sees.sum(1) - 1
        self._positions = torch.cat([self._positions, positions])
        length = int(positions.max()) + 1
        first = self._t5.decoder.block[0].layer[0].SelfAttention
        bias = first.compute_bias(length, length)[0][:, positions][:, :, self._positions]
        return bias.masked_fill(~sees, -torch.inf)

    def _attend_to_answer(self, depth: int, layer: Any, states: Tensor, bias: Tensor) -> Tensor:
        def by_head(projection: Any) -> Tensor:
            return projection(states).view(len(states), len(bias), -1).transpose(0, 1)

        known = torch.stack([by_head(layer.k), by_head(layer.v)])
        if depth in self._keys_and_values:
            known = torch.cat([self._keys_and_values[depth], known], 2)
        keys, values = self._keys_and_values[depth] = known
        weights = (by_head(layer.q) @ keys.mT + bias).softmax(-1)
        return layer.o((weights @ values).transpose(0, 1).flatten(1))


def _chunks(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Cut each row's tokens into chunks of the mean length, so that a long one pads no other.

    Returns the row of each chunk, and a mask of the places that its tokens fill.
    """
    counts = [(row, len([*tokens])) for row, tokens in groupby(rows.tolist())]
    size = math.ceil(len(rows) / len(counts))
    chunks = [(row, left) for row, count in counts for left in range(count, 0, -size)]
    of_chunks, left = torch.tensor(chunks, device=rows.device).T
    return of_chunks, torch.arange(size, device=rows.device) < left[:, None]
