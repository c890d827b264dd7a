"""`benchmarks:` and `tune:`: every method is tuned on every benchmark, and then all are run."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from orchestrator.planning.graph import Graph, ScoredGraph
from orchestrator.planning.nodes import Compute
from orchestrator.results.outcomes import Result, Search
from orchestrator.samplers.base import Batch, Batches, Sampler, describe_runs
from orchestrator.samplers.tuning import Tuner
from orchestrator.study import Study
from orchestrator.study.layers import Layer, nested
from orchestrator.study.loading import build_study
from orchestrator.study.schema import QUALIFIER
from orchestrator.study.search_space import with_only
from orchestrator.study.tuning import spaces_to_tune
from orchestrator.wording import count
from trainables import InputError, digest

K = TypeVar("K")


class Experiment(Sampler):
    skips_stored_batches = True

    def __init__(self, study: Study, compute: Compute) -> None:
        self._study, self._compute = study, compute
        self._spaces, benchmarks = spaces_to_tune(study), study.each_benchmark
        tuned_on = {own.settings.tune.on for own in benchmarks.values() if own.settings.tune}
        self._reported = {name: own for name, own in benchmarks.items() if name not in tuned_on}
        if not self._reported:
            raise InputError("tune.on names a benchmark to tune on, so it needs others to test on")
        # The folder stays when a method or a benchmark is added.
        self.id = digest(["experiment", study.name])[:10]
        self.as_given = {name: Graph(own, compute) for name, own in self._reported.items()}
        self._tunings: dict[tuple[str, str], Search] = {}
        self._running: Sequence[str] = ()
        self._scored: Sequence[ScoredGraph] = ()

    def batches(self) -> Batches[None]:
        tuners = {
            (name, method): Tuner(space, tune, self._compute).batches()
            for (name, method), space in self._spaces.items()
            if (tune := self._study.each_benchmark[name].settings.tune)
        }
        self._tunings = yield from side_by_side(tuners)
        studies = {name: tuned for name in self._reported if (tuned := self._tuned(name))}
        self._running = [*studies]
        if studies:
            self._scored = yield Batch([Graph(own, self._compute) for own in studies.values()])

    def result(self, running: Sequence[ScoredGraph] = ()) -> Result:
        tested = dict(zip(self._running, self._scored or running, strict=False))
        return Result(tested, tunings=self._tunings)

    def describe(self, graphs: Sequence[Graph]) -> dict[str, str]:
        given = self.as_given.values()
        runs = [describe_runs(graph)["runs"] for graph in given]
        rows = {"runs": "; ".join(dict.fromkeys(runs)) + ", for a benchmark" * (len(runs) > 1)}
        if self._spaces and not self._running:
            trainings = sum(node.trains for graph in given for node in graph.nodes.values())
            rows["runs"] += f"; {count(trainings, 'training')} in all, after the tuning"
            methods = ", ".join(dict.fromkeys(method for _, method in self._spaces))
            rows["tuning"] = f"{methods}; the estimates above cover only its next round"
        return rows

    def _tuned(self, name: str) -> Study | None:
        """A method whose every trial failed is left out, since untuned it would be at a loss."""
        study = self._reported[name]
        if not (tune := study.settings.tune):
            return study
        methods, layers = [*study.methods], list[Layer]()
        for method in study.methods:
            tuning = self._tunings.get((tune.on or name, method))
            if tuning and tuning.chosen:
                layers += [
                    nested(f"{method}.{path}", it) for path, it in tuning.chosen.values.items()
                ]
            elif tuning:
                methods.remove(method)
        if not methods:
            return None
        layers += [with_only(methods, study), {QUALIFIER: {"tune": None}}]
        return build_study(study.name, [*study.layers, *layers], study.arguments)


def side_by_side(parts: Mapping[K, Batches[Search]]) -> Batches[dict[K, Search]]:
    """Join their batches, so that together they keep the workers busy."""
    results: dict[K, Search] = {}
    answers: dict[K, list[ScoredGraph]] = {key: [] for key in parts}
    while answers:
        asked = {}
        for key, scored in answers.items():
            try:
                asked[key] = parts[key].send(scored) if scored else next(parts[key])
            except StopIteration as end:
                results[key] = end.value
        graphs = [graph for batch in asked.values() for graph in batch.graphs]
        in_turn = iter((yield Batch(graphs, "tuning")) if graphs else ())
        answers = {key: [next(in_turn) for _ in batch.graphs] for key, batch in asked.items()}
    return {key: results[key] for key in parts}
