"""Between plain values, as YAML and the command line give them, and typed settings."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import Field, dataclass, fields
from enum import Enum
from functools import cache
from itertools import chain, repeat
from types import UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from pydantic import TypeAdapter, ValidationError
from pydantic_core import core_schema

from orchestrator.wording import unknown
from trainables import InputError, Json, Settings, literal, without_none

S = TypeVar("S", bound=Settings)
SEE_HELP = "--help lists the settings."
# A search builds a study for each trial, and these two would take most of the time.
_types: Callable[[type], dict[str, Any]] = cache(get_type_hints)
_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)


@dataclass(frozen=True, kw_only=True)
class Phrase(ABC):
    """A setting's type that parses its own text."""

    typed: Json = dataclasses.field(default=None, compare=False)

    @classmethod
    @abstractmethod
    def read(cls, typed: Json) -> "Phrase": ...

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        return core_schema.no_info_plain_validator_function(cls.read)


def keys(cls: type[Settings]) -> dict[str, Field[Any]]:
    """Fields by the name that users type: `lambda` for `lambda_`."""
    return {field.name.removesuffix("_"): field for field in fields(cls)}


def leaves(cls: type[Settings], prefix: str = "") -> Iterator[tuple[str, Field[Any]]]:
    """Every setting, by its dotted path."""
    types = _types(cls)
    for key, field in keys(cls).items():
        group = without_none(types[field.name])
        if _is_settings(group):
            yield from leaves(group, f"{prefix}{key}.")
        else:
            yield prefix + key, field


def build(cls: type[S], values: Json, prefix: str = "") -> S:
    try:
        return _adapter(cls).validate_python(_conform(cls, values, prefix))
    except ValidationError as invalid:
        error = invalid.errors()[0]
        cause = error.get("ctx", {}).get("error")
        if isinstance(cause, InputError):
            raise cause from None
        path = ".".join(str(part).removesuffix("_") for part in error["loc"])
        raise InputError(f"{prefix}{path} cannot be {error['input']!r}. {error['msg']}.") from None


def plain(value: Any) -> Json:
    """The inverse of `build`."""
    if isinstance(value, Settings):
        return {key: plain(getattr(value, field.name)) for key, field in keys(type(value)).items()}
    if isinstance(value, Phrase):
        return value.typed
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers
        return plain(value.tolist())
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    if isinstance(value, Enum):
        return plain(value.value)
    return value if isinstance(value, str | int | float | None) else str(value)


def dotted(values: Mapping[str, Json], prefix: str = "") -> dict[str, Json]:
    flat = {}
    for key, value in values.items():
        nested = isinstance(value, Mapping) and value
        flat.update(dotted(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value})
    return flat


def _is_settings(annotation: Any) -> bool:
    plain_class = isinstance(annotation, type) and get_origin(annotation) is None
    return plain_class and issubclass(annotation, Settings)


def _conform(annotation: Any, value: Json, prefix: str, as_text: bool = False) -> Json:
    """Refuse unknown keys, and read what pydantic cannot: `a,b` as a list, and untyped text."""
    annotation = without_none(annotation)
    origin, arguments = get_origin(annotation), get_args(annotation)
    if value is None or as_text:
        return value
    if _is_settings(annotation):
        return _conform_group(annotation, value, prefix)
    if origin in (dict, Mapping) and arguments and isinstance(value, Mapping):
        return {
            _conform(arguments[0], key, prefix): _conform(arguments[1], item, f"{prefix}{key}.")
            for key, item in value.items()
        }
    if origin in (list, tuple, Sequence) and arguments:
        if isinstance(value, str):
            value = [item.strip() for item in value.split(",") if item.strip()]
        items = value if isinstance(value, list) else [value]
        types = chain([kind for kind in arguments if kind is not ...], repeat(arguments[0]))
        return [_conform(kind, item, prefix) for kind, item in zip(types, items, strict=False)]
    if origin is Literal:
        return value if value in arguments else literal(value)
    if origin in (Union, UnionType) and isinstance(value, Mapping | list):
        for option in arguments:
            if get_origin(option) is type(value):
                return _conform(option, value, prefix)
    if origin in (Union, UnionType) and str in arguments:
        # Pydantic would take any text for the `str`, even where it spells another of the types.
        read = literal(value)
        return read if type(read) in arguments or not isinstance(value, str) else value
    if isinstance(annotation, type) and issubclass(annotation, Enum):
        return value if issubclass(annotation, str) or not _is_number(value) else literal(value)
    if annotation in (Any, object, list, tuple, dict) or origin in (Union, UnionType):
        return literal(value)
    if annotation is int and isinstance(literal(value), float) and literal(value).is_integer():
        return int(literal(value))  # Such as 1e3
    return value


def _conform_group(group: type[Settings], value: Json, prefix: str) -> Json:
    known, types = keys(group), _types(group)
    paths = [path for path, _ in leaves(group, prefix)]
    if not isinstance(value, Mapping):
        raise InputError(f"{prefix[:-1]} is a group of settings: {', '.join(paths)}")
    if stray := [key for key in value if key not in known]:
        raise unknown("setting", f"{prefix}{stray[0]}", paths, SEE_HELP)
    conformed = {}
    for key, item in value.items():
        name, as_text = known[key].name, known[key].metadata.get("as_text", False)
        conformed[name] = _conform(types[name], item, f"{prefix}{key}.", as_text)
    return conformed


def _is_number(value: Json) -> bool:
    return type(literal(value)) in (int, float)
