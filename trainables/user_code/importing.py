"""Importing what a study names, from a copy of the user's code.

`resolve("file.py:Name")` adds the file and its imports to the study's `Code`, which is the copy.
`_Finder`, an import hook, then serves those modules from the copy and not from the disk. A worker
gets the `Code` with its job, and so imports the same text.
"""

from __future__ import annotations

import os
import sys
import traceback
from collections.abc import Collection, Iterator, Mapping, MutableMapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from importlib.metadata import entry_points
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import Any

from trainables.data.names import suggest
from trainables.hashing import fingerprinted
from trainables.settings import InputError, Json
from trainables.training.seeding import seeded
from trainables.user_code.depends import unpack
from trainables.user_code.released import History
from trainables.user_code.sources import (
    Source,
    gather,
    hides_library,
    is_installed,
    is_reserved,
    is_users_file,
    refuse_borrowing,
)

RUN_AS_COMMAND = (
    "To sweep a program as it is, in any language, use problem=command: see docs/commands.md."
)


@dataclass(repr=False)
class Code:
    """The copy of a study's user code, and what its keys were made from."""

    sources: dict[str, Source] = field(default_factory=dict)
    """The text of each of the user's modules, by its import name."""
    modules: dict[str, str] = field(default_factory=dict)
    """The import name of each file or module that the study named, by what was typed."""
    registered: dict[str, dict[str, str]] = field(default_factory=dict)
    """The entry points of the machine where the study was loaded, by kind."""
    counted: dict[str, str] = field(default_factory=dict)
    """The fingerprint of each module that a key depends on."""
    uncounted: set[str] = field(default_factory=set)
    """The modules that might be imported, and that no key depends on."""
    named_in: dict[Any, set[str]] = field(default_factory=dict)
    """For each class or function that the study named, the modules that it was taken from."""
    history: History = field(default_factory=History)
    inputs: Any = None
    """The planner's `Inputs`: what the store says that stages of this code opened."""
    overwritten: dict[str, tuple[str | None, str | None]] = field(default_factory=dict)
    """Each environment variable that importing it changed, with its value before and after."""
    depends: dict[tuple[str, ...], dict[str, str]] = field(default_factory=dict)
    """The digest of each file that a value of `depends=` names. A search's trials share them."""
    named: dict[str, dict[str, str]] = field(default_factory=dict)
    """For each file or folder that a command names, the digests of what it holds, by name."""
    run_by: dict[tuple[Path, ...], tuple[set[Path], set[Path]]] = field(default_factory=dict)
    """What `code_run_by` found. A framework takes a second to read, and every seed asks."""
    templates: dict[tuple[str, Path], Any] = field(default_factory=dict)
    """Each `Config` by its name and folder, so that all of a search's trials have one text."""
    scripts: list[list[str]] = field(default_factory=list)
    """The module of each script, with the one that has its `score`."""
    added_paths: set[str] = field(default_factory=set)
    """The user's folders that importing those added to `sys.path`."""
    not_inputs: Sequence[str] = ()
    """The patterns of `ignore_changes=`, which do not count although a command names them."""
    files: dict[str, str] = field(default_factory=dict)
    """The user's other files that travel with the code, as `depends.pack` gives them."""
    origin: str = ""
    """The working folder in which the study was loaded."""
    folder: str = ""
    """The driver's working folder, from which the code may open relative paths."""

    def plain(self) -> Json:
        """What another process needs of the copy, as JSON for `install`."""
        return {
            "sources": self.sources,
            "modules": self.modules,
            "registered": self.registered,
            "files": self.files,
            "origin": self.origin,
        }

    def named_files(self) -> dict[str, str]:
        """The digest of each file that a command names, by its path."""
        return {
            os.path.normpath(Path(root, name)): content
            for root, files in self.named.items()
            for name, content in files.items()
        }

    def roots(self) -> list[str]:
        """The folders from which a process without the copy, such as a spawned one, can import."""
        tops = (source for name, source in self.sources.items() if "." not in name)
        files = (Path(self.location_of(source)) for source in tops)
        return sorted({str(file.parents[file.name == "__init__.py"]) for file in files})

    def enter_folder(self) -> None:
        """Work in the driver's folder or, where that lacks the files of `depends=`, in a copy."""
        if all(Path(self.folder, name).is_file() for name in self.files):
            with suppress(OSError):  # Another machine may not have it.
                os.chdir(self.folder)
        else:
            os.chdir(unpack(self.files))

    def __reduce__(self) -> tuple[Any, ...]:
        """Unpickling installs the copy, so that the user's classes can be unpickled after it."""
        return _unpickle, (self.plain(), self.folder, self.overwritten)

    def restore_environment(self, variables: MutableMapping[str, str] = os.environ) -> None:
        """Undo what importing it did, so that the next import or command starts as if alone."""
        for name, (before, after) in self.overwritten.items():
            if variables.get(name) == after:
                variables.pop(name, None)
                variables.update({} if before is None else {name: before})

    def location_of(self, source: Source) -> str:
        """A module's `__file__`: in the copy of the working folder, with the files beside it."""
        if self.files and source.path.startswith(f"{self.origin}/"):
            return str(Path.cwd() / Path(source.path).relative_to(self.origin))
        return source.path


class _Finder(MetaPathFinder, Loader):
    """The import hook. There is one in a process, and it holds the state of the current study."""

    serves_user_code = True  # By which `sources` knows to pass it over

    def __init__(self) -> None:
        self.code = Code()
        self.imported: dict[str, Source] = {}
        """The source from which each module was last run."""
        self.is_in_stage = False

    def find_spec(self, name: str, path: Any, target: object = None) -> ModuleSpec | None:
        if target:  # The user asks `importlib.reload` for the file as it is now.
            self.imported.pop(name, None)
            return None
        if source := self.code.sources.get(name):
            location = self.code.location_of(source)
        elif source := self._find_late(name, path):
            location = source.path
        else:
            return None
        spec = ModuleSpec(name, self, origin=location, loader_state=source)
        spec.has_location = location.endswith(".py")  # Otherwise it is a folder with no __init__.py
        if source.is_package:
            folder = str(Path(location).parent) if spec.has_location else location
            spec.submodule_search_locations = [folder]
        return spec

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        source = self.imported[module.__name__] = module.__spec__.loader_state
        # A stage draws the same numbers whether or not it was the one to import the module.
        with seeded("import", module.__name__) if self.is_in_stage else nullcontext():
            exec(compile(source.text, source.path, "exec", dont_inherit=True), vars(module))

    def get_source(self, name: str) -> str:
        """The module's text, for tracebacks on a machine that lacks the file."""
        return self.imported[name].text

    def _find_late(self, name: str, path: Any) -> Source | None:
        """A user's module that only a stage brings into reach, as by changing `sys.path`."""
        if not self.is_in_stage or is_reserved(name.partition(".")[0]):
            return None
        spec = PathFinder.find_spec(name, path)
        if not (spec and spec.origin and is_users_file(spec.origin)):
            return None
        file = Path(spec.origin).absolute()
        is_package = spec.submodule_search_locations is not None
        return Source(str(file), decode_source(file.read_bytes()), is_package, imports=[])


_finder = _Finder()


def begin() -> None:
    """Forget the last study's copy, and its modules, which may hold data that has changed since."""
    for name in _finder.imported:
        sys.modules.pop(name, None)
    _finder.imported.clear()
    _finder.code.restore_environment()
    _hide_added_paths()
    fingerprinted.clear()
    _finder.code = Code(origin=str(Path.cwd()), folder=str(Path.cwd()))


def current() -> Code:
    """The copy from which this process imports."""
    return _finder.code


# Loading a study: from what it names to the object that it means


def is_path(name: str) -> bool:
    """Whether a name says where its code is, unlike a short name such as `ewc`."""
    return ":" in name or name.endswith(".py")


def registered(kind: str) -> dict[str, str]:
    """The paths that installed packages offer in the entry point group `task_order_sweep.KINDs`."""
    known = current().registered
    if kind not in known:
        entries = entry_points(group=f"task_order_sweep.{kind}s")
        known[kind] = {entry.name: entry.value for entry in entries}
    return known[kind]


def reference(kind: str, name: str, built_in: Collection[str]) -> str:
    """The path of a method or a model that is not built in. `built_in` is for the error message."""
    if is_path(name):
        return name
    if name in registered(kind):
        return registered(kind)[name]
    choices = suggest(name, [*built_in, *registered(kind)])
    raise InputError(f"unknown {kind} '{name}'. {choices} Or FILE.py:Class.")


def resolve(path: str) -> Any:
    """The class or function at `FILE.py:Name` or `package.module:Name`."""
    where, colon, name = path.rpartition(":")
    if not colon:
        raise InputError(f"say what is meant in {path}, as in {path}:Name")
    loaded = module(where)
    if not hasattr(loaded, name):
        defined = [
            variable
            for variable, value in vars(loaded).items()
            if getattr(value, "__module__", "") == loaded.__name__
        ]
        raise InputError(f"{where} has no '{name}'. It defines: {', '.join(defined) or 'nothing'}.")
    found = getattr(loaded, name)
    # Two things made by one function would have one name, `make.<locals>.Name`, and share stages.
    if not hasattr(found, "__qualname__") or "<" in found.__qualname__:
        raise InputError(f"{path} must be a class or a function at the top level of its file")
    current().named_in.setdefault(found, set()).add(loaded.__name__)
    return found


def subclass(path: str, base: type) -> Any:
    """The class at `path`, which must be a subclass of `base` with no abstract method left."""
    cls = resolve(path)
    if not (isinstance(cls, type) and issubclass(cls, base)):
        raise InputError(f"'{path}' is not a subclass of {base.__name__}")
    if missing := sorted(getattr(cls, "__abstractmethods__", ())):
        raise InputError(f"'{path}' must define {', '.join(missing)}")
    return cls


def module(where: str) -> ModuleType:
    """Import a file, or a module by its import name. The first time, that adds it to the copy."""
    code = current()
    if where in code.modules:
        return _import(code.modules[where], where)
    name, roots = _import_name_and_roots(where)
    in_use = set(code.sources)
    # Importing may extend sys.path, and so bring more of the user's files into reach.
    served, before, folder = None, dict(os.environ), Path.cwd()
    sources = gather(name, roots, code.sources)
    while sources != served:
        _serve(sources, in_use)
        _import(name, where)
        os.chdir(folder)  # Only its own stages work where it has moved to.
        served = sources
        sources = gather(name, roots, code.sources)
    for variable, _ in before.items() ^ os.environ.items():
        first = code.overwritten.get(variable, [before.get(variable)])[0]
        code.overwritten[variable] = first, os.environ.get(variable)
    code.modules[where] = name
    return _import(name, where)


def script(path: str) -> tuple[ModuleType, ModuleType]:
    """A script and the module that has its `score`, as they would be without the other scripts."""
    code, is_new = current(), path not in current().modules
    with _as_if_alone() if is_new else nullcontext():
        # What a script draws as it is imported, such as a split, must be the same on every worker.
        with seeded("import"):
            loaded = scoring = module(path)
        if isinstance(beside := getattr(loaded, "score", None), str):
            with seeded("import"):
                scoring = module(str(Path(path).parent / beside))
    if is_new:
        code.scripts.append([loaded.__name__, scoring.__name__])
        for modules in code.scripts if len(code.scripts) > 1 else ():
            refuse_borrowing(modules, code.sources, code.roots())
    return sys.modules[loaded.__name__], sys.modules[scoring.__name__]


@contextmanager
def _as_if_alone() -> Iterator[None]:
    """A module that two scripts share runs again, since it may be what extends `sys.path`."""
    hidden = _hide_added_paths()
    modules = {name: sys.modules.pop(name) for name in _finder.imported.keys() & sys.modules.keys()}
    before = {*sys.path}
    try:
        yield
    finally:
        added = {*sys.path} - before
        current().added_paths |= {folder for folder in added if not is_installed(Path(folder))}
        sys.path += hidden
        sys.modules.update(modules)


def _hide_added_paths() -> list[str]:
    hidden = [folder for folder in sys.path if folder in current().added_paths]
    sys.path[:] = [folder for folder in sys.path if folder not in hidden]
    return hidden


def _import_name_and_roots(where: str) -> tuple[str, list[Path]]:
    """The module's name, and the folders that `python` would search first for its imports."""
    if not where.endswith(".py"):
        return where, [Path.cwd()]
    file = Path(where).expanduser().resolve()
    if not file.is_file():
        raise InputError(f"there is no file {file}")
    root, parts = file.parent, [file.stem]
    while (root / "__init__.py").is_file():
        parts.insert(0, root.name)
        root = root.parent
    if any("." in part for part in parts) or hides_library(parts[0], root):
        raise InputError(
            f"rename {file}: Python could not import it, or would mistake it for a library"
        )
    return ".".join(parts).removesuffix(".__init__"), [root, file.parent]


def _import(name: str, where: str) -> ModuleType:
    """Import a module. Any failure becomes a message with the last line of the user's that ran."""
    try:
        return import_module(name)
    except (Exception, SystemExit) as error:
        message = f"cannot load {where}: {type(error).__name__}: {error}"
        files = {source.path for source in current().sources.values()}
        frames = traceback.extract_tb(error.__traceback__)
        users_frames = [frame for frame in frames if frame.filename in files]
        if users_frames:
            message += f" ({Path(users_frames[-1].filename).name}, line {users_frames[-1].lineno})"
        message += "."
        if isinstance(error, SystemExit):
            message += ' Put what it runs as a program under `if __name__ == "__main__":`.'
            message += f" {RUN_AS_COMMAND}"
        raise InputError(message) from error


def _serve(sources: Mapping[str, Source], in_use: Collection[str]) -> None:
    """Add sources to the copy. `in_use` are the modules that the study has loaded already.

    If Python holds another version of any, as after an edit in a notebook, all that could refer to
    it is imported anew.
    """
    if sources and _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
    new = {name: source for name, source in sources.items() if name not in in_use}
    _finder.code.sources.update(sources)
    if any(name in sys.modules and _finder.imported.get(name) != new[name] for name in new):
        for name in {*new, *_finder.imported} - set(in_use):
            sys.modules.pop(name, None)


# Running a study: on a worker, or in the process that loaded it


def install(plain: Json) -> Code:
    """Use a copy that `Code.plain` made earlier, or on another machine."""
    _finder.code = Code(
        modules=dict(plain["modules"]),
        registered=dict(plain["registered"]),
        files=plain["files"],
        origin=plain["origin"],
        folder=str(Path.cwd()),
    )
    _serve({name: Source(*values) for name, values in plain["sources"].items()}, in_use=())
    return _finder.code


def _unpickle(plain: Json, folder: str, overwritten: Json) -> Code:
    code = install(plain)
    code.folder, code.overwritten = folder, overwritten
    code.enter_folder()  # The user's modules are imported next, and may read files as they load.
    return code


def begin_stage() -> None:
    """Say that the import is over, in a process that runs one stage."""
    _finder.is_in_stage = True


def imported() -> dict[str, str]:
    """The path of each of the user's modules that this process has run."""
    return {name: source.path for name, source in _finder.imported.items()}
