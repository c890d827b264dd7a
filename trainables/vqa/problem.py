"""Continual visual question answering: tasks are filters over data sets, scored by exact match."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from trainables.interface import Method, Metrics, Preparation, Split, Stage, State, Trained
from trainables.settings import Json
from trainables.training.learner import GradientProblem, Learner
from trainables.vqa.data import Dataset, ImageRef
from trainables.vqa.preparations import Catalogue, image_features, text_features
from trainables.vqa.questions import Question, questions_file, score_answers
from trainables.vqa.settings import VQASettings

if TYPE_CHECKING:
    from PIL.Image import Image

_METHODS = "trainables.vqa.methods"
_NEW = "(new)"
"""Stands for the id, the data set and the image of a question that `predict` is asked."""


@dataclass(frozen=True, kw_only=True)
class VQA(VQASettings):
    metric: ClassVar[str] = "accuracy"
    memory_settings: ClassVar[str] = "train.batch_size, model.beams or model.image_size"
    methods: ClassVar[Mapping[str, str | type[Method]]] = {
        "ecsa": f"{_METHODS}.ecsa:ECSA",
        "ecsa_continual": f"{_METHODS}.ecsa:ECSAContinual",
        "ecsa_no_pkc": f"{_METHODS}.ecsa:WithoutPKC",
        "ecsa_no_csdm": f"{_METHODS}.ecsa:WithoutCSDM",
        "ecsa_no_debias": f"{_METHODS}.ecsa:WithoutDebiasing",
        "ecsa_no_contrastive": f"{_METHODS}.ecsa:WithoutContrastiveLoss",
        "majority": f"{_METHODS}.baselines:Majority",
        "question_lookup": f"{_METHODS}.baselines:QuestionLookup",
        "neighbour_vote": f"{_METHODS}.baselines:NeighbourVote",
        **{
            name: GradientProblem.methods[name]
            for name in ("sequential", "ewc", "self_adaptive_ewc")
        },
    }

    @cached_property
    def catalogue(self) -> Catalogue:
        return Catalogue(self)

    @property
    def splits(self) -> Sequence[Split]:  # type: ignore[override]
        return ("val", "test") if self.score_val else ("test",)

    def describe_models(self) -> str:
        """A sentence for the plan and the report."""
        model = self.model
        return (
            f"The frozen models are {model.vision} at {model.image_size} px and {model.language}, "
            f"with {model.referee} as the referee, in {self.precision}."
        )

    def task_names(self) -> list[str]:
        return list(self.filters)

    def needs(self, task: str, split: Split, seed: int) -> list[Preparation]:
        needs = [*self.catalogue.inputs(task, split), self.catalogue.language()]
        if split == "train" and self.train.patience is not None:
            needs += self.catalogue.inputs(task, "val")
        if split != "train" and "matching" in self.measures:
            needs += self.catalogue.held_out_pairs(task, split)
        return needs

    def starting_weights(self) -> Json:
        # The seed makes all that is trained. The frozen models count as preparations.
        return None

    def state_bytes(self) -> int:
        return 50_000_000

    def learner(self, stage: Stage, state: State) -> Learner:
        from trainables.vqa.learner import FusionLearner

        return FusionLearner(stage, state)

    def score(self, stage: Stage, state: State, split: Split) -> Metrics:
        from trainables.vqa.memory import Memory
        from trainables.vqa.network import Inputs, Network

        inputs = Inputs(stage, stage.task, split)
        if not inputs.questions:
            return {}
        network = Network(stage, state, inputs)
        answers = network.answer(inputs, Memory(), k=0)
        return score_answers(stage, inputs.questions, answers, network.measure(inputs, answers))

    def load(self, stage: Stage, state: State) -> Any:
        """The weights and the memory. A learner would read the training items."""
        return state

    def predict(self, trained: Trained, *inputs: Any) -> str:
        return self._ask(trained, *inputs)

    def picture(self, task: str, split: Split, item: str) -> Image:
        images = (listed.image for listed in self.catalogue.items(task, split) if listed.id == item)
        return self.open_image(next(images))

    def describe_data(self, tasks: Sequence[str]) -> list[str]:
        datasets = self._datasets_of(tasks).items()
        return [f"{name}'s questions: {dataset.description}" for name, dataset in datasets]

    def notes(self, tasks: Sequence[str]) -> list[str]:
        notes = [note for dataset in self._datasets_of(tasks).values() for note in dataset.warnings]
        return [*notes, self.describe_models(), self._work_note(tasks), *self._subset_notes(tasks)]

    def _datasets_of(self, tasks: Sequence[str]) -> dict[str, Dataset]:
        names = {item.dataset for task in tasks for item in self.catalogue.items(task, "train")}
        return {name: self.catalogue.dataset(name) for name in sorted(names)}

    def _work_note(self, tasks: Sequence[str]) -> str:
        """What a stage costs, in terms that hold before any has been timed."""
        train, items = self.train, self.catalogue.items
        steps = {
            task: train.epochs * math.ceil(len(items(task, "train")) / train.batch_size)
            for task in tasks
        }
        listed = ", ".join(f"{number:,} steps on {task}" for task, number in steps.items())
        asked = {split: sum(len(items(task, split)) for task in tasks) for split in self.splits}
        answers = " and ".join(f"{number:,} {split}" for split, number in asked.items())
        if train.patience is not None:
            listed = f"at most {listed}, and answers the task's val questions after each epoch"
        return f"A training takes {listed}. A state answers up to {answers} questions."

    def _subset_notes(self, tasks: Sequence[str]) -> list[str]:
        """A note for each split in which a limit leaves some task's questions out."""
        uses: dict[Split, str] = {
            "train": "Training and the memory use",
            "val": "Validation scores use",
            "test": "Test scores use",
        }
        notes = []
        for split, use in uses.items():
            if split != "train" and split not in self.splits:
                continue
            used = {task: len(self.catalogue.items(task, split)) for task in tasks}
            whole = {task: len(self.catalogue.selected(task, split)) for task in tasks}
            if used != whole:
                counts = ", ".join(f"{task} {used[task]} of {whole[task]}" for task in used)
                notes.append(f"{use} a fixed subset of the questions: {counts}.")
        return notes

    def _ask(self, trained: Trained, image: str | Path | Image, question: str) -> str:
        """Answer one new question, by scoring it as a test split of its own."""
        stage = replace(trained.stage, problem=replace(self, measures=()), predictions=[])
        with tempfile.TemporaryDirectory() as scratch:
            if isinstance(image, str | Path):
                file = Path(image)
            else:
                file = Path(scratch, "image.tiff")
                image.save(file)
            prepared = dict(stage.prepared)
            for number, need in enumerate(self._needs_of_question(stage, file, question)):
                folder = Path(scratch, str(number))
                folder.mkdir()
                need.run(stage, folder)
                prepared[need.name] = folder
            trained.method.score(replace(stage, prepared=prepared), trained.state, "test")
        return stage.predictions[0]["predicted"]

    def _needs_of_question(self, stage: Stage, image: Path, text: str) -> list[Preparation]:
        question = Question(
            id=_NEW, dataset=_NEW, image=_NEW, text=text, answers=[""], closed=False, group=_NEW
        )
        needs = [questions_file(stage.task, "test", [question])]
        if "model/vision" in stage.prepared:  # The baselines that see no image have no encoders.
            vision, language = self.catalogue.backbone("vision"), self.catalogue.language()
            needs.append(image_features(_NEW, "test", {_NEW: ImageRef(_NEW, image)}, self, vision))
            needs.append(text_features(_NEW, "test", "texts", [text], self, language))
        return needs
