"""Words that many messages share: numbers as people read them, and refusals of mistyped names."""

import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence

from trainables import InputError, suggest


def count(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'' if number == 1 else 's'}"


def size(bytes_: float) -> str:
    return (
        f"{bytes_ / 1e9:,.1f} GB"
        if bytes_ >= 1e9
        else f"{bytes_ / 1e6:,.{1 if bytes_ < 1e7 else 0}f} MB"
    )


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:,.1f} h"


def abbreviations(names: Sequence[str]) -> dict[str, str]:
    """A few characters for each name, no two alike, so that a whole order fits a narrow place."""
    if all(len(name) <= 5 for name in names):
        return {name: name for name in names}
    shared = re.sub(r"[^\W_]*$", "", os.path.commonprefix(list(names)))  # noqa: RUF071
    rests = [name.removeprefix(shared) for name in names]
    starts = [[rest[:length].strip(" _.-") for rest in rests] for length in (3, 4, 5)]
    with_numbers = [(rest[:3] + re.sub(r"\D", "", rest[3:]))[:6] for rest in rests]
    initials = ["".join(re.findall(r"\d+|(?<![^\W_])[^\W_]", rest))[-5:] for rest in rests]
    numbered = [f"T{number}" for number in range(1, len(names) + 1)]
    short = next(
        candidates
        for candidates in (*starts, with_numbers, initials, numbered)
        if all(candidates) and len({*candidates}) == len(names)
    )
    return dict(zip(names, short, strict=True))


def unknown(what: str, name: object, valid: Iterable[str], hint: str = "") -> InputError:
    """The error for a name that is not valid. `hint` takes the place of the list of valid ones."""
    return InputError(f"unknown {what} '{name}'. {suggest(str(name), valid, hint)}")


def check_names(what: str, names: Iterable[str], valid: Collection[str]) -> None:
    seen = set()
    for name in names:
        if name not in valid:
            raise unknown(what, name, valid)
        if name in seen:
            raise InputError(f"the {what} '{name}' is given twice")
        seen.add(name)


def check_labels(labels: Mapping[str, str], methods: Sequence[str], tasks: Sequence[str]) -> None:
    """No two methods, and no two tasks, may look alike in a report."""
    for names in (methods, tasks):
        shown = [labels.get(name, name).strip() for name in names]
        if "" in shown:
            raise InputError(f"the label of '{names[shown.index('')]}' is empty")
        if twice := [label for label in shown if shown.count(label) > 1]:
            raise InputError(f"labels= would show two names as '{twice[0]}'")
