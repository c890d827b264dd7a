"""`orders=search`: look for each method's worst and best order, then confirm them.

The order search reads validation scores of one seed. What it finds is run on fresh seeds, each
beside a random order, and only there are test scores read.
"""

import math
import random
from collections.abc import Mapping, Sequence
from itertools import cycle, islice

from orchestrator.planning.clock import Clock
from orchestrator.planning.graph import Graph
from orchestrator.planning.nodes import Compute, RunSpec
from orchestrator.results.tables import planned_table, run_table, score_table
from orchestrator.samplers.adaptive import FIRST_BATCH, AdaptiveSampler, Group
from orchestrator.samplers.base import Batches
from orchestrator.samplers.thompson import ThompsonSampling
from orchestrator.statistics.scores import (
    RUN,
    better_sign,
    matrices_of,
)
from orchestrator.study import Study
from orchestrator.study.orders import MAX_STAGES
from orchestrator.wording import count
from trainables import InputError, Json, Order

Extremes = Mapping[tuple[str, str], Order]
"""Orders by method, and by "worst" or "best"."""
CONFIRMING_SHARE = 0.25
"""The most of a budget of trainings that confirming takes, unless one seed takes more."""


def seeds_to_confirm_on(wanted: int, trainings_per_seed: int, budget: float) -> int:
    if wanted * trainings_per_seed <= CONFIRMING_SHARE * budget:
        return wanted
    return max(int(CONFIRMING_SHARE * budget / trainings_per_seed), 1)


class OrderSearch(AdaptiveSampler):
    def __init__(self, study: Study, compute: Compute, clock: Clock) -> None:
        super().__init__(study, compute, clock)
        if "val" not in study.problem.splits:
            raise InputError("orders=search chooses on validation data, and this problem has none")
        if study.allowed.count < 2:
            raise InputError("there is only one order, so there is nothing to search")
        self._settings = settings = study.settings.order_search
        better = better_sign(settings.score, study.direction)
        signs = {"worst": -better, "best": better}
        self._signs = signs if settings.find == "both" else {settings.find: signs[settings.find]}
        """1 for an extreme that is the highest score, and -1 for one that is the lowest."""

        self._seed, *other_seeds = study.settings.seeds
        seeds = [*other_seeds, *self.fresh_seeds(settings.fresh_seeds - len(other_seeds))]
        tasks = study.allowed.tasks
        one_order = self.graph([self.group(tasks, "search", [self._seed])]).runs
        per_order = sum(node.trains for run in one_order for node in run.nodes())
        per_seed = (len(self._signs) + 1) * per_order
        affordable_seeds = seeds_to_confirm_on(len(seeds), per_seed, self.budget.trainings)
        self._confirming_seeds, self._wanted_seeds = seeds[:affordable_seeds], len(seeds)
        self._spare = affordable_seeds * per_seed

        # These draws must not repeat those of a sample, which come from `order_seed` itself.
        generator = random.Random(f"search {study.settings.order_seed}")
        model_seed = generator.getrandbits(32)  # First, so that the budget does not move it.
        self._random_orders = {
            seed: study.allowed.draw(generator) for seed in self._confirming_seeds
        }
        self._models = {
            method: ThompsonSampling(study.allowed, settings.score, model_seed, study.direction)
            for method in study.methods
        }
        self._turns = cycle(self._signs.values())

    def batches(self) -> Batches[None]:
        groups: Sequence[Group] = self.first_groups(self.design.max_orders, self.seeds)
        groups = [*groups, *self._propose()]
        if len(self.affordable(groups, self._spare)) < len(groups):
            what = "an order search's first runs and confirming its finds"
            raise self.budget_too_small(groups, what, self._spare)
        # The time for confirming must be set aside now, so any two orders stand in for the finds.
        tasks = self.study.allowed.tasks
        stand_ins = {
            (method, which): order
            for which, order in zip(self._signs, (tasks, Order(tasks[::-1])), strict=False)
            for method in self.study.methods
        }
        confirmation = self.graph(self._confirming_groups(stand_ins))
        most_runs, in_time = min(self.budget.trainings, MAX_STAGES // len(tasks)), True
        while groups and in_time:
            counted = yield from self.run(groups, f"order search, {count(len(self.runs), 'run')}")
            self._observe(groups[:counted])
            if self.has_failures:
                self.ending.append("The order search ended early, because stages failed.")
            if self.has_failures or counted < len(groups) or len(self.runs) >= most_runs:
                break
            groups = self.affordable(self._propose(), self._spare)
            if groups and self.clock.is_limited:
                new_seeds = len(self._confirming_seeds)
                in_time = self.clock.has_time_for(self.graph(groups), confirmation, new_seeds)

        extremes = {
            (method, which): model.extreme(sign)
            for method, model in self._models.items()
            for which, sign in self._signs.items()
            if model.scores
        }
        if extremes:
            yield from self.run(self._confirming_groups(extremes), "confirming")
        self.found_orders = [self._describe_find(*key, order) for key, order in extremes.items()]
        if not in_time:
            self.clock.spend_all()

    def identity(self) -> list[Json]:
        return ["minimize"] if self.study.direction == "minimize" else []

    def describe(self, graphs: Sequence[Graph]) -> dict[str, str]:
        rows = super().describe(graphs)
        rows["runs"] = f"{len(graphs[0].runs):,}{FIRST_BATCH}"
        rows["search"] = (
            f"for the {' and the '.join(self._signs)} order, by {self._settings.score} validation "
            f"score on seed {self._seed}; confirmed on "
            f"{count(len(self._confirming_seeds), 'fresh seed')} "
            f"({', '.join(map(str, self._confirming_seeds))})"
        )
        if len(self._confirming_seeds) < self._wanted_seeds:
            rows["search"] += f", since {self._wanted_seeds} would take too much of this budget"
        return rows

    def _observe(self, groups: Sequence[Group]) -> None:
        scored, metric = self.result().scored, self.study.problem.metric
        runs = (self.runs[spec[:3]] for group in groups for spec in group)
        for run in (run for run in runs if run.seed == self._seed and scored.is_complete(run)):
            scores = score_table(scored, [run])
            own = scores[(scores.metric == metric) & (scores.split == "val")]
            [matrix], [weights], [seen] = matrices_of(own, planned_table([run])[RUN])
            self._models[run.method].observe(run.order, matrix, weights, seen)

    def _propose(self) -> list[Group]:
        """New orders for each method, taking turns between the worst and the best."""
        return [
            [RunSpec(method, self._seed, order, "search")]
            for sign in islice(self._turns, self._settings.parallel)
            for method, model in self._models.items()
            if (order := model.propose(sign))
        ]

    def _confirming_groups(self, extremes: Extremes) -> list[Group]:
        found = [(method, order) for (method, _), order in extremes.items()]
        groups = list[Group]()
        for seed, random_order in self._random_orders.items():
            controls = [(method, random_order) for method, _ in extremes]
            distinct = dict.fromkeys([*found, *controls])
            groups.append([RunSpec(method, seed, order, "search") for method, order in distinct])
        return groups

    def _describe_find(self, method: str, which: str, order: Order) -> dict[str, Json]:
        """One entry of `About.found`."""
        scored, score = self.result().scored, self._settings.score

        def test_score(seed: int, order: Order) -> float | None:
            run = self.runs.get((method, seed, order))
            if run is None:
                return None
            value = run_table(scored, score_table(scored, [run]), [run])[score].item()
            return None if math.isnan(value) else float(value)

        return {
            "method": method,
            "which": which,
            "order": ">".join(order),
            "score": score,
            "metric": self.study.problem.metric,
            "direction": self.study.direction,
            "tried": len(self._models[method].scores),
            "seed": self._seed,
            "validation": self._models[method].scores[order],
            "fresh_seeds": list(self._confirming_seeds),
            "test": [test_score(seed, order) for seed in self._confirming_seeds],
            "random": [test_score(seed, drawn) for seed, drawn in self._random_orders.items()],
        }
