"""Continual visual question answering: tasks are filters over data sets, scored by exact match."""

import math
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from trainables.interface import Method, Metrics, Outputs, Preparation, Split, Stage, State, Trained
from trainables.lazy import Image
from trainables.training.learner import GradientProblem, Learner
from trainables.vqa.data.images import ImageRef
from trainables.vqa.data.items import Dataset
from trainables.vqa.preparations import Catalogue, image_features, text_features
from trainables.vqa.questions import Question, questions_file
from trainables.vqa.settings import VQASettings

_METHODS = "trainables.vqa.methods"
_NEW = "(new)"
"""Stands for the id, the data set and the image of a question that `predict` is asked."""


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
        "classifier": f"{_METHODS}.classifier:Classifier",
        "classifier_no_image": f"{_METHODS}.classifier:ClassifierWithoutImage",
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

    def task_names(self) -> list[str]:
        return list(self.filters)

    def needs(self, task: str, split: Split, seed: int) -> list[Preparation]:
        needs = [*self.catalogue.inputs(task, split), self.catalogue.backbone("language")]
        if split == "train" and self.train.patience is not None:
            needs += self.catalogue.inputs(task, "val")
        if split != "train" and "matching" in self.measures:
            needs += self.catalogue.features(task, split, "pairs")
        return needs

    def state_bytes(self) -> int:
        return 50_000_000

    def learner(self, stage: Stage, state: State) -> Learner:
        from trainables.vqa.learner import FusionLearner

        return FusionLearner(stage, state)

    def score(self, stage: Stage, state: State, split: Split) -> Metrics:
        from trainables.vqa.network import score

        return score(stage, state, split)

    def load(self, stage: Stage, state: State) -> Any:
        """The weights and the memory. A learner would read the training items."""
        return state

    def picture(self, task: str, split: Split, item: str) -> Image:
        images = (listed.image for listed in self.catalogue.items(task, split) if listed.id == item)
        return self.open_image(next(images))

    def describe_data(self, tasks: Sequence[str]) -> list[str]:
        datasets = self._datasets_of(tasks).items()
        lines = [f"{name}'s questions: {dataset.description}" for name, dataset in datasets]
        for task in tasks:
            sizes = {split: len(self.catalogue.items(task, split)) for split in self._used_splits}
            steps = math.prod(self.train.length(sizes["train"]))
            listed = ", ".join(f"{size:,} {split}" for split, size in sizes.items())
            lines.append(f"{task}: {listed}; a training takes up to {steps:,} steps")
        return lines

    def notes(self, tasks: Sequence[str]) -> list[str]:
        notes = [note for dataset in self._datasets_of(tasks).values() for note in dataset.warnings]
        for split in self._used_splits:
            used = {task: len(self.catalogue.items(task, split)) for task in tasks}
            whole = {task: len(self.catalogue.selected(task, split)) for task in tasks}
            if used != whole:
                counts = ", ".join(f"{task} {used[task]} of {whole[task]}" for task in used)
                notes.append(f"A fixed subset of the {split} questions is used: {counts}.")
        return notes

    def predict(self, trained: Trained, *inputs: Any) -> str:
        """Answer one new question, by scoring it as a test split of its own."""
        image, question = inputs
        stage = replace(trained.stage, problem=replace(self, measures=()), outputs=Outputs())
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
        return stage.outputs.predictions[0]["predicted"]

    @property
    def _used_splits(self) -> Sequence[Split]:
        return ("train", *self.splits)

    def _datasets_of(self, tasks: Sequence[str]) -> dict[str, Dataset]:
        names = {item.dataset for task in tasks for item in self.catalogue.items(task, "train")}
        return {name: self.catalogue.dataset(name) for name in sorted(names)}

    def _needs_of_question(self, stage: Stage, image: Path, text: str) -> list[Preparation]:
        question = Question(
            id=_NEW, dataset=_NEW, image=_NEW, text=text, answers=[""], closed=False, group=_NEW
        )
        needs = [questions_file(stage.task, "test", [question])]
        if "model/vision" in stage.prepared:  # The baselines that see no image have no encoders.
            vision, language = map(self.catalogue.backbone, ("vision", "language"))
            needs.append(image_features(_NEW, "test", {_NEW: ImageRef(_NEW, image)}, self, vision))
            needs.append(text_features(_NEW, "test", "texts", [text], self, language))
        return needs
