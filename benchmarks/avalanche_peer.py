"""python -m benchmarks.avalanche_peer RESULTS ORDER...

Avalanche's EWC or Naive on a study's own model, decoded data, loss, schedule and scoring, a run an
order on one core. It is set up as a careful user would: tensors in memory, no loggers, the same
fused optimiser, and the online mode, whose penalty is one quadratic as ours is. Its Fisher is of
batch gradients, which is less work than ours, of single samples. It is given a frozen encoder's
features as we cached them, and in each epoch the very prompts that our training draws.
"""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from avalanche.benchmarks import benchmark_from_datasets
from avalanche.benchmarks.utils import make_avalanche_dataset
from avalanche.benchmarks.utils.data_attribute import DataAttribute
from avalanche.training import EWC, Naive
from avalanche.training.plugins import EvaluationPlugin, SupervisedPlugin
from torch import nn
from torch.nn import functional as F
from torch.utils.data import TensorDataset

from benchmarks.timing import print_runs, stage_of
from orchestrator.study import load_study
from trainables import seed_everything
from trainables.segmentation.learner import dice_loss

EWC_LAMBDA = 1000.0
"""Our w_ewc times fisher_scale."""


class OneInput(nn.Module):
    """Avalanche gives a model one tensor, so the prompt travels behind the image."""

    def __init__(self, model, batch):
        super().__init__()
        self.model, self.shape = model, batch["images"].shape[1:]
        self.reads_pixels = batch["images"].dtype == torch.uint8

    def forward(self, joined):
        images, prompts = joined.tensor_split([self.shape.numel()], 1)
        images = images.reshape(-1, *self.shape)
        if self.reads_pixels:
            return self.model(images.permute(0, 3, 1, 2), prompts.long())
        return self.model(images, prompts)


class Schedule(SupervisedPlugin):
    scheduler = None

    def after_update(self, strategy, **others):
        self.scheduler.step()


class Prompts(SupervisedPlugin):
    """Each epoch, gives the basic prompt to the items that get it in our training."""

    def __init__(self, learners):
        super().__init__()
        self.learners, self.inputs, self.datasets = learners, [], []
        for learner in learners:
            batch = learner.batch(torch.arange(learner.size))
            images = batch["images"].flatten(1)
            images = images / 255 if images.dtype == torch.uint8 else images.float()
            self.inputs.append(torch.cat([images, batch["tokens"]], 1))
            self.datasets.append(as_dataset(self.inputs[-1], batch["masks"].float()))

    def before_training_epoch(self, strategy, **others):
        number, epoch = strategy.clock.train_exp_counter, strategy.clock.train_exp_epochs + 1
        learner = self.learners[number]
        seed_everything(learner.stage.seed, learner.stage.task, "epoch", epoch)
        torch.randperm(learner.size)  # Our loop draws its batches first.
        learner.begin_epoch()
        tokens = learner.prompts(torch.arange(learner.size))
        self.inputs[number][:, -tokens.shape[1] :] = tokens


def as_dataset(inputs, targets):
    zeros = [0] * len(inputs)
    attributes = [
        DataAttribute(zeros, "targets"),
        DataAttribute(zeros, "targets_task_labels", use_in_getitem=True),
    ]
    return make_avalanche_dataset(TensorDataset(inputs, targets), data_attributes=attributes)


def train_in_turn(strategy, schedule, settings, datasets):
    """Yields after each data set, which gets a new optimiser and schedule as our stages do."""
    for task in benchmark_from_datasets(train=datasets).train_stream:
        strategy.optimizer = torch.optim.AdamW(
            strategy.model.parameters(), settings.lr, weight_decay=settings.weight_decay, fused=True
        )
        steps = settings.epochs * -(-len(task.dataset) // settings.batch_size)
        schedule.scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(strategy.optimizer, steps)
        strategy.train(task)
        yield


def strategy_for(method, model, problem, *plugins):
    def loss(logits, masks):
        cross_entropy = F.binary_cross_entropy_with_logits(logits, masks)
        return problem.w_seg * cross_entropy + problem.w_dice * dice_loss(logits, masks)

    online_ewc = partial(EWC, ewc_lambda=EWC_LAMBDA, mode="online", decay_factor=1.0)
    return {"ewc": online_ewc, "sequential": Naive}[method](
        model=model,
        optimizer=None,
        criterion=loss,
        train_mb_size=problem.train.batch_size,
        train_epochs=problem.train.epochs,
        plugins=[*plugins],
        evaluator=EvaluationPlugin(loggers=[]),
    )


def run(method, problem, learners, seed, order):
    """The final test score."""
    torch.manual_seed(seed)
    first = problem.learner(learners[order[0]].stage, {})

    def score_all():
        for learner in learners.values():
            learner.model = first.model
        scores = {
            split: [learner.evaluate(split)["dice"] for learner in learners.values()]
            for split in ("val", "test")
        }
        return sum(scores["test"]) / len(order)

    schedule, model = Schedule(), OneInput(first.model, first.batch(torch.arange(1)))
    prompts = Prompts([learners[task] for task in order])
    strategy = strategy_for(method, model, problem, schedule, prompts)
    final = score_all()
    for _ in train_in_turn(strategy, schedule, problem.train, prompts.datasets):
        final = score_all()
    return final


def main(out, *orders):
    torch.set_num_threads(1)
    stage, tasks = stage_of(Path(out), ""), orders[0].split(">")
    problem, seed = stage.problem, stage.seed
    learners = {task: problem.learner(replace(stage, task=task), {}) for task in tasks}
    [(name, method)] = load_study([f"study={out}/study.yaml"]).methods.items()
    train = replace(problem.train, lr=problem.train.lr * method.lr_scale)
    print_runs(partial(run, name, replace(problem, train=train), learners, seed), orders)


if __name__ == "__main__":
    main(*sys.argv[1:])
