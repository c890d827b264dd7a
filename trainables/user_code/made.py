"""Classes that are made as a study is loaded, so that a user's parameters become settings."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import make_dataclass
from typing import Any


def made_class(
    bases: tuple[type, ...],
    again: Callable[[], type],
    settings: Sequence[tuple[str, Any, Any]] = (),
    **attributes: Any,
) -> Any:
    """A subclass with the first base's name, which is in keys, and with further settings.

    Pickle cannot find it by that name, so a worker calls `again` for the class.
    """
    attributes = {
        "__doc__": bases[0].__doc__,
        "__reduce__": lambda made: (_unpickle, (again, made.__getstate__())),
        "_again": staticmethod(again),
        **attributes,
    }
    name = bases[0].__name__
    cls = make_dataclass(
        name, settings, bases=bases, namespace=attributes, frozen=True, kw_only=True
    )
    cls.__module__ = __name__
    return cls


def _unpickle(again: Callable[[], type], values: Mapping[str, Any]) -> Any:
    made: Any = object.__new__(again())  # As pickle does: the values have been read already.
    vars(made).update(values)
    return made
