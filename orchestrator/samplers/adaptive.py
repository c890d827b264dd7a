"""The base of the samplers that choose their runs as they go, within `budget=`.

A subclass writes `batches`, and calls `run` there. This class keeps the runs and scores so far,
counts their trainings, and ends the sample where the budget does.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, islice

from orchestrator.planning.clock import Clock
from orchestrator.planning.graph import Graph, ScoredGraph
from orchestrator.planning.nodes import Compute, Node, Run, RunSpec
from orchestrator.results.outcomes import Result
from orchestrator.samplers.base import Batch, Batches, Sampler, describe_runs
from orchestrator.store import Scores
from orchestrator.study import Study
from orchestrator.study.fields import plain
from orchestrator.wording import duration
from trainables import InputError, Json, Order, digest

Group = Sequence[RunSpec]
"""Runs that count together or not at all, such as one order for every method and seed. That keeps
the methods paired wherever a budget cuts the sample."""
RunsByName = dict[tuple[str, int, Order], Run]
FIRST_BATCH = " in the first batch; the estimates below cover only this batch"


class AdaptiveSampler(Sampler):
    grows = True

    def __init__(self, study: Study, compute: Compute, clock: Clock) -> None:
        self.study, self.compute, self.clock = study, compute, clock
        self.design, self.budget = study.design, study.settings.budget
        self.seeds = list(study.settings.seeds)
        """Those that every order has, unless it has its own."""
        self.runs: RunsByName = {}
        """Runs of the finished batches, by (method, seed, order)."""
        self.trainings = 0
        """The trainings that those runs rest on, whether or not the store had them."""
        self.orders = 0
        """How many of the design's orders `add_orders` has run."""
        self.has_failures = self.all_failed = False
        """Whether any run failed, and whether every run of the last batch did."""
        self.interim_analyses = 0
        self.ending: list[str] = []
        """Sentences for the user on why the sample ended where it did."""
        self.found_orders: Sequence[Mapping[str, Json]] = ()
        """See `About.found`."""

        self._graph = self.graph([])  # It gathers the nodes of all the finished runs.
        self._scores: Scores = {}
        self._asked: Sequence[Group] = ()

        work_id = self._work_id()
        # This spelling is in the names of results folders.
        limits = f"Budget(trainings={self.budget.trainings}, seconds={self.budget.seconds})"
        self.id = digest([work_id, limits])[:10]
        clock.load(work_id, self.budget.seconds)

    def identity(self) -> list[Json]:
        """What tells this sampler's choices from another's. Add any setting of its own."""
        return [type(self).__name__]

    def run(self, groups: Sequence[Group], title: str) -> Batches[int]:
        """Returns how many groups count: all, or those that ended in time.

        Pass them through `affordable` first.
        """
        if not (groups or self._asked):
            raise InputError("there is nothing to run. If there is a budget=, raise it.")
        counted = 0
        while left := groups[counted:]:
            owed = left[: self.clock.groups_to_replay]
            if not self._asked and 0 < len(owed) < len(left):
                self.preview = [self.graph(left)]
            self._asked = owed or left
            [batch] = yield Batch([self.graph(self._asked)], title, heeds_clock=not owed)
            ended = _ended_groups(batch, self._asked)
            self.clock.groups_ended += len(ended)
            self.has_failures |= bool(batch.failed)
            all_failed = all(map(batch.has_failed, batch.graph.runs))
            self.all_failed = all_failed and (self.all_failed or not counted)
            if self.clock.is_limited and len(ended) < len(self._asked):
                self.clock.spend_all()
                self._keep(list(chain(*ended)), batch)
                return counted + len(ended)
            self._keep(batch.graph.runs, batch)
            counted += len(self._asked)
        return counted

    def add_orders(self, target: int) -> Batches[bool]:
        """Grow the sample to so many orders. Returns whether the budget allowed all of them."""
        wanted = self.first_groups(target, self.seeds)[self.orders :]
        groups = self.affordable(wanted)
        # Means are of the orders with their own seeds, so those must be reached.
        least = 1 + len(self.design.orders) * self.design.has_own_seeds
        if not self.runs and len(groups) < min(least, len(wanted)):
            what = "the runs of one order" if least == 1 else "one balanced order and the others"
            raise self.budget_too_small(self.first_groups(least, self.seeds), what)
        title = f"orders {self.orders + 1:,} to {self.orders + len(groups):,}"
        counted = yield from self.run(groups, title)
        self.orders += counted
        return counted == len(wanted)

    def note_where_the_design_ends(self) -> None:
        if drawn := max(self.orders - len(self.design.orders), 0):
            self.ending += self.design.notes(drawn)

    def result(self, running: Sequence[ScoredGraph] = ()) -> Result:
        runs, scores = dict(self.runs), dict(self._scores)
        for batch in running:
            _add_runs(runs, chain(*_ended_groups(batch, self._asked)))
            scores |= batch.scores
        graph = self._graph.with_runs(list(runs.values()))
        scored = ScoredGraph(graph, scores, interim_analyses=self.interim_analyses)
        return Result({"": scored}, self.ending, self.found_orders)

    def describe(self, graphs: Sequence[Graph]) -> dict[str, str]:
        rows = describe_runs(graphs[0])
        if self.clock.is_limited or self.study.settings.until.width:
            rows["runs"] += FIRST_BATCH
        if self.budget:
            rows["budget"] = str(self.budget)
        if self.clock.is_limited and self.clock.spent_before > 0:
            spent = min(self.clock.spent_before, self.budget.seconds)
            rows["budget"] += f", of which {duration(spent)} are spent"
        return rows

    def group(self, order: Order, source: str, seeds: Sequence[int]) -> Group:
        """One order, for every method and these seeds."""
        return [RunSpec(name, seed, order, source) for seed in seeds for name in self.study.methods]

    def first_groups(self, number: int, seeds: Sequence[int]) -> list[Group]:
        """A group for each of the design's first orders."""
        return [
            [RunSpec(method, *row) for row in rows for method in self.study.methods]
            for rows in self.design.rows(number, seeds)
        ]

    def graph(self, groups: Sequence[Group]) -> Graph:
        return Graph(self.study, self.compute, specs=list(chain(*groups)))

    def fresh_seeds(self, number: int) -> list[int]:
        """The seeds that follow the study's."""
        first = max(self.study.settings.seeds) + 1
        return list(range(first, first + number))

    def affordable(self, groups: Sequence[Group], spare: int = 0) -> Sequence[Group]:
        """The leading groups that a budget of trainings allows, with `spare` trainings left."""
        if self.budget.trainings == math.inf:
            return groups
        new_trainings: set[Node] = set()
        for fitting, runs in enumerate(_runs_by_group(self.graph(groups), groups)):
            for node in chain(*(run.nodes() for run in runs)):
                if node.trains and node.key not in self._graph.nodes:
                    new_trainings.add(node)
            if self.trainings + len(new_trainings) + spare > self.budget.trainings:
                cut = groups[fitting][0].block  # Only the first block is of use unfinished.
                return [group for group in groups[:fitting] if not cut or group[0].block != cut]
        return groups

    def budget_too_small(self, groups: Sequence[Group], what: str, spare: int = 0) -> InputError:
        needed = spare + sum(node.trains for node in self.graph(groups).nodes.values())
        return InputError(
            f"a budget of {self.budget} is too small: {what} take {needed:,}. Raise it, or run "
            "fewer methods or seeds. A time needs its unit, as in budget=48h."
        )

    def _keep(self, runs: Sequence[Run], batch: ScoredGraph) -> None:
        _add_runs(self.runs, runs)
        self._graph.preparations |= batch.graph.preparations
        nodes = {node for run in runs for node in run.nodes()}
        for node in sorted(nodes, key=lambda node: node.key):
            if node.key not in self._graph.nodes:
                self._graph.nodes[node.key] = node
                self.trainings += node.trains
        for state, scores in batch.scores.items():
            self._scores[state] = self._scores.get(state, {}) | scores

    def _work_id(self) -> str:
        """A hash of all that decides the sampler's choices, apart from its budget."""
        design, settings = self.design, self.study.settings
        one_order = self.graph([self.group(design.allowed.tasks, "", settings.seeds)])
        rules = [settings.restrict, settings.until, settings.order_search, settings.order_seed]
        rules += [*self.identity(), *design.identity()]
        if (design.has_own_seeds or settings.orders.sampler) and self.seeds != sorted(self.seeds):
            rules.append(self.seeds)  # The first seed has a part of its own.
        return digest([one_order.id, list(design.orders.items()), design.max_drawn, plain(rules)])


def _runs_by_group(graph: Graph, groups: Sequence[Group]) -> list[list[Run]]:
    runs = iter(graph.runs)
    return [list(islice(runs, len(group))) for group in groups]


def _ended_groups(batch: ScoredGraph, groups: Sequence[Group]) -> list[list[Run]]:
    """The groups up to the first that has not ended. Quick runs end first, and are no fair draw."""
    ended = []
    for runs in _runs_by_group(batch.graph, groups):
        if not all(batch.is_complete(run) or batch.has_failed(run) for run in runs):
            break
        ended.append(runs)
    return ended


def _add_runs(known: RunsByName, runs: Iterable[Run]) -> None:
    for run in runs:
        # An order that is drawn counts as drawn, although it was named before.
        if run.source == "sample" or run.name not in known:
            known[run.name] = run
        elif run.block is not None:
            known[run.name] = known[run.name]._replace(block=run.block)
