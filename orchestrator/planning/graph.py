"""The graph of a sweep, in which each distinct piece of work stands once.

A node's key is a hash of its inputs' keys, its settings, the seed and the content of the data it
reads. Two runs share a node exactly when they arrive at the same key. For EWC on the orders a>b>c
and a>c>b:

    start - fit a - consolidate a -+- fit b - consolidate b - fit c
                                   +- fit c - consolidate c - fit b

`fit a` is also the sequential baseline's, and that of every `w_ewc`. A program that runs a whole
order itself has one node for it, `start - fit a>b>c`, whose scores are those of all the steps.
"""

import copy
from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, NamedTuple

from orchestrator.planning.nodes import (
    Compute,
    Evaluation,
    Node,
    Prepared,
    Run,
    RunSpec,
    Steps,
    make_key,
)
from orchestrator.store import Scores, StoredMetrics
from orchestrator.study.schema import Study
from trainables import (
    SEEN,
    AddedMetric,
    CommandMethod,
    Json,
    Kind,
    Method,
    Preparation,
    Problem,
    Split,
    digest,
    short_step,
    stops_early,
    user_code,
)

SCORED: tuple[Split, ...] = ("val", "test")


class Recipe(NamedTuple):
    """All that a node depends on apart from the state and memory it starts from."""

    key: str
    prepared: dict[str, str]
    scope: str


def _specs_of(study: Study) -> list[RunSpec]:
    orders = sorted(study.orders.items())
    specs = {
        (method, seed, order): RunSpec(method, seed, order, source)
        for seed in study.settings.seeds
        for method in study.methods
        for order, source in orders
    }
    for rows in study.design.drawn(study.design.size, study.settings.seeds):
        for spec in (RunSpec(method, *row) for row in rows for method in study.methods):
            # A run that is there already serves a square too, and so keeps its source.
            named = specs.get(spec[:3], spec)
            specs[spec[:3]] = spec if spec.block is None else named._replace(block=spec.block)
    return list(specs.values())


class Graph:
    def __init__(
        self,
        study: Study,
        compute: Compute,
        splits: Sequence[Split] = SCORED,
        specs: Sequence[RunSpec] | None = None,
    ) -> None:
        """The runs are computed in the order of `specs`, which is by default all the study's."""
        self.study, self.compute = study, compute
        self.splits = [split for split in splits if split in study.problem.splits]
        self.nodes: dict[str, Node] = {}
        """Fits and consolidations, depth first."""
        self.preparations: dict[str, Prepared] = {}
        self.scopes: dict[str, str] = {}
        """The folder of each one's code."""
        self._depends_key = [user_code.of_files(study.depends)] if study.depends else []
        self._weights = study.problem.starting_weights()
        # Only early stopping reads the direction, so only then is it an input of a training.
        self.minimizes = stops_early(study.problem) and study.direction == "minimize"
        self._trees: dict[tuple[str, int], _Tree] = {}

        if specs is None:
            specs = _specs_of(study)
            # One order of each method goes first. It times the method, or soon shows it broken.
            for method in study.methods:
                self._add_run(specs[0]._replace(method=method))
            second = next((spec for spec in specs if spec.seed != specs[0].seed), None)
            if study.runs_user_code and second:  # It soon shows whether the seeds act.
                for method in study.methods:
                    self._add_run(second._replace(method=method))
        self.runs = [self._add_run(spec) for spec in specs]
        self._trees.clear()

    @property
    def id(self) -> str:
        """Two graphs with one id have the same results. Where and how they run plays no part."""
        runs = [[*run.name, run.source, run.final_state.key] for run in self.runs]
        # All the orders of a method and seed are scored alike, so one of them stands for the rest.
        typical_runs = {(run.method, run.seed): run for run in self.runs}.values()
        scoring = {
            evaluation.key
            for run in typical_runs
            for _, evaluations in run.steps
            for evaluation in evaluations
        }
        blocks = [[*run.name, run.block] for run in self.runs if run.block is not None]
        return digest([self.study.name, self.design, sorted(runs), sorted(scoring), *blocks])[:10]

    @property
    def design(self) -> dict[str, int]:
        """The columns that its tables need, beside `order_source`, to be read rightly."""
        allowed = self.study.allowed
        return {"allowed_orders": allowed.count} if allowed.is_restricted else {}

    @property
    def kept(self) -> set[Node]:
        """The states that `keep` asks for. A search keeps only those of its chosen trial."""
        if self.study.settings.keep == "final" and "test" in self.splits:
            return {run.final_state for run in self.runs}
        return set()

    def with_runs(self, runs: Sequence[Run]) -> "Graph":
        """A copy that shares the nodes, and has other runs."""
        graph = copy.copy(self)
        graph.runs = list(runs)
        return graph

    def _add_run(self, spec: RunSpec) -> Run:
        method, seed, order, source, block = spec
        if (method, seed) not in self._trees:
            recipes = _Recipes(self, self.study.methods[method], seed)
            self._trees[method, seed] = _Tree(self, recipes, method, alone=None)
        tree = self._trees[method, seed]
        if not self.study.settings.share:
            tree = _Tree(self, tree.recipes, method, alone=order)
        return Run(method, seed, order, tree.steps(order), source, block)

    def prepare(self, needs: Sequence[Preparation], seed: int) -> dict[str, str]:
        """Add preparations, and return their keys by name."""
        keys, problem = {}, self.study.problem
        for need in needs:
            inputs = self.prepare(need.inputs, seed)
            depends_on = [
                user_code.of_class(type(problem)),
                need.name,
                need.identity,
                inputs,
                need.uses_model and self.compute._replace(workers=1).identity,
                need.seeded and [seed, self._weights],
                *self._depends_key,
            ]
            key = make_key("prepare", 0, need.name, depends_on)
            if (scope := self._revised(key, problem)) != key:
                key = make_key("prepare", 0, need.name, [key, scope])
            keys[need.name], own_seed = key, seed if need.seeded else 0
            node = Node(
                "prepare", key, problem, own_seed, name=need.name, prepared=inputs, scope=scope
            )
            level = max(
                (self.preparations[source].level + 1 for source in inputs.values()), default=0
            )
            self.preparations.setdefault(key, Prepared(node, need, level))
        return keys

    def weights_of(self, method: Method) -> Json:
        return self.study.problem.code_of(method) or self._weights

    def scoped(self, key: str, method: Method, weights: Json, *inputs: Json) -> tuple[str, str]:
        """A recipe's key and scope. A scope that is a revision counts in the key."""
        problem = [user_code.of_class(type(self.study.problem)), weights, self._depends_key]
        first = digest([problem, inputs])
        scope = self._revised(first, method)
        return key if scope == first else digest([key, scope]), scope

    def _revised(self, scope: str, code: Problem | Method) -> str:
        study = self.study
        folder = user_code.folder_of(code, study.problem)
        if study.code.inputs and study.runs_user_code:
            scope = study.code.inputs.revised(scope, folder, isinstance(code, CommandMethod))
        self.scopes[scope] = folder
        return scope

    def start(self, weights: Json, seed: int, salt: Json) -> Node:
        """The untrained state. A `salt` keeps a run from sharing it, and so anything after it."""
        depends_on = [
            user_code.of_class(type(self.study.problem)),
            weights,
            seed,
            self.compute.identity,
            salt,
            *self._depends_key,
        ]
        if self.study.by_class:  # A class and a task may have the same name.
            depends_on.append("by class")
        key = make_key("fit", 0, "start", depends_on)
        return Node("fit", key, self.study.problem, seed, by_class=self.study.by_class)


@dataclass(frozen=True)
class ScoredGraph:
    """A graph, and the scores that are known of it at one moment."""

    graph: Graph
    scores: Scores
    failed: Set[Node] = frozenset()
    """The fits and consolidations that failed in this command, or whose scores did."""
    interim_analyses: int = 0
    """How often a stopping rule has read these scores, which widens their intervals."""

    @property
    def design(self) -> dict[str, int]:
        if self.interim_analyses:
            return self.graph.design | {"looks": self.interim_analyses}
        return self.graph.design

    def metrics(self, state: Node, evaluation: Evaluation) -> StoredMetrics:
        """Empty if that score is missing."""
        return self.scores.get(state.key, {}).get(evaluation.key, {})

    def is_complete(self, run: Run) -> bool:
        return all(
            evaluation.key in self.scores.get(state.key, ())
            for state, evaluations in reversed(run.steps)
            for evaluation in evaluations
        )

    def is_all_complete(self) -> bool:
        return all(map(self.is_complete, self.graph.runs))

    def has_failed(self, run: Run) -> bool:
        return bool(self.failed) and not self.failed.isdisjoint({run.steps[0][0], *run.nodes()})


class _Recipes:
    """One method's recipes for one seed. They are few, and each serves many nodes."""

    def __init__(self, graph: Graph, method: Method, seed: int) -> None:
        self.graph, self.method, self.seed = graph, method, seed
        self.study, self.weights = graph.study, graph.weights_of(method)
        self.acting, self.equivalent, self.restarts, self.apart = (
            cache(_hook(method, name, self.study.settings.share))
            for name in ("acting", "equivalent", "restarts", "apart")
        )
        self.recipe = cache(self._recipe)
        self.evaluations = cache(self._evaluations)

    def tasks_beside(self, prefix: Steps) -> Steps:
        """The tasks whose data a node may read, sorted. Groups of classes differ by order."""
        return tuple(sorted(prefix if self.study.by_class else self.study.tasks))

    def _recipe(self, kind: Kind, position: int, task: str, tasks: Steps, split: Split) -> Recipe:
        method = self.method if kind == "consolidate" else self.acting(position)
        problem = self.study.problem
        needs = method.needs(problem, kind, task, split, self.seed, list(tasks))
        code = user_code.of_class(type(method))
        if not user_code.is_built_in(type(method)):
            # What a user's method prepares for itself depends on its code, as the problem's does.
            usual = {
                need.name for other in tasks for need in problem.needs(other, split, self.seed)
            }
            needs = [
                need if need.name in usual else replace(need, identity=[need.identity, code])
                for need in needs
            ]
        prepared = self.graph.prepare(needs, self.seed)
        settings = [problem.identity(kind), code, method.identity(kind)]
        if kind == "fit" and self.graph.minimizes:
            settings.append("minimize")
        if kind == "fit" and (correction := problem.correction(tasks)):
            settings.append(correction)
        key = digest([kind, task, split, settings, prepared])
        key, scope = self.graph.scoped(key, method, self.weights, kind, settings, prepared)
        return Recipe(key, prepared, scope)

    def _evaluations(self, position: int, tasks: Steps, is_final: bool) -> tuple[Evaluation, ...]:
        """How the state after a position is scored. Added metrics are of the last state alone."""
        method, usual = self.acting(position), []
        # Most methods act alike at all later positions, and one recipe then serves them all.
        alike = next(at for at in range(position + 1) if self.acting(at) is method)
        for task in tasks:
            beside = self.tasks_beside((task,))
            for split in self.graph.splits:
                key, prepared, scope = self.recipe("score", alike, task, beside, split)
                usual.append(Evaluation(key, method, task, split, prepared, scope))
        if not is_final:
            return tuple(usual)
        added = []
        for path in self.study.settings.metrics:
            code = user_code.of_named(user_code.resolve(path))
            for evaluation in usual:
                method = AddedMetric(of=evaluation.method, path=path)
                key = digest([evaluation.key, code])
                key, scope = self.graph.scoped(key, method, self.weights, evaluation.scope, code)
                added.append(replace(evaluation, key=key, scope=scope, method=method))
        return (*usual, *added)


class _Tree:
    """The states of one method and seed: of all its orders, or of the one that is run `alone`."""

    def __init__(self, graph: Graph, recipes: _Recipes, name: str, alone: Steps | None) -> None:
        self.graph, self.recipes, self.name, self.alone = graph, recipes, name, alone
        self._steps: dict[Steps, tuple[Node, Sequence[Evaluation]]] = {}
        self._states: dict[Steps, Node] = {}
        self._memories: dict[Steps, Node] = {}
        apart = recipes.apart()
        self._apart = apart and _Tree(graph, _Recipes(graph, apart, recipes.seed), name, None)

    def steps(self, order: Steps) -> list[tuple[Node, Sequence[Evaluation]]]:
        """The states that a run passes through, and how it scores each."""
        if not self.recipes.method.runs_whole_order:
            return [self._step(order[:learned]) for learned in range(len(order) + 1)]
        whole, steps = self._add("fit", order, self.recipes.method, self._state(()), None), []
        whole.trains = True
        for step in range(len(order) + 1):
            # Beside each task's score, the program may give its own on all that it has seen.
            seen = self.recipes.evaluations(0, (SEEN,), False) if step else ()
            usual = (*self._evaluations(order[:step]), *seen)
            own = [replace(one, key=digest([one.key, step]), step=step) for one in usual]
            steps.append(_scored(whole, own))
        return steps

    def _step(self, prefix: Steps) -> tuple[Node, Sequence[Evaluation]]:
        if prefix not in self._steps:
            self._steps[prefix] = _scored(self._state(prefix), self._evaluations(prefix))
        return self._steps[prefix]

    def _evaluations(self, prefix: Steps) -> Sequence[Evaluation]:
        study = self.graph.study
        # A state leads to many groupings, so it is scored only on the groups that it knows.
        scored = prefix if study.by_class else tuple(study.tasks)
        is_final = len(prefix) == len(study.tasks)
        return self.recipes.evaluations(max(len(prefix) - 1, 0), scored, is_final)

    def _state(self, prefix: Steps) -> Node:
        if prefix not in self._states:
            self._states[prefix] = self._fit(prefix and self.recipes.equivalent(prefix))
        return self._states[prefix]

    def _fit(self, prefix: Steps) -> Node:
        if not prefix:
            salt = self.alone and [self.name, self.alone]
            start = self.graph.start(self.recipes.weights, self.recipes.seed, salt)
            start.name = self.name
            return self.graph.nodes.setdefault(start.key, start)
        before = prefix[:-1]
        method = self.recipes.acting(len(before))
        state = self._state(() if self.recipes.restarts() else before)
        if self._apart:
            memory: Node | None = self._apart._state(prefix[-1:])
        else:
            memory = self._memory(before) if method.memory_size else None
        node = self._add("fit", prefix, method, state, memory)
        node.trains = method.trains(len(before)) and not self._apart
        return node

    def _memory(self, prefix: Steps) -> Node | None:
        if prefix and prefix not in self._memories:
            state, earlier = self._state(prefix), self._memory(prefix[:-1])
            method = self.recipes.method
            self._memories[prefix] = self._add("consolidate", prefix, method, state, earlier)
        return self._memories.get(prefix)

    def _add(
        self, kind: Kind, prefix: Steps, method: Method, state: Node, memory: Node | None
    ) -> Node:
        beside = self.recipes.tasks_beside(prefix)
        recipe = self.recipes.recipe(kind, len(prefix) - 1, prefix[-1], beside, "train")
        inputs = [recipe.key, prefix, state.key, memory and memory.key]
        key = make_key(kind, len(prefix), short_step(prefix[-1]), inputs)
        node = Node(
            kind,
            key,
            state.problem,
            state.seed,
            prefix,
            self.name,
            method,
            state,
            memory,
            recipe.prepared,
            minimizes=kind == "fit" and self.graph.minimizes,
            by_class=state.by_class,
            scope=recipe.scope,
        )
        return self.graph.nodes.setdefault(key, node)


def _scored(node: Node, wanted: Sequence[Evaluation]) -> tuple[Node, Sequence[Evaluation]]:
    """Add evaluations to those of a state, and return the two as a step of a run."""
    if not node.evaluations:
        node.evaluations = wanted
    elif node.evaluations is not wanted:
        both = (*node.evaluations, *wanted)
        node.evaluations = tuple({evaluation.key: evaluation for evaluation in both}.values())
    return node, wanted


def _hook(method: Method, name: str, shares: bool) -> Any:
    """One of a method's hooks for sharing, or else the default, which claims nothing.

    A built-in method's claims need not hold for a user's subclass of it.
    """
    owner = next(base for base in type(method).__mro__ if name in vars(base))
    inherited = user_code.is_built_in(owner) and not user_code.is_built_in(type(method))
    return partial(getattr(type(method) if shares and not inherited else Method, name), method)
