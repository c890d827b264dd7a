"""Typed settings, and the part of them that goes into a node's key."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import MISSING, Field, dataclass, field, fields
from enum import Enum
from pathlib import Path
from typing import Any, ClassVar, Literal, get_args

Kind = Literal["prepare", "fit", "consolidate", "score"]
"""The four kinds of node in a sweep's graph. `interface.py` describes them."""
Json = Any
AS_TEXT: dict[str, Any] = {"as_text": True}
"""Pass `**AS_TEXT` to `setting` to keep a value as it was typed, even if it looks like a number."""
ADDED_LATER: dict[str, Any] = {"added_later": True}
"""Pass `**ADDED_LATER` for a new setting whose default does what the code did without it. At that
value it is in no key, so stores keep their results. If the default is another, give that value as
`before=`."""


class InputError(ValueError):
    """Something the user can put right. It is shown as a message, without a traceback."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Base of every group of settings: a frozen dataclass whose fields are made with `setting`."""

    # Read by the orchestrator's validator. A plain dict keeps pydantic out of this package.
    __pydantic_config__: ClassVar[Any] = {
        "extra": "forbid",
        "allow_inf_nan": False,
        "coerce_numbers_to_str": True,
    }

    def __getstate__(self) -> dict[str, Any]:
        """Workers get the settings alone, not what the planner cached on them."""
        return {declared.name: getattr(self, declared.name) for declared in fields(self)}

    def identity(self, kind: Kind) -> dict[str, Json]:
        """The settings that go into the key of a node of this kind, by name."""
        return {
            declared.name: _to_json(getattr(self, declared.name), kind)
            for declared in fields(self)
            if kind in declared.metadata.get("affects", (kind,))
            and getattr(self, declared.name) != value_before(declared)
        }


def setting(
    default: Any | Callable[[], Any],
    description: str,
    *,
    affects: Collection[Kind] = get_args(Kind),
    **rules: Any,
) -> Any:
    """Declare a setting. A callable default is a factory; `rules` are pydantic's, such as `ge=1`.

    A setting counts in the key of every kind of node unless `affects` names fewer, so a forgotten
    declaration costs time and never correctness. Keys are chained: what affects a `fit` reaches
    its scores anyway.
    """
    metadata = {"description": description, "affects": tuple(affects), **rules}
    if callable(default):
        return field(default_factory=default, metadata=metadata)
    return field(default=default, metadata=metadata)


def default_of(declared: Field[Any]) -> Any:
    """A field's default, made by its factory if it has one, or else `MISSING`."""
    return declared.default if declared.default_factory is MISSING else declared.default_factory()


def value_before(declared: Field[Any]) -> Any:
    """The value that does what the code did before it had this setting, or else `MISSING`."""
    is_later = declared.metadata.get("added_later")
    return declared.metadata.get("before", declared.default) if is_later else MISSING


def _to_json(value: Any, kind: Kind) -> Json:
    """A setting's value as JSON, for a key."""
    if isinstance(value, Settings):
        return value.identity(kind)
    if isinstance(value, Mapping):
        return {name: _to_json(item, kind) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json(item, kind) for item in value]
    if isinstance(value, Path | Enum) or (isinstance(value, float) and not math.isfinite(value)):
        return str(value)
    if not isinstance(value, str | int | float | None):
        raise InputError(
            f"a setting cannot be a {type(value).__name__}: use numbers, text, paths, lists or "
            "dicts, or a subclass of Settings for a group"
        )
    return value
