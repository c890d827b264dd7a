"""Measurements of a trained model on its task's training items. None of them changes the model.

Results are flat vectors over the trained parameters, in the order of `Learner.parameters`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial

from trainables.lazy import Module, Tensor, nn, torch
from trainables.training import workers
from trainables.training.learner import Batch, Learner

CHUNK = 16
"""Items in a forward pass. It is fixed, so that no measurement depends on the batch size."""


def layers_of(model: Module) -> list[Module]:
    """The linear and convolutional layers, which are those that methods measure, prune or adapt."""
    kinds = nn.Linear, nn.Conv2d, nn.ConvTranspose2d
    return [layer for layer in model.modules() if isinstance(layer, kinds)]


def flatten(tensors: Iterable[Tensor]) -> Tensor:
    return torch.cat([tensor.reshape(-1) for tensor in tensors])


def flat_weights(learner: Learner) -> Tensor:
    """The trained parameters as one vector, through which gradients flow."""
    return flatten(learner.parameters().values())


def fisher_and_variance(learner: Learner, at_most: int | None) -> tuple[Tensor, Tensor]:
    """The mean square and the variance, across samples, of each sample's own gradient."""
    learner.model.eval()
    total = torch.zeros_like(flat_weights(learner), dtype=torch.float64)
    squares = torch.zeros_like(total)
    chunks = learner.chunks(learner.gradient_chunk, at_most)
    for gradients in _per_sample_gradients(learner, workers.own(chunks)):
        total += gradients.sum(0)
        squares += gradients.square().sum(0)
    count = sum(map(len, chunks))
    fisher = workers.add_up(squares) / count
    mean = workers.add_up(total) / count
    variance = (fisher - mean.square()).clamp(min=0)
    return fisher.float(), variance.float()


def loss_gradient(learner: Learner, batch: Callable[[Tensor], Batch], at_most: int) -> Tensor:
    """The gradient of the mean loss on `at_most` items, which `batch` loads by their indices."""
    learner.model.eval()
    chunks = learner.chunks(min(CHUNK, learner.gradient_chunk), at_most)
    total = torch.zeros_like(flat_weights(learner))
    for items in workers.own(chunks):
        total += len(items) * _gradient(learner.loss(batch(items)), learner)
    return workers.add_up(total) / sum(map(len, chunks))


def activation_statistics(learner: Learner, at_most: int | None) -> tuple[Tensor, Tensor]:
    """The mean and standard deviation of the output of each linear or convolutional layer."""
    learner.model.eval()
    moments: dict[Module, list[tuple[int, Tensor, Tensor]]] = defaultdict(list)

    def record(layer: Module, inputs: object, output: Tensor) -> None:
        output = output.float()
        moments[layer].append((output.numel(), output.mean(), output.square().mean()))

    with ExitStack() as hooks, torch.no_grad():
        for layer in layers_of(learner.model):
            hooks.enter_context(layer.register_forward_hook(record))
        for items in learner.chunks(CHUNK, at_most):
            learner.log_likelihood(learner.batch(items))

    of_layers = []
    for rows in moments.values():
        table = torch.tensor(rows, dtype=torch.float64)
        counts, of_chunks = table[:, 0], table[:, 1:]
        of_layers.append(counts @ of_chunks / counts.sum())
    mean, mean_square = torch.stack(of_layers).T
    variance = (mean_square - mean.square()).clamp(min=0)
    return mean.float(), variance.sqrt().float()


def _gradient(value: Tensor, learner: Learner) -> Tensor:
    parameters = list(learner.parameters().values())
    return flatten(torch.autograd.grad(value, parameters, materialize_grads=True))


def _per_sample_gradients(learner: Learner, chunks: Iterable[Tensor]) -> Iterator[Tensor]:
    """For each chunk, the gradients of the log-likelihood, with a row for each sample."""
    caller = caller_of(learner.model)
    parameters = {f"model.{name}": weight.detach() for name, weight in learner.parameters().items()}

    def of_one_sample(sample: Batch) -> Tensor:
        batch = {name: value[None] for name, value in sample.items()}

        def log_likelihood(weights: dict[str, Tensor]) -> Tensor:
            return torch.func.functional_call(
                caller, weights, partial(learner.log_likelihood, batch)
            )

        return flatten(torch.func.grad(log_likelihood)(parameters).values())

    for items in chunks:
        batch = learner.batch(items)
        if learner.gradient_chunk == 1:
            yield _gradient(learner.log_likelihood(batch), learner)[None]
        else:
            yield torch.func.vmap(of_one_sample)(batch)


def caller_of(model: Module) -> Module:
    """DistributedDataParallel and `functional_call` see only what a `forward` computes."""
    caller = nn.ModuleDict({"model": model})
    caller.forward = lambda compute, weight=1.0: compute() * weight
    return caller
