"""A replay buffer: training items that are stored as one batch, on the CPU."""

from collections.abc import Callable, Sequence

from trainables.interface import Stage, State
from trainables.lazy import Tensor, nn, torch
from trainables.training.gradients import CHUNK
from trainables.training.learner import Batch
from trainables.training.seeding import derive_seed

PRIORITY = "(lot)"
"""The buffer's entry for each item's random number."""
OUTPUTS = "(outputs)"
"""The buffer's entry for the logits that the model gave each item when it was stored."""


def priorities(stage: Stage, size: int, epoch: int | None = None) -> Tensor:
    """A random number for each of a task's items, each time that they are offered to a buffer.

    The items with the lowest stay. That is reservoir sampling: every offer so far is as likely to
    be held as any other.
    """
    generator = torch.Generator().manual_seed(derive_seed(stage.seed, stage.task, "lots", epoch))
    return torch.rand(size, generator=generator, dtype=torch.float64)


def offer(
    buffer: State,
    capacity: int,
    offered: Tensor,
    load: Callable[[Tensor], Batch],
    may_overwrite: bool = False,
) -> State:
    """The buffer after items with these priorities are offered to it.

    `load` gets the places in `offered` of those that enter. With `may_overwrite`, they may take the
    rows of those that leave, since a copy of many large images is too dear for every step.
    """
    stored = buffer.get(PRIORITY, offered[:0])
    is_full = len(stored) == capacity
    if is_full and offered.min() >= stored.max():
        return buffer
    kept = torch.cat([stored, offered]).argsort(stable=True)[:capacity]
    kept_rows, entering = kept[kept < len(stored)], kept[kept >= len(stored)] - len(stored)
    parts = []
    for places in entering.split(CHUNK):
        with torch.no_grad():
            rows = {**load(places), PRIORITY: offered[places]}
        parts.append({name: values.cpu() for name, values in rows.items()})
    new = concatenate(parts)
    if not buffer:
        return new

    rows_fit = all(new[name].shape[1:] == buffer[name].shape[1:] for name in new)
    if may_overwrite and is_full and rows_fit:
        leaving = stored.argsort(stable=True)[len(kept_rows) :]
        for name, values in new.items():
            buffer[name][leaving] = values
        return buffer
    return concatenate([{name: values[kept_rows] for name, values in buffer.items()}, new])


def sample_batch(buffer: State, size: int, device: str) -> Batch:
    """A random batch of stored items. Workers that share a stage all draw the same one."""
    rows = torch.randperm(len(buffer[PRIORITY]))[:size]
    return {name: values[rows].to(device) for name, values in buffer.items() if name != PRIORITY}


def concatenate(batches: Sequence[Batch]) -> dict[str, Tensor]:
    """Join batches into one. Rows of unequal length, such as tokens, are padded with zeros."""
    joined = {}
    for name in batches[0]:
        parts = [batch[name] for batch in batches]
        if parts[0].ndim == 2:
            longest = max(part.shape[1] for part in parts)
            parts = [nn.functional.pad(part, (0, longest - part.shape[1])) for part in parts]
        joined[name] = torch.cat(parts)
    return joined
