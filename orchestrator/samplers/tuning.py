"""Tuning one method on one benchmark: Optuna proposes trials, and successive halving judges them.

All trials get the same runs, so their means are paired. Each gets a sixth of the runs, the best
third of the trials get a third, and the best two get them all.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import optuna

from orchestrator.planning.graph import Graph
from orchestrator.planning.nodes import Compute, RunSpec
from orchestrator.results.outcomes import Search
from orchestrator.results.trials import Trial, judge
from orchestrator.samplers.base import Batch, Batches
from orchestrator.samplers.optuna import create_optuna_study, distributions_of
from orchestrator.statistics.scores import better_sign
from orchestrator.study.search_space import SearchSpace, Values
from orchestrator.study.space import Range, Tune
from orchestrator.study.tuning import tuning_rows
from trainables import InputError, Json

FINALISTS = 2
RANGE_POINTS = 5
"""Beyond its end, a range goes on as a list of so many values would."""


class Tuner:
    def __init__(self, space: SearchSpace, tune: Tune, compute: Compute) -> None:
        self._space, self._tune, self._compute = space, tune, compute
        self._rows = tuning_rows(space.study, tune.runs)
        self._sign = better_sign("final", space.study.direction)
        self._trials: dict[tuple[Json, ...], Trial] = {}

    def batches(self) -> Batches[Search]:
        runs = self._tune.runs
        yield from self._first_rung(min(max(runs // 6, 2), runs))
        ranked = self._ranked()
        survivors = ranked[: max(math.ceil(len(ranked) / 3), FINALISTS)]
        if runs // 3 > 2 and len(survivors) > FINALISTS:
            yield from self._run([trial.values for trial in survivors], runs // 3)
        # A finalist that fails makes way for the next.
        while waiting := [trial for trial in self._ranked()[:FINALISTS] if trial.size < runs]:
            yield from self._run([trial.values for trial in waiting], runs)
        yield from self._run([*self._further_out(self._so_far())], runs)
        return self._so_far()

    def _so_far(self) -> Search:
        trials = [
            replace(trial, state="complete" if trial.size == self._tune.runs else "pruned")
            if trial.state == "running"
            else trial
            for trial in self._trials.values()
        ]
        return Search(self._space, trials, next(iter(self._ranked()), None))

    def _first_rung(self, runs: int) -> Batches[None]:
        """A grid that fits the budget is tried whole. Else TPE proposes half of the trials."""
        space, budget = self._space, self._tune.trials
        lists = [axis for axis in space.axes.values() if isinstance(axis, list)]
        if len(lists) == len(space.axes) and math.prod(map(len, lists)) <= budget:
            yield from self._run(space.grid(), runs)
            return
        at_random = math.ceil(budget / 2)
        study = create_optuna_study(space, at_random)
        for size in (at_random, budget):
            asked: dict[tuple[Json, ...], optuna.Trial] = {}
            # Among listed values it proposes some twice, which must not use up the budget.
            for _ in range(20 * budget):
                if len(self._trials.keys() | asked) >= size:
                    break
                proposal = study.ask(distributions_of(space))
                asked.setdefault(self._key(proposal.params), proposal)
            new = [proposal.params for key, proposal in asked.items() if key not in self._trials]
            yield from self._run(new, runs)
            for key, proposal in asked.items():
                if (trial := self._trials[key]).state == "failed":
                    study.tell(proposal, state=optuna.trial.TrialState.FAIL)
                else:
                    study.tell(proposal, trial.objective)

    def _run(self, trials: Sequence[Values], runs: int) -> Batches[None]:
        space = self._space
        specs = [RunSpec(space.method, *row) for row in self._rows[:runs]]
        graphs = [Graph(space.studies(it)[""], self._compute, ["val"], specs) for it in trials]
        scored = (yield Batch(graphs, "tuning")) if graphs else ()
        for values, own in zip(trials, scored, strict=True):
            key = self._key(values)
            trial = replace(self._trials.get(key, Trial(len(self._trials), values)), size=runs)
            # A large experiment has too many trials to keep their graphs.
            self._trials[key] = replace(judge(trial, {"": own}, space.settings), scored={})

    def _key(self, values: Values) -> tuple[Json, ...]:
        return tuple(values[path] for path in self._space.axes)

    def _ranked(self) -> list[Trial]:
        """Those that got furthest come first, since means over other runs cannot be compared."""
        alive = [trial for trial in self._trials.values() if trial.state != "failed"]
        return sorted(alive, key=lambda trial: (-trial.size, -self._sign * trial.objective))

    def _further_out(self, so_far: Search) -> Iterator[Values]:
        best = so_far.chosen.values if so_far.chosen else {}
        for path, end in so_far.edges.items():
            axis = self._space.axes[path]
            if isinstance(axis, Range):
                spaced = np.geomspace if axis.log else np.linspace
                points, is_log = spaced(axis.low, axis.high, RANGE_POINTS).tolist(), axis.log
            else:
                points, is_log = axis, min(axis) > 0
            last, inner, *_ = sorted(points, reverse=end == "highest")
            value = float(f"{last**2 / inner if is_log else 2 * last - inner:.3g}")
            values = {**best, path: round(value) if type(best[path]) is int else value}
            try:
                self._space.studies(values)
            except InputError:  # It is beyond the setting's bounds.
                continue
            if self._key(values) not in self._trials and (value >= 0 or min(points) < 0):
                yield values
