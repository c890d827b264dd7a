"""An MLP with an output for each class, and how each incremental setting reads those outputs."""

import copy
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainables.classification.features import Prepared, as_inputs, encoder_for, read_split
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
        names = self._rows(self._prepared, task)
        # Tasks that share classes, such as photographs and sketches of them, need no matching up.
        share_classes = task in rows and sum(map(len, rows.values())) > len(self.classes)
        if self.problem.scenario == "domain" and not share_classes:
            return {name: place for place, name in enumerate(names)}
        return {name: self._numbers[name] for name in names}

    def split(self, split: Split) -> Batch:
        """All the task's items of a split."""
        if split not in self._splits:
            prepared, task = read_split(self.stage.prepared[split]), self.stage.task
            by_class, targets = self._rows(prepared, task), self.targets(task)
            rows = [row for of_class in by_class.values() for row in of_class]
            labels = [targets[name] for name, of_class in by_class.items() for _ in of_class]
            self._splits[split] = {
                "inputs": as_inputs(prepared.features[rows]).to(self.stage.device),
                "targets": torch.tensor(labels, device=self.stage.device),
            }
        return self._splits[split]

    def batch(self, items: Tensor) -> Batch:
        return self._with_asked({name: rows[items] for name, rows in self.split("train").items()})

    def held_out(self, split: Split) -> Iterable[Batch]:
        return [self._with_asked(self.split(split))]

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
        is_right = self._outputs_so_far(batch).argmax(1) == batch["targets"]
        if split == "test":
            prepared = read_split(self.stage.prepared[split])
            by_class = self._rows(prepared, self.stage.task)
            names = (f"{name} {row}" for name, rows in by_class.items() for row in rows)
            groups = (prepared.groups[row] for rows in by_class.values() for row in rows)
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

    def _rows(self, prepared: Prepared, task: str) -> dict[str, list[int]]:
        """A task's rows, by class."""
        if task in prepared.rows:
            return prepared.rows[task]
        return {
            name: [row for of_task in prepared.rows.values() for row in of_task.get(name, ())]
            for name in self.problem.classes_in(task)
        }

    def _with_asked(self, batch: Batch) -> Batch:
        """Add the outputs that compete for each item, which later learners must know of it."""
        if self.problem.scenario == "class":
            return batch
        return {**batch, "asked": self._own.expand(len(batch["inputs"]), -1)}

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
        chosen = torch.zeros(len(self.classes), dtype=torch.bool)
        chosen[[target for task in tasks for target in self.targets(task).values()]] = True
        return chosen.to(self.stage.device)
