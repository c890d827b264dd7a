"""A study with `problem=command`: which methods it has, and which settings each of them takes."""

import re
from collections.abc import Sequence
from itertools import product
from pathlib import Path

from orchestrator.study.fields import build, dotted, keys, listed, plain
from orchestrator.study.layers import COMMAND, Layer
from orchestrator.study.schema import QUALIFIER, RESERVED, Study, SweepSettings
from trainables import (
    BASELINES,
    Command,
    CommandMethod,
    InputError,
    Outline,
    Problem,
    command_problem,
    metric_name,
    user_code,
)

TAKEN = {*keys(SweepSettings), QUALIFIER, COMMAND, "data_root"}
OTHER_KIND = {"run": "train", "train": "run"}


def with_programs_apart(layers: Sequence[Layer]) -> Sequence[Layer]:
    """A method with `run` takes nothing of a study's `train` but the metric, and the reverse."""
    given = {path: value for layer in layers for path, value in dotted(layer).items()}
    defaults, resets = plain(Command()), []
    for path in filter(given.get, given):
        method, _, kind = path.partition(f".{COMMAND}.")
        if kind in OTHER_KIND and given.get(f"{COMMAND}.{OTHER_KIND[kind]}"):
            names = defaults.keys() - {"folder", "metric", "splits"}
            unsaid = (name for name in names if f"{method}.{COMMAND}.{name}" not in given)
            resets.append({method: {COMMAND: {name: defaults[name] for name in unsaid}}})
    return [*layers, *resets]


def problem_of_commands(layers: Sequence[Layer]) -> type[Problem]:
    commands = {name: _command(layers, name) for name in _method_names(layers)}
    asked = listed(next((part["methods"] for part in layers[::-1] if "methods" in part), None))
    compared = [commands[name] for name in asked if name in commands] or [*commands.values()][:1]
    if len(metrics := {metric_name(command.metric) for command in compared}) > 1:
        raise InputError(f"the methods must share one command.metric, not {sorted(metrics)}")
    has_val = all("val" in command.scored_splits for command in compared)
    for name, command in commands.items():
        if name in TAKEN or not name.isidentifier() or name in _settings(*commands.values()):
            raise InputError(
                f"rename the method '{name}': use letters, digits and '_', and no setting's name"
            )
        if reserved := command.settings & {*RESERVED, QUALIFIER}:
            raise InputError(
                f"rename the placeholder {{{min(reserved)}}}: the sweep has that setting"
            )
        if name in BASELINES and command.run and not _is_told(command):
            raise InputError(
                f"{name} is made from command.train. If your program has it as a method, put "
                "{method} in command.run, or give the method another name."
            )
    outline = Outline(
        metrics.pop(),
        ("val", "test") if has_val else ("test",),
        tuple((name, _settings(command)) for name, command in commands.items()),
        tuple(name for name in BASELINES if name in commands and not _is_told(commands[name])),
        tuple(name for name, command in commands.items() if command.run),
        len({command.folder for command in commands.values()}) > 1,
    )
    return command_problem(outline)


def check_commands(study: Study) -> None:
    """Raise unless this machine can run the study's commands, if it has any."""
    for method in study.methods.values():
        if isinstance(method, CommandMethod):
            if study.settings.resources.workers > 1:
                raise InputError("a command runs on one worker, so resources.workers must be 1")
            method.check(study.problem, study.tasks[0])
            if method.runs_whole_order:
                _check_order_reaches(method.command, study)


def _check_order_reaches(command: Command, study: Study) -> None:
    names, design = command.lines["fit"].placeholders, study.design
    by_seed = design.is_by_seed and "seed" in names and not design.orders
    is_implied = by_seed or len(design.orders) == design.max_orders == 1
    if "order" not in names and (study.settings.orders.sampler or not is_implied):
        raise InputError(
            "command.run has no {order}, so every run would learn the same one. If the program "
            "draws its order from {seed}, pass orders=by_seed alone."
        )


def find_named_files(study: Study) -> None:
    """Find the files that the commands name, as planning does, for `Study.input_files`."""
    tasks, seeds = sorted(study.tasks), study.settings.seeds
    for method, task, seed in product(study.methods.values(), tasks, seeds):
        if isinstance(method, CommandMethod):
            method.needs(study.problem, "fit", task, "train", seed, tasks)
            for split in study.problem.splits:
                method.needs(study.problem, "score", task, split, seed, tasks)


def _method_names(layers: Sequence[Layer]) -> list[str]:
    """Those that `methods` lists and those with a command, and one for the study's own command."""
    common = _command(layers, None)
    has_common = "fit" in common.lines
    headings = [(str(key), value) for layer in layers for key, value in layer.items()]
    headings = [(key, value) for key, value in headings if isinstance(value, dict)]
    defined = {name for key, value in headings if key == "define" for name in value}
    names = [name for layer in layers for name in listed(layer.get("methods"))]
    names = [name for name in names if name not in defined and not user_code.is_path(name)]
    names += [key for key, value in headings if COMMAND in value and key not in TAKEN]
    names = [*dict.fromkeys(names)]
    alike = [name for name in names if name not in {*dict(headings), *BASELINES}]
    if len(alike) > 1 and has_common and not _is_told(common):
        raise InputError(
            f"{alike[0]} and {alike[1]} would run the same command. Give one settings or a command "
            f"of its own, as {alike[1]}.{(name := common.lines['fit'].name)}=, or put {{method}} "
            f"in {name}."
        )
    if has_common and not alike:
        names.insert(0, _default_name(common))
    if not names:
        raise InputError("problem=command needs command.run or command.train: see docs/commands.md")
    return [*dict.fromkeys(names)]


def _default_name(command: Command) -> str:
    """`finetune` for `python finetune.py ...`."""
    files = (word for word in command.lines["fit"].words if re.search(r"\.[A-Za-z]+$", word))
    name = re.sub(r"\W", "_", Path(next(files, "")).stem)
    is_free = name.isidentifier() and name not in {*TAKEN, *BASELINES, *_settings(command)}
    return name if is_free else "sequential"


def _command(layers: Sequence[Layer], method: str | None) -> Command:
    values: Layer = {}
    for layer in layers:
        for part in (layer, layer.get(method or "")):
            given = part.get(COMMAND) or {} if isinstance(part, dict) else {}
            if not isinstance(given, dict):
                raise InputError("give the commands as command.train= and command.score=")
            values |= given
    return build(Command, values, f"{COMMAND}.")


def _settings(*commands: Command) -> tuple[str, ...]:
    return tuple(sorted({name for command in commands for name in command.settings}))


def _is_told(command: Command) -> bool:
    """Whether the program is given the method's name, and so has the methods itself."""
    return "fit" in command.lines and "method" in command.lines["fit"].placeholders
