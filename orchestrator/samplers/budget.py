"""`budget=`: the named orders and then random or balanced ones, for as long as the budget lasts."""

import math
from collections.abc import Sequence

from orchestrator.planning.graph import Graph
from orchestrator.samplers.adaptive import FIRST_BATCH, AdaptiveSampler, Choice, Group
from orchestrator.wording import count
from trainables import Json

RUNS_PER_WORKER = 4
"""In the first batch against the clock. Each later batch doubles the sample."""


class BudgetSampler(AdaptiveSampler):
    _done = 0
    """The orders that have been run."""
    _asked_for = 0
    """The orders that would have been run, had the last choice ended in time."""

    def choose(self) -> Choice | None:
        self._done += self.groups_counted
        if self._asked_for and self._is_over():
            self._explain_ending()
            return None
        wanted = self._groups(self._next_size())
        groups = wanted if self._done else self.start_of_sample(wanted)
        self._asked_for = self._done + len(groups)
        return Choice(groups, f"orders {self._done + 1:,} to {self._asked_for:,}")

    def identity(self) -> list[Json]:
        # Only with no orders to draw could it be taken for a search beside the same named orders.
        return [] if self.study.max_drawn else super().identity()

    def describe(self, graphs: Sequence[Graph]) -> dict[str, str]:
        rows = super().describe(graphs)
        if self.clock.is_limited:
            rows["runs"] += FIRST_BATCH
        return rows

    def _is_over(self) -> bool:
        if not self.clock.is_limited:  # The first choice filled a budget of trainings.
            return True
        was_cut = self._done < self._asked_for
        return was_cut or self._done == self.study.max_orders or self.last_choice_failed

    def _next_size(self) -> int:
        if self.clock.is_limited:
            seeds = 1 if self.study.balanced else len(self.seeds)
            runs_per_order = len(self.study.methods) * seeds
            first_size = math.ceil(RUNS_PER_WORKER * self.clock.workers / runs_per_order)
            return self._done + max(first_size, self._done)
        # A method that trains each task once would else be scored on orders without end.
        largest = min(self.study.max_orders, int(self.budget.trainings))
        size = min(32, largest)
        while size < largest and len(self.affordable(self._groups(size))) == size:
            size = min(2 * size, largest)
        return size

    def _groups(self, size: int) -> list[Group]:
        """What a sample of this size adds to the orders that have been run."""
        return self.first_groups(size, self.seeds)[self._done :]

    def _explain_ending(self) -> None:
        if self._done == self.study.max_orders:
            self.ending.append(f"The budget of {self.budget} was enough for the orders asked for.")
        elif not self.last_choice_failed:
            orders = {(run.order, run.block) for run in self.runs.values()}
            self.ending.append(
                f"The budget of {self.budget} allowed {count(len(orders), 'order')}."
            )
        self.ending += self.note_on_last_square()
