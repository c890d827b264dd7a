"""What stages were seen to use that is in no key: files, environment variables and libraries.

The store keeps that by *scope*, which stands for the stages that run the same code with the same
settings. If a file or a variable is no longer what a scope's stages saw, the scope gets a revision,
whose digest joins their keys. So an edit trains again, and undoing it finds the old results.
"""

import glob
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path

from orchestrator.planning.environment import Libraries, variable
from orchestrator.store import Store
from orchestrator.study import Study
from trainables import InputError, Json, content_digest, digest, signature, user_code

EXISTS = "exists"
"""In place of its digest, for a file that a stage asked about and did not open."""


class UnsoundInput(InputError):
    """No result that rests on it can be trusted, so the sweep stops."""


class InputChanged(UnsoundInput):
    """A file or a variable changed under a running sweep."""

    def __init__(self, name: str) -> None:
        super().__init__(
            f"{name} changed while the sweep ran, or is not the same on every machine. Run the "
            "same command again, once it is as you want it. If a stage writes it for a later one, "
            "put its content in the state or in {out}. If it is a log or a cache, add "
            f"ignore_changes={name}."
        )


class HandedOn(UnsoundInput):
    """One stage read what another wrote, which may be of any order."""

    def __init__(self, names: Sequence[str]) -> None:
        beside = [
            name for name in names if Path(name).is_absolute() == Path(min(names)).is_absolute()
        ]
        name = os.path.commonpath(beside).rstrip("/") or min(names)
        super().__init__(
            f"one stage writes {name}, and another reads it. All orders share that, so put "
            "what the next task needs in the state, or for a command in {out}. If it is a cache, "
            f"whose content no order changes, add ignore_changes={name}."
        )


@dataclass
class Opened:
    """One file of the store's `opened/`. Files are named as `user_code.shown` does."""

    files: dict[str, tuple[Json, str]] = field(default_factory=dict)
    """The signature and digest of each file or folder. One that was absent has empty text."""
    listings: dict[str, list[str]] = field(default_factory=dict)
    """The files that match each pattern, in a folder that holds code or output too."""
    modules: dict[str, str] = field(default_factory=dict)
    """The digests of the modules that were imported from the study's copy by a computed name."""
    variables: dict[str, str] = field(default_factory=dict)
    libraries: list[tuple[str, str, str]] = field(default_factory=list)
    written: list[str] = field(default_factory=list)
    reread: list[str] = field(default_factory=list)
    """The files that a stage wrote, and then read."""
    contested: list[str] = field(default_factory=list)
    """Those of them that another stage may have overwritten in between."""
    folder: str = ""
    """Where the code lay. A copy of it elsewhere has the same scope, and files of its own."""
    place: str = ""
    """The same as an absolute path."""


class Inputs:
    """What the store says of them. Each is read once, when it is first asked about."""

    def __init__(self, study: Study, store: Store) -> None:
        self._code, self._store = study.code, store
        self._ignored = study.settings.ignore_changes
        self._names, self._lists = store.opened(), dict[str, list[Opened]]()
        self._revisions: dict[tuple[str, str], str] = {}
        self._folders: dict[str, str] = {}
        self._now: dict[tuple[str, bool], str] = {}
        self._listings: dict[str, list[str]] = {}
        self._libraries = Libraries()
        self._read, self._written = set[str](), set[str]()
        self.changed: dict[str, None] = {}
        """What has caused revisions that have not run yet, for the plan."""

    def revised(self, scope: str, folder: str, is_command: bool) -> str:
        """The scope itself or the revision of it whose stages saw what is there now.

        One command line in two folders may be two programs, which only running them would show.
        So the second folder to ask gets a scope apart, and keeps it.
        """
        if (scope, folder) not in self._revisions:
            apart = digest([scope, folder])
            current, differing = apart if self.of(apart) else scope, dict[str, str]()
            while latest := self._differences(self.of(current), folder):
                current, differing = digest([current, latest]), latest
            if not self.of(current):
                self.changed |= dict.fromkeys(f"the {name}" for name in differing)
            is_first = self._folders.setdefault(current, folder) == folder
            self._revisions[scope, folder] = apart if is_command and not is_first else current
        return self._revisions[scope, folder]

    def check(self, scopes: Iterable[str]) -> None:
        """Refuse to go on with stored stages that used other libraries, or handed a file on."""
        for scope in scopes:
            for opened in self.of(scope):
                self._check(opened)

    def confirm(self, folders: Mapping[str, str]) -> None:
        """Refuse scopes whose stages, here or in another sweep, did not all see what is there."""
        self._names, self._lists = self._store.opened(), {}
        self.check(folders)
        for scope, folder in folders.items():
            self._refuse_differences(self.of(scope), folder)

    def add(self, opened: Opened) -> None:
        """Take up what a stage has just used."""
        self._check(opened)
        self._refuse_differences([replace(opened, place="")], opened.folder)

    def of(self, scope: str) -> list[Opened]:
        if scope not in self._lists:
            stored = map(self._store.read_json, self._names.get(scope, ()))
            self._lists[scope] = [Opened(**opened) for opened in stored if opened]
        return self._lists[scope]

    def _check(self, opened: Opened) -> None:
        self._read.update(name for name, (seen, _) in opened.files.items() if seen and not seen[0])
        self._written.update(opened.written)
        if names := [name for name in self._read & self._written if not self._is_ignored(name)]:
            raise HandedOn(names)
        upgrades = {
            name: f"{name} was {version}, and is {now}"
            for place, name, version in opened.libraries
            if (now := self._libraries.version(place, name)) not in (None, version)
            and not self._is_ignored(name)
        }
        if upgrades:
            raise InputError(
                f"stages in the store used other libraries: {'; '.join(upgrades.values())} here. "
                "To compute them all again, pass store= a new folder. If the change moves no "
                f"result, add ignore_changes={','.join([*self._ignored, *upgrades])}."
            )

    def _refuse_differences(self, lists: list[Opened], folder: str) -> None:
        outputs = Opened(written=[*self._written])
        for name in self._differences([*lists, outputs], folder):
            raise InputChanged(name.partition(" ")[2])

    def _differences(self, lists: list[Opened], folder: str) -> dict[str, str]:
        """What each input is now, of those that are not what the stages saw."""
        written = {name for opened in lists for name in opened.written}
        return {
            f"{kind} {name}": now
            for opened in lists
            for kind, name, seen, now in self._comparisons(opened, folder, written)
            if seen != now and not self._is_ignored(name)
        }

    def _comparisons(
        self, opened: Opened, folder: str, written: set[str]
    ) -> Iterator[tuple[str, str, str, str]]:
        """Each input's kind and name, what a stage saw, and what is there now."""
        for name, (seen, content) in opened.files.items():
            # A folder of logs is listed for a free name, and a log is sought before it is begun.
            is_output = name in written and (not seen or seen[0])
            if not is_output:
                for found in _places_of(name, opened, folder):
                    yield "file", found, content, self._file(found, seen, content)
        for pattern, names in opened.listings.items():
            found = _places_of(pattern, opened, folder)[-1]
            if found not in self._listings:
                self._listings[found] = listing(found)
            was, now = (
                digest(sorted(Path(name).name for name in files if name not in written))
                for files in (names, self._listings[found])
            )
            yield "files", found, was, now
        for module, content in opened.modules.items():
            if source := self._code.sources.get(module):
                yield "file", user_code.shown(source.path), content, digest(source.text)
        for name, content in opened.variables.items():
            yield "variable", name, content, variable(name)
        for name in opened.contested:
            yield "file", name, "contested", ""

    def _file(self, name: str, seen: Json, content: str) -> str:
        if (key := (name, content == EXISTS)) not in self._now:
            now, path = signature(name), Path(name)
            if not now and path.is_absolute() and not path.parent.is_dir():
                self._now[key] = content  # The data has been moved, or is on the workers' disks.
            elif now and (content == EXISTS or tuple(seen or ()) == now):
                self._now[key] = content
            else:
                self._now[key] = content_digest(name)
        return self._now[key]

    def _is_ignored(self, name: str) -> bool:
        is_named = any(fnmatchcase(name, pattern) for pattern in self._ignored)
        return is_named or user_code.matches(str(Path(name).absolute()), self._ignored)


def listing(pattern: str) -> list[str]:
    folder, star, suffix = pattern.rpartition("*")
    return sorted(glob.glob(glob.escape(folder) + star + suffix))  # noqa: PTH207


def _places_of(name: str, opened: Opened, folder: str) -> list[str]:
    """Where a file may be, once the code has been moved or copied to `folder`."""
    is_absolute = Path(name).is_absolute()
    old_folder = opened.place if is_absolute else opened.folder
    if not old_folder or _full(old_folder) == _full(folder):
        return [name]
    moved = user_code.shown(_full(Path(folder, os.path.relpath(name, old_folder))))
    if Path(_full(name)).is_relative_to(_full(old_folder)):
        return [moved]
    # It may have been found by its own path, or from the code's, as with `../conf`.
    return [name, moved] if os.path.lexists(moved.rpartition("*")[0] or moved) else [name]


def _full(path: str | Path) -> str:
    return os.path.normpath(Path(path).absolute())
