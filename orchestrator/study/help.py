"""The text of `--help`."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import MISSING
from inspect import getdoc
from typing import Literal, get_args, get_origin

from orchestrator.study.fields import dotted, leaves, plain
from orchestrator.study.layers import (
    SHIPPED,
    SHIPPED_SPACES,
    Layer,
    benchmark_layers,
    shipped_description,
    space_layers,
)
from orchestrator.study.loading import merged_values, read_layers
from orchestrator.study.registry import methods_of, problem_of
from orchestrator.study.schema import QUALIFIER, SweepSettings
from trainables import Settings, default_of, user_code

USAGE = """\
Usage: python -m orchestrator.sweep [study=NAME|FILE.yaml] [key=value ...]

Runs each method on each order of a study's tasks, with each seed. Lists are written [a,b] or a,b.
Your own: problem=command for any program, problem=SCRIPT.py, methods=A.py,B.py for two scripts,
methods=FILE.py:Class, or problem=FILE.py:Class.
"""


def help_text(arguments: Sequence[str]) -> str:
    user_code.begin()
    study, layers = read_layers(arguments)
    layers = next(iter(benchmark_layers(layers).values()), layers)
    problem = problem_of(layers)
    methods = methods_of(problem, layers)
    merged = merged_values(layers, problem, methods)
    lines = [USAGE, "Studies"]
    lines += [_row(name, shipped_description(name)) for name in SHIPPED]
    lines += ["", "Spaces, for space=NAME"]
    lines += [
        _row(name, space_layers(name, [])[-1]["space"]["description"]) for name in SHIPPED_SPACES
    ]
    lines += ["", f"What follows is for study={study}. Name another with --help to see its own."]
    lines += ["", "Methods"]
    lines += [_row(name, (getdoc(cls) or "").partition("\n")[0]) for name, cls in methods.items()]
    lines += ["", "Settings of the sweep", *setting_rows(SweepSettings, merged[QUALIFIER])]
    lines += ["", "Settings of the problem", *setting_rows(problem, merged)]
    lines += [
        "",
        "Settings of the methods: KEY=VALUE for all that have it, METHOD.KEY=VALUE for one",
    ]
    owners: dict[str, list[str]] = {}
    for name, cls in methods.items():
        for row in setting_rows(cls, merged.get(name, {})):
            owners.setdefault(row, []).append(name)
    lines += [f"{row} ({', '.join(names)})" for row, names in owners.items()]
    return "\n".join(lines)


def setting_rows(cls: type[Settings], given: Layer) -> Iterator[str]:
    values = dotted(given)
    for path, field in leaves(cls):
        default = default_of(field)
        value = values.get(path, "..." if default is MISSING else plain(default))
        shown = json.dumps(value, separators=(",", ":")).replace('"', "")
        choices = get_args(field.type) if get_origin(field.type) is Literal else ()
        options = f" One of {', '.join(map(str, choices))}." if choices else ""
        description = field.metadata.get("description", "") + options
        yield _row(f"{path}={shown if len(shown) < 30 else '...'}", description)


def _row(name: str, text: str) -> str:
    return f"  {name:<31} {text}"
