"""Which checkpoint each stage came from.

A key names a stage's inputs, but a program that does not repeat its bits makes another model each
time. So a record names its own checkpoint by digest, and those of its parents. A run whose stages
came from two models of one parent would show forgetting that never happened.
"""

from collections.abc import Mapping

from trainables import Json

UNNAMED = ""
"""The checkpoint of a record that was written before records named theirs."""


def name_of(record: Json) -> str:
    return record.get("checkpoint", UNNAMED)


def digests_of(record: Json) -> list[str]:
    """The checkpoint as first stored, and those made again that differ in bytes but score alike."""
    return [name_of(record), *record.get("alike", ())]


def describes(record: Json, digest: str) -> bool:
    return name_of(record) == UNNAMED or digest in digests_of(record)


def came_from(record: Json, parent: str, parents_record: Json) -> bool:
    named = record.get("parents", {}).get(parent, UNNAMED)
    return bool(parents_record) and named in digests_of(parents_record)


def with_descendants(keys: set[str], records: Mapping[str, Json]) -> set[str]:
    """The keys, and those of all the records that came from them."""
    children: dict[str, list[str]] = {}
    for key, record in records.items():
        for parent in (record or {}).get("parents", ()):
            children.setdefault(parent, []).append(key)
    found, waiting = set(), list(keys)
    while waiting:
        if (key := waiting.pop()) not in found:
            found.add(key)
            waiting += children.get(key, ())
    return found
