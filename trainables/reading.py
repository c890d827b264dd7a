"""Reading a value as the type that its setting, or a user's parameter, declares.

Study files and the command line give every value as text. pydantic decides what each type takes.
It is imported late, since only the process that loads a study needs it.
"""

import re
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from trainables.settings import InputError, Json

KEYWORDS = {"true": True, "false": False, "none": None, "null": None}
# No leading zeros and no underscores: 007 and 2024_01 are names.
NUMBER = re.compile(r"[-+]?(((0|[1-9]\d*)(\.\d*)?|\.\d+)(e[-+]?\d+)?|\.?inf(inity)?|\.?nan)", re.I)


def validated(annotation: Any, value: Json, path: str) -> Any:
    """The value as that type. `path` names it in an error."""
    from pydantic import ValidationError

    try:
        return _adapter(annotation).validate_python(value)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        if isinstance(cause := error.get("ctx", {}).get("error"), InputError):
            raise cause from None
        within = error["loc"] if isinstance(value, dict) else ()
        name = ".".join(str(part).removesuffix("_") for part in within)
        raise InputError(f"{path}{name} cannot be {error['input']!r}. {error['msg']}.") from None


def from_text(annotation: Any, value: Json) -> Json:
    """What text spells, for the types that pydantic would not read it as."""
    options, spelled = get_args(annotation), literal(value)
    if get_origin(annotation) is Literal:
        return value if value in options else spelled
    if is_union(annotation) and str in options:
        return spelled if type(spelled) in options or not isinstance(value, str) else value
    if is_union(annotation) or annotation in (Any, object, list, tuple, dict):
        return spelled
    if isinstance(annotation, type) and issubclass(annotation, Enum):
        is_number = type(spelled) in (int, float) and not issubclass(annotation, str)
        return spelled if is_number else value
    # Such as 1e3 for a whole number, and YAML's .inf
    return spelled if annotation in (int, float) and type(spelled) is float else value


def literal(value: Json) -> Json:
    """Read text that has no declared type, inside lists and dicts too."""
    if isinstance(value, list):
        return [literal(item) for item in value]
    if isinstance(value, dict):
        return {literal(key): literal(item) for key, item in value.items()}
    if not isinstance(value, str):
        return value
    if not NUMBER.fullmatch(value):
        return KEYWORDS.get(value.lower(), value)
    is_whole = value.lstrip("-+").isdecimal()
    return int(value) if is_whole else float(re.sub(r"\.(?=[in])", "", value.lower()))


def is_union(annotation: Any) -> bool:
    return get_origin(annotation) in (Union, UnionType)


def without_none(annotation: Any) -> Any:
    """`X` for `X | None`, and any other annotation as it is."""
    others = [option for option in get_args(annotation) if option is not NoneType]
    return others[0] if is_union(annotation) and len(others) == 1 else annotation


@cache  # A search builds a study for each trial, and this would take most of the time.
def _adapter(annotation: Any) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(annotation)
