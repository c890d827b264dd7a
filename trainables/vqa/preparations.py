"""From a study's settings to its preparations: each task's questions, and their frozen features.

Features are what the frozen encoders make of one split of one data set. No task, order, seed or
method's setting is part of them, so all share them. Each split has its own, so that a change to a
test item retrains nothing.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path

from trainables.data.names import suggest
from trainables.hashing import digest
from trainables.interface import Preparation, Split, Stage
from trainables.lazy import Tensor, np, torch
from trainables.settings import InputError
from trainables.vqa.data.images import ImageRef
from trainables.vqa.data.items import Dataset, Item, select
from trainables.vqa.questions import Question, questions_file
from trainables.vqa.settings import VQASettings

_BATCH = 32
WHOLE_DATASET = "dataset:"
"""Before a data set's name, it names all of that data set where a task is expected."""


class Catalogue:
    """A problem's items and preparations. Only the planner uses it, and reads each file once."""

    def __init__(self, problem: VQASettings) -> None:
        self._problem = problem
        self.backbone = cache(problem.backbone)
        self._digest = cache(problem.image_digest)
        self.dataset = cache(self._dataset)
        self.items = cache(self._items)
        self.questions = cache(self._questions)
        self._features = cache(self._dataset_features)

    def inputs(self, task: str, split: Split) -> list[Preparation]:
        """A task's questions, and the frozen features of their data sets."""
        return [self.questions(task, split), *self.features(task, split, "images", "texts")]

    def features(self, task: str, split: Split, *kinds: str) -> list[Preparation]:
        """`images`, or the kinds of `text_features`, for each of a task's data sets."""
        names = sorted({item.dataset for item in self.items(task, split)})
        return [self._features(name, split, kind) for name in names for kind in kinds]

    def selected(self, task: str, split: Split) -> list[Item]:
        """All the items that a task's filters select, before any limit on their number."""
        if task.startswith(WHOLE_DATASET):
            return self.dataset(task.removeprefix(WHOLE_DATASET)).splits[split]
        filters = self._problem.filters[task]
        # Only the data sets that are used need to be there. A filter may leave out a sole one.
        names = {item_filter.dataset for item_filter in filters if item_filter.dataset}
        if not all(item_filter.dataset for item_filter in filters):
            names.update(self._problem.datasets)
        return select(filters, {name: self.dataset(name) for name in sorted(names)}, split)

    def _dataset(self, name: str) -> Dataset:
        if name not in self._problem.datasets:
            hint = suggest(name, self._problem.datasets)
            raise InputError(f"No data set is called '{name}'. {hint}")
        return self._problem.read(name)

    def _items(self, task: str, split: Split) -> list[Item]:
        """The items that are used: a seeded subset of those selected, if there is a limit."""
        problem, items = self._problem, self.selected(task, split)
        if not items and (split != "val" or problem.train.patience is not None):
            raise InputError(
                f"Task '{task}' has no {split} questions. Check its filters and splits."
            )
        limit = problem.max_train_items if split == "train" else problem.max_scored_items
        if not task.startswith(WHOLE_DATASET):
            items = sorted(items, key=lambda item: digest([problem.split_seed, item.id]))[:limit]
        # Questions of like length share a batch. Nothing here depends on an answer.
        return sorted(items, key=lambda item: (len(item.question), item.id))

    def _questions(self, task: str, split: Split) -> Preparation:
        rows = [
            Question(
                item.id,
                item.dataset,
                self._digest(item.image),
                item.question,
                item.answers,
                item.closed,
                item.group,
            )
            for item in self.items(task, split)
        ]
        return questions_file(task, split, rows)

    def _dataset_features(self, name: str, split: Split, kind: str) -> Preparation:
        items = self.dataset(name).splits[split]
        if kind == "images":
            images = {self._digest(item.image): item.image for item in items}
            return image_features(name, split, images, self._problem, self.backbone("vision"))
        texts = [
            item.question if kind == "texts" else pair_text(item.question, item.answers[0])
            for item in items
        ]
        model = self.backbone("referee" if kind == "referee" else "language")
        return text_features(name, split, kind, texts, self._problem, model)


def pair_text(question: str, answer: str) -> str:
    """The text that the contrastive loss matches with an image."""
    return f"{question} {answer}"


def image_features(
    dataset: str,
    split: Split,
    images: Mapping[str, ImageRef],
    problem: VQASettings,
    vision: Preparation,
) -> Preparation:
    """The preparation of the images' patch tokens (eq. 1). `images` are by their fingerprints."""
    return Preparation(
        f"{dataset}/{split}/images",
        [
            problem.version,
            digest(sorted(images)),
            problem.model.image_size,
            problem.precision,
        ],
        partial(_encode_images, problem, dict(sorted(images.items()))),
        inputs=[vision],
        uses_model=True,
        size=len(images) * (problem.model.image_size // 16) ** 2 * 768 * 2,
        reads=[images[min(images)].path],
    )


def text_features(
    dataset: str,
    split: Split,
    kind: str,
    texts: Iterable[str],
    problem: VQASettings,
    model: Preparation,
) -> Preparation:
    """The preparation of one `kind` of features of texts.

    `texts` are T5's tokens of questions (eq. 2). The others are one vector for a question with its
    answer: the mean of T5's tokens for `pairs`, and the referee's (eq. 4) for `referee`.
    """
    # Texts of like length share a batch, so that little of it is padding.
    distinct = sorted(set(texts), key=lambda text: (len(text), text))
    instruction = "" if kind == "referee" else problem.model.instruction
    return Preparation(
        f"{dataset}/{split}/{kind}",
        [problem.version, kind, digest(distinct), instruction, problem.precision],
        partial(_encode_texts, kind, distinct, instruction, problem.precision),
        inputs=[model],
        uses_model=True,
        size=len(distinct) * (20 if kind == "texts" else 1) * 768 * 2,
    )


class FeatureTable:
    """A preparation's vectors, mapped from disk: a matrix for each image or text."""

    def __init__(self, folder: Path) -> None:
        index = json.loads((folder / "index.json").read_bytes())
        self.width: int = index["width"]
        self._spans = index["spans"]
        self._rows = np.memmap(folder / "vectors.f16", np.float16, "r").reshape(-1, self.width)

    def __getitem__(self, name: str) -> Tensor:
        return torch.tensor(self._rows[slice(*self._spans[name])])


def _encode_images(
    problem: VQASettings, images: Mapping[str, ImageRef], stage: Stage, folder: Path
) -> None:
    from trainables.data.encoders import image_encoder

    size, dtype = problem.model.image_size, getattr(torch, problem.precision)
    encoder = image_encoder(stage.prepared["model/vision"], size, stage.device, dtype)

    def encode(names: Sequence[str]) -> Tensor:
        return _standardise(encoder([problem.open_image(images[name]) for name in names]))

    _write(folder, list(images), encode)


def _encode_texts(
    kind: str, texts: Sequence[str], instruction: str, precision: str, stage: Stage, folder: Path
) -> None:
    from trainables.data.encoders import text_encoder
    from trainables.vqa.language import load_language

    if kind == "referee":
        embed = text_encoder(
            stage.prepared["model/referee"], stage.device, getattr(torch, precision)
        )
        return _write(folder, texts, lambda batch: embed(batch)[:, None])
    language = load_language(stage.prepared["model/language"], stage.device, precision)

    def encode(batch: Sequence[str]) -> Iterator[Tensor]:
        vectors, masks = language.encode([f"{instruction} {text}" for text in batch])
        for tokens, mask in zip(_standardise(vectors), masks, strict=True):
            yield tokens[mask].mean(0, keepdim=True) if kind == "pairs" else tokens[mask]

    _write(folder, texts, encode)


def _standardise(vectors: Tensor) -> Tensor:
    """Bring each vector to mean 0 and variance 1.

    Backbones differ in scale by orders of magnitude, and a few tokens would swamp a mean.
    """
    return torch.layer_norm(vectors.float(), vectors.shape[-1:])


def _write(
    folder: Path, names: Sequence[str], encode: Callable[[Sequence[str]], Iterable[Tensor]]
) -> None:
    """Encode the names in batches, and write their vectors as `FeatureTable` reads them."""
    spans, end = {}, 0
    with (folder / "vectors.f16").open("wb") as file, torch.no_grad():
        for start in range(0, len(names), _BATCH):
            batch = names[start : start + _BATCH]
            for name, rows in zip(batch, encode(batch), strict=True):
                file.write(rows.half().cpu().numpy().tobytes())
                spans[name] = (end, end + len(rows))
                end += len(rows)
    (folder / "index.json").write_text(json.dumps({"width": rows.shape[1], "spans": spans}))
