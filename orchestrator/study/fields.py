"""Between plain values, as YAML and the command line give them, and typed settings."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import Field, dataclass, fields
from enum import Enum
from functools import cache
from itertools import chain, repeat
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from pydantic_core import core_schema

from orchestrator.wording import unknown
from trainables import InputError, Json, Settings, from_text, is_union, validated, without_none

S = TypeVar("S", bound=Settings)
SEE_HELP = "--help lists the settings."
_types: Callable[[type], dict[str, Any]] = cache(get_type_hints)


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
    return validated(cls, _conform(cls, values, prefix), prefix)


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


def listed(value: object) -> list[str]:
    items = value if isinstance(value, list) else str(value or "").split(",")
    return [name for item in items if (name := str(item).strip())]


def _is_settings(annotation: Any) -> bool:
    plain_class = isinstance(annotation, type) and get_origin(annotation) is None
    return plain_class and issubclass(annotation, Settings)


def _conform(annotation: Any, value: Json, prefix: str) -> Json:
    """Go down to each single value. Refuse unknown keys on the way, and take `a,b` for a list."""
    annotation = without_none(annotation)
    origin, arguments = get_origin(annotation), get_args(annotation)
    if value is None:
        return value
    if _is_settings(annotation):
        return _conform_group(annotation, value, prefix)
    if origin in (dict, Mapping) and arguments and isinstance(value, Mapping):
        return {
            _conform(arguments[0], key, prefix): _conform(arguments[1], item, f"{prefix}{key}.")
            for key, item in value.items()
        }
    if origin in (list, tuple, Sequence) and arguments:
        items = listed(value) if isinstance(value, str) else value
        types = chain([kind for kind in arguments if kind is not ...], repeat(arguments[0]))
        pairs = zip(types, items if isinstance(items, list) else [items], strict=False)
        return [_conform(kind, item, prefix) for kind, item in pairs]
    for option in arguments if is_union(annotation) else ():
        if get_origin(option) is type(value):
            return _conform(option, value, prefix)
    return from_text(annotation, value)


def _conform_group(group: type[Settings], value: Json, prefix: str) -> Json:
    known, paths = keys(group), (path for path, _ in leaves(group, prefix))
    if not isinstance(value, Mapping):
        raise InputError(f"{prefix[:-1]} is a group of settings: {', '.join(paths)}")
    conformed = {}
    for key, item in value.items():
        if not (field := known.get(key)):
            raise unknown("setting", f"{prefix}{key}", paths, SEE_HELP)
        if not field.metadata.get("as_text"):
            item = _conform(_types(group)[field.name], item, f"{prefix}{key}.")
        conformed[field.name] = item
    return conformed
