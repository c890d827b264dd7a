"""How the report shows tasks and orders. Its CSV files keep the real names."""

from collections.abc import Mapping, Sequence

from orchestrator.wording import abbreviations
from trainables import Order, members_of, short_step

MAX_ORDER = 90
"""In characters. A longer order is written with its tasks abbreviated."""


class TaskNames:
    def __init__(self, tasks: Sequence[str], labels: Mapping[str, str]) -> None:
        self._labels = labels
        shown = [self.task(task) for task in tasks]
        self._short = abbreviations(shown)
        self.abbreviates_orders = len(">".join(shown)) > MAX_ORDER

    def task(self, task: str) -> str:
        """Or a group of classes, which is shortened if it is large."""
        if short_step(task) != task:
            return short_step(task)
        return "&".join(self._labels.get(member, member) for member in members_of(task))

    def short(self, task: str) -> str:
        return self._short.get(self.task(task), self.task(task))

    def order(self, order: str) -> str:
        """With no spaces, as the command line and MLflow have it."""
        if self.abbreviates_orders:
            return self.brief(order)
        return ">".join(map(self.task, Order.parse(order)))

    def brief(self, order: str) -> str:
        return ">".join(map(self.short, Order.parse(order)))

    @property
    def key(self) -> str:
        """A sentence that explains the abbreviations."""
        pairs = [f"{short} is {task}" for task, short in self._short.items() if short != task]
        return f"Of the tasks, {'; '.join(pairs)}." if pairs else ""

    @property
    def key_to_orders(self) -> str:
        return self.key if self.abbreviates_orders else ""
