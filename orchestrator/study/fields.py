"""Between plain values, as YAML and the command line give them, and typed settings."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import Field, fields
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import Any, TypeVar, Union, get_args, get_origin, get_type_hints

from pydantic import TypeAdapter, ValidationError

from orchestrator.names import unknown
from trainables import InputError, Json, Settings

S = TypeVar("S", bound=Settings)
SEE_HELP = "--help lists the settings."
# A search builds a study for each point, and these two would take most of the time.
_types: Callable[[type], dict[str, Any]] = cache(get_type_hints)
_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)


def keys(cls: type[Settings]) -> dict[str, Field[Any]]:
    """Fields by the name that users type: `lambda` for `lambda_`."""
    return {each.name.removesuffix("_"): each for each in fields(cls)}


def leaves(cls: type[Settings], prefix: str = "") -> Iterator[tuple[str, Field[Any]]]:
    """Every setting, by its dotted path."""
    types = _types(cls)
    for key, each in keys(cls).items():
        if _is_settings(group := _without_none(types[each.name])):
            yield from leaves(group, f"{prefix}{key}.")
        else:
            yield prefix + key, each


def build(cls: type[S], values: Json, prefix: str = "") -> S:
    try:
        return _adapter(cls).validate_python(_conform(cls, values, prefix))
    except ValidationError as invalid:
        error = invalid.errors()[0]
        if isinstance(cause := error.get("ctx", {}).get("error"), InputError):
            raise cause from None
        path = ".".join(str(part).removesuffix("_") for part in error["loc"])
        raise InputError(f"{prefix}{path} cannot be {error['input']!r}. {error['msg']}.") from None


def plain(value: Any) -> Json:
    """The inverse of `build`."""
    if isinstance(value, Settings):
        return {key: plain(getattr(value, each.name)) for key, each in keys(type(value)).items()}
    if isinstance(value, Mapping):
        return {key: plain(each) for key, each in value.items()}
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers
        return plain(value.tolist())
    if isinstance(value, list | tuple | range):
        return [plain(each) for each in value]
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


def _without_none(annotation: Any) -> Any:
    others = [each for each in get_args(annotation) if each is not NoneType]
    is_optional = get_origin(annotation) in (Union, UnionType) and len(others) == 1
    return others[0] if is_optional else annotation


def _conform(annotation: Any, value: Json, prefix: str) -> Json:
    """Refuse unknown keys with the nearest valid one, and read `a,b` as a list."""
    annotation = _without_none(annotation)
    origin, arguments = get_origin(annotation), get_args(annotation)
    if value is None:
        return None
    if _is_settings(annotation):
        known, types = keys(annotation), _types(annotation)
        paths = [path for path, _ in leaves(annotation, prefix)]
        if not isinstance(value, Mapping):
            raise InputError(f"{prefix[:-1]} is a group of settings: {', '.join(paths)}")
        if stray := [key for key in value if key not in known]:
            raise unknown("setting", f"{prefix}{stray[0]}", paths, SEE_HELP)
        return {
            known[key].name: _conform(types[known[key].name], each, f"{prefix}{key}.")
            for key, each in value.items()
        }
    if origin in (dict, Mapping) and isinstance(value, Mapping):
        return {key: _conform(arguments[1], each, f"{prefix}{key}.") for key, each in value.items()}
    if origin in (list, tuple, Sequence):
        if isinstance(value, str):
            value = [each.strip() for each in value.split(",") if each.strip()]
        items = value if isinstance(value, list) else [value]
        return [_conform(arguments[0], each, prefix) for each in items]
    return value
