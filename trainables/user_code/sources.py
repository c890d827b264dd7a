"""Which files are the user's code: a module, and all that it imports from outside site-packages.

They are found by reading import statements. Nothing is run.
"""

import ast
import os
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import decode_source, resolve_name
from pathlib import Path
from typing import NamedTuple

from trainables.settings import InputError

OUR_PACKAGES = ("orchestrator", "search_spaces", "trainables")
DYNAMIC_IMPORTS = ("import_module", "__import__", "spec_from_file_location", "hydra.utils")
"""A file with one of these in its text may import by a name that it computes."""
MAX_BYTES = 20 * 10**6
"""The code travels with every job."""


class Source(NamedTuple):
    """One of the user's modules, as it was when the study was loaded."""

    path: str
    text: str
    is_package: bool
    imports: list[str]
    """The user's modules that it imports, anywhere in its text."""
    guessed: Sequence[str] = ()
    """The user's modules that it might import by a name that it computes."""


def gather(name: str, roots: Sequence[Path], known: Mapping[str, Source]) -> dict[str, Source]:
    """The sources of a module and of the user's modules that it imports, directly or not.

    The `roots` are searched first, as a script's folder is. A module in `known` keeps its text.
    """
    named_package = name.partition(".")[0]

    def find_users(module: str) -> ModuleSpec | None:
        """The package that the study named is the user's, even if it is installed."""
        package = module.partition(".")[0]
        spec = None if is_reserved(package) else _find(module, roots)
        if not spec:
            return None
        path = _path(spec)
        is_python = path.suffix == ".py" or path.is_dir()
        if is_python and (package == named_package or not is_installed(path)):
            return spec
        return None

    def users_among(names: Iterable[str], importer: str) -> list[str]:
        return sorted(filter(find_users, with_packages(names) - {importer}))

    sources: dict[str, Source] = {}
    waiting = [name]
    total_bytes = 0
    while waiting:
        module = waiting.pop()
        if module in sources:
            continue
        spec = find_users(module)
        if not spec:
            continue
        path = _path(spec)
        if module in known and known[module].path != str(path):
            raise InputError(f"{known[module].path} and {path} have one name; rename one of them")
        text = known[module].text if module in known else _read(path)
        total_bytes += len(text)
        if total_bytes > MAX_BYTES:
            raise InputError(
                f"{name} imports over {MAX_BYTES // 10**6} MB of code that is not installed, such "
                f"as {path}. Install the large libraries without pip's --editable."
            )
        is_package = spec.submodule_search_locations is not None
        package = module if is_package else module.rpartition(".")[0]
        # Importing a module also runs the packages above it, so those of its own name count.
        imports = users_among([module, *_imported_names(text, package)], module)
        guessed = users_among(_guessed_names(text, package, path.parent), module)
        sources[module] = Source(str(path), text, is_package, imports, guessed)
        waiting += [*imports, *guessed]
    return sources


def refuse_borrowing(script: list[str], sources: Mapping[str, Source], roots: list[str]) -> None:
    """Raise if its modules would get another script's, where alone they get a library or none."""
    own = [*script]
    for module in own:
        own += {*sources[module].imports} - {*own}
    for source in map(sources.__getitem__, own):
        for name in sorted(with_packages(_imported_names(source.text, ""))):
            if (top := name.partition(".")[0]) in own or is_reserved(top):
                continue
            is_on_path = getattr(_find_as_usual(top), "has_location", False)  # It precedes `roots`.
            spec = _find(name, [] if is_on_path else [*map(Path, roots)])
            path = sources[name].path if name in sources else getattr(spec, "origin", None)
            if name in sources or is_users_file(path):
                raise InputError(
                    f"{source.path} imports {name}, and beside the other scripts it would get "
                    f"{path}. Rename that, or compare them as commands."
                )


def is_reserved(package: str) -> bool:
    """Whether a top-level name is one of ours or of the standard library, and so not a user's."""
    return package in OUR_PACKAGES or package in sys.stdlib_module_names


def hides_library(package: str, root: Path) -> bool:
    """Whether a file or a package of this name in `root` would hide a library."""
    if is_reserved(package):
        return True
    spec = _find(package, [])
    if not (spec and spec.has_location):
        return False
    path = _path(spec)
    return root not in path.parents and is_installed(path)


def is_users_file(path: str | None) -> bool:
    return path is not None and path.endswith(".py") and not is_installed(Path(path))


def imports_in(text: str) -> Iterator[tuple[int, str]]:
    """Each imported name and its leading dots. In `from a import b`, `a.b` may be a module."""
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from ((0, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            prefix = f"{node.module}." if node.module else ""
            yield from ((node.level, prefix + alias.name) for alias in node.names)


def _imported_names(text: str, package: str) -> Iterator[str]:
    with suppress(SyntaxError, ValueError):  # It is reported if the file is ever imported.
        for level, name in imports_in(text):
            with suppress(ImportError):
                yield resolve_name("." * level + name, package)


def _guessed_names(text: str, package: str, folder: Path) -> list[str]:
    """A name that is computed cannot be read off, so it might mean any file beside or below."""
    if not any(word in text for word in DYNAMIC_IMPORTS):
        return []
    names = []
    for file in python_files(folder):
        parts = file.relative_to(folder).with_suffix("").parts
        name = ".".join([package, *parts] if package else parts)
        names.append(name.removesuffix(".__init__"))
    return names


def with_packages(names: Iterable[str]) -> set[str]:
    """The names and the packages above them: `a.b.c` gives `a.b` and `a` too."""
    found = set()
    for name in names:
        while name:
            found.add(name)
            name = name.rpartition(".")[0]
    return found


def python_files(root: Path) -> Iterator[Path]:
    """The files under `root` that an import could reach, outside virtual environments."""
    for folder, subfolders, files in os.walk(root):
        if is_environment(Path(folder)):
            subfolders.clear()
        else:
            subfolders[:] = filter(str.isidentifier, subfolders)
        yield from (Path(folder, name) for name in files if name.endswith(".py"))


def is_environment(folder: Path) -> bool:
    """Whether it is a virtual environment, or conda's."""
    return any(os.path.lexists(folder / name) for name in ("pyvenv.cfg", "conda-meta"))


def _find(module: str, roots: Sequence[Path]) -> ModuleSpec | None:
    """Where an import would find a module, without running anything."""
    parent, _, last = module.rpartition(".")
    if parent:
        parent_spec = _find(parent, roots)
        folders = parent_spec and parent_spec.submodule_search_locations
        return PathFinder.find_spec(last, list(folders)) if folders else None
    in_roots = PathFinder.find_spec(module, [str(root) for root in roots])
    if in_roots and in_roots.has_location:
        return in_roots
    elsewhere = _find_as_usual(module)
    if in_roots and not (elsewhere and elsewhere.has_location):
        return in_roots  # A folder with no __init__.py.
    return elsewhere


def _find_as_usual(module: str) -> ModuleSpec | None:
    """Ask Python's finders, but not ours, which would answer from the copy."""
    for finder in sys.meta_path:
        if hasattr(finder, "serves_user_code"):
            continue
        if spec := finder.find_spec(module, None):
            return spec
    return None


def _path(spec: ModuleSpec) -> Path:
    """A module's file, or the folder of a package that has no __init__.py."""
    if spec.has_location:
        location = spec.origin
    else:
        location = next(iter(spec.submodule_search_locations or ()), None)
    return Path(location or "/(built in)").absolute()


def is_installed(path: Path) -> bool:
    in_standard_library = path.is_relative_to(sysconfig.get_path("stdlib"))
    return in_standard_library or "site-packages" in path.parts or "dist-packages" in path.parts


def _read(path: Path) -> str:
    try:
        return "" if path.is_dir() else decode_source(path.read_bytes())
    except (SyntaxError, ValueError) as error:
        raise InputError(f"cannot read {path}: {error}") from None
