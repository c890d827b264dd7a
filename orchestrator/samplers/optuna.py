"""`space=`: a hyper-parameter search. Optuna proposes trials, and validation data judges them.

A few trials are open at a time. With TPE each first runs a few of its orders, and is pruned if it
is below the median there. The last batch is the chosen trial with every method of the study, and
only that one is scored on test data.
"""

import random
from collections.abc import Sequence
from dataclasses import replace

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import TrialState

from orchestrator.planning.graph import Graph, ScoredGraph
from orchestrator.planning.nodes import Compute
from orchestrator.results.outcomes import Result, Search
from orchestrator.results.trials import Trial, judge
from orchestrator.samplers.base import Batch, Sampler
from orchestrator.statistics.scores import better_sign
from orchestrator.study import Study
from orchestrator.study.fields import plain
from orchestrator.study.search_space import SearchSpace, Values
from orchestrator.study.space import Range
from orchestrator.wording import count
from trainables import digest, literal

STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}


class OptunaSampler(Sampler):
    def __init__(self, space: SearchSpace, compute: Compute) -> None:
        self.space, self.settings, self.compute = space, space.settings, compute
        self._is_tpe = self.settings.mode == "tpe"
        listed = space.listed()
        self._budget = self.settings.points if self._is_tpe else len(listed)
        self._optuna = self._create_optuna_study()
        for values in listed:
            self._optuna.enqueue_trial(dict(values))

        self._finished: list[Trial] = []
        self._open: dict[int, optuna.Trial] = {}
        """Optuna's side of the trials that were proposed together, by number."""
        self._trials: dict[int, Trial] = {}
        """Our side of the same trials."""
        self._first_orders: int | None = None
        """How many orders the open trials are running, if they may be pruned after that."""
        self._chosen: Trial | None = None
        self._chosen_runs: dict[str, ScoredGraph] = {}

        at_defaults = space.studies({}, only_judged=False).values()
        self.as_given = [Graph(study, compute) for study in at_defaults]
        self.id = self._make_id()
        if self._is_tpe:
            self.preview = self._graphs({})

    def ask(self) -> Batch | None:
        if not self._open and len(self._finished) < self._budget:
            self._open_trials()
        if self._open:
            graphs = [
                graph
                for trial in self._running()
                for graph in self._graphs(trial.values, self._first_orders)
            ]
            return Batch(graphs, self._title())
        if self._chosen or all(trial.state != "complete" for trial in self._finished):
            return None
        self._chosen = self._finished[self._optuna.best_trial.number]
        studies = self.space.studies(self._chosen.values, only_judged=False).values()
        return Batch([Graph(study, self.compute) for study in studies], "the chosen trial")

    def tell(self, scored: Sequence[ScoredGraph]) -> list[str]:
        if self._chosen:
            self._chosen_runs = dict(zip(self.space.variants, scored, strict=True))
            return []
        graphs = iter(scored)
        for trial in self._running():
            by_variant = {variant: next(graphs) for variant in self.space.variants}
            self._trials[trial.number] = judge(trial, by_variant, self.settings)
        if self._first_orders:
            self._prune(self._first_orders)
            self._first_orders = None
            if self._running():
                return []
        return self._close_trials()

    def result(self, running: Sequence[ScoredGraph] = ()) -> Result:
        search = Search(self.space, list(self._finished), self._optuna, self._chosen)
        return Result(self._chosen_runs, search=search)

    def describe(self, graphs: Sequence[Graph]) -> dict[str, str]:
        space, runs = self.space, count(sum(len(graph.runs) for graph in graphs), "run")
        trials = f"up to {self._budget}" if self._is_tpe else self._budget
        scope = "the first trial" if self._is_tpe else "all the trials"
        methods = space.method
        if others := [name for name in space.study.methods if name != space.method]:
            counted = {node for graph in graphs for node in graph.nodes.values()}
            every = {node for graph in self.as_given for node in graph.nodes.values()}
            further = count(sum(node.trains for node in every - counted), "further training")
            methods += f"; then {', '.join(others)} beside the chosen trial, in about {further}"
        return {
            "search": f"{self.settings.mode} over {', '.join(space.axes)}: {trials} trials",
            "tasks": "; ".join(", ".join(study.tasks) for study in space.studies({}).values()),
            "methods": methods,
            "runs": f"{runs} for {scope}; then the chosen trial is tested",
        }

    def _create_optuna_study(self) -> optuna.Study:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        at_random = max(3, min(10, self.settings.points // 3))
        higher_is_better = better_sign(self.settings.score, self.space.study.direction) > 0
        return optuna.create_study(
            direction="maximize" if higher_is_better else "minimize",
            sampler=optuna.samplers.TPESampler(seed=self.settings.seed, n_startup_trials=at_random),
            pruner=optuna.pruners.MedianPruner(n_startup_trials=at_random),
        )

    def _open_trials(self) -> None:
        number = self._budget - len(self._finished)
        if self._is_tpe:
            number = min(number, self.settings.parallel)
            self._first_orders = self.settings.prune_after
        distributions = {path: self._distribution(path) for path in self.space.axes}
        for _ in range(number):
            proposed = self._optuna.ask(distributions)
            self._open[proposed.number] = proposed
            self._trials[proposed.number] = Trial(proposed.number, proposed.params)

    def _running(self) -> list[Trial]:
        return [trial for trial in self._trials.values() if trial.state == "running"]

    def _title(self) -> str:
        if not self._is_tpe:
            return ""
        done = len(self._finished)
        return f"trials {done + 1} to {done + len(self._open)} of {self._budget}"

    def _prune(self, orders_run: int) -> None:
        if all(study.max_orders <= orders_run for study in self.space.studies({}).values()):
            return
        for trial in self._running():
            self._open[trial.number].report(trial.objective, orders_run)
            if self._open[trial.number].should_prune():
                self._trials[trial.number] = replace(trial, state="pruned")

    def _close_trials(self) -> list[str]:
        progress = []
        for trial in self._trials.values():
            if trial.state == "running":
                trial = replace(trial, state="complete")
            value = trial.objective if trial.state == "complete" else None
            self._optuna.tell(self._open[trial.number], value, STATES[trial.state])
            self._finished.append(trial)
            progress.append(f"Trial {trial.number}: {trial}: {trial.state}, {trial.objective:.2f}")
        self._open, self._trials = {}, {}
        return progress if self._is_tpe else []

    def _graphs(self, values: Values, first_orders: int | None = None) -> list[Graph]:
        """A trial's graph for each variant, scored on validation data alone."""
        studies = self.space.studies(values).values()
        return [Graph(_shortened(study, first_orders), self.compute, ["val"]) for study in studies]

    def _distribution(self, path: str) -> BaseDistribution:
        axis = self.space.axes[path]
        if not isinstance(axis, Range):
            if self.settings.mode == "one_at_a_time":
                axis = [*axis, self.space.defaults[path]]
            return CategoricalDistribution(list(dict.fromkeys(axis)))
        if isinstance(axis.low, int):
            return IntDistribution(axis.low, int(axis.high), log=axis.log)
        return FloatDistribution(axis.low, axis.high, log=axis.log)

    def _make_id(self) -> str:
        space = self.space
        described = plain(self.settings) | {"settings": plain(space.axes), "description": ""}
        described["lines"] = literal(self.settings.variants())
        del described["metrics"], described["paired_over"]  # They change only the figure.
        if space.study.direction == "minimize":  # It then chooses another trial.
            described["direction"] = space.study.direction
        graphs = list(self.as_given)
        for values in space.probes():
            graphs += self._graphs(values, first_orders=1)
        return digest([described, list(space.axes), [graph.id for graph in graphs]])[:10]


def _shortened(study: Study, orders: int | None) -> Study:
    """The study with a few orders, drawn at random since neighbours in a list begin alike."""
    if orders is None:
        return study
    if study.balanced:
        shorter = replace(study.balanced, size=min(orders, study.balanced.size))
        return replace(study, orders={}, balanced=shorter)
    shuffled = random.Random(0).sample(list(study.orders.items()), len(study.orders))
    return replace(study, orders=dict(shuffled[:orders]))
