"""`until.width=`: add orders and seeds until the 95% interval is narrow enough.

The sample grows to a target size, first in orders and then in seeds. An interim analysis then
either ends it or sets the next target. A balanced design grows in orders alone.
"""

import math
from collections.abc import Sequence
from itertools import chain

from orchestrator.planning.clock import Clock
from orchestrator.planning.graph import Graph
from orchestrator.planning.nodes import Compute
from orchestrator.results.about import trusted_seeds
from orchestrator.results.tables import score_table
from orchestrator.samplers.adaptive import FIRST_BATCH, AdaptiveSampler, Choice
from orchestrator.statistics import split_into_arms
from orchestrator.statistics.comparisons import Comparison, find_control
from orchestrator.statistics.precision import (
    Question,
    balanced_sizes,
    first_balanced_size,
    sample_of,
    shared_seed_sizes,
    width_of,
)
from orchestrator.study import Study
from orchestrator.study.orders import MAX_STAGES
from orchestrator.wording import count
from trainables import Json

FIRST_ORDERS, FIRST_SEEDS = 8, 3
"""The size of the sample at the first interim analysis."""


class StoppingRule(AdaptiveSampler):
    def __init__(self, study: Study, compute: Compute, clock: Clock) -> None:
        super().__init__(study, compute, clock)
        self._until = study.settings.until
        self._orders = 0
        """How many orders have been run, each with all its seeds."""
        self._new_orders, self._new_seeds = 0, list[int]()
        """What the last choice was meant to add, before any budget trimmed it."""
        if study.balanced:
            first_orders = first_balanced_size(study.balanced.block_size, study.allowed.has_groups)
        else:
            first_orders = FIRST_ORDERS
            self.seeds += self.fresh_seeds(FIRST_SEEDS - len(self.seeds))
        self._set_target(min(study.max_orders, len(study.orders) + first_orders), len(self.seeds))

    def choose(self) -> Choice | None:
        within_budget = self._count_last_choice()
        while True:
            if within_budget and not self._has_reached_target():
                if choice := self._grow():
                    return choice
                within_budget = False
            if not self._analyse(within_budget):
                return None

    def identity(self) -> list[Json]:
        # It changes the interval of a difference.
        control = self.study.settings.compare_with
        return [control] if control and self._until.difference else []

    def describe(self, graphs: Sequence[Graph]) -> dict[str, str]:
        rows = super().describe(graphs)
        rows["runs"] += FIRST_BATCH
        rows["until"] = f"the 95% interval of {self._subject} is at most {self._until.width:g} wide"
        return rows

    def _set_target(self, orders: int, seeds: int) -> None:
        self._target_orders, self._target_seeds = orders, seeds
        self._runs_before = len(self.runs)
        self.interim_analyses += 1

    def _has_reached_target(self) -> bool:
        return self._orders >= self._target_orders and len(self.seeds) >= self._target_seeds

    def _count_last_choice(self) -> bool:
        """Add what was run to the sample's size. Returns whether the budget allowed all of it."""
        if self._new_orders:
            self._orders += self.groups_counted
        else:
            self.seeds += self._new_seeds[: self.groups_counted]
        return self.groups_counted == (self._new_orders or len(self._new_seeds))

    def _grow(self) -> Choice | None:
        """The missing orders, or else the missing seeds. None if the budget allows none of them."""
        self._new_orders, self._new_seeds = self._target_orders - self._orders, []
        if self._new_orders:
            wanted = self.first_groups(self._target_orders, self.seeds)[self._orders :]
            groups = self.affordable(wanted) if self.runs else self.start_of_sample(wanted)
            title = f"orders {self._orders + 1:,} to {self._orders + len(groups):,}"
        else:
            seeds = self.fresh_seeds(self._target_seeds - len(self.study.settings.seeds))
            self._new_seeds = [seed for seed in seeds if seed not in self.seeds]
            by_seed = (self.first_groups(self._orders, [seed]) for seed in self._new_seeds)
            wanted = [list(chain(*of_seed)) for of_seed in by_seed]
            groups = self.affordable(wanted)
            title = count(len(groups), "more seed")
        return Choice(groups, title) if groups else None

    def _analyse(self, within_budget: bool) -> bool:
        """Set the next target, or say why the sample ends. Returns whether it goes on."""
        if len(self.runs) == self._runs_before:  # Nothing new was seen.
            self.interim_analyses -= 1
        if not self.runs:
            return False
        width, target = (math.nan, None) if self.has_failures else self._width_and_next_target()
        if self.has_failures:
            reason = "because stages failed"
        elif width <= (self._until.width or 0):
            reason = "with its answer"
        elif not within_budget:
            reason = f"short of its aim, with the budget of {self.budget}"
        elif not target:
            reason = "short of its aim, unable to grow"
        else:
            self._set_target(*target)
            return True
        found = "has no interval" if math.isnan(width) else f"has a 95% interval {width:.3g} wide"
        self.ending.append(
            f"The stopping rule ended at interim analysis {self.interim_analyses}, {reason}: "
            f"{self._subject} {found}, and {self._until.width:g} was asked for."
        )
        self.ending += self.note_on_last_square()
        return False

    def _width_and_next_target(self) -> tuple[float, tuple[int, int] | None]:
        """The widest interval as the report would give it, and the orders and seeds to try next."""
        study, questions = self.study, self._questions()
        widths = [float(width_of(question)) for question in questions]
        if not widths or any(map(math.isnan, widths)):
            return math.nan, None
        tasks, had_orders = len(study.tasks), sample_of(questions[0]).shape[0]
        if study.balanced:
            block = study.balanced.block_size
            sizes = balanced_sizes(questions, tasks, block, had_orders, study.max_drawn)
        else:
            sizes = shared_seed_sizes(questions, tasks, study.max_drawn)
        size = sizes.towards(self._until.width or 0)
        if not size or size.orders * size.seeds * tasks * len(study.methods) > MAX_STAGES:
            return max(widths), None
        orders = min(self._orders + size.orders - had_orders, study.max_orders)
        return max(widths), (orders, len(self.seeds) if study.balanced else size.seeds)

    def _questions(self) -> list[Question]:
        study, until = self.study, self._until
        scores = score_table(self.result().scored)
        all_arms = split_into_arms(scores, study.problem.metric, trust_seeds=trusted_seeds(study))
        arms = {arm.method: arm for arm in all_arms}
        if not until.difference:
            return [arms[name].sample(until.score) for name in until.methods or arms]
        control = find_control(all_arms, study.settings.compare_with)
        comparison = Comparison(all_arms, until.score, control)
        pair = [arms[name] for name in until.difference]
        return [comparison.lead(*pair)] if {*pair} <= {*comparison.ranked} else []

    @property
    def _subject(self) -> str:
        """What the interval is of, in words."""
        until = self._until
        score = "final score" if until.score == "final" else until.score
        if until.difference:
            return f"the difference in {score} between {' and '.join(until.difference)}"
        names = list(until.methods or self.study.methods)
        if len(names) > 1:
            return f"the mean {score} of each of {', '.join(names)}"
        return f"the mean {score} of {names[0]}"
