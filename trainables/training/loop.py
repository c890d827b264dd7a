"""The one training loop: an optimiser on a schedule, with early stopping and resume checkpoints."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field

from trainables.interface import Stage, State
from trainables.lazy import Module, Tensor, nn, torch
from trainables.training import workers
from trainables.training.accumulation import Objective
from trainables.training.learner import Learner, Penalty, Training, under_prefix, with_prefix
from trainables.training.seeding import seed_everything

SCHEDULES: dict[str, Callable[[float], float]] = {
    "cosine": lambda done: (1 + math.cos(math.pi * done)) / 2,
    "linear": lambda done: 1 - done,
    "constant": lambda done: 1.0,
}
"""The factor on the learning rate, from the fraction of the steps that are done."""


def train(
    stage: Stage,
    learner: Learner,
    settings: Training,
    penalty: Penalty | None = None,
    *,
    before_step: Callable[[int, Tensor], None] = lambda epoch, items: None,
    after_step: Callable[[], None] = lambda: None,
    after_epoch: Callable[[int], None] = lambda epoch: None,
    carried: dict[str, Tensor] | None = None,
) -> State:
    """Train on the learner's task with a new optimiser. The model ends in the returned state.

    The hooks run without gradients, and epochs count from 1. `before_step` gets the indices of the
    whole batch, after its loss is taken and before the weights move. `carried` is what the hooks
    or the loss hand from one epoch to the next. Resuming restores it, and so does early stopping.
    """
    stage.log.update(
        parameters=sum(weight.numel() for weight in learner.model.parameters()),
        trained_parameters=sum(weight.numel() for weight in learner.parameters().values()),
    )
    optimiser = _optimiser(learner, settings, stage.device)
    progress = _Progress(learner, optimiser, {} if carried is None else carried)
    resume_checkpoint = stage.host.new_resume_checkpoint()
    if resume_checkpoint:
        progress.restore(resume_checkpoint.load())
    if progress.epoch:
        stage.log["resumed_after_epoch"] = progress.epoch

    _, worker_count = workers.place()
    objective = Objective(learner, penalty, settings.micro_batch_size)
    schedule = SCHEDULES[settings.schedule]
    epochs, steps_per_epoch = settings.length(learner.size)

    for epoch in range(progress.epoch + 1, epochs + 1):
        # An epoch's draws do not depend on what the method or the validation drew before it.
        seed_everything(stage.seed, stage.task, "epoch", epoch)
        batches = torch.randperm(learner.size).split(settings.batch_size)
        learner.begin_epoch()
        learner.model.train()
        total_loss = torch.zeros((), device=stage.device)
        for step, items in enumerate(batches, start=(epoch - 1) * steps_per_epoch):
            done = step / steps_per_epoch / epochs
            optimiser.param_groups[0]["lr"] = settings.lr * schedule(done)
            optimiser.zero_grad()
            may_have_one = bool(settings.micro_batch_size) or len(items) < 2 * worker_count
            with _batch_norm_of_one_item(learner.model) if may_have_one else nullcontext():
                total_loss += objective.backward(items)
            with torch.no_grad():
                before_step(epoch, items)
            optimiser.step()
            with torch.no_grad():
                after_step()

        # Checked once an epoch, because reading the value makes a GPU wait.
        mean_loss = workers.add_up(total_loss).item() / worker_count / steps_per_epoch
        if not math.isfinite(mean_loss):
            raise FloatingPointError("the loss became NaN or infinite; try a lower train.lr")
        stage.log.update(epochs=epoch, loss=mean_loss)
        point = {"epoch": epoch, "loss": mean_loss}
        stage.outputs.curves.append(point)
        progress.epoch = epoch
        with torch.no_grad():
            after_epoch(epoch)

        if settings.patience is not None:
            score = learner.evaluate("val")[stage.problem.metric]
            point[f"val_{stage.problem.metric}"] = score
            if stage.minimizes:
                score = -score
            if score > progress.best_score:
                progress.keep_as_best(score)
            elif epoch - progress.best_epoch >= settings.patience:
                break
        if resume_checkpoint and epoch < epochs and resume_checkpoint.is_due():
            resume_checkpoint.save(progress.to_state())

    if progress.best:
        progress.return_to_best()
        stage.log["best_epoch"] = progress.best_epoch
    return learner.state()


def _optimiser(learner: Learner, settings: Training, device: str) -> "torch.optim.Optimizer":
    weights, decay = learner.parameters().values(), settings.weight_decay
    if settings.optimizer == "sgd":
        return torch.optim.SGD(weights, settings.lr, settings.momentum, weight_decay=decay)
    adam = torch.optim.Adam if settings.optimizer == "adam" else torch.optim.AdamW
    fused = device == "cuda" or torch.__version__ >= "2.4"
    return adam(weights, settings.lr, weight_decay=decay, fused=fused)


@contextmanager
def _batch_norm_of_one_item(model: Module) -> Iterator[None]:
    """Make batch normalisation use its running statistics where it gets one value a channel.

    It would raise an error there, as it can on the last batch of an epoch or in a micro-batch.
    """
    switched: set[Module] = set()

    def switch_to_eval(layer: Module, inputs: tuple[Tensor, ...]) -> None:
        if layer.training and inputs[0].numel() == inputs[0].shape[1]:
            layer.eval()
            switched.add(layer)

    def switch_back(layer: Module, *inputs_and_output: object) -> None:
        if layer in switched:
            layer.train()
            switched.remove(layer)

    with ExitStack() as hooks:
        for layer in model.modules():
            if isinstance(layer, nn.modules.batchnorm._BatchNorm):
                hooks.enter_context(layer.register_forward_pre_hook(switch_to_eval))
                hooks.enter_context(layer.register_forward_hook(switch_back))
        yield


@dataclass
class _Progress:
    """All that one epoch hands to the next, and so all that a resume checkpoint holds."""

    learner: Learner
    optimiser: "torch.optim.Optimizer"
    carried: dict[str, Tensor]
    epoch: int = 0
    """The number of epochs that are done."""
    best: State = field(default_factory=dict)
    """The model and `carried` as they were after the best epoch, under early stopping."""
    best_score: float = -math.inf
    best_epoch: int = 0

    def keep_as_best(self, score: float) -> None:
        self.best = {**self.learner.state(), **self._copy_of_carried()}
        self.best_score = score
        self.best_epoch = self.epoch

    def return_to_best(self) -> None:
        self.learner.model.load_state_dict(self.best, strict=False)
        self.carried.update(under_prefix(self.best, "carried"))

    def _copy_of_carried(self) -> State:
        return with_prefix("carried", {name: value.clone() for name, value in self.carried.items()})

    def to_state(self) -> State:
        counts = torch.tensor([self.epoch, self.best_score, self.best_epoch], dtype=torch.float64)
        state = {
            "loop/counts": counts,
            **with_prefix("model", self.learner.state()),
            **with_prefix("best", self.best),
            **self._copy_of_carried(),
        }
        for index, moments in self.optimiser.state_dict()["state"].items():
            state |= with_prefix(f"adam{index}", moments)
        return state

    def restore(self, saved: State) -> None:
        """Go on from what `to_state` gave, unless it is empty or the workers read other epochs."""
        counts = saved["loop/counts"].tolist() if saved else None
        if not workers.agree(counts) or counts is None:
            return
        self.epoch, self.best_score, self.best_epoch = int(counts[0]), counts[1], int(counts[2])
        self.best = under_prefix(saved, "best")
        self.carried.update(under_prefix(saved, "carried"))
        self.learner.model.load_state_dict(under_prefix(saved, "model"), strict=False)

        optimiser_state = {}
        for index, weight in enumerate(self.learner.parameters().values()):
            if moments := under_prefix(saved, f"adam{index}"):
                # The fused optimiser walks memory, so each moment must be laid out as its weight.
                optimiser_state[index] = {
                    name: value if name == "step" else torch.empty_like(weight).copy_(value)
                    for name, value in moments.items()
                }
        self.optimiser.load_state_dict({**self.optimiser.state_dict(), "state": optimiser_state})
