"""`until.width=`: add orders and seeds until the 95% interval is narrow enough.

The sample grows to a target size, first in orders and then in seeds. An interim analysis then
either ends it or sets the next target. A balanced design grows in orders alone.
"""

import math
from collections.abc import Sequence
from itertools import chain

from orchestrator.planning.graph import Graph
from orchestrator.results.about import trusted_seeds
from orchestrator.results.tables import design_of, score_table
from orchestrator.samplers.adaptive import AdaptiveSampler
from orchestrator.samplers.base import Batches
from orchestrator.statistics import split_into_arms
from orchestrator.statistics.comparisons import Comparison, find_control
from orchestrator.statistics.precision import (
    balanced_sizes,
    first_balanced_size,
    shared_seed_sizes,
    width_of,
)
from orchestrator.statistics.samples import Sample
from orchestrator.study.orders import MAX_STAGES
from orchestrator.study.schema import Until
from orchestrator.wording import count
from trainables import Json

FIRST_ORDERS, FIRST_SEEDS = 8, 3
"""The size of the sample at the first interim analysis."""


class StoppingRule(AdaptiveSampler):
    def batches(self) -> Batches[None]:
        design, orders = self.design, FIRST_ORDERS
        if design.has_own_seeds:
            orders = first_balanced_size(design.block_size, design.allowed.has_groups)
        else:
            self.seeds += self.fresh_seeds(FIRST_SEEDS - len(self.seeds))
        target: tuple[int, int] | None = len(design.orders) + orders, len(self.seeds)
        width, within_budget, aim = math.inf, True, self._until.width or 0
        while target and within_budget and width > aim:
            runs_before = len(self.runs)
            self.interim_analyses += 1
            within_budget = yield from self._grow(*target)
            if len(self.runs) == runs_before:  # Nothing new was seen.
                self.interim_analyses -= 1
            if not self.runs:
                return
            width, target = (math.nan, None) if self.has_failures else self._analyse()

        if self.has_failures:
            reason = "because stages failed"
        elif width <= aim:
            reason = "with its answer"
        elif not within_budget:
            reason = f"short of its aim, with the budget of {self.budget}"
        else:
            reason = "short of its aim, unable to grow"
        found = f"has a 95% interval {width:.3g} wide" if width < math.inf else "has no interval"
        self.ending.append(
            f"The stopping rule ended at interim analysis {self.interim_analyses}, {reason}: "
            f"{self._subject} {found}, and {aim:g} was asked for."
        )
        self.note_where_the_design_ends()

    def identity(self) -> list[Json]:
        # It changes the interval of a difference.
        control = self.study.settings.compare_with
        return [control] if control and self._until.difference else []

    def describe(self, graphs: Sequence[Graph]) -> dict[str, str]:
        rows = super().describe(graphs)
        rows["until"] = f"the 95% interval of {self._subject} is at most {self._until.width:g} wide"
        return rows

    def _grow(self, orders: int, seeds: int) -> Batches[bool]:
        """Add the missing orders, and then the missing seeds. Returns whether the budget lasted."""
        if not (yield from self.add_orders(orders)):
            return False
        fresh = self.fresh_seeds(seeds - len(self.study.settings.seeds))
        new_seeds = [seed for seed in fresh if seed not in self.seeds]
        by_seed = [list(chain(*self.first_groups(self.orders, [seed]))) for seed in new_seeds]
        groups = self.affordable(by_seed)
        counted = yield from self.run(groups, count(len(groups), "more seed"))
        self.seeds += new_seeds[:counted]
        return counted == len(new_seeds)

    def _analyse(self) -> tuple[float, tuple[int, int] | None]:
        """The widest interval as the report would give it, and the orders and seeds to try next."""
        study, design, samples = self.study, self.design, self._watched()
        errors = [sample.estimate().components for sample in samples]
        if not errors or not all(parts and min(part.df for part in parts) > 0 for parts in errors):
            return math.nan, None
        widths = [float(width_of(sample)) for sample in samples]
        tasks, had = len(study.tasks), samples[0].layout.shape[0]
        if design.has_own_seeds:
            had = self.orders - len(design.orders)  # Two seeds may have drawn one order.
            sizes = balanced_sizes(samples, tasks, design.block_size, had, design.max_drawn)
        else:
            sizes = shared_seed_sizes(samples, tasks, design.max_drawn)
        size = sizes.towards(self._until.width or 0)
        stages_of_a_seed = design.repeats * tasks * len(study.methods)
        if not size or size.orders * size.seeds * stages_of_a_seed > MAX_STAGES:
            return max(widths), None
        return max(widths), (self.orders + size.orders - had, size.seeds)

    def _watched(self) -> list[Sample]:
        study, until = self.study, self._until
        scores = score_table(scored := self.result().scored)
        every_method = split_into_arms(
            scores, study.problem.metric, trust_seeds=trusted_seeds(study), design=design_of(scored)
        )
        methods = {method.name: method for method in every_method}
        if not until.difference:
            return [methods[name].sample(until.score) for name in until.methods or methods]
        control = find_control(every_method, study.settings.compare_with)
        comparison = Comparison(every_method, until.score, control)
        pair = [methods[name] for name in until.difference]
        return [comparison.lead(*pair).sample] if {*pair} <= {*comparison.ranked} else []

    @property
    def _until(self) -> Until:
        return self.study.settings.until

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
