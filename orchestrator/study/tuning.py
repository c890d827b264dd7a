"""What `tune:` asks of one benchmark: each method's space, and the runs that judge its trials."""

from collections.abc import Mapping, Sequence
from itertools import count, cycle

from orchestrator.study.designs import BalancedDesign, Row
from orchestrator.study.fields import keys, listed
from orchestrator.study.loading import build_study
from orchestrator.study.schema import QUALIFIER, Study
from orchestrator.study.search_space import OTHER_SEEDS, SearchSpace
from orchestrator.wording import check_names
from trainables import InputError, Json


def spaces_to_tune(study: Study) -> dict[tuple[str, str], SearchSpace]:
    """By benchmark and method. A method that has none of the settings has no space."""
    benchmarks, spaces, used = study.each_benchmark, {}, set[str]()
    tunes = {name: own.settings.tune for name, own in benchmarks.items() if own.settings.tune}
    for name, tune in tunes.items():
        check_names("benchmark in tune.on", [on := tune.on or name], benchmarks)
        for method in benchmarks[name].methods:
            paths = _paths_of(method, benchmarks[name], tune.settings)
            used |= {*paths.values()}
            if tunes.get(on) != tune or paths != _paths_of(method, benchmarks[on], tune.settings):
                raise InputError(
                    f"with tune.on, {on} needs the same `tune:` as {name}, and a method {method} "
                    "with the same settings to tune"
                )
            _check_not_typed(study.arguments, name, method, paths)
            if paths and name != tune.on and (on, method) not in spaces:
                settings = {path: tune.settings[typed] for path, typed in paths.items()}
                space = {"mode": "tpe", "method": method, "settings": settings}
                layers = [*benchmarks[on].layers, {QUALIFIER: {"tune": None}}, {"space": space}]
                spaces[on, method] = SearchSpace(build_study(study.name, layers, study.arguments))
    # `methods=` on the command line may leave out a method that the file tunes.
    layers = [layer for own in benchmarks.values() for layer in own.layers]
    left_out = {name for layer in layers for name in listed(layer.get("methods"))}
    left_out -= {method for own in benchmarks.values() for method in own.methods}
    for path, values in (item for tune in tunes.values() for item in tune.settings.items()):
        if values is not None and path not in used and path.partition(".")[0] not in left_out:
            raise InputError(
                f"in tune.settings, no method has the setting {path}. A setting of the problem is "
                "the same for every method: for the learning rate, tune lr_scale. To leave it out, "
                f"pass tune.settings.{path}=null."
            )
    return spaces


def _paths_of(method: str, study: Study, settings: Mapping[str, Json]) -> dict[str, str]:
    """The method's own settings, each with the key of `tune.settings` that gives its values."""
    if method not in study.methods or study.methods[method].is_trivial:
        return {}
    own = keys(type(study.methods[method])).keys() - keys(type(study.problem))
    named = {path.partition(".")[2]: path for path in settings if path.startswith(f"{method}.")}
    return {
        path: typed
        for path, typed in ({path: path for path in settings} | named).items()
        if path.partition(".")[0] in own and settings[typed] is not None
    }


def _check_not_typed(
    arguments: Sequence[str], benchmark: str, method: str, paths: Mapping[str, str]
) -> None:
    """The command line wins over the file, but here the tuning would overrule it."""
    typed = (argument.partition("=")[0].removeprefix(f"{QUALIFIER}.") for argument in arguments)
    given = {key.removeprefix(f"benchmarks.{benchmark}.") for key in typed}
    for path, key in paths.items():
        if given & {path, f"{method}.{path}"} and f"tune.settings.{key}" not in given:
            fixed = key if path in given else f"{method}.{path}"
            raise InputError(
                f"{method}'s {path} is tuned, so a value on the command line would do nothing. "
                f"To fix it at that value, add tune.settings.{fixed}=null."
            )


def studies_in(study: Study) -> list[Study]:
    """Between them they read all that its runs may: each benchmark, and each value of a space."""
    spaces = [SearchSpace(study)] if study.settings.space else spaces_to_tune(study).values()
    return [*study.each_benchmark.values()] + [
        varied
        for space in spaces
        for values in ({}, *space.probes())
        for varied in space.studies(values, only_judged=False).values()
    ]


def tuning_rows(study: Study, runs: int) -> Sequence[Row]:
    """Each has a seed of its own, which no reported run has, and so does not change with those."""
    design, asked = study.design, study.settings.orders
    rows = design.rows(design.max_orders, study.settings.seeds)
    reported = {row.seed for of_order in rows for row in of_order}
    ranges = (range(first, first + runs) for first in count(OTHER_SEEDS, runs))
    seeds = next(seeds for seeds in ranges if reported.isdisjoint(seeds))
    if not (asked.drawn or asked.with_own_seeds):
        return [Row(*row, "list") for row in zip(seeds, cycle(design.orders))]
    kind = type(design) if design.is_by_seed else BalancedDesign
    return kind(design.allowed, OTHER_SEEDS, seeds).first(runs)
