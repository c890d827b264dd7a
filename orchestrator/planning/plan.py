"""What is left of a graph once the store's contents are taken away."""

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass

from orchestrator.planning.graph import Graph, ScoredGraph
from orchestrator.planning.nodes import Evaluation, Node, Prepared
from orchestrator.store import Index, Scores, Store, lineage
from trainables import InputError, Json


@dataclass(frozen=True)
class Plan:
    """The work that a graph needed when the store was read."""

    stored: ScoredGraph
    """The graph, with the scores that the store held."""
    preparations: Sequence[Prepared]
    """The preparations to compute."""
    nodes: Sequence[Node]
    """The fits, consolidations and scores to compute, depth first."""
    index: Index
    """What the store holds. The plans of a round share it, and running them keeps it current."""
    recorded: Set[str]
    """The keys of the graph's stages that the store recorded as done."""
    wanted: Node | None = None
    """The state whose checkpoint the plan is for, if it is for one and not for scores."""
    superseded: Set[str] = frozenset()
    """The stages that count as never done, since a model that they came from is lost for good."""
    has_unobserved: bool = False
    """Whether it reuses stages from before records named their checkpoints."""

    @property
    def graph(self) -> Graph:
        return self.stored.graph

    @property
    def has_work(self) -> bool:
        return bool(self.nodes or self.preparations)


def make_plan(
    graph: Graph, store: Store, only: Node | None = None, index: Index | None = None
) -> Plan:
    """With `only`, the plan is to have that state's checkpoint, and to score nothing."""
    plan = _plan(graph, only, index or Index(store))
    # Since the index was listed, another sweep may have stored what seems lost or undone.
    if index and (plan.superseded or any(store.records(_first_undone(plan)).values())):
        index.list_again()
        return _plan(graph, only, index)
    return plan


def _first_undone(plan: Plan) -> list[str]:
    """The keys of the stages that have no record, and that nothing without one comes before."""
    undone = (node for node in plan.nodes if node.kind != "score" and node.key not in plan.recorded)
    return [node.key for node in undone if all(one.key in plan.recorded for one in node.inputs)]


def _plan(graph: Graph, only: Node | None, index: Index) -> Plan:
    store, scores = index.store, index.scores(graph.nodes)
    recorded = index.recorded & {*graph.nodes, *graph.preparations}
    done = [node for key, node in graph.nodes.items() if key in recorded or key in scores]
    keys = {one.key for node in done if node.prefix for one in (node, *node.inputs)}
    records = store.records(keys | (recorded & graph.preparations.keys()))
    damaged = {key for key, record in records.items() if not record}
    lost, unrepeatable = damaged | orphans(done, records), store.unrepeatable()

    superseded: set[str] = set()
    while True:
        for node in graph.nodes.values() if lost else ():
            if node.key in lost or any(source.key in superseded for source in node.inputs):
                superseded.add(node.key)
        scores = {key: found for key, found in scores.items() if key not in superseded}
        recorded -= superseded | damaged
        nodes = _needed(graph, scores, recorded & index.checkpoints.keys(), only)
        lost = {node.key for node in nodes if node.key in recorded and node.scope in unrepeatable}
        if not lost:
            break
    if only and only.key in superseded:
        raise InputError("this model is gone, and training it again would give another")

    preparations = []
    if nodes or only or damaged:
        ready = recorded & store.all_prepared()
        preparations = [one for key, one in graph.preparations.items() if key not in ready]
    if (inputs := graph.study.code.inputs) and (nodes or graph.study.runs_user_code):
        inputs.check(graph.scopes)
    in_use = (records[key] for key in keys & recorded)
    return Plan(
        ScoredGraph(graph, scores),
        tuple(preparations),
        nodes,
        index,
        recorded,
        only,
        superseded,
        has_unobserved=any(lineage.name_of(record) == lineage.UNNAMED for record in in_use),
    )


def orphans(nodes: Iterable[Node], records: Mapping[str, Json]) -> set[str]:
    """Those that came from another model than the one which their parent's record names."""
    return {
        node.key
        for node in nodes
        if (record := records.get(node.key))
        and not all(lineage.came_from(record, one.key, records[one.key]) for one in node.inputs)
    }


def _needed(graph: Graph, scores: Scores, stored: Set[str], only: Node | None) -> Sequence[Node]:
    # Children come after their parents, so one pass backwards finds all that is needed.
    nodes, needed = [], {only} if only else graph.kept
    for node in reversed(graph.nodes.values()):
        missing = () if only else node.evaluations
        if known := scores.get(node.key):
            missing = [evaluation for evaluation in missing if evaluation.key not in known]
        if missing:
            nodes.append(_scoring_node(node, missing))
        if (missing or node in needed) and node.prefix and node.key not in stored:
            nodes.append(node)
            needed.update(node.inputs)
    return tuple(reversed(nodes))


def pending(plans: Sequence[Plan]) -> tuple[list[Prepared], list[Node]]:
    """The preparations and the other nodes that several plans need, each once."""
    preparations = {prepared.node: prepared for plan in plans for prepared in plan.preparations}
    nodes = dict.fromkeys(node for plan in plans for node in plan.nodes)
    return list(preparations.values()), list(nodes)


def _scoring_node(state: Node, evaluations: Sequence[Evaluation]) -> Node:
    # This key is never stored: scores are kept under the keys of the state and the evaluation.
    key = f"score-{state.key}-{hash(tuple(evaluation.key for evaluation in evaluations))}"
    return Node(
        "score",
        key,
        state.problem,
        state.seed,
        state.prefix,
        state.name,
        state=state,
        evaluations=evaluations,
        by_class=state.by_class,
    )
