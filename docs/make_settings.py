"""Writes docs/settings.md from the declarations of the settings: python docs/make_settings.py"""

import json
from collections.abc import Collection, Iterator
from dataclasses import Field, fields
from inspect import getdoc
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Literal, get_args, get_origin, get_type_hints

from orchestrator.study.fields import plain
from orchestrator.study.schema import SweepSettings
from trainables import PROBLEMS, Method, Problem, Settings, default_of
from trainables.user_code.command.settings import Command

PAGE = Path(__file__).with_name("settings.md")
INTRODUCTION = """\
# Settings

<!-- Generated. To rewrite it, run: python docs/make_settings.py -->

Give a setting on the command line, as `train.epochs=3`, or in a
[study file](sweeps.md#write-a-study), as `train: {epochs: 3}`. A study can change the defaults
below: `python -m orchestrator.sweep study=NAME --help` shows its values.

Contents: [the sweep](#the-sweep), [problems](#problems), [methods](#methods).
"""
ABOUT_PROBLEMS = """\
`problem=` names one of these, or [a script](your-own.md) or [a class](extending.md) of your own.
`NAME` stands for a name that you choose, and `[]` for each item of a list.
"""
ABOUT_METHODS = """\
`w_ewc=1` changes that setting for every method that has it, and `pa_ewc.w_ewc=1` for one method.
"""
BOUNDS = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}


def page() -> str:
    sections = [INTRODUCTION, "## The sweep\n", table(list(rows(SweepSettings)))]
    problems = {name: resolve_name(path) for name, path in PROBLEMS.items()}
    sections += ["## Problems\n", ABOUT_PROBLEMS, *problem_sections(problems)]
    sections += ["## Methods\n", ABOUT_METHODS, *method_sections(problems.values())]
    return "\n".join(sections)


def problem_sections(problems: dict[str, type[Problem]]) -> Iterator[str]:
    """Each setting stands once, under the names of all the problems that have it."""
    owners: dict[str, list[str]] = {}
    for name, problem in problems.items():
        for row in rows(problem):
            owners.setdefault(row, []).append(name)
    groups: dict[tuple[str, ...], list[str]] = {}
    for row, names in owners.items():
        groups.setdefault(tuple(names), []).append(row)
    for group, group_rows in groups.items():
        if len(group) == len(problems):
            yield "### Every built-in problem\n"
        else:
            yield "### " + as_code(group) + "\n"
        yield table(group_rows)

    yield "### `command`\n"
    yield "[Sweep any training program](commands.md) explains these.\n"
    yield table(list(rows(Command, "command.")))

    yield "### The methods of each problem\n"
    lines = [f"- `{name}`: {as_code(problem.methods)}\n" for name, problem in problems.items()]
    yield "".join(lines)


def method_sections(problems: Collection[type[Problem]]) -> Iterator[str]:
    methods: dict[str, type[Method]] = {}
    for problem in problems:
        for name, method in problem.methods.items():
            methods[name] = resolve_name(method) if isinstance(method, str) else method
    described: dict[str, list[str]] = {}
    for name, method in methods.items():
        yield f"### `{name}`\n"
        summary = (getdoc(method) or "").partition("\n\n")[0].replace("\n", " ")
        method_rows = list(rows(method))
        new_rows = method_rows
        if base := largest_subset(described, method_rows):
            summary += f" It has the settings of [`{base}`](#{base})."
            new_rows = [row for row in method_rows if row not in described[base]]
        yield summary + "\n"
        if new_rows:
            yield table(new_rows)
        described[name] = method_rows


def largest_subset(described: dict[str, list[str]], method_rows: list[str]) -> str | None:
    """The earlier method that saves the most repetition, of those whose settings this one has."""
    subsets = [name for name, own in described.items() if own and set(own) <= set(method_rows)]
    return max(subsets, key=lambda name: len(described[name]), default=None)


def rows(group: type[Settings], prefix: str = "") -> Iterator[str]:
    """A table row for each setting, with those of nested groups under their dotted paths."""
    types = get_type_hints(group)
    for field in fields(group):
        path = prefix + field.name.removesuffix("_")  # Users type `lambda` for `lambda_`.
        annotation = types[field.name]
        nested = group_within(annotation)
        if nested is None:
            yield f"| `{path}` | {shown_default(field)} | {meaning(field, annotation)} |\n"
        elif annotation is nested:
            yield from rows(nested, f"{path}.")
        else:
            yield f"| `{path}` |  | {meaning(field, annotation)} |\n"
            yield from rows(nested, f"{path}{path_to_items(annotation)}.")


def group_within(annotation: Any) -> type[Settings] | None:
    """The group of settings that a type is, or that it holds, as `dict[str, Source]` does."""
    if get_origin(annotation) is None:
        is_group = isinstance(annotation, type) and issubclass(annotation, Settings)
        return annotation if is_group else None
    return next(filter(None, map(group_within, get_args(annotation))), None)


def path_to_items(annotation: Any) -> str:
    if get_origin(annotation) is dict:
        return ".NAME" + path_to_items(get_args(annotation)[1])
    return "[]" if get_origin(annotation) in (list, tuple) else ""


def meaning(field: Field[Any], annotation: Any) -> str:
    declared = field.metadata
    sentences = [declared["description"]]
    if get_origin(annotation) is Literal:
        sentences.append(f"One of {as_code(get_args(annotation))}.")
    bounds = [f"{words} {declared[rule]}" for rule, words in BOUNDS.items() if rule in declared]
    if bounds:
        sentences.append(" and ".join(bounds).capitalize() + ".")
    return " ".join(sentences).replace("|", r"\|")


def shown_default(field: Field[Any]) -> str:
    written = json.dumps(plain(default_of(field))).replace('"', "")
    return f"`{written}`" if written else ""


def table(setting_rows: list[str]) -> str:
    return "| Setting | Default | Meaning |\n|---|---|---|\n" + "".join(setting_rows)


def as_code(names: Collection[object]) -> str:
    return ", ".join(f"`{name}`" for name in names)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
