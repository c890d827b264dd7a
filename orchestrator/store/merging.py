"""Joining one store into another. A key names a stage's inputs, so equal keys should agree."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO

from orchestrator.places import is_s3
from orchestrator.store import lineage
from orchestrator.store.contents import OF_A_STAGE, Store, depth_of


def conflicts(store: Store, other: Store) -> dict[str, str]:
    """For each stage that both have and disagree on, the first difference."""
    states = _scored(store) & _scored(other)
    ours, theirs = store.scores(states), other.scores(states)
    found: dict[str, str] = {}
    compared = {state for state in states if ours[state].keys() & theirs[state].keys()}
    for key in sorted(_in_other_bytes(store, other).keys() - compared):
        found[key] = "the checkpoints differ"
    for state in sorted(states):
        for evaluation in ours[state].keys() & theirs[state].keys():
            here, there = ours[state][evaluation], theirs[state][evaluation]
            for metric in sorted({*here, *there}):
                if here.get(metric) != there.get(metric):
                    difference = f"{metric} is {here.get(metric)} here, {there.get(metric)} there"
                    found.setdefault(state, difference)
    return found


def merge(store: Store, other: Store) -> int:
    """Copy what `store` lacks, but nothing that came from a stage in conflict.

    Returns how many stages were added.
    """
    before, records = store.recorded(), other.records(other.recorded())
    disputed = set(conflicts(store, other))
    if disputed:  # A record that names no parent may have come from any stage above it.
        depth = min(map(depth_of, disputed))
        unnamed = (key for key, record in records.items() if "parents" not in (record or ()))
        disputed |= {key for key in unnamed if depth_of(key) >= max(depth, 1)}
    disputed = lineage.with_descendants(disputed, records)
    for key, digests in _in_other_bytes(store, other).items():
        if key not in disputed:
            record = store.record(key)
            store.put_record(key, record | {"alike": [*record.get("alike", ()), *digests]})
    for name in _missing(store, other):
        folder, _, file = name.partition("/")
        if folder not in OF_A_STAGE or file.partition(".")[0] not in disputed:
            other.files.read_with(name, partial(_write, store, name))
    return len(store.recorded() - before)


def _in_other_bytes(store: Store, other: Store) -> dict[str, list[str]]:
    """The stages that both have under different checkpoints, with the digests of the other's."""
    both = store.recorded() & other.recorded()
    ours, theirs = store.records(both), other.records(both)
    return {
        key: lineage.digests_of(theirs[key])
        for key in both
        if ours[key] and theirs[key]
        if lineage.name_of(theirs[key]) not in lineage.digests_of(ours[key])
    }


def _scored(store: Store) -> set[str]:
    return set(store.score_files())


def _missing(store: Store, other: Store) -> Iterator[str]:
    for key in sorted(other.all_prepared() - store.all_prepared()):
        if not is_s3(store.location):  # It may hold no file.
            store.prepared(key).mkdir(exist_ok=True)
        entries = other.files.entries(f"prepared/{key}", deep=True)
        yield from (
            f"prepared/{key}/{name}"
            for name in entries
            if entries[name].is_file and ".." not in Path(name).parts
        )
        yield f"prepared/{key}.whole"
    # A time budget's clock belongs to the machine that spent it.
    done = (folder for folder in OF_A_STAGE if folder != "progress")
    for folder in ("studies", "opened", "kept", "unrepeatable", *done):
        names = other.files.entries(folder).keys() - store.files.entries(folder).keys()
        yield from (f"{folder}/{name}" for name in sorted(names) if not name.startswith("clock-"))


def _write(store: Store, name: str, source: IO[bytes]) -> None:
    if not is_s3(store.location):
        Path(store.location, name).parent.mkdir(parents=True, exist_ok=True)
    store.files.write_from(name, source)
