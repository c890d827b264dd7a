"""An MLP with an output for each class, and how each incremental setting reads those outputs."""

import copy
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainables.classification.features import as_inputs, encoder_for, read_split
from trainables.classification.settings import ClassificationSettings
from trainables.data.splitting import SPLITS
from trainables.interface import ITEM_COUNT, ItemScore, Metrics, Split, Stage, State
from trainables.training.learner import Batch, Learner
from trainables.training.seeding import seeded

RULED_OUT = -1e4
"""The logit of an output that is not asked about. It is finite, since methods subtract logits."""


@lru_cache(maxsize=4)
def _starting_model(widths: tuple[int, ...], seed: int) -> nn.Sequential:
    with seeded(seed, "starting weights"):
        layers = [nn.Linear(*pair) for pair in pairwise(widths)]
    return nn.Sequential(*[part for layer in layers for part in (layer, nn.ReLU())][:-1])


class _Items(NamedTuple):
    """A task's items in one split, class by class."""

    rows: np.ndarray
    sizes: dict[str, int]
    names: list[str]
    groups: list[str]


@lru_cache(maxsize=64)
def _items(folder: Path, task: str, classes: tuple[str, ...]) -> _Items:
    """They are remembered, since every state of an order is scored on the same tasks."""
    prepared = read_split(folder)
    by_class = prepared.rows.get(task) or {
        name: [row for of_task in prepared.rows.values() for row in of_task.get(name, ())]
        for name in classes
    }
    rows = [row for of_class in by_class.values() for row in of_class]
    return _Items(
        np.array(rows, int),
        {name: len(of_class) for name, of_class in by_class.items()},
        [f"{name} {row}" for name, of_class in by_class.items() for row in of_class],
        [prepared.groups[row] for row in rows],
    )


class ClassLearner(Learner):
    """Each class has a target, which is the output that answers for it.

    In the domain setting, that is the class's place in its task. Otherwise it is its own output.
    """

    gradient_chunk = 32

    def __init__(self, problem: ClassificationSettings, stage: Stage, state: State) -> None:
        self.problem, self.stage = problem, stage
        self._splits: dict[Split, Batch] = {}
        some_split = next(split for split in SPLITS if split in stage.prepared)
        self._prepared = read_split(stage.prepared[some_split])
        self.classes = self._prepared.classes
        widths = (self._prepared.features.shape[1], *problem.model.hidden, len(self.classes))
        self.model = copy.deepcopy(_starting_model(widths, stage.seed)).to(stage.device)
        if state:
            self.model.load_state_dict(state)
        self.cue = "asked" if problem.scenario == "task" else None

    @property
    def size(self) -> int:  # type: ignore[override]
        return len(self.split("train")["targets"])

    def targets(self, task: str) -> dict[str, int]:
        """The output of each of a task's classes."""
        rows = self._prepared.rows
        names = rows.get(task) or self.problem.classes_in(task)
        # Tasks that share classes, such as photographs and sketches of them, need no matching up.
        share_classes = task in rows and sum(map(len, rows.values())) > len(self.classes)
        if self.problem.scenario == "domain" and not share_classes:
            return {name: place for place, name in enumerate(names)}
        return {name: self._numbers[name] for name in names}

    def split(self, split: Split) -> Batch:
        """All the task's items of a split."""
        if split not in self._splits:
            features = read_split(self.stage.prepared[split]).features
            items, targets = self._items(split), self.targets(self.stage.task)
            labels = np.repeat([targets[name] for name in items.sizes], [*items.sizes.values()])
            self._splits[split] = {
                "inputs": as_inputs(features.take(items.rows, 0)).to(self.stage.device),
                "targets": torch.from_numpy(labels).to(self.stage.device),
            }
        return self._splits[split]

    def batch(self, items: Tensor) -> Batch:
        return self._with_asked({name: rows[items] for name, rows in self.split("train").items()})

    def held_out(self, split: Split) -> Iterable[Batch]:
        return [self._with_asked(self.split(split), always=True)]

    def outputs(self, batch: Batch) -> Tensor:
        with self.problem.autocast(self.stage):
            logits = self.model(batch["inputs"]).float()
        return logits.where(batch["asked"], RULED_OUT) if "asked" in batch else logits

    def loss(self, batch: Batch) -> Tensor:
        grows = self.problem.model.head == "growing"
        logits = self._outputs_so_far(batch) if grows else self.outputs(batch)
        return F.cross_entropy(logits, batch["targets"])

    def log_likelihood(self, batch: Batch) -> Tensor:
        return -self.loss(batch)

    def distillation(self, outputs: Tensor, targets: Tensor, temperature: float) -> Tensor:
        if not self.cue:  # The teacher knows only the outputs of the earlier tasks.
            outputs, targets = outputs[:, self._earlier], targets[:, self._earlier]
        return super().distillation(outputs, targets, temperature)

    @torch.no_grad()
    def evaluate(self, split: Split) -> Metrics:
        [batch] = self.held_out(split)
        is_right = self.outputs(batch).argmax(1) == batch["targets"]
        if split == "test":
            _, _, names, groups = self._items(split)
            self.stage.outputs.items[:] = map(ItemScore, (100.0 * is_right).tolist(), names, groups)
        metrics = {"accuracy": 100 * is_right.double().mean().item()}
        return metrics | {ITEM_COUNT: len(is_right)} if self.stage.by_class else metrics

    @torch.no_grad()
    def predict(self, content: Any) -> str:
        encoder, size = self.stage.prepared.get("model/encoder"), self.problem.model.size
        features = encoder_for(encoder, size, self.stage.device)([content])
        batch = self._with_asked({"inputs": as_inputs(features).to(self.stage.device)})
        # Where tasks share an output, it is named by this task's class, which comes last.
        names = {
            target: name
            for task in (*self.stage.learned, self.stage.task)
            for name, target in self.targets(task).items()
        }
        return names[int(self._outputs_so_far(batch).argmax())]

    def _items(self, split: Split) -> _Items:
        task = self.stage.task
        return _items(self.stage.prepared[split], task, tuple(self.problem.classes_in(task)))

    def _with_asked(self, batch: Batch, always: bool = False) -> Batch:
        """Add the outputs that compete for each item, which later learners must know of it."""
        if self.problem.scenario == "class" and not always:
            return batch
        asked = self._own if self.cue else self._own | self._earlier
        return {**batch, "asked": asked.expand(len(batch["inputs"]), -1)}

    def _outputs_so_far(self, batch: Batch) -> Tensor:
        """The logits, with the classes that have not come yet ruled out."""
        return self.outputs(batch).where(self._own | self._earlier, RULED_OUT)

    @cached_property
    def _own(self) -> Tensor:
        return self._outputs_of([self.stage.task])

    @cached_property
    def _earlier(self) -> Tensor:
        return self._outputs_of(self.stage.learned)

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.classes)}

    def _outputs_of(self, tasks: Sequence[str]) -> Tensor:
        chosen = np.zeros(len(self.classes), bool)
        chosen[[target for task in tasks for target in self.targets(task).values()]] = True
        return torch.from_numpy(chosen).to(self.stage.device)
