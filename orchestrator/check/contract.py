"""The checks, and what to fix when one fails. Each is a small sweep in a store of its own."""

import io
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path

from orchestrator.cluster.site import Site, find_site
from orchestrator.execution.checkpoints import from_bytes
from orchestrator.execution.driver import Round
from orchestrator.execution.executors import Executor
from orchestrator.execution.preflight import check_gpu
from orchestrator.execution.runner import close_runners
from orchestrator.pipeline import open_store
from orchestrator.planning.graph import Graph
from orchestrator.planning.plan import make_plan
from orchestrator.store import Store
from orchestrator.study import Study
from orchestrator.study.designs import OrderDesign
from trainables import CommandMethod, InputError, Method, Order

REPEATS = (
    "repeats: {} gave, in a new process, another '{}'. Draw only from the global generators, which "
    "are seeded before each call, or from one made from the seed. Sort a set before you loop over "
    "it, and do not use hash() of text."
)
SHARES = (
    "shares safely: {} gave, alone, another '{}'. Correct or remove the method's acting, "
    "equivalent, restarts or apart, and check that `memory_size` is above 0 wherever a memory is "
    "read."
)


def check(study: Study) -> Iterator[tuple[str, str]]:
    """Each method, and its fault if it has one."""
    store = open_store([study])
    site = find_site("inline", replace(study.settings.resources, workers=1))
    check_gpu(site, study)
    settings = replace(study.settings, seeds=study.settings.seeds[:1], keep="none", share=True)
    settings = replace(settings, store=replace(settings.store, max_gb=10**6))
    for name, method in study.methods.items():
        tasks, *_ = orders = _orders(study, method)
        design = OrderDesign(study.allowed, orders=dict.fromkeys(orders, "list"))
        shared = replace(study, tasks=tasks, design=design, settings=settings)
        shared = replace(shared, methods={name: method})
        once = replace(shared, design=replace(design, orders={tasks: "list"}))
        alone = replace(shared, settings=replace(settings, share=False))
        graphs = [Graph(variant, site.compute, ["test"]) for variant in (shared, once, alone)]
        with tempfile.TemporaryDirectory() as folder:
            try:
                yield name, _fault(graphs, store, site, Path(folder))
            except InputError as error:
                yield name, f"runs: {error}"


def _orders(study: Study, method: Method) -> list[Order]:
    """Two that part at once, and two that end with the same set after the same first task."""
    tasks: Sequence[str] = next(iter(study.orders), study.tasks)
    if not (isinstance(method, CommandMethod) and method.runs_whole_order):
        tasks = tasks[:3]
    elif "order" not in method.command.lines["fit"].placeholders:  # It has one for each seed.
        return [study.design.rows(1, study.settings.seeds)[0][0].order]
    return [*map(Order, [tasks, (tasks[0], *tasks[:0:-1]), (*tasks[1::-1], *tasks[2:])])]


def _fault(graphs: list[Graph], store: Store, site: Site, folder: Path) -> str:
    shared, once, alone = graphs
    first = _swept(shared, store, site, folder / "first")
    metric, scores = shared.study.problem.metric, first.scores(shared.nodes)
    if not any(metric in found for state in scores.values() for found in state.values()):
        return f"runs: no score holds '{metric}'. Return it for a learned task."
    close_runners()  # Another Python orders its sets otherwise.
    for graph, name, fault in ((once, "again", REPEATS), (alone, "alone", SHARES)):
        other = _swept(graph, store, site, folder / name)
        for difference in _differences(shared, first, graph, other):
            return fault.format(*difference)
    return ""


def _swept(graph: Graph, store: Store, site: Site, folder: Path) -> Store:
    """A new store with the graph's stages. Prepared data stays in the study's, for the sweep."""
    _run(Round([make_plan(graph, store, only=next(iter(graph.nodes.values())))]), store, site)
    own = Store(folder)
    own.create()
    for key in graph.preparations:
        own.prepared(key).symlink_to(store.prepared(key))
        own.files.write(f"prepared/{key}.whole", b"")
        own.put_record(key, store.record(key))
    _run(Round([make_plan(graph, own)]), own, site)
    return own


def _run(work: Round, store: Store, site: Site) -> None:
    if work.plans[0].has_work:
        with redirect_stdout(io.StringIO()):
            failures = Executor(site).run([work], store).failures
        for error, failure in failures.items():
            raise InputError(f"{failure.nodes[0]}: {error}\n{failure.trace}".strip())


def _differences(
    graph: Graph, store: Store, other_graph: Graph, other: Store
) -> Iterator[tuple[str, str]]:
    """A stage or a score, and what differs in it. A command's folder is known by its scores."""
    metric, runs = graph.study.problem.metric, {run.order: run for run in graph.runs}
    scores, other_scores = store.scores(graph.nodes), other.scores(other_graph.nodes)
    for run in other_graph.runs:
        for (node, wanted), (twin, too) in zip(runs[run.order].steps, run.steps, strict=True):
            tensors = from_bytes(store.checkpoint(node.key)) or {}
            again = from_bytes(other.checkpoint(twin.key)) or {}
            for name in {**tensors, **again}:
                if not (name in tensors and name in again and tensors[name].equal(again[name])):
                    yield str(twin), name
            # Only the main metric, since another may be a timing.
            for one, same in zip(wanted, too, strict=False):
                value = scores[node.key][one.key].get(metric)
                if value != other_scores[twin.key][same.key].get(metric):
                    yield f"the score on {one.task} after {twin}", metric
