"""The trials of a hyper-parameter space, as studies. Every listed value is checked at once."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product

from orchestrator.study import Study
from orchestrator.study.fields import dotted, keys, listed, plain
from orchestrator.study.layers import Layer, nested
from orchestrator.study.loading import TASK_NAME, build_study
from orchestrator.study.orders import MAX_STAGES
from orchestrator.study.registry import short_name
from orchestrator.study.schema import QUALIFIER
from orchestrator.study.space import MAX_TRIALS, Range
from orchestrator.wording import check_names
from trainables import InputError, Json

Values = Mapping[str, Json]
"""A value for each of the space's settings."""
OTHER_SEEDS = 500_000
"""Between the seeds that choose settings and those that test them. The luck that won a trial the
choice would else flatter its test scores too."""


class SearchSpace:
    def __init__(self, study: Study) -> None:
        assert study.settings.space
        self.study, self.settings = study, study.settings.space
        if "val" not in study.problem.splits:
            raise InputError(
                "a hyper-parameter search needs validation data, and this problem has one held-out "
                "split. A script offers both by taking `split` in its score function."
            )
        self.axes = self.settings.axes()
        self.method = self._judged_method()
        lines = {name: [*study.layers, it] for name, it in self.settings.variants().items()}
        if lines and study.benchmarks:
            raise InputError("a search runs on the benchmarks, so leave out space.lines")
        benchmarks = {name: own.layers for name, own in study.benchmarks.items()}
        self.variants = lines or benchmarks or {"": study.layers}
        """The layers of each. Every trial runs all the variants."""
        self._layers = next(iter(benchmarks.values()), study.layers)
        for name in self.settings.variants():
            if not TASK_NAME.fullmatch(name):
                raise InputError(f"rename '{name}' in space.lines: it must do as a folder's name")
        self._problems = [study.problem]
        self._studies: dict[str, dict[str, Study]] = {}
        for path, axis in self.axes.items():
            # As the setting's type reads them, so that 10, 10.0 and "10" are one value.
            typed = [
                self._value(self._vary({path: value}, self._layers), path)
                for value in _values(axis)
            ]
            if any(isinstance(value, list | dict) for value in typed):
                raise InputError(f"{path} holds several values, so a space cannot vary it")
            if isinstance(axis, Range):
                self.axes[path] = replace(axis, low=typed[0], high=typed[1])
            else:
                self.axes[path] = [*dict.fromkeys(typed)]
        self.defaults = {path: self._value(study, path) for path in self.axes}
        self._check_size()

    def listed(self) -> list[Values]:
        """The trials known in advance: all of them, but for TPE, which begins at the defaults."""
        if self.settings.mode == "tpe":
            return [self.defaults] if all(map(self._holds_default, self.axes)) else []
        if self.settings.mode == "grid":
            return self.grid()
        moved = ({**self.defaults, **probe} for probe in self.probes())
        return [self.defaults, *(values for values in moved if values != self.defaults)]

    def grid(self) -> list[Values]:
        combinations = product(*map(_values, self.axes.values()))
        return [dict(zip(self.axes, values, strict=True)) for values in combinations]

    def probes(self) -> list[Values]:
        """A trial for each listed value and each end of a range: it may read other settings."""
        return [{path: value} for path, axis in self.axes.items() for value in _values(axis)]

    def studies(self, values: Values, only_judged: bool = True) -> dict[str, Study]:
        """A trial's study for each variant."""
        methods = with_only([self.method], self.study) if only_judged else {}
        values = {**self.defaults, **values}
        trial = repr([values, methods])
        if trial not in self._studies:
            self._studies[trial] = {
                name: self._vary(values, [*layers, methods])
                for name, layers in self.variants.items()
            }
        return self._studies[trial]

    def tested(self, values: Values) -> dict[str, Study]:
        """The chosen trial beside the other methods, on seeds that no trial saw."""
        return {
            name: self._vary(values, [*self.variants[name], {QUALIFIER: {"seeds": seeds}}])
            for name, study in self.studies(values).items()
            for seeds in [[seed + OTHER_SEEDS for seed in study.settings.seeds]]
        }

    def spelled(self, path: str) -> str:
        """A method's setting with the judged method's name before it, so that it moves no other."""
        own = keys(type(self.study.methods[self.method])).keys() - keys(type(self.study.problem))
        return f"{self.method}.{path}" if path.partition(".")[0] in own else path

    def command_for(self, values: Values) -> str:
        """The command that runs the study without the space, with a trial's values."""
        arguments = self.study.arguments
        left_out = {"space", "out"} - self.study.users_names
        kept = [text for text in arguments if re.split("[=.]", text)[0] not in left_out]
        if not any(text.startswith("space=") for text in arguments):
            kept.append("space=null")  # It may stand in the study's file.
        # Only the space's own `study:` may have named the judged method.
        lists = [listed(layer["methods"]) for layer in self.study.layers if "methods" in layer]
        named_before = len(lists) > 1 and self.method in map(short_name, lists[-2])
        if lists and not named_before and not any(text.startswith("methods=") for text in kept):
            kept.append(f"methods={','.join(lists[-1])}")
        for path, value in values.items():
            text = value if isinstance(value, str) else json.dumps(value)
            kept.append(f"{self.spelled(path)}={text}")
        seeds = ",".join(str(seed + OTHER_SEEDS) for seed in self.study.settings.seeds)
        kept.append(f"{QUALIFIER}." * ("seeds" in self.study.users_names) + f"seeds={seeds}")
        return replace(self.study, arguments=kept).command

    def _vary(self, values: Values, layers: Sequence[Layer]) -> Study:
        varied = [nested(self.spelled(path), value) for path, value in values.items()]
        layers = [*layers, *varied, {"space": None}]
        study = build_study(self.study.name, layers, self.study.arguments)
        # An equal problem has read and hashed its data already.
        if study.problem not in self._problems:
            self._problems.append(study.problem)
        return replace(study, problem=self._problems[self._problems.index(study.problem)])

    def _value(self, study: Study, path: str) -> Json:
        judged = {**plain(study.problem), self.method: plain(study.methods[self.method])}
        spelled, values = self.spelled(path), dotted(judged)
        if spelled not in values:
            raise InputError(f"{path} is no single setting of the problem or of {self.method}")
        return values[spelled]

    def _judged_method(self) -> str:
        firsts, methods = {path.partition(".")[0] for path in self.axes}, self.study.methods
        if self.settings.method:
            check_names("method to judge", [self.settings.method], methods)
            return self.settings.method
        touched = [name for name, method in methods.items() if firsts & {name, *keys(type(method))}]
        candidates = touched or list(methods)
        if len(candidates) > 1:
            raise InputError(f"pass space.method=, the one to judge of {', '.join(candidates)}")
        return candidates[0]

    def _holds_default(self, path: str) -> bool:
        axis, default = self.axes[path], self.defaults[path]
        if isinstance(axis, Range):
            return default is not None and axis.low <= default <= axis.high
        return default in axis

    def _check_size(self) -> None:
        lengths = [len(axis) for axis in self.axes.values() if isinstance(axis, list)]
        sizes = {
            "grid": math.prod(lengths),
            "one_at_a_time": sum(lengths),
            "tpe": self.settings.points,
        }
        studies = self.studies({}).values()
        if self.settings.score != "final" and any(len(study.tasks) < 2 for study in studies):
            raise InputError(f"space.score={self.settings.score} needs at least two tasks")
        stages = sum(
            len(rows) * len(study.tasks)
            for study in studies
            for rows in study.design.rows(study.design.max_orders, study.settings.seeds)
        )
        trials = sizes[self.settings.mode]
        if trials > MAX_TRIALS or trials * stages > MAX_STAGES:
            raise InputError(
                f"{trials:,} trials of {stages:,} stages each are too many: the limits are "
                f"{MAX_TRIALS:,} trials and {MAX_STAGES:,} stages. Use space.mode=tpe, fewer "
                "values, or orders=sample:N."
            )


def with_only(methods: Sequence[str], study: Study) -> Layer:
    """Leaves out the study's other methods, from the settings that name them too."""
    rival, trusted = study.settings.compare_with, study.settings.trust_seeds
    naming = {
        "compare_with": rival if rival in methods and len(methods) > 1 else None,
        "trust_seeds": [name for name in trusted if name in methods],
    }
    return {"methods": [*methods], QUALIFIER: naming}


def _values(axis: list[Json] | Range) -> list[Json]:
    return [axis.low, axis.high] if isinstance(axis, Range) else axis
