"""Making the classes of a study's commands, with their placeholders as settings."""

from functools import cache, partial
from typing import Any

from trainables.settings import AS_TEXT, setting
from trainables.user_code.baselines import baseline_of
from trainables.user_code.command.problem import CommandMethod, CommandProblem, Outline
from trainables.user_code.command.whole import WholeRun
from trainables.user_code.made import made_class


@cache
def command_problem(outline: Outline) -> type[CommandProblem]:
    methods = {name: _method_class(outline, name) for name, _ in outline.settings}
    for name in outline.baselines:
        methods[name] = baseline_of(methods[name], name)
    again = partial(command_problem, outline)
    return made_class(
        (CommandProblem,), again, metric=outline.metric, splits=outline.splits, methods=methods
    )


@cache
def _method_class(outline: Outline, name: str) -> Any:
    # With the underscore, which users do not type, a placeholder can have any name.
    fields = [
        (f"{placeholder}_", Any, setting(None, f"The value of {{{placeholder}}}.", **AS_TEXT))
        for placeholder in dict(outline.settings)[name]
    ]
    again = partial(_method_class, outline, name)
    base = WholeRun if name in outline.whole_runs else CommandMethod
    return made_class((base,), again, fields, outline=outline, name=name)
