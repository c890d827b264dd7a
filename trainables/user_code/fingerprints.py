"""Fingerprints of code: what stands for a class, a function or a module in a node's key."""

import inspect
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from trainables.hashing import digest, file_digest
from trainables.interface import is_built_in
from trainables.settings import Json
from trainables.user_code.importing import current

PINNED = "{} is pinned at version {}, so its stored stages are reused whatever you edit in it."


def pins(classes: Iterable[type]) -> list[str]:
    """A note for the user about each class that is pinned to a version."""
    return [
        PINNED.format(cls.__name__, vars(cls)["version"])
        for cls in dict.fromkeys(classes)
        if _is_pinned(cls)
    ]


def _is_pinned(cls: type) -> bool:
    """Whether a user's class sets its own `version`, which then stands for its files."""
    return not is_built_in(cls) and "version" in vars(cls)


def of_class(cls: type) -> Json:
    """Built-in code is known by the versions of a class and its bases, other code by its files.

    A class is named without its module, so that moving a built-in one costs no user their store.
    """
    versions = [vars(base)["version"] for base in cls.__mro__ if "version" in vars(base)]
    if is_built_in(cls):
        return [cls.__qualname__, versions]
    if cls.__module__ not in current().sources:  # It is no part of the copy, as in a library.
        return [cls.__qualname__, versions, file_digest(Path(inspect.getfile(cls)))]
    if _is_pinned(cls):
        return [of_pinned(cls.__module__), cls.__qualname__, versions]
    return [*of_named(cls), versions]


def of_named(named: Any) -> list[str]:
    """A class or a function is known by its own module, and those that the study took it from."""
    code = current()
    modules = {named.__module__, *code.named_in.get(named, ())} & code.sources.keys()
    return [named.__qualname__, *map(of_module, sorted(modules))]


def of_pinned(module: str) -> str:
    """A pinned module is known by its path: without the text, nothing else tells it from a copy."""
    return current().sources[module].path


def of_module(name: str) -> str:
    """A module is known by its text and that of the user's modules that it imports.

    Their folder plays no part. One that it imports by a computed name counts once it has run.
    """
    code = current()
    certain = _reachable(name, guesses=())
    possible = _reachable(name, guesses=code.sources)
    counted = _reachable(name, code.history.guesses(certain, possible))
    code.uncounted |= possible.keys() - counted.keys()
    code.counted |= counted
    return digest(counted)


def _reachable(name: str, guesses: Collection[str]) -> dict[str, str]:
    """The digest of a module and of all that it imports, directly or not, by module.

    Of the imports that are only guessed, those in `guesses` are followed.
    """
    code = current()
    digests: dict[str, str] = {}
    waiting = [name]
    while waiting:
        module = waiting.pop()
        if module in digests:
            continue
        source = code.sources[module]
        digests[module] = code.counted.get(module) or digest(source.text)
        waiting += source.imports
        waiting += [guess for guess in source.guessed if guess in guesses]
    return digests
