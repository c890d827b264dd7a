"""Keeping the keys of stores whose releases counted files that now count only if they are read.

Those releases counted every neighbour of code that imports by a computed name, and the first also
counted such clutter as .DS_Store. A study that they ran keeps counting what they did.
"""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from trainables.hashing import digest, is_clutter
from trainables.settings import Json
from trainables.user_code.depends import shown


@dataclass
class History:
    guessed: dict[str, list[str]] = field(default_factory=dict)
    """The modules that counted for a script, by the digest of those that it certainly imports."""
    cluttered: dict[str, str] = field(default_factory=dict)
    """A folder's fingerprint with its clutter, by its fingerprint without."""
    neighbours: dict[str, str] = field(default_factory=dict)
    """The digest of each Python file that counted for the study's commands."""
    modules: set[str] = field(default_factory=set)
    """In the first release, which stored none of the above: the modules that counted."""
    inputs: set[str] = field(default_factory=set)
    """In the first release: the digest of each preparation's identity."""

    @staticmethod
    def of(stored: Json, files: Mapping[str, str]) -> "History":
        """From the store's file on a study. `files` has each module's name in that file."""
        if stored and "guessed" not in stored:
            modules = {module for module, name in files.items() if name in stored["files"]}
            return History(modules=modules, inputs=set(stored["data"].values()))
        code = {
            name: found for name, found in stored.get("inputs", {}).items() if name.endswith(".py")
        }
        return History(
            stored.get("guessed", {}), stored.get("cluttered", {}), stored.get("neighbours", code)
        )

    def plain(self) -> dict[str, Json]:
        return {name: getattr(self, name) for name in ("guessed", "cluttered", "neighbours")}

    def guesses(self, certain: Mapping[str, str], possible: Collection[str]) -> Collection[str]:
        """The modules that count for a script, beyond those that it certainly imports."""
        if certain.keys() <= self.modules:
            self.guessed.setdefault(digest(certain), sorted(self.modules.intersection(possible)))
        return self.guessed.get(digest(certain), ())

    def counted(self, neighbours: Mapping[str, str], folder: Path) -> dict[str, str]:
        """The same for a command, by paths from its folder. The first edit of any ends this."""
        before = {
            name: self.neighbours.get(shown(os.path.realpath(folder / name))) for name in neighbours
        }
        known = {name: content for name, content in before.items() if content}
        return known if known.items() <= neighbours.items() else {}

    def of_folder(self, content: Mapping[str, str]) -> str:
        """A folder's fingerprint, from the digests of its files."""
        clean = digest({name: file for name, file in content.items() if not is_clutter(name)})
        if digest(cluttered := digest(content)) in self.inputs and cluttered != clean:
            self.cluttered.setdefault(clean, cluttered)
        return self.cluttered.get(clean, clean)
