"""From the command line to a checked `Study`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from orchestrator.places import absolute, copy_of, is_s3, shared
from orchestrator.study.commands import with_programs_apart
from orchestrator.study.fields import SEE_HELP, build, dotted, keys, leaves, listed, plain
from orchestrator.study.layers import (
    Layer,
    argument_layer,
    benchmark_layers,
    file_layers,
    merge,
    space_layers,
    with_benchmarks_read,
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
from orchestrator.study.schema import QUALIFIER, RESERVED, Study, SweepSettings
from orchestrator.study.space import by_path
from orchestrator.wording import check_labels, check_names, unknown
from trainables import (
    InputError,
    Json,
    Method,
    Order,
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
COMMON = (
    *("store", "out", "dry_run", "executor", "cluster", "resources", "mlflow", "timeout"),
    *("predictions", "depends", "ignore_changes", "trace_files"),
)
"""The settings that are of a whole experiment, and not of one benchmark."""


def load_study(arguments: Sequence[str]) -> Study:
    user_code.begin()
    source, layers = read_layers(arguments)
    return build_study(Path(source).stem, layers, arguments)


def build_study(name: str, layers: Sequence[Layer], arguments: Sequence[str]) -> Study:
    benchmarks: dict[str, Study] = {}
    for benchmark, own in benchmark_layers(layers).items():
        if not TASK_NAME.fullmatch(benchmark):
            raise InputError(f"rename the benchmark '{benchmark}': it must do as a folder's name")
        if benchmark.replace(" ", "_") in (other.replace(" ", "_") for other in benchmarks):
            raise InputError(f"rename the benchmark '{benchmark}': another's name is too like it")
        try:
            benchmarks[benchmark] = _build(name, own, arguments)
        except InputError as error:
            raise InputError(f"in the benchmark {benchmark}: {error}") from None
    study = _joined(benchmarks, layers) if benchmarks else _build(name, layers, arguments)
    for settings in (each.settings for each in study.each_benchmark.values()):
        if settings.tune and settings.space:
            raise InputError("tune: and space= both choose settings, so pass null for one of them")
        if study.is_experiment and (settings.budget or settings.until.width):
            raise InputError("with benchmarks: or tune:, the orders are fixed: no budget or until")
    return study


def _joined(benchmarks: Mapping[str, Study], layers: Sequence[Layer]) -> Study:
    """One cluster runs them all, so a benchmark that needs no GPU gets one if another does."""
    host = max(benchmarks.values(), key=lambda study: study.settings.resources.gpus != 0)
    for name, study in benchmarks.items():
        ours, theirs = (dotted(plain(each.settings)) for each in (host, study))
        theirs["resources.gpus"] = theirs["resources.gpus"] or ours["resources.gpus"]
        for path in ours.keys() & theirs:
            if path.partition(".")[0] in COMMON and ours[path] != theirs[path]:
                raise InputError(
                    f"{name} has another {path} than other benchmarks. Set it for all."
                )
    resolved = {"benchmarks": {name: study.resolved for name, study in benchmarks.items()}}
    copies = {url: copy for study in benchmarks.values() for url, copy in study.data_copies.items()}
    return replace(
        host, layers=layers, resolved=resolved, data_copies=copies, benchmarks=benchmarks
    )


def _build(name: str, layers: Sequence[Layer], arguments: Sequence[str]) -> Study:
    layers = with_programs_apart(layers)
    problem_class = problem_of(layers)
    method_classes = methods_of(problem_class, layers)
    _check_keys(layers, problem_class, method_classes)
    values = merged_values(layers, problem_class, method_classes)
    of_sweep = values[QUALIFIER]
    asked = listed(of_sweep.get("methods", next(iter(problem_class.methods), None)))
    of_sweep |= {"methods": [*map(short_name, asked)], "define": definitions(layers)}
    if shared("store"):
        of_sweep["store"] = {"path": shared("store"), **of_sweep.get("store", {})}
        values["data_root"] = values.get("data_root") or shared("data")

    settings = build(SweepSettings, of_sweep)
    if settings.benchmarks:
        raise InputError("a benchmark cannot have benchmarks, or extend a file that has")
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
    tasks, design = choose_orders(settings, available)
    if settings.increment and (doubt := _doubt(settings, problem, design.orders)):
        raise InputError(doubt)

    # With its `out`, a changed copy of study.yaml would be refused.
    sweep = plain(replace(settings, out=None, dry_run=False))
    sweep |= {key: _with_numbers(sweep[key]) for key in ("space", "tune")}
    del sweep["benchmarks"]
    taken = _users_names(problem_class, method_classes)
    # A bare `depends` would be looked for beside study.yaml.
    sweep[QUALIFIER] = {key: sweep.pop(key) for key in sorted({*taken, "depends"} & {*sweep})}
    resolved = {**plain(problem), **sweep, **urls, **plain(methods)}
    return Study(
        name,
        settings,
        problem,
        methods,
        tasks,
        design,
        resolved,
        layers,
        arguments,
        taken,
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
            root = getattr(problem, "data_root", None)
            elsewhere = "\nIf the data is on S3 or only on a cluster, list its classes in classes=."
            is_here = isinstance(root, Path) and root.expanduser().exists()
            raise InputError(f"{error}{'' if is_here else elsewhere}") from None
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


def _doubt(settings: SweepSettings, problem: Problem, orders: Mapping[Order, str]) -> str:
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
    return source, layers + [with_benchmarks_read(part, layers, Path("-")) for part in typed]


def merged_values(
    layers: Sequence[Layer], problem: type[Problem], methods: Mapping[str, type[Method]]
) -> Layer:
    """The sweep's settings are under `QUALIFIER`, and each method's under its name."""
    ours = keys(SweepSettings).keys() - _users_names(problem, methods)
    spelled_out = []
    for layer in [{QUALIFIER: {"direction": problem.DIRECTION}}, *layers]:
        # A bare setting goes to every method that has it, beneath what the layer says by name.
        bare = layer.keys() - {*RESERVED, *keys(problem)}
        for name, cls in methods.items():
            if own := {key: layer[key] for key in keys(cls) if key in bare}:
                spelled_out.append({name: own})
        qualified = layer.get(QUALIFIER) or {}
        if not isinstance(qualified, dict):
            raise InputError(f"{QUALIFIER}. goes before a setting, as in {QUALIFIER}.timeout=2h")
        of_sweep = {key: value for key, value in layer.items() if key in ours} | qualified
        # A method's heading with nothing under it says nothing.
        said = {key: item for key, item in layer.items() if item is not None or key not in methods}
        spelled_out.append(said | {QUALIFIER: _spelled_out(of_sweep, problem.metric)})
    return merge(spelled_out)


def _users_names(problem: type[Problem], methods: Mapping[str, type[Method]]) -> set[str]:
    declared = {key for cls in (problem, *methods.values()) for key in keys(cls)}
    return keys(SweepSettings).keys() & {*declared, *methods} - {*RESERVED}


def _spelled_out(of_sweep: Layer, metric: str) -> Layer:
    """Undo the shorthands, so that one layer's spelling merges with another's."""
    whole = dict(of_sweep)
    if isinstance(store := whole.get("store"), str):
        whole["store"] = {"path": store}
    if "direction" in whole:
        asked = whole["direction"] or {}
        by_metric = dotted(asked) if isinstance(asked, Mapping) else {metric: asked}
        whole["direction"] = {name: read_direction(word) for name, word in by_metric.items()}
    if isinstance(labels := whole.get("labels"), dict):  # A name may hold dots.
        whole["labels"] = dotted(labels)
    for key in ("space", "tune"):
        if isinstance(space := whole.get(key), dict) and isinstance(space.get("settings"), dict):
            whole[key] = space | {"settings": dict(by_path(space["settings"]))}
    return whole


def _with_numbers(value: Json) -> Json:
    """For study.yaml: text that was kept for later becomes a number, if that loses no spelling."""
    if isinstance(value, dict):
        if value.keys() <= {"low", "high", "log"}:  # A range's ends are numbers, however spelled.
            return literal(value)
        return {key: _with_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_numbers(item) for item in value]
    return literal(value) if str(literal(value)) == value else value


def _check_keys(
    layers: Sequence[Layer], problem: type[Problem], methods: Mapping[str, type[Method]]
) -> None:
    classes: list[type[Settings]] = [SweepSettings, problem, *methods.values()]
    paths = [path for cls in classes for path, _ in leaves(cls)]
    paths += [path for name, cls in methods.items() for path, _ in leaves(cls, f"{name}.")]
    known = {QUALIFIER, *methods, *(path.partition(".")[0] for path in paths)}
    for key, value in (item for layer in layers for item in layer.items()):
        if key not in known:
            raise unknown("setting", next(iter(dotted({key: value}))), ["study", *paths], SEE_HELP)
