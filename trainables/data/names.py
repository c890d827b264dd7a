"""Match names as people type them, and list names in error messages."""

import re
from collections.abc import Collection, Iterable, Sequence
from difflib import get_close_matches
from functools import lru_cache


def plain_name(name: str) -> str:
    """What two spellings of a name share: "Patient ID" and "patient_id" give "patientid"."""
    return re.sub(r"[\W_]", "", name.casefold())


@lru_cache(maxsize=1024)  # A table asks for each column in each of its rows.
def snake_case(name: str) -> str:
    """A readable standard spelling: "Patient ID" gives "patient_id"."""
    return re.sub(r"[\W_]+", "_", name.lower()).strip("_")


def find_spelling(wanted: Iterable[str], present: Iterable[str]) -> str | None:
    """How `present` spells the first of the `wanted` names that it has."""
    spellings = {plain_name(name): name for name in present}
    return next((spellings[name] for name in map(plain_name, wanted) if name in spellings), None)


def suggest(typed: str, valid: Iterable[str], hint: str = "") -> str:
    """The end of a message about an unknown name: the nearest valid one, and a list or the hint."""
    by_lower, typed = {name.lower(): name for name in valid}, typed.lower()
    nearest = (
        get_close_matches(typed, by_lower, n=1, cutoff=0.85)
        or [name for name in by_lower if name.endswith(f".{typed}") or name.startswith(f"{typed}_")]
        or get_close_matches(typed, by_lower, n=1, cutoff=0.4)
    )
    guess = f"Did you mean '{by_lower[nearest[0]]}'? " if nearest else ""
    return guess + (hint or f"Choose from: {first_of(sorted(by_lower.values()), 30)}.")


def first_few(items: Collection[object]) -> str:
    """The first three items in alphabetical order, and how many more there are."""
    return first_of(sorted(map(str, items)), 3)


def first_of(names: Sequence[str], most: int) -> str:
    more = len(names) - most
    return ", ".join(names[:most]) + (f" and {more:,} more" if more > 0 else "")
