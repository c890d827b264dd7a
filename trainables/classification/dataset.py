"""Check a data set's items, give each class a usable name, and make splits that share nothing."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from trainables.classification.listing import Data, Item, Unread, as_label, is_picture
from trainables.data.names import first_few
from trainables.data.splitting import SPLITS, hold_out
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

Splits = dict[Split, list[Item]]


class Dataset(NamedTuple):
    classes: list[str]
    tasks: dict[str, list[str]]
    """The classes of each task, if the items name their tasks."""
    splits: Splits
    """Sorted by content, so that the order of a file's rows changes nothing."""
    description: list[str]
    warnings: list[str]


def make_dataset(
    found: Sequence[Item | Unread], data: Data, fractions: Mapping[Split, float], seed: int
) -> Dataset:
    """`fractions` are each class's shares for the held-out splits that the items lack."""
    listed = [item for item in found if isinstance(item, Item)]
    unread = [part for part in found if isinstance(part, Unread)]
    no_labels = {*map(as_label, data.unlabelled or ())}
    items = _named([item for item in listed if item.label not in no_labels], data)
    given = {split: [i for i in items if (i.split or "train") == split] for split in SPLITS}
    splits = given if data.published else _without_copies(given)
    if not data.published:
        _check_groups(splits)
    if not splits["test"]:
        _check_no_test(unread, data)
    to_cut = {split: share for split, share in fractions.items() if not splits[split]}
    for split, fraction in to_cut.items():
        splits = splits | _cut(splits["train"], split, fraction, seed)
    if not data.published:  # A copy under another label or patient was cut apart from its twin.
        splits = _without_copies(splits)
    splits = {split: sorted(splits[split], key=_place) for split in SPLITS}
    _check_classes(items, splits, data)

    classes, tasks = in_natural_order({item.label for item in items}), defaultdict(list)
    for task, label in sorted({(item.task, item.label) for item in items if item.task}):
        tasks[task].append(label)
    description = [f"{len(classes):,} classes: {_first(classes)}"]
    description += [_describe(split, splits[split], split in to_cut) for split in SPLITS]
    if copies := len(items) - sum(map(len, splits.values())):
        description.append(f"left out: {copies:,} copies of held-out items")
    if unlabelled := len(listed) - len(items):
        description.append(f"left out: {unlabelled:,} items without a label")
    if unread:
        names = [f"{name} ({files:,} files)" if files > 1 else name for name, _, files in unread]
        description.append(f"not read: {_first(names)}")
    return Dataset(classes, dict(tasks), splits, description, list(_warnings(splits)))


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


def _without_copies(splits: Splits) -> Splits:
    """An item stays in the last split that has it, so the test set is never changed."""
    kept, later = Splits(), set[str]()
    for split in reversed(SPLITS):
        kept[split] = [item for item in splits[split] if item.digest not in later]
        later |= {item.digest for item in kept[split]}
    return kept


def _cut(train: Sequence[Item], split: Split, fraction: float, seed: int) -> Splits:
    """Hold out a share of each class. A group stays whole, and is drawn with its rarest class.

    Copies of an item stay together too, since they are drawn by content.
    """
    sizes = Counter(map(_class, train))
    units: dict[object, list[Item]] = defaultdict(list)
    for item in train:
        units[item.group or _place(item)].append(item)
    by_class: dict[tuple[str, str], dict[str, list[Item]]] = defaultdict(dict)
    for unit in units.values():
        rarest = min(map(_class, unit), key=lambda name: (sizes[name], name))
        by_class[rarest][unit[0].group or unit[0].digest] = unit
    parts: Splits = {"train": [], split: []}
    for of_class in by_class.values():
        held = hold_out(of_class, split, fraction, seed)
        for name, unit in of_class.items():
            parts[split if name in held else "train"] += unit
    return parts


def _class(item: Item) -> tuple[str, str]:
    return item.task or "", item.label


def _place(item: Item) -> tuple[str, ...]:
    return *_class(item), item.digest, item.group or ""


def _check_groups(splits: Splits) -> None:
    first: dict[str, Split] = {}
    for split in SPLITS:
        for group in sorted({item.group for item in splits[split] if item.group}):
            if first.setdefault(group, split) != split:
                raise InputError(
                    f"The patient or group '{group}' is in both {first[group]} and {split}, which "
                    "would flatter the scores. Keep each in one split. If these are published "
                    "splits that must stay as they are, pass data.published=true."
                )


def _check_no_test(unread: Collection[Unread], data: Data) -> None:
    names = [part.name for part in unread if part.may_be_test and not data.ignores(Path(part.name))]
    if names:
        raise InputError(
            f"No test split was found, but {first_few(names)} may hold one. Say which split a name "
            "stands for, as in data.splits.holdout=test, or name a table of all the items in "
            f"`data_root`. To cut the test split from training, pass data.ignore={names[0]}."
        )


def _check_classes(items: Sequence[Item], splits: Splits, data: Data) -> None:
    sizes = Counter(map(_class, items))
    for split in SPLITS:
        lacking = sorted(sizes.keys() - map(_class, splits[split]))
        if data.unlabelled is None and any(label == "-1" for _, label in sizes) and lacking:
            raise InputError(MINUS_ONE)
        for task, label in lacking:
            where = f" of the task {task}" if task else ""
            raise InputError(
                f"The class '{label}'{where} has no item for {split}, of {sizes[task, label]} in "
                "all. Copies of an item count once, and a patient or group stays in one split. "
                f"Check its spelling, add items, or leave it out with data.unlabelled={label}."
            )


def _describe(split: Split, items: Sequence[Item], is_cut: bool) -> str:
    origins = first_few({item.origin for item in items})
    text = f"{split}: {len(items):,} items"
    if groups := {item.group for item in items} - {None}:
        text += f" of {len(groups):,} patients or groups"
    return f"{text}, cut from the training items" if is_cut else f"{text} from {origins}"


def _first(names: Sequence[str]) -> str:
    more = len(names) - MAX_LISTED
    return ", ".join(names[:MAX_LISTED]) + (f" and {more:,} more" if more > 0 else "")


def _warnings(splits: Splits) -> Iterator[str]:
    """What published splits share, of which a reader of the scores should know."""
    trained_on = {name for item in splits["train"] for name in (item.digest, item.group) if name}
    for split in SPLITS[1:]:
        if shared := sum(bool({i.digest, i.group} & trained_on) for i in splits[split]):
            yield (
                f"In the published splits, {shared:,} of the {len(splits[split]):,} items of "
                f"{split} are also in train, or their patients are."
            )
