"""A step's gradient, taken in one pass or added up over micro-batches, and over the workers."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial

from trainables.lazy import Tensor, nn, torch
from trainables.training import workers
from trainables.training.gradients import caller_of
from trainables.training.learner import Learner, Penalty, SumOfTerms, Term

Pass = tuple[float, Callable[[], Tensor]]
"""A weight, and a loss whose activations are all in memory at once."""


class Objective:
    """The task's loss plus the method's penalty."""

    def __init__(
        self, learner: Learner, penalty: Penalty | None, micro_batch_size: int | None
    ) -> None:
        self._learner, self._penalty, self._micro_batch_size = learner, penalty, micro_batch_size
        self._module = caller_of(learner.model)
        self._without_sync: Callable[[], AbstractContextManager[None]] = nullcontext
        if workers.place()[1] > 1:
            shared = nn.parallel.DistributedDataParallel(self._module, find_unused_parameters=True)
            self._module, self._without_sync = shared, shared.no_sync

    def backward(self, items: Tensor) -> Tensor:
        """Add a batch's gradient to the weights'. The workers' mean result is the batch's loss."""
        rank, worker_count = workers.place()
        share = items[rank::worker_count]
        weight_of_share = len(share) * worker_count / len(items)
        # A worker that is left without items must still take part in the step, with no weight.
        passes = list(self._passes(share if len(share) else items[:1], items))
        losses = []
        for number, (weight, loss_of_pass) in enumerate(passes, 1):
            # Workers may differ in their number of passes, so only the last exchanges gradients.
            with self._without_sync() if number < len(passes) else nullcontext():
                loss = self._module(loss_of_pass, weight * weight_of_share)
                loss.backward()
            losses.append(loss.detach())
        return torch.stack(losses).sum()

    def _passes(self, share: Tensor, whole: Tensor) -> Iterator[Pass]:
        penalty, size = self._penalty, self._micro_batch_size
        if size and isinstance(penalty, SumOfTerms):
            for term in penalty.draw(self._learner.share_of_batch(share, whole)):
                yield from _passes_of(term, size)
            penalty = None
        for part in share.split(size or len(share)):
            yield len(part) / len(share), partial(self._loss, part, whole, penalty)

    def _loss(self, part: Tensor, whole: Tensor, penalty: Penalty | None) -> Tensor:
        batch = self._learner.share_of_batch(part, whole)
        loss = self._learner.loss(batch)
        return loss + penalty(batch) if penalty else loss


def _passes_of(term: Term, size: int) -> Iterator[Pass]:
    count = max(map(len, term.batch.values()), default=1)
    for start in range(0, count, size):
        part = {name: rows[start : start + size] for name, rows in term.batch.items()}
        yield min(size, count - start) / count, partial(term.loss, part)
