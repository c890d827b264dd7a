"""All of a report's numbers, computed once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import pandas as pd

from orchestrator import statistics
from orchestrator.report.metrics import Metric, metric_in
from orchestrator.report.names import TaskNames
from orchestrator.results.about import About
from orchestrator.statistics import Design, Estimate, MethodRuns
from orchestrator.statistics.comparisons import find_control
from orchestrator.statistics.intervals import UNBOUNDED
from orchestrator.statistics.scores import HEADLINE, better_sign, steps_in
from orchestrator.statistics.summary import COLUMNS
from trainables import SEEN, Direction, InputError

UNFAIR = "Incomplete: not yet a fair sample of orders."
MAX_SHOWN = 15
OF_ANY_ORDER = {"orders": statistics.order_table, "curves": statistics.forgetting_curves}
OF_TASKS = {
    "tasks": statistics.task_scores,
    "disparity": lambda method: pd.DataFrame([statistics.disparity(method)]),
    "positions": statistics.position_effects,
    "pairs": statistics.pair_effects,
}
OF_CLASSES = {"late": statistics.late_effects, "together": statistics.together_effects}


class FoundOrder(NamedTuple):
    """What an order search found. Its runs are shown one by one, and are in no mean."""

    method: str
    which: str
    """Either "worst" or "best"."""
    order: str
    score: str
    metric: str
    tried: int
    """How many orders it was chosen among."""
    seed: int
    validation: float
    """The score that it was chosen by."""
    fresh_seeds: Sequence[int]
    test: Sequence[float | None]
    """Its test score on each fresh seed."""
    random: Sequence[float | None]
    """The test score, on each fresh seed, of an order drawn at random for that seed."""
    direction: Direction = "maximize"

    def verdicts(self) -> list[bool]:
        """For each fresh seed that ended, whether it lies beyond the random order, as claimed."""
        sign = better_sign(self.score, self.direction) * (1 if self.which == "best" else -1)
        pairs = zip(self.test, self.random, strict=True)
        return [
            sign * (found - drawn) > 0
            for found, drawn in pairs
            if found is not None and drawn is not None
        ]


@dataclass(frozen=True)
class Findings:
    about: About
    metric: Metric
    """The one that the verdict is about."""
    other_metrics: Sequence[Metric] = ()
    items: pd.DataFrame | None = None
    """The final models' score on each test item."""

    @property
    def methods(self) -> Sequence[MethodRuns]:
        return self.metric.methods

    @cached_property
    def labelled(self) -> dict[str, MethodRuns]:
        return {method.label: method for method in self.methods}

    @property
    def digits(self) -> int:
        return self.metric.digits

    @property
    def direction(self) -> Direction:
        return self.metric.direction or "maximize"  # Only a table with no score may lack it.

    @cached_property
    def names(self) -> TaskNames:
        return TaskNames([] if self.design.has_groups else self.design.tasks, self.about.labels)

    @cached_property
    def ranked(self) -> pd.DataFrame:
        """The summary of the final score, from the best down, without the references."""
        return self.by_final[~self.by_final.arm.isin(self.references)]

    @cached_property
    def by_final(self) -> pd.DataFrame:
        lowest_first = self.direction == "minimize"
        return self.rows("final").sort_values("mean", ascending=lowest_first, kind="stable")

    @cached_property
    def references(self) -> set[str]:
        return {method.label for method in self.methods if method.role == "reference"}

    @cached_property
    def summary(self) -> pd.DataFrame:
        return self._marked(statistics.summarise(self.methods))

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        return self._marked(statistics.compare(self.methods, HEADLINE, self.about.compare_with))

    @cached_property
    def numbers(self) -> dict[str, pd.DataFrame]:
        """Those behind the figures and tables, unrounded, by the name of their file."""
        makers = OF_ANY_ORDER | (OF_CLASSES if self.design.has_groups else OF_TASKS)
        tables = {}
        for name, make in makers.items():
            joined = pd.concat(map(make, self.methods), keys=[*self.labelled], names=["arm"])
            tables[name] = joined.reset_index("arm").reset_index(drop=True)
            tables[name]["complete"] = self.complete
        steps = pd.concat(metric.by_step for metric in (self.metric, *self.other_metrics))
        steps["complete"] &= self.complete
        return tables | {"steps": steps, "comparisons": self.comparisons}

    @cached_property
    def test_set(self) -> pd.DataFrame | None:
        """How far other test items could move the final scores."""
        if self.items is None or self.ranked.empty:
            return None
        return statistics.bootstrap_items(self.items, self.methods, self.about.split)

    @cached_property
    def runs(self) -> pd.DataFrame:
        columns = ["arm", "seed", "order", "order_source", "counted", *HEADLINE]
        tables = [method.runs.assign(arm=method.label)[columns] for method in self.methods]
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=columns)

    @cached_property
    def leads(self) -> pd.DataFrame:
        """How far the best is ahead of each that it is compared with, from the second down."""
        leads = self.differences_from(self.ranked.arm.iloc[0])
        return leads[~leads.index.isin(self.references - {self.control})]

    @cached_property
    def unbeaten_baselines(self) -> list[str]:
        """The trivial baselines that the best method does not lead significantly."""
        methods, leader = self.labelled, self.ranked.arm.iloc[0]

        def is_beaten(baseline: str) -> bool:
            if baseline in self.leads.index:
                return bool(self.leads.is_beaten[baseline])
            # `compare_with` leaves this pair out of the comparisons.
            pair = statistics.compare([methods[leader], methods[baseline]], ["final"]).iloc[0]
            return bool(pair.told_apart and pair.better == leader)

        others = self.ranked.arm.iloc[1:]
        return [method for method in others if method in self.baselines and not is_beaten(method)]

    @property
    def has_unsearched_scores(self) -> bool:
        return bool(self.runs.final[self.runs.order_source != "search"].notna().any())

    def differences_from(self, method: str) -> pd.DataFrame:
        """In final score, by the other method. A positive difference is in favour of `method`."""
        pairs = self.comparisons[self.comparisons.score == "final"]
        ahead, behind = pairs[pairs.better == method], pairs[pairs.worse == method]
        turned = behind.assign(difference=-behind.difference, low=-behind.high, high=-behind.low)
        both = pd.concat([ahead.set_index("worse"), turned.set_index("better")])
        both = both.loc[[other for other in self.by_final.arm if other in both.index]]
        return both.assign(is_beaten=both.low > 0)

    @cached_property
    def untrained(self) -> tuple[Estimate, Estimate]:
        """The best method's score with no training, and what it gained from there."""
        # Another trivial baseline has no model, so its start says nothing about the methods'.
        best = min(self.ranked.arm, key=lambda method: method in self.baselines)
        method = self.labelled[best]
        start = method.matrices[:, 0].mean(1)
        gain = method.sign("final") * (method.runs.final.to_numpy(float) - start)
        return method.estimate(start), method.estimate(gain, UNBOUNDED)

    @cached_property
    def control(self) -> str:
        """What the others are compared with: `compare_with`, or else the best method."""
        control = find_control(self.methods, self.about.compare_with)
        return control.label if control else self.ranked.arm.iloc[0]

    @cached_property
    def baselines(self) -> set[str]:
        return {method.label for method in self.methods if method.role == "trivial"}

    @cached_property
    def listed(self) -> list[MethodRuns]:
        """As `methods=` orders them, or else from the best down. References are last."""
        rank = {label: place for place, label in enumerate(self.by_final.arm)}
        methods = sorted(self.methods, key=lambda method: rank.get(method.label, len(rank)))
        if asked := [*self.about.methods]:
            methods.sort(key=lambda method: asked.index(method.name))
        return sorted(methods, key=lambda method: method.role == "reference")

    @cached_property
    def shown(self) -> list[MethodRuns]:
        """The methods that figures have room for: those with the best final scores."""
        best = {*self.by_final.head(MAX_SHOWN).arm}
        return [method for method in self.listed if method.label in best]

    @cached_property
    def found_orders(self) -> list[FoundOrder]:
        """None are shown in a report of another metric, split or direction than theirs."""
        orders = [FoundOrder(**fields) for fields in self.about.found]
        shown = (self.about.metric, self.about.split, self.direction)
        return [order for order in orders if (order.metric, "test", order.direction) == shown]

    @cached_property
    def complete(self) -> bool:
        needed = self.summary.score.isin(HEADLINE if self.design.steps > 1 else ["final"])
        # A table may hold final scores alone, and is none the less fair for it.
        needed &= (self.summary.score == "final") | (self.summary.orders > 0)
        return bool(self.methods) and bool(self.summary.complete[needed].all())

    @property
    def design(self) -> Design:
        """The first method's. In another tool's table, the others' may be of another kind."""
        return self.methods[0].design if self.methods else Design("search", (), ())

    @property
    def remark(self) -> str:
        """What a figure or table must say, beside the disclaimer, even outside the page."""
        benchmark = self.about.labels.get(self.about.benchmark, self.about.benchmark)
        where = benchmark and f"The benchmark is {benchmark}."
        return f"{where} {'' if self.complete else UNFAIR}".strip()

    @cached_property
    def order_sets(self) -> dict[str, set[str]]:
        """The named sets, whether the study or the table names them."""
        plain = ["", "all", "sample", "search", "williams", "list", "balanced"]
        named = self.runs[~self.runs.order_source.isin(plain)].groupby("order_source").order
        sets = {name: {*orders} for name, orders in [*named, *self.about.order_sets.items()]}
        run = set(self.runs.order)
        return {name: orders & run for name, orders in sets.items() if orders & run}

    def with_role(self, method: str) -> str:
        role = self.labelled[method].role if method in self.labelled else ""
        return f"{method} ({role})" if role else method

    def rows(self, score: str) -> pd.DataFrame:
        """The summary of one score, for the methods that have it."""
        return self.summary[(self.summary.orders > 0) & (self.summary.score == score)]

    def as_listed(self, rows: pd.DataFrame) -> pd.DataFrame:
        places = {method.label: place for place, method in enumerate(self.listed)}
        return rows.sort_values("arm", key=lambda labels: labels.map(places), kind="stable")

    def _marked(self, table: pd.DataFrame) -> pd.DataFrame:
        """Runs can be missing that leave no gap in the table, as when a seed has not begun."""
        return table.assign(complete=False) if self.about.unfinished else table


def find(scores: pd.DataFrame, about: About, planned: pd.DataFrame | None = None) -> Findings:
    """`planned` lists the sweep's runs, so that those with no score at all can be named."""
    if taken := [name for name in about.settings if name in COLUMNS]:
        raise InputError(f"rename the column {taken[0]!r}: summary.csv has one of that name")
    in_split = scores.split == about.split
    metric = metric_in(scores, about.metric, about, planned)
    others = [
        metric_in(scores, name, about, planned)
        for name in scores.metric[in_split].unique()
        if name != about.metric
    ]
    notes = dict.fromkeys([*about.notes, *_notes(scores, about, metric.methods)])
    return Findings(replace(about, notes=[*notes]), metric, others)


def _notes(scores: pd.DataFrame, about: About, methods: Sequence[MethodRuns]) -> Iterator[str]:
    """What may have been meant otherwise than the table says it."""
    if not about.sweep and any(method.design.kind == "sample" for method in methods):
        yield (
            "The table does not say whether its sweep had finished. If not, the orders that ended "
            "first are not a random draw."
        )
    tasks = scores.task[(scores.split == about.split) & (scores.metric == about.metric)]
    if strays := sorted({*tasks.unique()} - steps_in(scores.order) - {SEEN}):
        yield f"These tasks are in no order, and were left out: {', '.join(strays)}."
    if about.split == "test" and len(methods) > len({method.name for method in methods}):
        yield (
            "Each setting is shown on its own. Choose among settings on validation data "
            "(split=val): the best of several test scores flatters."
        )
    if not about.sweep and methods and scores.step.max() < methods[0].design.steps:
        yield (
            "No run has reached its last step. Step 0 is the untrained model: if the table counts "
            "the first task as step 0, add 1 to every step."
        )
