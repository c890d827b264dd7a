"""Segmentation of the images and masks in a user's folders."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Literal

from trainables.interface import Preparation, Split, Stage
from trainables.segmentation.cache import PackedMasks, Pair, write_split
from trainables.segmentation.data.checks import check_masks, empty_mask_notes
from trainables.segmentation.data.pixels import decode, fingerprint, load
from trainables.segmentation.data.sample import Sample
from trainables.segmentation.data.source import Source
from trainables.segmentation.data.task import TaskData, read_task
from trainables.segmentation.problem import Segmentation
from trainables.settings import InputError, setting
from trainables.training.seeding import derive_seed


@dataclass(frozen=True, kw_only=True)
class FileSegmentation(Segmentation):
    # These three reach the keys through the content of the files that they select.
    data_root: Path | None = setting(None, "The folder that holds the data sets.", affects=[])
    datasets: dict[str, Source] = setting(dict, "Each task's data, by task name.", affects=[])
    split_seed: int = setting(0, "Seed of the splits, where a set has none.", affects=[])
    score_at: Literal["model_size", "mask_size"] = setting(
        "model_size",
        "Score against the resized mask, or enlarge the prediction to the mask's own size.",
        affects=[],  # The preparation of those masks counts instead.
    )

    @property
    def disclaimer(self) -> str:  # type: ignore[override]
        # The blind baseline and early stopping read the basic prompts, whichever are scored.
        read = {"basic", self.prompts.scored}
        if any(read & self._source(task).prompts.keys() for task in self.datasets):
            own = "Scored with the data's own prompts, which may describe the true masks."
            return super().disclaimer or own
        return super().disclaimer

    def task_names(self) -> list[str]:
        return list(self.datasets)

    def pairs(self, task: str, split: Split) -> Preparation:
        samples, size = self._data(task).splits[split], self.model.size
        return Preparation(
            name=f"{task}/{split}",
            identity=[self.version, size, self._fingerprint(task, split)],
            run=partial(_decode, f"{task}/{split}", samples, size),
            size=len(samples) * size * size * 4,
            reads=[sample.image for sample in samples[:1]],
        )

    def true_masks(self, task: str, split: Split) -> list[Preparation]:
        if self.score_at == "model_size" or split == "train":
            return []
        samples = self._data(task).splits[split]
        return [
            Preparation(
                name=f"{task}/{split}/masks",
                identity=[self.version, self._fingerprint(task, split)],
                run=partial(_pack_masks, samples),
                reads=[sample.image for sample in samples[:1]],
            )
        ]

    def item_names(self, task: str) -> list[tuple[str, str]]:
        return [(sample.id, sample.group) for sample in self._data(task).splits["test"]]

    def describe_data(self, tasks: Sequence[str]) -> list[str]:
        return [f"{task}: {self._data(task).description}" for task in tasks]

    def notes(self, tasks: Sequence[str]) -> list[str]:
        warnings = []
        for task in tasks:
            data = self._data(task)
            for note in [*data.warnings, *empty_mask_notes(data.splits["test"])]:
                warnings.append(f"{task}: {note}")
        return warnings + super().notes(tasks)

    def _source(self, task: str) -> Source:
        source = self.datasets[task]
        if self.prompts.eval != "name":
            return source
        # Even a set's plainest prompt may be written from the mask, as "No tumor" is.
        return replace(source, prompts={**source.prompts, "basic": None})

    def _read(self, task: str) -> TaskData:
        source = self._source(task)
        root = self.data_root and self.data_root.expanduser().resolve()
        data = read_task(source, root, self.split_seed)
        samples = [sample for split in data.splits.values() for sample in split]
        return replace(data, warnings=data.warnings + check_masks(samples, source))

    @cached_property
    def _data(self) -> Callable[[str], TaskData]:
        """A task's splits and warnings. Its files are listed and checked only once."""
        return cache(self._read)

    @cached_property
    def _fingerprint(self) -> Callable[[str, Split], str]:
        return cache(lambda task, split: fingerprint(self._data(task).splits[split]))


def _wording(sample: Sample, row: int) -> dict[str, str]:
    """Where a set words a prompt in several ways, each item keeps one of them."""
    draw = derive_seed(row, "wording")
    return {tier: ways[draw % len(ways)] for tier, ways in sample.prompts.items() if ways}


def _pack_masks(samples: Sequence[Sample], stage: Stage, folder: Path) -> None:
    PackedMasks.write(folder, (decode(sample)[1] for sample in samples))


def _decode(name: str, samples: Sequence[Sample], size: int, stage: Stage, folder: Path) -> None:
    pairs = (
        Pair(*load(sample, size), sample.name, sample.definition, _wording(sample, row))
        for row, sample in enumerate(samples)
    )
    empty = len(samples) - write_split(folder, pairs, len(samples), size)
    if empty:
        stage.log.update(empty_masks=empty, blank_prediction_dice=100 * empty / len(samples))
    # A wrong threshold or label empties every mask, and predicting nothing would then score 100.
    if empty == len(samples):
        raise InputError(
            f"every mask of {name} is empty at {size} pixels. Check the data set's threshold and "
            "targets, or raise model.size."
        )
