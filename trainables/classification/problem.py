"""The classification problem: of a user's files, or of the digits that come with scikit-learn."""

from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path
from typing import Any, ClassVar

from trainables.classification.dataset import MINUS_ONE, Classes, fingerprint, make_dataset
from trainables.classification.layout import read_items
from trainables.classification.listing import Data, Item, Unread, is_picture, make_item
from trainables.classification.settings import ClassificationSettings
from trainables.data.names import suggest
from trainables.data.pretrained import backbone
from trainables.interface import Method, Preparation, Split, Stage, State, Trained
from trainables.lazy import np
from trainables.settings import InputError, Json, setting
from trainables.training.learner import GradientProblem, Learner

ENCODER_WIDTH = 768
"""A usual number of features, for the plan's estimates of size."""


class Classification(ClassificationSettings):
    """A subclass says where the items come from."""

    metric: ClassVar[str] = "accuracy"
    methods: ClassVar[Mapping[str, str | type[Method]]] = {
        **GradientProblem.methods,
        "nearest_mean": "trainables.classification.nearest_mean:NearestMean",
    }

    @property
    def needs_task(self) -> bool:  # type: ignore[override]
        return self.scenario != "class"

    @property
    def tells_task(self) -> bool:
        """In the domain setting, the task serves only to name a predicted class."""
        return self.scenario == "task"

    @property
    def transfers(self) -> bool:  # type: ignore[override]
        """In the class setting, such a score falls as more classes come to compete."""
        return self.scenario != "class"

    def task_names(self) -> list[str]:
        if not self.groups and self._dataset.tasks and (doubt := self.doubt_about((), ())):
            raise InputError(doubt)
        return list(self.groups or self._dataset.tasks)

    def class_names(self) -> list[str]:
        return self._dataset.classes

    def doubt_about(self, listed: Collection[str], ordered: Collection[str]) -> str:
        classes, data = self._dataset.classes, self._data
        is_chosen = listed or "-1" in ordered
        # Beside 1 alone, or with other negative numbers, it is a sign and marks no gap.
        is_sign = classes == ["-1", "1"] or "-2" in classes
        if "-1" in classes and data.unlabelled is None and not (is_chosen or is_sign):
            return MINUS_ONE
        is_folders = self._dataset.splits["train"][0].origin.endswith("/")
        if ordered and is_folders and not data.numbers and all(map(str.isdecimal, classes)):
            for place, name in enumerate(sorted(classes)):
                if name != str(place) and str(place) in ordered:
                    return (
                        f"In the order, is {place} the folder {place}, or the folder {name}, which "
                        "ImageFolder numbers so? For the first, pass data.numbers=names. For the "
                        "second, as a paper's order usually means, pass data.numbers=places."
                    )
        return ""

    def needs(self, task: str, split: Split, seed: int) -> list[Preparation]:
        for name in self.classes_in(task) if task not in self._dataset.tasks else ():
            if name not in self._classes:
                raise InputError(f"the data has no class '{name}'. {suggest(name, self._classes)}")
        needed = [self._features[split], *self._encoder]
        if split == "train" and self.train.patience is not None:
            needed.append(self._features["val"])
        return needed

    def correction(self, tasks: Sequence[str]) -> str:
        if self.scenario != "domain":
            return ""
        named = self._dataset.tasks
        share_classes = sum(map(len, named.values())) > len(self._classes)
        classes = [named.get(task) or self.classes_in(task) for task in tasks]
        outputs = {frozenset(own) if share_classes else len(own) for own in classes}
        return "every output so far competes" if len(outputs) > 1 else ""

    def starting_weights(self) -> Json:
        return self._encoder[0].identity if self._encoder else None

    def state_bytes(self) -> int:
        widths = [self._width, *self.model.hidden, len(self._dataset.classes)]
        return 4 * sum((inputs + 1) * outputs for inputs, outputs in pairwise(widths))

    def learner(self, stage: Stage, state: State) -> Learner:
        from trainables.classification.learner import ClassLearner

        return ClassLearner(self, stage, state)

    def predict(self, trained: Trained, *inputs: Any) -> str:
        """The class of a text, a picture's path or an array, as the data set has its items."""
        if len(inputs) != 1:
            raise InputError("give one item: a text, a picture's path or an array")
        [item], first = inputs, self._first_item
        if isinstance(first, np.ndarray):  # Bytes are scaled, and other numbers are not.
            alike = np.asarray(item).astype(first.dtype)
            item = alike if np.allclose(alike, item) else item
        return trained.loaded.predict(Path(item) if is_picture(first) else item)

    def describe_data(self, tasks: Sequence[str]) -> list[str]:
        return self._dataset.describe()

    def notes(self, tasks: Sequence[str]) -> list[str]:
        return self._dataset.warnings

    @abstractmethod
    def _items(self) -> Sequence[Item | Unread]: ...

    @property
    def _data(self) -> Data:
        return Data()

    @cached_property
    def _dataset(self) -> Classes:
        fractions: dict[Split, float] = {"test": self.test_fraction, "val": self.val_fraction}
        dataset = make_dataset(self._items(), self._data, fractions, self.split_seed)
        if self.groups and dataset.tasks:
            raise InputError("the data names its items' tasks, so `groups` cannot")
        grouped = [name for names in self.groups.values() for name in names]
        for name in grouped:
            if grouped.count(name) > 1:
                raise InputError(f"groups: the class '{name}' stands twice")
        for task, names in self.groups.items():
            if not names or task in dataset.classes:
                raise InputError(f"groups.{task} needs classes, and a name that no class has")
        return dataset

    @cached_property
    def _classes(self) -> frozenset[str]:
        return frozenset(self._dataset.classes)

    @property
    def _first_item(self) -> Any:
        return self._dataset.splits["train"][0].content

    @property
    def _width(self) -> int:
        if self.model.encoder:
            return ENCODER_WIDTH
        is_file = is_picture(self._first_item)
        return 3 * self.model.size**2 if is_file else self._first_item.size

    @cached_property
    def _encoder(self) -> list[Preparation]:
        return [backbone("encoder", self.model.encoder)] if self.model.encoder else []

    @cached_property
    def _features(self) -> dict[Split, Preparation]:
        """One for each split, whatever the tasks, so that every order reads the same files."""
        first, classes = self._first_item, self._dataset.classes
        if isinstance(first, str) and not self.model.encoder:
            raise InputError(
                "texts need an encoder, such as "
                "model.encoder=sentence-transformers/all-MiniLM-L6-v2"
            )
        is_resized = is_picture(first) and not self.model.encoder
        form = [self.model.size if is_resized else None, getattr(first, "shape", None)]
        if isinstance(first, np.ndarray) and first.dtype in (bool, np.int8):
            form.append(first.dtype.name)  # Its bytes may be those of a picture, which is scaled.
        return {
            split: Preparation(
                name=split,
                identity=[self.version, form, classes, fingerprint(items, split)],
                run=partial(_write_features, items, classes, self.model.size),
                inputs=self._encoder,
                uses_model=bool(self._encoder),
                size=4 * len(items) * self._width,
                reads=[items[0].content] if isinstance(first, Path) else [],
            )
            for split, items in self._dataset.splits.items()
        }


@dataclass(frozen=True, kw_only=True)
class FileClassification(Classification):
    data_root: Path | None = setting(None, "The data set's folder or file.", affects=[])
    data: Data = setting(Data, "How it is read.", affects=[])

    @property
    def _data(self) -> Data:
        return self.data

    def _items(self) -> Sequence[Item | Unread]:
        if not self.data_root:
            raise InputError("name the data set's folder or file: data_root=PATH")
        root = self.data_root.expanduser().resolve()
        return read_items(root / self.data.path if root.is_dir() else root, self.data)


class Digits(Classification):
    """1,797 handwritten digits of 8 by 8 pixels, which need no download."""

    def class_names(self) -> list[str]:
        return list("0123456789")

    def _items(self) -> list[Item]:
        from sklearn.datasets import load_digits

        pixels, labels = load_digits(return_X_y=True)
        return [
            make_item(x / 16, y, origin="scikit-learn") for x, y in zip(pixels, labels, strict=True)
        ]


def _write_features(
    items: Sequence[Item], classes: Sequence[str], size: int, stage: Stage, folder: Path
) -> None:
    from trainables.classification.features import encoder_for, write_split

    encode = encoder_for(stage.prepared.get("model/encoder"), size, stage.device)
    write_split(folder, items, classes, encode)
