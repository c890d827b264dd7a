"""`space=`: a hyper-parameter search. Optuna proposes trials, and validation data judges them.

A few trials are open at a time. With TPE each first runs a few of its orders, and is pruned if it
is below the median there. The last batch is the chosen trial with every method of the study, and
only that one is scored on test data, with other seeds.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import repeat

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
from orchestrator.samplers.base import Batch, Batches, Sampler
from orchestrator.statistics.scores import better_sign
from orchestrator.study.fields import plain
from orchestrator.study.search_space import SearchSpace, Values
from orchestrator.study.space import Range
from orchestrator.wording import count
from trainables import digest, literal

STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}


def create_optuna_study(space: SearchSpace, at_random: int) -> optuna.Study:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    higher_is_better = better_sign(space.settings.score, space.study.direction) > 0
    return optuna.create_study(
        direction="maximize" if higher_is_better else "minimize",
        sampler=optuna.samplers.TPESampler(seed=space.settings.seed, n_startup_trials=at_random),
        pruner=optuna.pruners.MedianPruner(n_startup_trials=at_random),
    )


def distributions_of(space: SearchSpace) -> dict[str, BaseDistribution]:
    found: dict[str, BaseDistribution] = {}
    for path, axis in space.axes.items():
        if not isinstance(axis, Range):
            default = [space.defaults[path]] * (space.settings.mode == "one_at_a_time")
            found[path] = CategoricalDistribution(list(dict.fromkeys([*axis, *default])))
        elif isinstance(axis.low, int):
            found[path] = IntDistribution(axis.low, int(axis.high), log=axis.log)
        else:
            found[path] = FloatDistribution(axis.low, axis.high, log=axis.log)
    return found


class OptunaSampler(Sampler):
    def __init__(self, space: SearchSpace, compute: Compute) -> None:
        self.space, self.settings, self.compute = space, space.settings, compute
        self._is_tpe = self.settings.mode == "tpe"
        listed = space.listed()
        self._budget = self.settings.points if self._is_tpe else len(listed)
        self._optuna = create_optuna_study(space, max(3, min(10, self.settings.points // 3)))
        for values in listed:
            self._optuna.enqueue_trial(dict(values))

        self._finished: list[Trial] = []
        self._chosen: Trial | None = None
        self._beside: dict[str, ScoredGraph] = {}
        self._tested: dict[str, ScoredGraph] = {}

        at_defaults = space.studies({}, only_judged=False)
        self.as_given = {name: Graph(study, compute) for name, study in at_defaults.items()}
        self.id = self._make_id()
        if self._is_tpe:
            self.preview = self._graphs({})

    def batches(self) -> Batches[None]:
        distributions = distributions_of(self.space)
        at_once = self.settings.parallel if self._is_tpe else self._budget
        for done in range(0, self._budget, at_once):
            end = min(done + at_once, self._budget)
            asked = [self._optuna.ask(distributions) for _ in range(done, end)]
            trials = [Trial(each.number, each.params) for each in asked]
            title = f"trials {done + 1} to {end} of {self._budget}" if self._is_tpe else ""
            if self._is_tpe and (first_orders := self.settings.prune_after):
                trials = yield from self._judged(trials, title, first_orders)
                trials = [*map(self._pruned, trials, asked, repeat(first_orders))]
            for trial in (yield from self._judged(trials, title)):
                state = "complete" if trial.state == "running" else trial.state
                value = trial.objective if state == "complete" else None
                self._optuna.tell(trial.number, value, STATES[state])
                self._finished.append(replace(trial, state=state))

        if any(trial.state == "complete" for trial in self._finished):
            self._chosen = self._finished[self._optuna.best_trial.number]
            # The sensitivity figure needs the other methods on the trials' own seeds.
            beside = self.space.studies(self._chosen.values, only_judged=False).values()
            graphs = [Graph(study, self.compute, ["val"]) for study in beside]
            tested = self.space.tested(self._chosen.values).values()
            graphs += [Graph(study, self.compute) for study in tested]
            scored = iter((yield Batch(graphs, "the chosen trial")))
            self._beside = {name: next(scored) for name in self.space.variants}
            self._tested = {name: next(scored) for name in self.space.variants}

    def result(self, running: Sequence[ScoredGraph] = ()) -> Result:
        search = Search(self.space, list(self._finished), self._chosen, self._optuna, self._beside)
        picked = f"{self._chosen} was chosen for {self.space.method} on validation data."
        return Result(self._tested, [picked] if self._chosen else [], search=search)

    def describe(self, graphs: Sequence[Graph]) -> dict[str, str]:
        space, runs = self.space, count(sum(len(graph.runs) for graph in graphs), "run")
        trials = f"up to {self._budget}" if self._is_tpe else self._budget
        scope = "the first trial" if self._is_tpe else "all the trials"
        methods = space.method
        if others := [name for name in space.study.methods if name != space.method]:
            counted = {node for graph in graphs for node in graph.nodes.values()}
            every = {node for graph in self.as_given.values() for node in graph.nodes.values()}
            further = count(
                sum(node.trains for node in [*every, *every - counted]), "further training"
            )
            methods += f"; then {', '.join(others)} beside the chosen trial, in about {further}"
        return {
            "search": f"{self.settings.mode} over {', '.join(space.axes)}: {trials} trials",
            "tasks": "; ".join(", ".join(study.tasks) for study in space.studies({}).values()),
            "methods": methods,
            "runs": f"{runs} for {scope}; then the chosen trial is tested",
        }

    def _judged(
        self, trials: list[Trial], title: str, first_orders: int | None = None
    ) -> Batches[list[Trial]]:
        """The trials, after those that are still running have been run."""
        running = [trial for trial in trials if trial.state == "running"]
        graphs = [graph for trial in running for graph in self._graphs(trial.values, first_orders)]
        scored = iter((yield Batch(graphs, title)) if graphs else ())
        return [
            judge(trial, {name: next(scored) for name in self.space.variants}, self.settings)
            if trial.state == "running"
            else trial
            for trial in trials
        ]

    def _pruned(self, trial: Trial, asked: optuna.Trial, orders_run: int) -> Trial:
        most = max(study.design.max_orders for study in self.space.studies({}).values())
        if trial.state != "running" or most <= orders_run:
            return trial
        asked.report(trial.objective, orders_run)
        return replace(trial, state="pruned") if asked.should_prune() else trial

    def _graphs(self, values: Values, first_orders: int | None = None) -> list[Graph]:
        """A trial's graph for each variant, scored on validation data alone."""
        studies = [*self.space.studies(values).values()]
        if first_orders:
            studies = [replace(it, design=it.design.shortened(first_orders)) for it in studies]
        return [Graph(study, self.compute, ["val"]) for study in studies]

    def _make_id(self) -> str:
        space = self.space
        described = plain(self.settings) | {"settings": plain(space.axes), "description": ""}
        described["lines"] = literal(self.settings.variants())
        del described["metrics"], described["paired_over"]  # They change only the figure.
        if space.study.direction == "minimize":  # It then chooses another trial.
            described["direction"] = space.study.direction
        graphs = [*self.as_given.values()]
        for values in space.probes():
            graphs += self._graphs(values, first_orders=1)
        return digest([described, list(space.axes), [graph.id for graph in graphs]])[:10]
