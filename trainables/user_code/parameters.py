"""The keyword arguments of a user's function, as settings.

Study files and the command line give every value as text. Its type is that of the parameter's
annotation or default. Where the function declares neither, the text is read as a literal.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Literal, get_args, get_origin, get_type_hints

from trainables.data.names import suggest
from trainables.reading import from_text, literal, validated, without_none
from trainables.settings import InputError, Json

SWITCHES = ("yes", "on", "no", "off")
NUMBERS = {bool: int | float | bool, int: int, float: int | float | Literal[True, False]}
"""A number keeps the type that it is spelled as, since 0, 0.0 and false are different keys."""


@dataclass(frozen=True)
class Parameter:
    """A keyword argument of a user's function, which knows how to read a value for itself."""

    name: str
    default: Json
    annotation: Any = None

    def read(self, value: Json) -> Json:
        """The value as the function is to get it. Reading that again changes nothing."""
        if value is None or (self.default is None and literal(value) is None):
            return None
        declared = without_none(self.annotation)
        if isinstance(self.default, list | tuple) or _is_sequence(declared):
            return self._read_items(value, declared)
        if type(value) is type(self.default) and value == self.default:
            return value  # Whatever the annotation says, this is what the function does alone.
        kind = self._type(declared)
        if kind in (str, Path):
            return kind(str(value))
        if literal(value) is None and get_origin(kind) is not Literal:
            return None
        return validated(kind, from_text(kind, value), self.name)

    def _type(self, declared: Any) -> Any:
        """Only an annotation, not a default, asks for a whole number."""
        if get_origin(declared) is Literal:
            return declared
        for kind in (type(self.default), declared):
            if isinstance(kind, type) and issubclass(kind, str | Path):
                return kind if issubclass(kind, Enum) else str if issubclass(kind, str) else Path
        if isinstance(self.default, float):
            return float
        if declared not in (bool, int, float) and isinstance(self.default, int):
            declared = bool if isinstance(self.default, bool) else float
        return NUMBERS[declared] if declared in (bool, int, float) else Any

    def is_untyped_switch(self, value: Json) -> bool:
        """Whether the value is a word such as `off`, which could be meant as text or as false."""
        untyped = self.default is None and self.annotation is None
        return untyped and isinstance(value, str) and value.lower() in SWITCHES

    def _read_items(self, value: Json, declared: Any) -> Json:
        """A list or a tuple, whose items are read as the default's or the annotation's are."""
        if isinstance(value, str):
            value = [item.strip() for item in value.split(",")]
        elif not isinstance(value, list | tuple):
            value = [value]
        defaults = self.default if isinstance(self.default, list | tuple) else []
        types = [item for item in get_args(declared) if item is not ...]
        # A default that mixes text and numbers, as ("sgd", 0.9) does, has a type for each index.
        is_record = len({isinstance(item, str) for item in defaults}) > 1
        items = []
        for index, item in enumerate(value):
            default = _item_or_last(defaults, index if is_record else 0)
            annotation = _item_or_last(types, index) if _is_sequence(declared) else None
            items.append(Parameter(self.name, default, annotation).read(item))
        is_tuple = type(self.default) is tuple or get_origin(declared) is tuple
        return tuple(items) if is_tuple else items


def parameters_of(function: Callable[..., Any]) -> dict[str, Parameter]:
    """The parameters that can be settings, by name: those with a plain default."""
    parameters = {}
    for name, parameter in inspect.signature(function).parameters.items():
        default = parameter.default
        items = default if isinstance(default, list | tuple) else [default]
        if all(isinstance(item, str | int | float | Path | None) for item in items):
            parameters[name] = Parameter(name, default, _annotation(function, parameter))
    return parameters


def with_defaults(function: Callable[..., Any], given: Mapping[str, Json], at: str) -> Json:
    """The values of all a function's settings: its defaults, and the text that is `given`.

    `at` is the settings' group, such as `model.options`, for error messages.
    """
    parameters = parameters_of(function)
    values = {name: parameter.default for name, parameter in parameters.items()}
    for name, value in given.items():
        if name not in values:
            raise InputError(f"unknown setting '{at}.{name}'. {suggest(name, values)}")
        try:
            values[name] = parameters[name].read(value)
        except InputError as error:
            raise InputError(f"{at}.{error}") from None
    return values


def _annotation(function: Callable[..., Any], parameter: inspect.Parameter) -> Any:
    """A parameter's evaluated annotation, or None if it has none that can be evaluated.

    It is evaluated alone, since another parameter's may name what only a type checker imports.
    """
    if parameter.annotation is parameter.empty:
        return None
    alone = SimpleNamespace(__annotations__={"it": parameter.annotation})
    try:
        return get_type_hints(alone, vars(inspect.getmodule(function)))["it"]
    except (NameError, AttributeError, SyntaxError, TypeError):
        return None


def _is_sequence(annotation: Any) -> bool:
    return (get_origin(annotation) or annotation) in (list, tuple, Sequence)


def _item_or_last(items: Sequence[Any], index: int) -> Any:
    return items[min(index, len(items) - 1)] if items else None
