"""The problem and the methods that a study names: built in, registered, or by their path."""

import re
from collections.abc import Sequence
from dataclasses import Field, fields
from inspect import get_annotations, isfunction
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, get_type_hints

from orchestrator.study.commands import problem_of_commands
from orchestrator.study.fields import keys, listed
from orchestrator.study.layers import COMMAND, Layer
from orchestrator.study.schema import QUALIFIER, RESERVED
from orchestrator.wording import unknown
from trainables import (
    BASELINES,
    PROBLEMS,
    InputError,
    Method,
    Problem,
    Program,
    baseline_of,
    script_method,
    script_name,
    script_problem,
    user_code,
)


def problem_of(layers: Sequence[Layer]) -> type[Problem]:
    named = [str(layer["problem"]) for layer in layers if "problem" in layer]
    if not named:
        choices = ", ".join([*PROBLEMS, COMMAND])
        raise InputError(f"a study needs `extends:` or `problem:`, one of {choices}")
    path = named[-1]
    if path in PROBLEMS:
        return resolve_name(PROBLEMS[path])
    if not user_code.is_path(path):
        registered = user_code.registered("problem")
        if path not in registered:
            if path == COMMAND:
                return problem_of_commands(layers)
            if re.search(r"[\s/]|\.\w+$", path) or Path(path).is_file():
                raise InputError(f"{path} is not a Python script. {user_code.RUN_AS_COMMAND}")
            raise unknown("problem", path, [*PROBLEMS, COMMAND, *registered])
        path = registered[path]
    if ":" not in path:
        return script_problem(path)
    problem = _own_class(path, Problem)
    if missing := [name for name in ("metric", "methods") if not hasattr(problem, name)]:
        raise InputError(f"'{path}' must set `{missing[0]}`")
    return problem


def methods_of(problem: type[Problem], layers: Sequence[Layer]) -> dict[str, type[Method]]:
    """All that the study can use. A registered method is loaded only if the study names it."""
    methods = {name: _method(named) for name, named in problem.methods.items()}
    defined = definitions(layers)
    for name in (method for layer in layers for method in listed(layer.get("methods"))):
        if name not in methods | defined and name in user_code.registered("method"):
            defined[name] = name
        elif name not in methods | defined and name in BASELINES:
            own = next(iter(methods.values()), Method)
            if issubclass(own, Program):
                methods[name] = baseline_of(own, name)
    for name, path in defined.items():
        script = script_method(problem, path) if _is_script(path) else None
        if script and name in methods and script.script is getattr(methods[name], "script", None):
            continue  # The problem's own
        if name in problem.methods or name in {*RESERVED, QUALIFIER, *keys(problem)}:
            raise InputError(f"the name '{name}' is taken. Give another: define.NAME={path}")
        if not name.isidentifier():
            raise InputError(f"rename the method '{name}': use letters, digits and '_'")
        same = path in problem.methods
        if script or same:
            methods[name] = script or methods[path]
        elif problem.uses_torch:
            methods[name] = _method(user_code.reference("method", path, methods))
        else:
            raise InputError(f"{path} cannot run on commands. Give it one: {name}.command.train=")
    return methods


def definitions(layers: Sequence[Layer]) -> dict[str, str]:
    """What `define` says, and a name for each method that `methods` gives by its path."""
    defined: dict[str, str] = {}
    for layer in layers:
        given = layer.get("define") or {}
        if not isinstance(given, dict):
            raise InputError("define gives methods their names, as in define.NAME=FILE.py:Class")
        paths = [*filter(user_code.is_path, listed(layer.get("methods")))]
        if len({*map(short_name, paths)}) < len({*paths}):
            remedy = "Name one: define.NAME=FILE.py:Class"
            if any(map(_is_script, paths)):
                remedy = f"Rename one of the files. {user_code.RUN_AS_COMMAND}"
            raise InputError(f"two methods would have one name. {remedy}")
        defined |= {short_name(path): path for path in paths}
        defined |= {str(name): str(path) for name, path in given.items()}
    return defined


def short_name(method: str) -> str:
    """`my_method` for `file.py:MyMethod`, and `mine` for `mine.py`."""
    if not user_code.is_path(method):
        return method
    if _is_script(method):
        return script_name(method)
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z][a-z]|[A-Z]{2})", "_", method.rpartition(":")[2]).lower()


def first_script(layers: Sequence[Layer]) -> str | None:
    """The first of the methods that is a script. It is the problem, unless another is named."""
    defined = definitions(layers)
    asked = [name for layer in reversed(layers) for name in listed(layer.get("methods"))]
    return next(filter(_is_script, (defined.get(name, name) for name in asked)), None)


def _is_script(path: str) -> bool:
    return user_code.is_path(path) and ":" not in path


def check_metrics(paths: Sequence[str], problem: Problem) -> None:
    names = [problem.metric]
    for path in paths:
        function = user_code.resolve(path)
        if not isfunction(function):
            raise InputError(f"the metric '{path}' must be a function of a model and a split")
        if function.__name__ in names:
            raise InputError(f"rename '{path}': there is a metric of that name already")
        names.append(function.__name__)


def _method(named: str | type[Method]) -> type[Method]:
    method = _own_class(named, Method) if isinstance(named, str) else named
    if method.consolidate is not Method.consolidate and not method.memory_size:
        raise InputError(
            f"{method.__name__}.consolidate would never be called. Add `memory_size = 1` to the "
            "class: roughly the size of what it returns, in states."
        )
    return method


def _own_class(path: str, base: type) -> Any:
    found = user_code.subclass(path, base)
    settings = {field.name for field in fields(found)}
    for cls in found.__mro__:
        typed = get_annotations(cls) if "__dataclass_fields__" in vars(cls) else {}
        # Python would take it for a plain attribute, and go on with the base class's default.
        for name, value in vars(cls).items():
            if (name in settings or isinstance(value, Field)) and name not in typed:
                raise InputError(
                    f"'{name}' is no setting yet: put @dataclass(frozen=True, kw_only=True) above "
                    f"{cls.__name__}, and give a type, as in `{name}: float = setting(...)`"
                )
    try:
        get_type_hints(found)
    except NameError as error:
        raise InputError(f"{path}: import its settings' types outright, since {error}") from None
    return found
