"""Arguments look like Hydra's, so its users' habits get a pointer to what does the job here."""

import re
from collections.abc import Sequence

from orchestrator.study.fields import dotted
from orchestrator.study.loading import load_study
from orchestrator.study.schema import Study
from trainables import InputError, literal

SEVERAL = (
    "To try several values, list them under `tune:` in the study's file, or pass space.settings.{}"
)
HABITS = {
    r"-m|--multirun|hydra[./].*": "Every study runs all its methods, orders and seeds without it. "
    + SEVERAL.format("KEY=1,10"),
    r"(-c[npd]|--config-(name|path|dir))(=.*)?": "Name the file as study=FILE.yaml.",
    r"\+.*=.*": "Leave out the +, since key=value sets any setting.",
    r"~[\w.]+(=.*)?": "To take a value away, pass key=null.",
}


def load_typed_study(arguments: Sequence[str]) -> Study:
    """`load_study`, for a command line."""
    for argument in arguments:
        for habit, advice in HABITS.items():
            if re.fullmatch(habit, argument):
                raise InputError(f"'{argument}' is Hydra's syntax. {advice}")
    pairs = (argument.partition("=")[::2] for argument in arguments)
    lists = {key: text for key, text in pairs if re.match(r"[^\[{'\"].*,", text)}
    try:
        study = load_study(arguments)
        for key, text in lists.items():
            # A command's values have no types, so only an earlier fraction shows that one is meant.
            earlier = (literal(dotted(layer).get(key)) for layer in study.layers)
            if not study.problem.uses_torch and float in map(type, earlier):
                raise InputError(f"{key} cannot be {text!r}. To pass on that text, write [{text}].")
    except InputError as error:
        for key, text in lists.items():
            if repr(text) in str(error):
                example = f"{key}={'1,10' if '(' in text else text}"  # Such as range(1,10)
                raise InputError(f"{error}\n{SEVERAL.format(example)}") from None
        raise
    return study
