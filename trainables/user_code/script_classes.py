"""Making a problem class and a method class from a script.

The script's keyword arguments thereby become settings like any other.
"""

import inspect
import re
from copy import copy
from functools import lru_cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any

from trainables.interface import Problem
from trainables.settings import AS_TEXT, InputError, Kind, setting
from trainables.user_code import importing
from trainables.user_code.importing import RUN_AS_COMMAND
from trainables.user_code.made import made_class
from trainables.user_code.parameters import Parameter, parameters_of
from trainables.user_code.script import Script, ScriptMethod, takes_split, takes_tasks

INJECTED = ("seed", "device", "learned", "log", "data_root", "split")
"""What a function is given if it has a parameter of that name."""
MAX_SCRIPTS_CACHED = 16


def script_problem(path: str) -> type[Script]:
    """The problem class of the script at `path`. Its `methods` hold the script's one method."""
    return _make_problem_class(*importing.script(path), path)


def script_method(problem: type[Problem], path: str) -> type[ScriptMethod]:
    """The script at `path` as one more method of `problem`, if their scores can be compared."""
    if not issubclass(problem, Script):
        raise InputError(
            f"name the class, as in {path}:MyMethod. A script can be compared only with other "
            f"scripts: leave out study= and problem=, or give it as problem={path}."
        )
    other = script_problem(path)
    tasks = [{*map(str, getattr(cls.script, "TASKS", ()))} for cls in (problem, other)]
    for name, agree in {
        "METRIC": other.metric == problem.metric,
        "DIRECTION": other.DIRECTION in (None, problem.DIRECTION),
        "TASKS": not all(tasks) or tasks[0] <= tasks[1],
    }.items():
        if not agree:
            raise InputError(f"{problem.path} and {path} must have the same {name}")
    return _method_of(path)


def script_name(path: str) -> str:
    return re.sub(r"\W", "_", Path(path).stem)


@lru_cache(maxsize=MAX_SCRIPTS_CACHED)
def _make_problem_class(script: ModuleType, scoring: ModuleType, path: str) -> type[Script]:
    method = _make_method_class(script, scoring, path)
    declared = vars(script) | vars(scoring)
    return made_class(
        (Script,),
        partial(script_problem, path),
        script=script,
        path=path,
        metric=declared.get("METRIC", "score"),
        DIRECTION=declared.get("DIRECTION"),
        methods={script_name(path): method},
        needs_task=hasattr(script, "predict"),  # It takes one, and a guess could be wrong.
        splits=Problem.splits if takes_split(scoring) else ("test",),
    )


def _make_method_class(script: ModuleType, scoring: ModuleType, path: str) -> type[ScriptMethod]:
    """A dataclass with a setting for each keyword argument of `train` and `score`."""
    of_train = _settings_of(script, "train", path)
    of_score = _settings_of(scoring, "score", path)
    parameters = of_score | of_train
    fields = []
    for name, parameter in parameters.items():
        if name in of_score and of_score[name].default != parameter.default:
            raise InputError(f"train and score in {path} have different defaults for '{name}'")
        affects: list[Kind] = []
        if name in of_train:
            affects.append("fit")
        if name in of_score:
            affects.append("score")
        # Through a factory, since a dataclass refuses a list as a default.
        default = partial(copy, parameter.default)
        fields.append((name, Any, setting(default, "", affects=affects, **AS_TEXT)))
    return made_class(
        (ScriptMethod,),
        partial(_method_of, path),
        fields,
        __doc__=f"The functions of {path}.",
        script=script,
        path=path,
        _parameters=parameters,
        _scoring=scoring,
    )


def _method_of(path: str) -> Any:
    return script_problem(path).methods[script_name(path)]


def _settings_of(script: ModuleType, name: str, path: str) -> dict[str, Parameter]:
    """The settings of the script's function `name`. Raises if a sweep could not call it."""
    function = getattr(script, name, None)
    if not callable(function):
        raise InputError(
            f"{path} must define {name}(state, task), or else name the class, as in "
            f"{path}:Class. {RUN_AS_COMMAND}"
        )
    parameters = list(inspect.signature(function).parameters.values())
    injected = [keyword for keyword in INJECTED if keyword != "split" or name == "score"]
    if name == "train" and takes_tasks(function):
        injected.append("tasks")
    if "classes" not in parameters_of(function):  # With a default, it is a setting too.
        injected.append("classes")
    unfilled = [
        parameter.name
        for parameter in parameters[2:]
        if parameter.default is parameter.empty
        and parameter.name not in injected
        and parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
    ]
    if len(parameters) < 2 or unfilled:
        example = f", such as {unfilled[0]}," if unfilled else ""
        raise InputError(
            f"{name} in {path} must take the state and the task. Any other parameter{example} "
            f"needs a default, unless it is one of {', '.join(injected)}."
        )
    not_settings = {*INJECTED, *injected, parameters[0].name, parameters[1].name}
    settings = {
        keyword: parameter
        for keyword, parameter in parameters_of(function).items()
        if keyword not in not_settings
    }
    if clashes := settings.keys() & {*dir(ScriptMethod), "script", "path"}:
        raise InputError(f"rename the parameter '{min(clashes)}' of {name} in {path}")
    return settings
