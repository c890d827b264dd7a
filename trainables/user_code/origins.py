"""Where the code of a user's problem or method lies."""

import os
from pathlib import Path

from trainables.user_code.added_metrics import AddedMetric
from trainables.user_code.command.problem import CommandMethod
from trainables.user_code.depends import shown
from trainables.user_code.importing import current
from trainables.user_code.script import Script, ScriptMethod


def module_of(value: object) -> str:
    """The user's module that it needs, or empty text if it is built in or a command."""
    if isinstance(value, Script | ScriptMethod):
        return value.script.__name__
    if isinstance(value, AddedMetric):
        module = current().modules[value.path.rpartition(":")[0]]
        return module if module in current().sources else module_of(value.of)
    module = getattr(value, "__module__", "")
    return module if module in current().sources else ""


def folder_of(*values: object) -> str:
    """The folder of the first of them that is the user's, as `shown` names it."""
    for value in values:
        if isinstance(value, CommandMethod):
            folder = os.path.normpath(Path(value.command.folder).absolute())
        elif module := module_of(value):
            folder = str(Path(current().sources[module].path).parent)
        else:
            continue
        return os.path.normpath(shown(f"{folder}/"))
    return "."
