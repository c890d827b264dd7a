"""Five generated tasks, for trying the product without data."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from trainables.interface import Preparation, Split
from trainables.segmentation.problem import Segmentation, draw_scenes
from trainables.settings import setting

KINDS = ("polyp", "mole", "xray", "tumor", "heart")


@dataclass(frozen=True, kw_only=True)
class GeneratedSegmentation(Segmentation):
    is_generated: ClassVar[bool] = True

    # These reach the keys through the preparations.
    train_images: int = setting(48, "Generated training images for each task.", affects=[], ge=1)
    scoring_images: int = setting(24, "Validation images, and test images.", affects=[], ge=1)
    anywhere: bool = setting(
        False, "Shrink each scene and move it at random, so that only looking finds it.", affects=[]
    )

    @property
    def disclaimer(self) -> str:  # type: ignore[override]
        return f"Generated tasks, not real data. {super().disclaimer}".strip()

    def task_names(self) -> list[str]:
        return [f"generated_{kind}" for kind in KINDS]

    def describe_data(self, tasks: Sequence[str]) -> list[str]:
        held_out = self.scoring_images
        return [
            f"each task: {self.train_images} train, {held_out} val, {held_out} test (generated)"
        ]

    def pairs(self, task: str, split: Split) -> Preparation:
        count = self.train_images if split == "train" else self.scoring_images
        kind, size = task.removeprefix("generated_"), self.model.size
        recipe = (kind, split, count, size)
        return Preparation(
            name=f"{task}/{split}",
            identity=[self.version, recipe, *(["anywhere"] if self.anywhere else [])],
            run=partial(draw_scenes, kind, [kind, split], count, size, self.anywhere),
            size=count * size**2 * 4,
        )
