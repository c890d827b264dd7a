"""From a data set's records to its splits of items."""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

from trainables.data.files import require_files
from trainables.data.records import Record, as_list, as_texts
from trainables.data.splitting import SPLIT_WORDS, Entry, joined, make_splits
from trainables.interface import Split
from trainables.settings import InputError
from trainables.vqa.data import own_table, published
from trainables.vqa.data.images import ImageRef, image_digest
from trainables.vqa.data.items import Dataset, Item, normalise_answer, normalise_question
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
        data = _split(records, list(_items(name, records)), source, split_seed)
    except InputError as error:
        raise InputError(f"Data set '{name}': {error}") from error
    trained_on = {item.image.id for item in data.splits["train"]}
    if seen := trained_on & {item.image.id for item in data.splits["test"]}:
        data.origins["test"] += f"; training has questions on {len(seen):,} of its images"
    return replace(data, warnings=[f"Data set '{name}': {w}" for w in warnings + data.warnings])


def _split(records: list[Record], items: list[Item], source: Source, seed: int) -> Dataset:
    is_own = source.format == "table" and not source.published
    asked: list[Hashable] = [(item.image.id, normalise_question(item.question)) for item in items]
    if is_own:  # A paraphrase is the same question, and a copy of an image is the same image.
        digest = cache(image_digest)
        same = joined((i.group, (digest(i.image), normalise_question(i.question))) for i in items)
        asked = [same[item.group] for item in items]
    entries = []
    for record, item, content in zip(records, items, asked, strict=True):
        split = record.meaning("split", SPLIT_WORDS) if "split" in record else None
        # Without the data set's name, so that renaming it moves no image.
        drawn = item.group if source.val_by == "question" else item.image.id
        unit = item.patient or drawn.removeprefix(item.dataset)
        entries.append(Entry(item.id, split, content, unit, item.patient))
    test_fraction = source.test_fraction if source.format == "table" else 0
    fractions: dict[Split, float] = {"test": test_fraction, "val": source.val_fraction}
    by = "patient" if any(item.patient for item in items) else source.val_by
    return make_splits(items, entries, fractions, seed, drawn_by=by, published=not is_own)


def _items(name: str, records: list[Record]) -> Iterator[Item]:
    """Questions about one image are in a group if a chain of repeats and paraphrases links them."""
    images: dict[str, ImageRef] = {}
    asked: Counter[str] = Counter()
    ids, links = [], list[tuple[int, Hashable]]()
    for row, record in enumerate(records):
        image = record["image"]
        images.setdefault(image.id, replace(image, id=f"{name}/{image.id}"))
        asked[image.id] += 1
        ids.append(f"{name}/{image.id}#{asked[image.id]}")
        links.append((row, (image.id, "repeat", normalise_question(record.text("question")))))
        links += [(row, (image.id, group)) for group in as_texts(record.get("paraphrase_group"))]
    advice = "If the images are in another folder, name it with `images`."
    require_files((image.path for image in images.values()), advice)
    first = joined(links)
    for row, record in enumerate(records):
        yield _item(record, ids[row], name, images[record["image"].id], ids[first[row]])


def _item(record: Record, id: str, dataset: str, image: ImageRef, group: str) -> Item:
    question = " ".join(record.text("question").split())
    if not question:
        raise InputError(f"{record.place} has no question.")
    if any(isinstance(answer, dict) for answer in as_list(record["answer"])):
        raise InputError(f"{record.place}: an answer must be text, a number or a list of them.")
    answers = _normalised(as_texts(record["answer"])) or ("",)
    if as_texts(record.get("answer_type")):
        closed = record.meaning("answer_type", _CLOSED)
    else:
        closed = answers[0] in ("yes", "no")
    # A filter may name a cell's whole text, or any part of it between commas.
    labels = {
        name: _normalised([part for text in as_texts(cell) for part in (text, *text.split(","))])
        for name, cell in record.items()
        if name not in _NOT_LABELS and not isinstance(cell, ImageRef)
    }
    labels |= {"answer": answers, "answer_type": ("closed" if closed else "open",)}
    return Item(id, dataset, image, question, answers, closed, group, labels)


def _normalised(texts: list[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, map(normalise_answer, texts))))
