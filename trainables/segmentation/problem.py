"""The segmentation problem, apart from where its images come from."""

from __future__ import annotations

import json
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from trainables import user_code
from trainables.data.pretrained import backbone
from trainables.interface import Method, Outputs, Preparation, Split, Stage, State, Trained
from trainables.lazy import Image
from trainables.segmentation import scenes
from trainables.segmentation.cache import read_split, write_split
from trainables.segmentation.settings import Prompts, SegmentationSettings
from trainables.settings import InputError, Json
from trainables.training.learner import Training
from trainables.training.loop import train
from trainables.training.prompted import GROUPS, REFERENCE, PromptedLearner, Tier
from trainables.training.seeding import derive_seed

if TYPE_CHECKING:
    from trainables.segmentation.learner import SegmentationLearner

ENCODER_WIDTH = 768
"""A guess at a frozen encoder's channels, for the plan's sizes."""


class Segmentation(SegmentationSettings):
    """A subclass says which tasks there are, and prepares their images and masks in `pairs`."""

    metric: ClassVar[str] = "dice"
    methods: ClassVar[Mapping[str, str | type[Method]]] = {
        **SegmentationSettings.methods,
        "mean_mask": "trainables.segmentation.mean_mask:MeanMask",
    }
    memory_settings: ClassVar[str] = "train.micro_batch_size, train.batch_size or model.size"
    drawing: ClassVar[str] = (
        "Predicted masks (orange) and the true ones (blue outline), on each task's first test "
        "image that has a mask."
    )

    @property
    def disclaimer(self) -> str:  # type: ignore[override]
        if self.prompts.scored in ("basic", "medical"):
            return ""
        return "Scored with prompts that describe the true masks."

    @abstractmethod
    def pairs(self, task: str, split: Split) -> Preparation:
        """The preparation, named `task/split`, that fills a folder through `cache.write_split`."""

    def true_masks(self, task: str, split: Split) -> list[Preparation]:
        """The preparation `task/split/masks`, if scores are not taken against those of `pairs`."""
        return []

    def needs(self, task: str, split: Split, seed: int) -> list[Preparation]:
        if task == REFERENCE:
            if self.model.name == "frozen":
                raise InputError("zscl distils a pretrained model, and frozen's decoder is not one")
            return [self._shapes(), *self._weights]
        needed = [*self._split(task, split), *self._weights]
        if split == "train" and self.train.patience is not None:
            needed += self._split(task, "val")
        if (self.prompts.tier if split == "train" else self.prompts.scored) == "adaptive":
            needed.append(self._probe(task))
        return needed

    def starting_weights(self) -> Json:
        if self.model.name == "frozen":
            return [encoder.identity for encoder in self._weights]
        return self._weights[0].identity if self._weights else self.model.code()

    def state_bytes(self) -> int:
        if self.model.name == "frozen":
            width = self.model.decoder_width
            return 4 * width * (5 * ENCODER_WIDTH + 9 * width)
        from trainables.segmentation.learner import starting_model

        parameters = starting_model(self.model, 0).parameters()
        return sum(parameter.nbytes for parameter in parameters if parameter.requires_grad)

    def model_has(self, sites: str) -> bool:
        if self.model.name == "frozen":  # Adapters belong in the encoders, which are not run.
            return sites == "blocks"
        user_class = self.model.user_class()
        return user_class is None or hasattr(user_class, sites)

    def learner(self, stage: Stage, state: State, scoring: bool = False) -> PromptedLearner:
        return self._learner(stage, state, self._tier(stage, stage.task, scoring), scoring)

    def load(self, stage: Stage, state: State) -> PromptedLearner:
        return self.learner(stage, state, scoring=True)

    def predict(self, trained: Trained, *inputs: Any) -> Any:
        from trainables.segmentation.data.pixels import read_image

        if len(inputs) != 2:
            raise InputError('give an image and a prompt: predict("scan.png", "polyp")')
        return trained.loaded.predict(read_image(inputs[0]), inputs[1])

    def draw(self, trained: Trained) -> Image:
        return trained.loaded.draw()

    def training_prompts(self, stage: Stage) -> dict[str, list[str]]:
        return {
            task: read_split(stage.prepared[f"{task}/train"]).prompts[self._tier(stage, task)]
            for task in self.task_names()
            if f"{task}/train" in stage.prepared
        }

    def notes(self, tasks: Sequence[str]) -> list[str]:
        user_class = self.model.user_class()
        notes = user_code.pins([user_class] if user_class else [])
        scored = self.prompts.scored
        if scored != self.prompts.tier and not (scored == "basic" and self.prompts.basic_share):
            notes.append(
                f"The {scored} prompts are scored, and may never have been trained on, which "
                "understates Dice. The default prompts.eval and prompts.basic_share avoid that."
            )
        return notes

    @cached_property
    def _weights(self) -> list[Preparation]:
        """The preparation of the starting weights, or none if the seed alone makes them."""
        if self.model.name == "clipseg":
            return [backbone("weights", self.model.weights)]
        if self.model.name == "frozen":
            return [backbone("vision", self.model.vision), backbone("text", self.model.text)]
        return [self._pretrained()] if self.pretraining.epochs else []

    def _learner(
        self, stage: Stage, state: State, tier: Tier, scoring: bool = False
    ) -> SegmentationLearner:
        from trainables.segmentation.frozen import FrozenLearner
        from trainables.segmentation.learner import SegmentationLearner

        learner_class = FrozenLearner if self.model.name == "frozen" else SegmentationLearner
        return learner_class(self, stage, state, tier, scoring)

    def _split(self, task: str, split: Split) -> list[Preparation]:
        """All that a learner reads of one split."""
        pairs = self.pairs(task, split)
        needed = [pairs, *self.true_masks(task, split)]
        if self.model.name == "frozen":
            features = Preparation(
                name=f"{task}/{split}/features",
                identity=[self.version, self.precision],
                run=partial(_encode, pairs.name, self.precision),
                inputs=[pairs, *self._weights],
                uses_model=True,
                size=pairs.size,
            )
            needed.append(features)
        return needed

    def _shapes(self) -> Preparation:
        """Generated images of shapes, which neither come from a task nor imitate one."""
        count, size = self.pretraining.images, self.model.size
        return Preparation(
            name=f"{REFERENCE}/train",
            identity=[count, size],
            run=partial(draw_scenes, "any_shapes", [REFERENCE], count, size, False),
            size=count * size**2 * 4,
        )

    def _pretrained(self) -> Preparation:
        """Starting weights for a model that has none: it learns to mark the shape in a prompt.

        They do not depend on the run's seed, just as published weights would not.
        """
        # What a study sets for its tasks must not move the point that they all start from.
        model = replace(self.model, train="all")
        prompts = Prompts(basic_share=0)
        fixed = replace(
            self, model=model, prompts=prompts, w_seg=1.0, w_dice=1.0, precision="float32"
        )
        return Preparation(
            name="pretrained",
            identity=[model.identity("fit"), model.code(), self.pretraining.identity("fit")],
            run=partial(_pretrain, fixed),
            inputs=[self._shapes()],
            uses_model=True,
        )

    def _tier(self, stage: Stage, task: str, scoring: bool = False) -> Tier:
        """The tier of a task's prompts. Under `adaptive`, it is the one that the probe chose."""
        if task == REFERENCE:
            return "comprehensive"
        tier = self.prompts.scored if scoring else self.prompts.tier
        if tier == "adaptive":
            return json.loads((stage.prepared[f"{task}/probe"] / "tier.json").read_text())
        return tier

    def _probe(self, task: str) -> Preparation:
        """The preparation that chooses a task's tier under `adaptive`."""
        short = replace(self.train, epochs=self.prompts.probe_epochs, patience=None)
        problem = replace(self, train=short)
        return Preparation(
            name=f"{task}/probe",
            identity=[self.version, task, problem.identity("fit")],
            run=partial(_choose_tier, problem, task),
            inputs=[*self._split(task, "train"), *self._split(task, "val"), *self._weights],
            uses_model=True,
            seeded=True,
        )


def _choose_tier(problem: Segmentation, task: str, stage: Stage, folder: Path) -> None:
    """The task-adaptive tier: the core tier with the best validation Dice after a short training.

    Each starts from the initial weights, so the choice is the same in every order.
    """
    scores = {}
    for tier in GROUPS:
        probe = replace(stage, task=task, outputs=Outputs())
        learner = problem._learner(probe, {}, tier)
        train(probe, learner, problem.train)
        scores[tier] = learner.evaluate("val")["dice"]
    best = max(scores, key=scores.__getitem__)
    stage.log["tier"] = best
    stage.log.update({f"val_dice_{tier}": dice for tier, dice in scores.items()})
    (folder / "tier.json").write_text(json.dumps(best))


def _encode(pairs: str, precision: str, stage: Stage, folder: Path) -> None:
    from trainables.segmentation.frozen import write_features

    write_features(folder, stage.prepared[pairs], stage, precision)


def draw_scenes(
    name: str, seed: Sequence[str], count: int, size: int, moves: bool, stage: Stage, folder: Path
) -> None:
    """Fill a folder with pictures from the function of this name in `scenes`."""
    canvases = (scenes.Canvas(size, derive_seed(*seed, row), moves) for row in range(count))
    write_split(folder, map(getattr(scenes, name), canvases), count, size)


def _pretrain(problem: Segmentation, stage: Stage, folder: Path) -> None:
    from safetensors.torch import save_file

    stage = replace(stage, task=REFERENCE)
    settings = Training(epochs=problem.pretraining.epochs, lr=problem.pretraining.lr)
    state = train(stage, problem.learner(stage, {}), settings)
    save_file(dict(state), folder / "weights.safetensors")
