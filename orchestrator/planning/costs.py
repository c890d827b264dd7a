"""What a plan will cost, as `plan.json` holds it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from orchestrator.planning.graph import ScoredGraph
from orchestrator.planning.nodes import Node
from orchestrator.planning.plan import Plan, pending
from orchestrator.planning.timings import Timings, timings_file
from orchestrator.store import Index, Store
from orchestrator.store.contents import GB

RESUME_STATES = 4
"""A resume checkpoint holds the weights, the best weights so far, and Adam's two moments."""
MIN_RESUMED_BYTES = 10**8
"""A model with a smaller state is taken to finish a stage before it first saves its progress."""


@dataclass(frozen=True)
class Costs:
    runs: int
    trainings: int
    """Distinct trainings that the results rest on, whether or not the store has them."""
    trainings_unshared: int
    trainings_cached: int
    trainings_to_run: int
    trainings_evicted: int
    """How many of `trainings_to_run` were done before, but have lost their checkpoints."""
    states: int
    states_to_score: int
    consolidations_to_run: int
    preparations_to_run: int
    peak_disk_bytes: int
    """All the store's checkpoints at their largest, and the data that this sweep prepares."""
    working_set_bytes: int
    """The checkpoints needed at one time, which stay even if `store.max_gb` is less."""
    seconds: float | None
    """The wall time, without start-up and preparations. None until every method has been timed."""


def estimate(plans: Sequence[Plan], workers: int, store: Store) -> Costs:
    """The cost of plans that are run together. Sizes are taken from the first."""
    first, study = plans[0], plans[0].graph.study
    preparations, nodes = pending(plans)
    every = {node for plan in plans for node in plan.graph.nodes.values()}
    trainings, to_run = sum(node.trains for node in every), [node for node in nodes if node.trains]
    recorded = {key for plan in plans for key in plan.recorded}
    state = study.problem.state_bytes() if nodes else 0

    def weight(node: Node) -> float:
        memory = node.method.memory_size if node.method else 0
        return state * {"fit": 1, "consolidate": memory, "score": 0}[node.kind]

    # Each further method's first order is run early, and its checkpoints wait for the rest.
    _, *further_methods = study.methods.values()
    opening = state * len(study.tasks) * sum(1 + method.memory_size for method in further_methods)
    resume = 0
    if state >= MIN_RESUMED_BYTES:
        resume = min(workers, len(to_run)) * RESUME_STATES * state
    held, added = sum(first.index.checkpoints.values()), sum(map(weight, nodes)) + resume
    in_flight = workers * state * (1 + max(method.memory_size for method in study.methods.values()))
    working_set = min(added, in_flight * len(study.tasks) + opening + resume)
    peak = min(held + added, max(held, working_set, study.settings.store.max_gb * GB + in_flight))
    peak = max(peak, min(held + added, peak + state * len(first.graph.kept)))
    prepared_sizes = {
        key: prepared.preparation.size
        for plan in plans
        for key, prepared in plan.graph.preparations.items()
    }
    return Costs(
        runs=sum(len(plan.graph.runs) for plan in plans),
        trainings=trainings,
        trainings_unshared=sum(map(_unshared, plans)),
        trainings_cached=trainings - len(to_run),
        trainings_to_run=len(to_run),
        trainings_evicted=sum(node.key in recorded for node in to_run),
        states=sum(node.kind == "fit" and bool(node.prefix) for node in every),
        states_to_score=sum(node.kind == "score" for node in nodes),
        consolidations_to_run=sum(node.kind == "consolidate" for node in nodes),
        preparations_to_run=len(preparations),
        peak_disk_bytes=int(peak + sum(prepared_sizes.values())),
        working_set_bytes=int(working_set),
        seconds=Timings.load(timings_file(first.graph), store).wall_seconds(nodes, workers),
    )


def costs_of_finished(scored: ScoredGraph, trainings_run: int, index: Index) -> Costs:
    """The costs of a sweep that chose its runs as it went, and has nothing left to do."""
    costs = estimate([Plan(scored, (), (), index, set())], 1, index.store)
    cached = max(costs.trainings - trainings_run, 0)
    return replace(costs, trainings_to_run=trainings_run, trainings_cached=cached, seconds=None)


def _unshared(plan: Plan) -> int:
    runs, study = Counter(run.method for run in plan.graph.runs), plan.graph.study
    positions = range(len(study.tasks))
    return sum(runs[name] * sum(map(study.methods[name].trains, positions)) for name in runs)
