"""A folder of links to a program's own, so that runs which write beside it do not collide.

What a run creates there is its own. What it reads is the original, and counts as that in the keys.
"""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from trainables.supervision import Access

VIEW = "/.view"
"""In a view, this is followed by the whole path of the original."""
LEVELS_ABOVE = 2
"""So that a path such as `../data` still leads to something."""


def make_view(folder: Path, scratch: Path, own: str, pattern: str) -> Path:
    """Beneath `own` every folder is the view's, and it lacks the files that match the pattern."""
    folder, name = folder.resolve(), Path(pattern).name
    between = [folder / part for part in Path(own).parents]
    beneath = (
        [Path(place) for place, _, _ in os.walk(folder / own, followlinks=True)] if own else []
    )
    real = {*folder.parents[:LEVELS_ABOVE], folder, *between, *beneath}
    for place in real:
        with suppress(FileNotFoundError, PermissionError):
            (copy := Path(f"{scratch}{VIEW}{place}")).mkdir(parents=True, exist_ok=True)
            for entry in place.iterdir():
                is_old_output = place == folder / own or place in beneath
                if entry not in real and not (is_old_output and fnmatchcase(entry.name, name)):
                    (copy / entry.name).symlink_to(entry)
    return Path(f"{scratch}{VIEW}{folder}")


def move_new_files(view: Path, target: Path) -> None:
    def links(folder: str, names: list[str]) -> list[str]:
        return [name for name in names if Path(folder, name).is_symlink()]

    shutil.copytree(view, target, ignore=links, copy_function=shutil.move, dirs_exist_ok=True)


def as_in_place(accesses: Sequence[Access]) -> Iterator[Access]:
    """Those that went through a link, or sought a file in vain, as if made outside the view."""
    written = {access.path for access in accesses if access.way not in ("read", "probe")}
    for access in accesses:
        _, is_in_view, original = access.path.partition(f"{VIEW}/")
        is_absent = not (access.path in written or access.before or os.path.lexists(f"/{original}"))
        if is_in_view and (f"{VIEW}/" not in access.real or is_absent):
            access = access._replace(path=f"/{original}")
        yield access
