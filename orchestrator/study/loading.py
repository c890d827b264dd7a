"""From the command line to a checked `Study`."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from orchestrator.places import absolute, copy_of, is_s3, shared
from orchestrator.study.fields import SEE_HELP, build, dotted, keys, leaves, plain
from orchestrator.study.layers import (
    Layer,
    argument_layer,
    file_layers,
    listed,
    merge,
    space_layers,
)
from orchestrator.study.orders import choose_orders
from orchestrator.study.registry import (
    check_metrics,
    definitions,
    first_script,
    methods_of,
    problem_of,
    short_name,
)
from orchestrator.study.schema import QUALIFIER, RESERVED, YIELDING, Study, SweepSettings
from orchestrator.study.space import with_axes_joined
from orchestrator.wording import check_labels, check_names, unknown
from trainables import (
    InputError,
    Json,
    Method,
    Problem,
    Settings,
    literal,
    members_of,
    read_direction,
    user_code,
)

DEFAULT_STUDY = "demo"
# Task names stand in file names, MLflow's metric names and spreadsheet cells.
TASK_NAME = re.compile(r"\w([\w .-]{0,48}\w)?|-\d+")
MAX_CLASSES = 100_000


def load_study(arguments: Sequence[str]) -> Study:
    user_code.begin()
    source, layers = read_layers(arguments)
    return build_study(Path(source).stem, layers, arguments)


def build_study(name: str, layers: Sequence[Layer], arguments: Sequence[str]) -> Study:
    problem_class = problem_of(layers)
    method_classes = methods_of(problem_class, layers)
    _check_keys(layers, problem_class, method_classes)
    values = merged_values(layers)
    asked = listed(values.get("methods", next(iter(problem_class.methods), None)))
    values |= {"methods": [*map(short_name, asked)], "define": definitions(layers)}
    if shared("store"):
        values["store"] = {"path": shared("store"), **values.get("store", {})}
        values["data_root"] = values.get("data_root") or shared("data")

    of_sweep = {key: value for key, value in values.items() if key in RESERVED}
    settings = build(SweepSettings, of_sweep | values.get(QUALIFIER, {}))
    of_problem = {key: values[key] for key in keys(problem_class) if key in values}
    urls = {key: absolute(value) for key, value in of_problem.items() if is_s3(value)}
    problem = build(problem_class, of_problem | {key: copy_of(url) for key, url in urls.items()})
    check_names("method", settings.methods, method_classes)
    built = {
        name: build(cls, values.get(name, {}), f"{name}.")
        for name, cls in method_classes.items()
        if name in settings.methods or any(name in layer for layer in layers)
    }
    methods = {name: built[name] for name in settings.methods}

    check_metrics(settings.metrics, problem)
    if not problem.uses_torch and (settings.resources.tf32 or not settings.resources.deterministic):
        raise InputError(
            "resources.tf32 and resources.deterministic do not reach a command, which sets up its "
            "own torch. Give your program a flag for them."
        )
    user_code.current().not_inputs = settings.ignore_changes
    available = _classes(settings, problem) if settings.increment else _tasks(settings, problem)
    if odd := [name for name in available if not TASK_NAME.fullmatch(name)]:
        raise InputError(
            f"rename the {'class' if settings.increment else 'task'} '{odd[0]}': use up to 50 "
            "letters, digits and '_', with spaces, '.' or '-' only inside"
        )
    check_names("method or task to label", settings.labels, [*method_classes, *available])
    check_labels(settings.labels, settings.methods, available)
    check_names("method in trust_seeds", settings.trust_seeds, settings.methods)
    chosen = choose_orders(settings, available)
    if settings.increment and (doubt := _doubt(settings, problem, chosen.orders)):
        raise InputError(doubt)
    sweep = plain(settings)
    sweep[QUALIFIER] = {key: sweep.pop(key) for key in YIELDING}
    sweep["space"] = _with_numbers(sweep["space"])
    resolved = {**plain(problem), **sweep, **urls, **plain(methods)}
    return Study(
        name,
        settings,
        problem,
        methods,
        *chosen,
        resolved,
        layers,
        arguments,
        code=user_code.current(),
        data_copies={url: copy_of(url) for url in urls.values()},
    )


def _tasks(settings: SweepSettings, problem: Problem) -> list[str]:
    available = problem.task_names()
    if not available and problem.class_names() is None:
        raise InputError("the study defines no task")
    if not available and problem.class_names():
        raise InputError("the study defines no task. To order its classes, pass increment=2.")
    if not available:
        raise InputError(
            "name the tasks: tasks=a,b,c, or TASKS = [...] in a script. Or order classes, as in "
            "classes=10 increment=2."
        )
    check_names("task", settings.tasks or (), available)
    return available


def _classes(settings: SweepSettings, problem: Problem) -> list[str]:
    asked = settings.classes
    is_number = asked is not None and len(asked) == 1 and asked[0].isdecimal()
    try:
        known = problem.class_names()
    except InputError as error:
        if is_number or not asked:
            raise InputError(
                f"{error}\nIf the data is on S3 or only on a cluster, list its classes in classes=."
            ) from None
        known = []  # Planning meets any fault of the data again, on a machine that has it.
    if known is None:
        raise InputError(f"increment= orders classes, and {settings.problem} has only tasks")
    if not (known or asked):
        raise InputError(
            "name the classes: classes=10, classes=cat,dog,fox, or CLASSES = [...] in a script. If "
            f"your code has a setting `classes` of its own, write {QUALIFIER}.classes=."
        )
    if asked and is_number:
        number = int(asked[0])
        if not 0 < number <= (len(known) or MAX_CLASSES):
            raise InputError(f"classes={number} must be from 1 to {len(known) or MAX_CLASSES:,}")
        return known[:number] or [str(name) for name in range(number)]
    check_names("class", asked or known, known or asked or ())
    return list(asked or known)


def _doubt(settings: SweepSettings, problem: Problem, orders: Mapping[tuple[str, ...], str]) -> str:
    typed = [order for order, source in orders.items() if source in ("list", *settings.order_sets)]
    ordered = [name for order in typed[:1] for step in order for name in members_of(step)]
    listed = settings.classes if len(settings.classes or ()) > 1 else ()
    try:
        return problem.doubt_about(listed or (), ordered)
    except InputError:  # The data is elsewhere, and the study is loaded again there.
        return ""


def read_layers(arguments: Sequence[str]) -> tuple[str, list[Layer]]:
    typed = [argument_layer(argument) for argument in arguments]
    studies = [str(layer.pop("study")) for layer in typed if "study" in layer]
    problems = [str(layer["problem"]) for layer in typed if "problem" in layer]
    if not (problems or studies) and (script := first_script(typed)):
        problems, typed = [script], [{"problem": script}, *typed]
    if problems and not studies:  # The default study's settings would be of another problem.
        source, layers = problems[-1].partition(":")[0], []
    else:
        source = [DEFAULT_STUDY, *studies][-1]
        layers = file_layers(source)
        is_named = problems or any("problem" in layer for layer in layers)
        if not is_named and (script := first_script([*layers, *typed])):
            layers.insert(0, {"problem": script})
    spaces = [layer.pop("space") for layer in typed if isinstance(layer.get("space"), str)]
    if spaces:
        layers += space_layers(spaces[-1], [*layers, *typed])
    return source, layers + typed


def merged_values(layers: Sequence[Layer]) -> Layer:
    problem = problem_of(layers)
    methods, joined = methods_of(problem, layers), with_axes_joined(layers)
    if problem.DIRECTION is not None:
        joined.insert(0, {QUALIFIER: {"direction": _declared_direction(problem)}})
    return merge([part for layer in joined for part in _spell_out(layer, problem, methods)])


def users_names(problem: type[Problem], methods: Mapping[str, type[Method]]) -> set[str]:
    """The names in `YIELDING` that the problem or a method has for settings of its own."""
    declared = {key for cls in (problem, *methods.values()) for key in keys(cls)}
    return {*YIELDING} & {*declared, *methods}


def _with_numbers(value: Json) -> Json:
    """For study.yaml: text that was kept for later becomes a number, if that loses no spelling."""
    if isinstance(value, dict):
        if value.keys() <= {"low", "high", "log"}:  # A range's ends are numbers, however spelled.
            return literal(value)
        return {key: _with_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_numbers(item) for item in value]
    return literal(value) if str(literal(value)) == value else value


def _declared_direction(problem: type[Problem]) -> Json:
    """A script may have a DIRECTION that is about something else."""
    declared = problem.DIRECTION
    if isinstance(declared, Mapping):
        return dict(declared) if any(map(_looks_like_direction, declared.values())) else {}
    return declared if _looks_like_direction(declared) else {}


def _looks_like_direction(value: object) -> bool:
    return isinstance(value, str) and value.lower().startswith(("min", "max", "lower", "higher"))


def _check_keys(
    layers: Sequence[Layer], problem: type[Problem], methods: Mapping[str, type[Method]]
) -> None:
    classes: list[type[Settings]] = [SweepSettings, problem, *methods.values()]
    paths = [path for cls in classes for path, _ in leaves(cls)]
    paths += [path for name, cls in methods.items() for path, _ in leaves(cls, f"{name}.")]
    paths += [f"{QUALIFIER}.{key}" for key in YIELDING]
    known = {path.partition(".")[0] for path in paths} | set(methods)
    for key, value in (item for layer in layers for item in layer.items()):
        if key not in known:
            raise unknown("setting", next(iter(dotted({key: value}))), ["study", *paths], SEE_HELP)


def _spell_out(
    layer: Layer, problem: type[Problem], methods: Mapping[str, type[Method]]
) -> list[Layer]:
    """Undo the shorthands: `store=PATH`, and a setting without its method's name or its qualifier.

    The bare setting goes to every method that has it, beneath what the same layer says by name.
    """
    if isinstance(layer.get("store"), str):
        layer = {**layer, "store": {"path": layer["store"]}}
    layer = _qualified(layer, problem, {*YIELDING} - users_names(problem, methods))
    taken = {*RESERVED, *keys(problem)}
    bare = {}
    for name, cls in methods.items():
        if values := {key: layer[key] for key in keys(cls) if key in layer and key not in taken}:
            bare[name] = values
    # A method's heading with nothing under it says nothing.
    return [
        bare,
        {key: value for key, value in layer.items() if value is not None or key not in methods},
    ]


def _qualified(layer: Layer, problem: type[Problem], ours: Collection[str]) -> Layer:
    """The layer with the sweep's yielding settings under their qualifier."""
    qualified = layer.get(QUALIFIER) or {}
    if not isinstance(qualified, dict) or not qualified.keys() <= {*YIELDING}:
        raise InputError(f"{QUALIFIER}. goes before one of: {', '.join(YIELDING)}")
    qualified = {key: layer[key] for key in ours if key in layer} | qualified
    if "direction" in qualified:
        asked = qualified["direction"] or {}
        by_metric = dotted(asked) if isinstance(asked, dict) else {problem.metric: asked}
        qualified["direction"] = {
            metric: read_direction(word) for metric, word in by_metric.items()
        }
    if isinstance(qualified.get("labels"), dict):  # A name may hold dots.
        qualified["labels"] = dotted(qualified["labels"])
    return {key: value for key, value in layer.items() if key not in ours} | {QUALIFIER: qualified}
