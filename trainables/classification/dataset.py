"""Check a data set's items, give each class a usable name, and split them class by class."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from trainables.classification.listing import Data, Item, Unread, as_label, is_picture
from trainables.data.names import first_few, first_of
from trainables.data.splitting import SPLITS, Dataset, Entry, Fractions, make_splits
from trainables.groups import in_natural_order
from trainables.hashing import digest
from trainables.interface import Split
from trainables.settings import InputError

MAX_NAME = 50
MAX_LISTED = 6
MINUS_ONE = (
    "The label -1 often means that an item has none. To leave those items out, pass "
    "data.unlabelled=-1. If -1 is a class, pass data.unlabelled=[]."
)


@dataclass(frozen=True)
class Classes(Dataset[Item]):
    """Its splits are sorted by content, so that the order of a file's rows changes nothing."""

    classes: list[str]
    tasks: dict[str, list[str]]
    """The classes of each task, if the items name their tasks."""
    passed_over: list[str]

    def describe(self) -> list[str]:
        classes = f"{len(self.classes):,} classes: {first_of(self.classes, MAX_LISTED)}"
        return [classes, self.description, *self.passed_over]


def make_dataset(
    found: Sequence[Item | Unread], data: Data, fractions: Fractions, seed: int
) -> Classes:
    """`fractions` are each class's shares for the held-out splits that the items lack."""
    listed = [item for item in found if isinstance(item, Item)]
    unread = [part for part in found if isinstance(part, Unread)]
    no_labels = {*map(as_label, data.unlabelled or ())}
    items = _named([item for item in listed if item.label not in no_labels], data)
    items.sort(key=lambda item: (*_class(item), item.digest, item.group))
    if all(item.split != "test" for item in items):
        _check_no_test(unread)
    by = "patient or group" if any(item.group for item in items) else "item"
    entries = list(_entries(items))
    made = make_splits(items, entries, fractions, seed, drawn_by=by, published=data.published)
    _check_classes(items, made, data)

    classes, tasks = in_natural_order({item.label for item in items}), defaultdict(list)
    for task, label in sorted({(item.task, item.label) for item in items if item.task}):
        tasks[task].append(label)
    passed_over = []
    if unlabelled := len(listed) - len(items):
        passed_over.append(f"left out: {unlabelled:,} items without a label")
    if unread:
        names = [f"{name} ({files:,} files)" if files > 1 else name for name, _, files in unread]
        passed_over.append(f"not read: {first_of(names, MAX_LISTED)}")
    return Classes(made.splits, made.origins, made.warnings, classes, dict(tasks), passed_over)


def fingerprint(items: Sequence[Item], split: Split) -> str:
    """Groups count only for test, whose items' scores name them."""
    groups = [[item.group] if item.group and split == "test" else [] for item in items]
    return digest([(i.digest, i.label, i.task, *g) for i, g in zip(items, groups, strict=True)])


def _named(items: Sequence[Item], data: Data) -> list[Item]:
    """The items, with usable names for their classes and tasks."""
    labels = {item.label for item in items}
    if data.numbers == "places":
        names = {label: str(place) for place, label in enumerate(sorted(labels))}
    else:
        names = _usable_names(labels, "labels")
    if len(names) < 2:
        raise InputError(f"The data needs two classes, and has {first_few(names) or 'none'}.")
    if len({item.task is None for item in items}) > 1:
        raise InputError("Some splits name their items' tasks, and others do not.")
    if len(kinds := {_kind(item) for item in items}) > 1:
        raise InputError(f"The items differ in kind or in shape: {first_few(kinds)}.")
    task_names = _usable_names({item.task for item in items if item.task is not None}, "tasks")
    if {*task_names.values()} & {*names.values()}:  # Both are often numbered from 0.
        task_names = {written: f"task_{name}" for written, name in task_names.items()}
    return [i._replace(label=names[i.label], task=task_names.get(i.task or "")) for i in items]


def _kind(item: Item) -> str:
    """Bytes are read as pixels, and so are scaled otherwise than all other numbers."""
    if isinstance(item.content, str) or is_picture(item.content):
        return "pictures" if is_picture(item.content) else "texts"
    return f"{'bytes' if item.content.dtype.char == 'B' else 'numbers'} {item.content.shape}"


def _usable_names(written: Collection[str], what: str) -> dict[str, str]:
    """A name for each label that can stand in an order, a file's name and a metric's."""
    names, first_spelling = dict[str, str](), dict[str, str]()
    for label in sorted(written):
        name = re.sub(r"[^\w .-]", "_", unicodedata.normalize("NFC", label))
        name = name if re.fullmatch(r"-\d+", name) else re.sub(r"^\W|\W$", "_", name)
        if not name:
            raise InputError(f"One of the {what} is empty.")
        if len(name) > MAX_NAME:
            name = f"{name[: MAX_NAME - 7]}_{digest(name)[:6]}"
        other = first_spelling.setdefault(name.casefold(), label)
        # Single letters are classes of their own in sets of handwriting.
        if other != label and (len(name) > 1 or names[other] == name):
            raise InputError(
                f"The {what} '{other}' and '{label}' differ only in letter case or punctuation. "
                "Spell them alike if they are one, and otherwise rename one."
            )
        names[label] = name
    return names


def _entries(items: Sequence[Item]) -> Iterator[Entry]:
    """Each class gives its share. A group is drawn whole, with the rarest of its classes."""
    sizes = Counter(map(_class, items))
    commonest_first = sorted(items, key=lambda item: -sizes[_class(item)])
    rarest = {item.group: _class(item) for item in commonest_first if item.group}
    for item in items:
        name = item.content.name if isinstance(item.content, Path) else ""
        unit, stratum = item.group or item.digest, rarest.get(item.group, _class(item))
        yield Entry(name, item.split, item.digest, unit, item.group, stratum, item.origin)


def _class(item: Item) -> tuple[str, str]:
    return item.task or "", item.label


def _check_no_test(unread: Collection[Unread]) -> None:
    if names := [part.name for part in unread if part.may_be_test]:
        raise InputError(
            f"No test split was found, but {first_few(names)} may hold one. Unpack it if it is an "
            "archive, say which split a name stands for, as in data.splits.holdout=test, or name a "
            "table of all the items in `data_root`. To cut the test split from training, pass "
            f"data.ignore={names[0]}."
        )


def _check_classes(items: Sequence[Item], made: Dataset[Item], data: Data) -> None:
    sizes = Counter(map(_class, items))
    for split in SPLITS:
        lacking = sorted(sizes.keys() - map(_class, made.splits[split]))
        if data.unlabelled is None and any(label == "-1" for _, label in sizes) and lacking:
            raise InputError(MINUS_ONE)
        for task, label in lacking:
            where = f" of the task {task}" if task else ""
            raise InputError(
                f"The class '{label}'{where} has no item for {split}, of {sizes[task, label]} in "
                "all. Copies of an item count once, and a patient or group stays in one split. "
                f"Check its spelling, add items, or leave it out with data.unlabelled={label}."
            )
