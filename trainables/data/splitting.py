"""Name a data set's splits, cut those that it lacks, and keep them apart.

A cut depends on the seed and on names alone, not on their order or on a library.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from trainables.data.names import first_few, plain_name
from trainables.hashing import digest
from trainables.interface import Split
from trainables.settings import InputError

SPLITS: tuple[Split, ...] = ("train", "val", "test")
SPLIT_WORDS: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
"""What data sets call their splits, in the names of files and folders and in tables."""

T = TypeVar("T")
Name = TypeVar("Name", str, int)
Fractions = Mapping[Split, float]


class Entry(NamedTuple):
    """What splitting needs to know of an item."""

    name: str
    """For messages, or empty if it has none."""
    split: Split | None
    content: Hashable
    """Equal for copies of the item."""
    unit: str
    """The name that it is drawn by. Items that share it stay together."""
    patient: str = ""
    stratum: Hashable = None
    """Each stratum, such as a class, gives its own share to a split that is cut."""
    origin: str = "the set's own"


@dataclass(frozen=True)
class Dataset(Generic[T]):
    splits: dict[Split, list[T]]
    origins: dict[Split, str]
    warnings: list[str]

    @property
    def description(self) -> str:
        return ", ".join(f"{len(self.splits[s]):,} {s} ({self.origins[s]})" for s in SPLITS)


def words(name: str) -> list[str]:
    return re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_]", name)


def split_in(name: str, known: Mapping[str, Split] = SPLIT_WORDS) -> Split | None:
    """The one split that a name mentions, as `seg_train` and `TestSet2` do."""
    splits = {known.get(word.casefold()) for word in words(name)} - {None}
    return known.get(plain_name(name)) or (splits.pop() if len(splits) == 1 else None)


def folder_split(file: Path, known: Mapping[str, Split] = SPLIT_WORDS) -> Split | None:
    """The split of the first folder in a relative path that mentions one."""
    return next(filter(None, (split_in(name, known) for name in file.parts[:-1])), None)


def shuffled(names: Iterable[str], seed: int, purpose: str) -> list[str]:
    """The distinct names in a seeded order. One more name leaves the others' order as it was."""
    return sorted(set(names), key=lambda name: digest([purpose, seed, name]))


def draw_in_turn(units: Collection[str], fractions: Fractions, seed: int) -> dict[str, Split]:
    """Each split takes its fraction of the units that are left, and leaves one to train on."""
    drawn: dict[str, Split] = {}
    for split, fraction in fractions.items():
        left = shuffled((unit for unit in units if unit not in drawn), seed, split)
        drawn |= dict.fromkeys(left[:-1][: max(1, round(fraction * len(left)))], split)
    return drawn


def draw_at_once(units: Collection[str], fractions: Fractions, seed: int) -> dict[str, Split]:
    """Each split takes its fraction of all the units. Stores hold results of both draws."""
    splits: list[Split] = []
    for split, fraction in sorted(fractions.items()):
        splits += [split] * max(1, round(fraction * len(units)))
    return dict(zip(shuffled(units, seed, "split"), splits, strict=False))


def joined(links: Iterable[tuple[Name, Hashable]]) -> dict[Name, Name]:
    """For each name, the least that a chain of shared things links it to. This is union-find."""
    lesser: dict[Name, Name] = {}
    holders: dict[Hashable, Name] = {}

    def least(name: Name) -> Name:
        while lesser.setdefault(name, name) != name:
            name = lesser[name]
        return name

    for name, thing in links:
        ends = least(name), least(holders.setdefault(thing, name))
        lesser[max(ends)] = min(ends)
    return {name: least(name) for name in lesser}


def make_splits(
    items: Sequence[T],
    entries: Sequence[Entry],
    fractions: Fractions,
    seed: int,
    *,
    drawn_by: str,
    published: bool,
    draw: Callable[[Collection[str], Fractions, int], dict[str, Split]] = draw_in_turn,
) -> Dataset[T]:
    """The items by split, in their order. `drawn_by` says what a unit is, for the plan.

    An item that two splits have stays only in the later, so the test set never changes, and a
    patient in two is refused. Published splits keep their form, with a warning.
    """
    given: dict[Split | None, set[str]] = defaultdict(set)
    strata: dict[Hashable, set[str]] = defaultdict(set)
    for entry in entries:
        given[entry.split].add(entry.origin)
        if entry.split in (None, "train"):
            strata[entry.stratum].add(entry.unit)
    to_cut = {split: share for split, share in fractions.items() if share and split not in given}
    origins = {split: first_few(given[split]) or "none" for split in SPLITS}
    origins |= dict.fromkeys(to_cut, f"cut from train by {drawn_by}")
    if not given["train"]:
        origins["train"] = "the rest"

    drawn = {stratum: draw(units, to_cut, seed) for stratum, units in strata.items()}
    rows: dict[Split, list[int]] = {split: [] for split in SPLITS}
    for row, entry in enumerate(entries):
        is_held_out = entry.split in ("val", "test")
        split = entry.split if is_held_out else drawn[entry.stratum].get(entry.unit)
        rows[split or "train"].append(row)
    apart, warnings = _kept_apart(rows, entries, published)
    kept = rows if published else apart
    return Dataset(
        {split: [items[row] for row in kept[split]] for split in SPLITS}, origins, warnings
    )


def _kept_apart(
    rows: Mapping[Split, list[int]], entries: Sequence[Entry], published: bool
) -> tuple[dict[Split, list[int]], list[str]]:
    """The rows without those that a later split has a copy of, and what the splits shared."""
    last = {entries[row].content: split for split in SPLITS for row in rows[split]}
    apart = {s: [row for row in rows[s] if last[entries[row].content] == s] for s in SPLITS}
    shared, faults = list[str](), list[str]()
    for split, later in zip(SPLITS, ("val or test", "test"), strict=False):
        if copies := {*rows[split]} - {*apart[split]}:
            found = f"{len(copies):,} of the {len(rows[split]):,} {split} items are also in {later}"
            names = first_few({entries[row].name for row in copies} - {""})
            (shared if apart[split] else faults).append(f"{found}{names and ': '}{names}.")
    patients = Counter(name for s in SPLITS for name in {entries[row].patient for row in apart[s]})
    if twice := [name for name, count in patients.items() if name and count > 1]:
        faults.append(f"Patients or groups are in more than one split: {first_few(twice)}.")
    if published:
        return apart, [f"{each} Published splits are kept as they are." for each in shared + faults]
    if faults:
        raise InputError(
            f"{faults[0]} That would inflate the scores. Keep each in one split, or give no splits "
            "and have them cut. If these are published splits, set `published: true` for the data."
        )
    return apart, [f"{each} They are left out." for each in shared]
