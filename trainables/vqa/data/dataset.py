"""From a data set's records to its splits of items."""

from collections import Counter, defaultdict
from functools import cache
from pathlib import Path

from trainables.data.names import first_few
from trainables.data.records import Record, as_list, as_texts
from trainables.data.splitting import SPLITS, hold_out
from trainables.interface import Split
from trainables.settings import InputError
from trainables.vqa.data import own_table, published
from trainables.vqa.data.images import Embedded, ImageRef, find_images, image_digest
from trainables.vqa.data.items import Dataset, Item, normalise_answer, normalise_question
from trainables.vqa.data.records import SPLIT_VALUES, meaning
from trainables.vqa.data.source import Source

_FORMATS = {
    "vqa_rad": published.vqa_rad,
    "vqa_rad_mevf": published.vqa_rad_mevf,
    "slake": published.slake,
    "vqa_med_2019": published.vqa_med_2019,
    "pathvqa": published.pathvqa,
    "roco_v2": published.roco_v2,
    "table": own_table.table,
}
_CLOSED = {
    **dict.fromkeys(["closed", "close", "closed-ended", "yes/no"], True),
    **dict.fromkeys(["open", "open-ended", "other", "number"], False),
}
_NOT_LABELS = ("image", "question", "answer", "split", "answer_type", "paraphrase_group")


def read_dataset(name: str, source: Source, data_root: Path | None, split_seed: int) -> Dataset:
    """Read a data set's questions, find their images, and draw the splits that it lacks."""
    # Absolute, because workers open the images from another working folder.
    root = (Path(data_root or "").expanduser() / Path(source.root).expanduser()).absolute()
    warnings: list[str] = []
    try:
        if not root.is_dir():
            raise InputError(f"{root} is not a folder. Check `data_root` and `root`.")
        records = list(_FORMATS[source.format](source, root, warnings))
        if not records:
            raise InputError(f"No question in {root} has an answer and fits the settings.")
        splits = _splits(name, records)
        origins: dict[str, str] = {split: "the set's own" for split in SPLITS if splits[split]}
        if "split" not in records[0]:
            _check_no_split_column(records)
            origins["train"] = "the rest"
        if source.format == "table":
            origins |= _set_aside(splits, "test", source.test_fraction, split_seed)
        origins |= _set_aside(splits, "val", source.val_fraction, split_seed)
        if source.format == "table" and not source.published:
            warnings += _leave_out_repeats(splits)
            _check_patients(splits)
        else:
            warnings += _repeats_of_test_questions(splits)
    except InputError as error:
        raise InputError(f"Data set '{name}': {error}") from error
    if seen := {item.image.id for item in splits["test"]} & {
        item.image.id for item in splits["train"]
    }:
        origins["test"] += f"; training has questions on {len(seen):,} of its images"
    return Dataset(splits, [f"Data set '{name}': {warning}" for warning in warnings], origins)


def _splits(name: str, records: list[Record]) -> dict[str, list[Item]]:
    """The records as items, in the splits that the data set gives them, or else in `train`."""
    images = find_images(name, [(record.place, record["image"]) for record in records])
    asked: Counter[str] = Counter()
    ids = []
    for image in images:
        asked[image.id] += 1
        ids.append(f"{image.id}#{asked[image.id]}")
    splits: dict[str, list[Item]] = {split: [] for split in SPLITS}
    groups = [ids[first] for first in _groups(records, images)]
    for record, image, id, group in zip(records, images, ids, groups, strict=True):
        split = meaning(record, "split", SPLIT_VALUES) if "split" in record else "train"
        splits[split].append(_item(record, id, name, image, group))
    return splits


def _item(record: Record, id: str, dataset: str, image: ImageRef, group: str) -> Item:
    question = " ".join(record.text("question").split())
    if not question:
        raise InputError(f"{record.place} has no question.")
    if any(isinstance(answer, dict) for answer in as_list(record["answer"])):
        raise InputError(f"{record.place}: an answer must be text, a number or a list of them.")
    answers = _normalised(as_texts(record["answer"])) or ("",)
    if as_texts(record.get("answer_type")):
        closed = meaning(record, "answer_type", _CLOSED)
    else:
        closed = answers[0] in ("yes", "no")
    # A filter may name a cell's whole text, or any part of it between commas.
    labels = {
        name: _normalised([part for text in as_texts(cell) for part in (text, *text.split(","))])
        for name, cell in record.items()
        if name not in _NOT_LABELS and not isinstance(cell, Embedded)
    }
    labels |= {"answer": answers, "answer_type": ("closed" if closed else "open",)}
    return Item(id, dataset, image, question, answers, closed, group, labels)


def _normalised(texts: list[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, map(normalise_answer, texts))))


def _groups(records: list[Record], images: list[ImageRef]) -> list[int]:
    """For each record, the index of the first record in its group, found by union-find.

    Questions about one image are in a group if a chain of repeats and paraphrases links them.
    """
    earlier = list(range(len(records)))

    def first(index: int) -> int:
        while earlier[index] != index:
            index = earlier[index]
        return index

    seen: dict[tuple[str, str, str], int] = {}
    for index, (record, image) in enumerate(zip(records, images, strict=True)):
        links = [("repeat", normalise_question(record.text("question")))]
        links += [("paraphrase", name) for name in as_texts(record.get("paraphrase_group"))]
        for link in links:
            ends = first(index), first(seen.setdefault((image.id, *link), index))
            earlier[max(ends)] = min(ends)
    return [first(index) for index in range(len(records))]


def _check_no_split_column(records: list[Record]) -> None:
    """Drawing the splits would mix up those that a column under another name holds."""
    for name in records[0]:
        splits = {SPLIT_VALUES.get(normalise_answer(record.get(name))) for record in records}
        if None not in splits and len(splits) > 1:
            raise InputError(
                f"The column '{name}' seems to hold splits. To use them, set "
                f"`columns: {{split: {name}}}`. To have new ones drawn, remove the column."
            )


def _leave_out_repeats(splits: dict[str, list[Item]]) -> list[str]:
    """Keep a question only in the last of train, val and test that asks it, and say what went.

    A paraphrase is the same question, and a copy of an image is the same image.
    """
    digest = cache(image_digest)
    groups: set[str] = set()
    images_asked: dict[str, set[str]] = defaultdict(set)
    warnings = []
    for split, later in (("val", "test"), ("train", "val")):
        for item in splits[later]:
            images_asked[normalise_question(item.question)].add(digest(item.image))
            groups.add(item.group)
        for item in splits[split]:
            same = images_asked.get(normalise_question(item.question))
            if same and digest(item.image) in same:
                groups.add(item.group)
        if gone := [item.id for item in splits[split] if item.group in groups]:
            warnings.append(
                f"Left {len(gone)} of the {len(splits[split])} {split} questions out, because "
                f"{'val or test' if split == 'train' else 'test'} asks them of the same image: "
                f"{first_few(gone)}."
            )
            splits[split] = [item for item in splits[split] if item.group not in groups]
    return warnings


def _check_patients(splits: dict[str, list[Item]]) -> None:
    counts = Counter(name for items in splits.values() for name in {item.patient for item in items})
    if shared := [name for name, count in counts.items() if name and count > 1]:
        raise InputError(
            "It has patients in more than one split, which would inflate the scores: "
            f"{first_few(shared)}. Move each into one split, or remove the splits to have them "
            "drawn by patient. If these are different people, tell them apart in the table. "
            "If it is a published split, set `published: true`."
        )


def _repeats_of_test_questions(splits: dict[str, list[Item]]) -> list[str]:
    """A warning if training asks a test question."""

    def asked(item: Item) -> tuple[str, str]:
        return item.image.id, normalise_question(item.question)

    trained = set(map(asked, splits["train"]))
    leaked = [item for item in splits["test"] if asked(item) in trained]
    if not leaked:
        return []
    return [
        f"Test questions that training also asks of the same image: {len(leaked)}, the first "
        f"{leaked[0].id}. They inflate test scores."
    ]


def _set_aside(
    splits: dict[str, list[Item]], split: Split, fraction: float, seed: int
) -> dict[str, str]:
    """Fill an empty split with all the questions on some training patients, and give its origin."""
    if splits[split] or not fraction:
        return {}
    train = splits["train"]
    # Without the data set's name, so that renaming it moves no image.
    names = [item.patient or item.image.id.removeprefix(item.dataset) for item in train]
    held = hold_out(names, split, fraction, seed)
    splits["train"] = []
    for item, name in zip(train, names, strict=True):
        splits[split if name in held else "train"].append(item)
    return {split: f"drawn by {'patient' if any(item.patient for item in train) else 'image'}"}
