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
        check_names("benchmark in tune.on", [tune.on or name], benchmarks)
        for method in benchmarks[name].methods:
            paths = _paths_of(method, benchmarks[name], tune.settings)
            used |= {*paths.values()}
            if paths and (on := tune.on or name, method) not in spaces:
                check_names(f"method of {on}", [method], benchmarks[on].methods)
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
                "the same for every method: for the learning rate, tune lr_scale."
            )
    return spaces


def _paths_of(method: str, study: Study, settings: Mapping[str, Json]) -> dict[str, str]:
    """The method's own settings, each with the key of `tune.settings` that gives its values."""
    own = keys(type(study.methods[method]))
    bare = {path: path for path in settings if path.partition(".")[0] in own}
    named = {path.partition(".")[2]: path for path in settings if path.startswith(f"{method}.")}
    paths = {path: typed for path, typed in (bare | named).items() if settings[typed] is not None}
    return {} if study.methods[method].is_trivial else paths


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
