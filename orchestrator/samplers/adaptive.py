"""The base of the samplers that choose their runs as they go, within `budget=`.

A subclass writes `choose`. This class keeps the runs and scores so far, counts their trainings, and
ends the sample where the budget does.
"""

import math
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, islice
from typing import NamedTuple

from orchestrator.planning.clock import Clock
from orchestrator.planning.graph import Graph, ScoredGraph, balanced_groups
from orchestrator.planning.nodes import Compute, Node, Run, RunSpec
from orchestrator.results.outcomes import Result
from orchestrator.samplers.base import Batch, Sampler, describe_runs
from orchestrator.store import Scores
from orchestrator.study import Study
from orchestrator.study.allowed import Order
from orchestrator.study.fields import plain
from orchestrator.wording import count, duration
from trainables import InputError, Json, digest

Group = Sequence[RunSpec]
"""Runs that count together or not at all, such as one order for every method and seed. That keeps
the methods paired wherever a budget cuts the sample."""
RunsByName = dict[tuple[str, int, Order], Run]
MAX_FRUITLESS_CHOICES = 3
FIRST_BATCH = " in the first batch; the estimates below cover only this batch"


class Choice(NamedTuple):
    groups: Sequence[Group]
    title: str
    """What the progress line calls these runs."""


class AdaptiveSampler(Sampler):
    grows = True

    def __init__(self, study: Study, compute: Compute, clock: Clock) -> None:
        self.study, self.compute, self.clock = study, compute, clock
        self.budget = study.settings.budget
        self.seeds = list(study.settings.seeds)
        """Those that every order has, unless it is balanced."""
        self.runs: RunsByName = {}
        """Runs of the finished batches, by (method, seed, order)."""
        self.trainings = 0
        """The trainings that those runs rest on, whether or not the store had them."""
        self.groups_counted = 0
        """How many groups of the last choice count: all, or those that ended in time."""
        self.has_failures = False
        self.last_choice_failed = False
        """Whether every run of the last choice failed."""
        self.interim_analyses = 0
        self.ending: list[str] = []
        """Sentences for the user on why the sample ended where it did."""
        self.found_orders: Sequence[Mapping[str, Json]] = ()
        """See `About.found`."""

        self._graph = self.graph([])  # It gathers the nodes of all the finished runs.
        self._scores: Scores = {}
        self._choice = Choice([], "")
        """The groups of the last choice that have yet to be told of."""
        self._asked: Sequence[Group] = ()
        self._fruitless_choices = 0

        work_id = self._work_id()
        # This spelling is in the names of results folders.
        limits = f"Budget(trainings={self.budget.trainings}, seconds={self.budget.seconds})"
        self.id = digest([work_id, limits])[:10]
        clock.load(work_id, self.budget.seconds)

    @abstractmethod
    def choose(self) -> Choice | None:
        """The next groups to run, or None at the end. Pass them through `affordable` first."""

    def identity(self) -> list[Json]:
        """What tells this sampler's choices from another's. Add any setting of its own."""
        return [type(self).__name__]

    def ask(self) -> Batch | None:
        is_first = not self._asked
        if not self._choice.groups:
            choice = self.choose()
            if is_first and not (choice and choice.groups):
                raise InputError("there is nothing to run. If there is a budget=, raise it.")
            self._fruitless_choices = 0 if self.groups_counted else self._fruitless_choices + 1
            # Once the time is up no run counts, and a sampler might offer the same ones for ever.
            if not (choice and choice.groups) or self._fruitless_choices > MAX_FRUITLESS_CHOICES:
                return None
            self._choice, self.groups_counted, self.last_choice_failed = choice, 0, True
        groups, title = self._choice
        owed = groups[: self.clock.groups_owed]
        self._asked = owed or groups
        if is_first and len(self._asked) < len(groups):
            self.preview = [self.graph(groups)]
        return Batch([self.graph(self._asked)], title, heeds_clock=not owed)

    def tell(self, scored: Sequence[ScoredGraph]) -> list[str]:
        [batch] = scored
        ended = _ended_groups(batch, self._asked)
        self.clock.groups_ended += len(ended)
        self.has_failures |= bool(batch.failed)
        self.last_choice_failed &= all(map(batch.has_failed, batch.graph.runs))
        if self.clock.is_limited and len(ended) < len(self._asked):
            self.clock.spend_all()
            runs, counted, left = list(chain(*ended)), len(ended), self._choice.groups[:0]
        else:
            counted = len(self._asked)
            runs, left = batch.graph.runs, self._choice.groups[counted:]
        self.groups_counted += counted
        self._choice = self._choice._replace(groups=left)

        _add_runs(self.runs, runs)
        self._graph.preparations |= batch.graph.preparations
        nodes = {node for run in runs for node in run.nodes()}
        for node in sorted(nodes, key=lambda node: node.key):
            if node.key not in self._graph.nodes:
                self._graph.nodes[node.key] = node
                if node.trains:
                    self.trainings += 1
        for state, scores in batch.scores.items():
            self._scores[state] = self._scores.get(state, {}) | scores
        return []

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
        design, blocks = self.study.balanced, [run.block for run in graphs[0].runs]
        is_short = design and blocks.count(0) < design.block_size * len(self.study.methods)
        if is_short and self.budget.trainings < math.inf:
            rows["balanced"] = "no Latin square fits the budget, so random orders, with a seed each"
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
        """The start of the study's orders: the named ones, and then the balanced or drawn ones."""
        study, orders = self.study, list(self.study.orders.items())
        more = max(min(number, study.max_orders) - len(orders), 0)
        if not study.balanced:
            drawn = study.allowed.sample(more, study.settings.order_seed)
            orders += [(order, "sample") for order in drawn]
        groups = [self.group(order, source, seeds) for order, source in orders[:number]]
        return [*groups, *balanced_groups(study, more)]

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
                return _whole_squares(groups, fitting)
        return groups

    def start_of_sample(self, groups: Sequence[Group]) -> Sequence[Group]:
        """What the budget allows of the first groups, which must reach any balanced design."""
        least = 1 + (len(self.study.orders) if self.study.balanced else 0)
        fitting = self.affordable(groups)
        if len(fitting) < min(least, len(groups)):
            what = "the runs of one order" if least == 1 else "one balanced order and the others"
            raise self.budget_too_small(self.first_groups(least, self.seeds), what)
        return fitting

    def note_on_last_square(self) -> list[str]:
        """What to say if the sample ends inside a Latin square."""
        design = self.study.balanced
        orders = len({run.seed for run in self.runs.values() if run.block is not None})
        if not design or not (left := orders % design.block_size):
            return []
        if left < orders:
            return [f"The last square is unfinished, so no mean counts its {count(left, 'order')}."]
        return ["No Latin square fits the budget, so the orders are random, with a seed each."]

    def budget_too_small(self, groups: Sequence[Group], what: str, spare: int = 0) -> InputError:
        needed = spare + sum(node.trains for node in self.graph(groups).nodes.values())
        return InputError(
            f"a budget of {self.budget} is too small: {what} take {needed:,}. Raise it, or run "
            "fewer methods or seeds. A time needs its unit, as in budget=48h."
        )

    def _work_id(self) -> str:
        """A hash of all that decides the sampler's choices, apart from its budget."""
        study, settings = self.study, self.study.settings
        one_order = self.graph([self.group(tuple(study.allowed.tasks), "", settings.seeds)])
        rules = [settings.restrict, settings.until, settings.order_search, settings.order_seed]
        rules += self.identity()
        if study.balanced:
            rules.append(["balanced", study.balanced.size])
        if (study.balanced or settings.orders.sampler) and self.seeds != sorted(self.seeds):
            rules.append(self.seeds)  # The first seed has a part of its own.
        return digest([one_order.id, list(study.orders.items()), study.max_drawn, plain(rules)])


def _whole_squares(groups: Sequence[Group], fitting: int) -> Sequence[Group]:
    """Without the start of a square that does not fit, unless it is the first square."""
    cut = groups[fitting][0].block
    return [group for group in groups[:fitting] if not cut or group[0].block != cut]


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
