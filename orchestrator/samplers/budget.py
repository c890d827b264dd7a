"""`budget=`: the named orders and then drawn ones, for as long as the budget lasts."""

import math

from orchestrator.samplers.adaptive import AdaptiveSampler
from orchestrator.samplers.base import Batches
from orchestrator.wording import count
from trainables import Json

RUNS_PER_WORKER = 4
"""In the first batch against the clock. Each later batch doubles the sample."""


class BudgetSampler(AdaptiveSampler):
    def batches(self) -> Batches[None]:
        most = self.design.max_orders
        if not self.clock.is_limited:
            yield from self.add_orders(self._orders_to_fill_the_trainings())
        else:
            rows = self.design.rows(len(self.design.orders) + 1, self.seeds)[-1]
            runs_per_order = len(self.study.methods) * len(rows)
            least = math.ceil(RUNS_PER_WORKER * self.clock.workers / runs_per_order)
            in_time = True
            while in_time and self.orders < most and not self.all_failed:
                in_time = yield from self.add_orders(self.orders + max(least, self.orders))

        if self.orders == most:
            self.ending.append(f"The budget of {self.budget} was enough for the orders asked for.")
        elif not self.all_failed:
            orders = count(len({(run.order, run.block) for run in self.runs.values()}), "order")
            self.ending.append(f"The budget of {self.budget} allowed {orders}.")
        self.note_where_the_design_ends()

    def identity(self) -> list[Json]:
        # Only with no orders to draw could it be taken for a search beside the same named orders.
        return [] if self.design.max_drawn else super().identity()

    def _orders_to_fill_the_trainings(self) -> int:
        # A method that trains each task once would else be scored on orders without end.
        largest = min(self.design.max_orders, int(self.budget.trainings))
        size = min(32, largest)
        while size < largest and len(self.affordable(self.first_groups(size, self.seeds))) == size:
            size = min(2 * size, largest)
        return size
