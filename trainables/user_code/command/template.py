"""A command line with placeholders. It is split into words once, and no shell ever reads it."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from trainables.settings import InputError
from trainables.user_code.command.configs import Config

BUILT_IN = (
    *("checkpoint", "out", "task", "tasks", "classes", "learned"),
    *("split", "seed", "method", "data_root"),
)
"""The placeholders that the sweep fills. Any other is a setting, but for a whole run's {order}."""

# Other braces, such as those of JSON, are the command's own.
_PLACEHOLDER = re.compile(r"\{\{([A-Za-z_]\w*)\}\}|\{( *[A-Za-z_][\w.-]*(?::[\d.]+\w)? *)\}")
_SHELL_SYNTAX = re.compile(r"(&&?|\|\|?|;|<|\d?>>?(&\d)?|&>)$|\d?>>?[\w/]|\S*\$[A-Za-z_(]\S*$")
_VARIABLE = re.compile(r"[A-Za-z_]\w*=")
_HOME = re.compile(r"(^|^[\w.-]+=)(~[^/]*(?:/|$))")


@dataclass(frozen=True)
class Template:
    name: str
    """The setting that it is the value of."""
    words: tuple[str, ...]
    placeholders: frozenset[str]
    configs: tuple[Config, ...] = ()
    """Those that its words name. Their placeholders count as its own."""

    def with_configs(self, configs: Sequence[Config]) -> "Template":
        own = tuple(config for config in configs if any(map(config.named_by, self.words)))
        names = self.placeholders.union(*(config.placeholders for config in own))
        return replace(self, placeholders=_checked(names, self.name), configs=own)

    def filled(self, values: Mapping[str, str], folder: Path) -> list[str]:
        """The words to run, which name copies of the configs that it writes into `folder`.

        A value stays inside its word, whatever it holds.
        """
        words = [fill(word, values) for word in self.words]
        for number, config in enumerate(self.configs):
            config.write(values, copy := folder / str(number))
            for place, word in enumerate(self.words):
                if path := fill(config.named_by(word), values):
                    words[place] = words[place].removesuffix(path) + str(
                        config.place_of(path, copy)
                    )
        return words


@cache
def read_template(name: str, text: str) -> Template:
    try:
        # A line that was pasted from a shell script may end in a backslash.
        words = shlex.split(re.sub(r"(?<!\S)\\(\s|$)", " ", text))
    except ValueError as error:
        raise InputError(f"cannot split {name} into words: {error}") from None
    if not words:
        raise InputError(f"{name} is empty")
    if _VARIABLE.match(words[0]):
        raise InputError(f"{name} runs without a shell, so put `env` before {words[0]}")
    for word in words:
        if _SHELL_SYNTAX.match(word):
            raise InputError(
                f"{name} runs without a shell, so {word} would be passed as it stands. Put the "
                "line in a shell script, or give a value through a placeholder."
            )
    return Template(name, tuple(words), frozenset().union(*map(placeholders_in, words)))


def _checked(placeholders: frozenset[str], name: str) -> frozenset[str]:
    for found in sorted(placeholders):
        if not found.isidentifier() or found.endswith("_") or found == "command":
            raise InputError(
                f"rename the placeholder {{{found}}} in {name}: use letters and digits, with '_' "
                "between words, as in {learning_rate}"
            )
    return placeholders


def placeholders_in(word: str) -> set[str]:
    return {match[2] for match in _PLACEHOLDER.finditer(word) if match[2]}


def fill(word: str, values: Mapping[str, str]) -> str:
    """`{{name}}` stands for the text `{name}`."""
    text = _PLACEHOLDER.sub(lambda match: values[match[2]] if match[2] else f"{{{match[1]}}}", word)
    return _HOME.sub(lambda match: match[1] + os.path.expanduser(match[2]), text)  # noqa: PTH111


def check_run(run: Template) -> None:
    if odd := run.placeholders & {"checkpoint", "task", "tasks", "classes", "learned", "split"}:
        raise InputError(
            f"command.run is started once for a whole {{order}}, so it has no {{{min(odd)}}}. For "
            "a program that learns one task at a time, use command.train."
        )


def check_train(train: Template) -> None:
    names = train.placeholders
    if "out" not in names:
        raise InputError("command.train needs {out}, the folder in which to leave its checkpoint")
    if not names & {"task", "tasks", "classes"}:
        raise InputError(
            "command.train needs {task}, the task to learn, or {classes}. For a program that "
            "learns a whole order itself, use command.run."
        )
    if names >= {"task", "tasks"}:
        raise InputError(
            "command.train has both {task} and {tasks}. {tasks} is for a program that can learn "
            "several at once, and stands in place of {task}. The tasks so far are {learned}."
        )
    if not names & {"checkpoint", "learned"}:
        raise InputError(
            "command.train needs {checkpoint}, the folder that the previous task left. A place "
            "of the program's own would be shared by all the orders."
        )
    if "split" in names:
        raise InputError("{split} is for command.score, and not for command.train")


def check_score(score: Template) -> None:
    names = score.placeholders
    if "out" not in names:
        raise InputError("command.score needs {out}, the folder in which to leave its scores")
    if "checkpoint" not in names:
        raise InputError("command.score needs {checkpoint}, the folder that command.train left")
    if "tasks" in names:
        raise InputError("in command.score, write {task}, or {learned} for all the tasks so far")
