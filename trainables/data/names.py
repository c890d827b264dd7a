"""Match names as people type them, and list names in error messages."""

import difflib
import re
from collections.abc import Collection, Iterable, Sequence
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


def suggest(typed: str, valid: Collection[str]) -> str:
    """The end of a message about an unknown name: the nearest valid name, and a list of them."""
    nearest = difflib.get_close_matches(typed.lower(), valid, n=1, cutoff=0.5)
    guess = f"Did you mean '{nearest[0]}'? " if nearest else ""
    return f"{guess}There are: {first_of(sorted(valid), 20)}."


def first_few(items: Collection[object]) -> str:
    """The first three items in alphabetical order, and how many more there are."""
    return first_of(sorted(map(str, items)), 3)


def first_of(names: Sequence[str], most: int) -> str:
    more = len(names) - most
    return ", ".join(names[:most]) + (f" and {more:,} more" if more > 0 else "")
