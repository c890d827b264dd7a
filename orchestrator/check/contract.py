"""The checks, and what to fix when one fails."""

import hashlib
import multiprocessing
import pickle
import shutil
import tempfile
import traceback
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor, ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from orchestrator.cluster.site import Site, find_site
from orchestrator.execution.calls import compute, computing, evaluate, scoring_stage, stage_of
from orchestrator.execution.checkpoints import from_bytes, to_bytes
from orchestrator.execution.driver import Round
from orchestrator.execution.executors import execute
from orchestrator.execution.preflight import check_gpu
from orchestrator.pipeline import open_store
from orchestrator.planning.graph import Graph
from orchestrator.planning.nodes import Compute, Evaluation, Node
from orchestrator.planning.plan import make_plan
from orchestrator.store import Store, StoredMetrics
from orchestrator.store.files import SCRATCH
from orchestrator.study import Study
from orchestrator.study.designs import OrderDesign
from trainables import Folder, InputError, State, seed_everything, user_code

FIXES = {
    "repeats": "Draw only from the global generators, which are seeded before each call, or from "
    "one made from the seed. Keep nothing in globals or on self between calls.",
    "leaves inputs": "Clone a tensor, or copy the dict, before you change it.",
    "survives saving": "Return all that later calls need, and keep none of it in globals, caches "
    "or on self. Sort a set before you loop over it, and do not use hash() of text.",
    "shares safely": "Correct or remove the method's acting, equivalent, restarts or apart, and "
    "check that `memory_size` is above 0 wherever a memory is read.",
}


Call = tuple[Node, Evaluation | None]
"""A fit or a consolidation, or one score of a fit's result."""
Result = Mapping[str, str] | StoredMetrics
"""A fingerprint of each tensor, or the metrics."""


@dataclass(frozen=True)
class Bench:
    """Calls nodes one at a time, and keeps their results in a folder that is not the store."""

    code: user_code.Code
    """First, as in a job."""
    store: Store
    compute: Compute
    folder: Path

    def result(self, call: Call) -> tuple[Result, list[str]]:
        """What a call returns, and the tensors of its arguments that it changed."""
        (self.folder / SCRATCH).mkdir(exist_ok=True)
        node, _ = call
        scratch = tempfile.TemporaryDirectory(dir=self.folder / SCRATCH)
        with scratch as workspace, computing(node.problem, self.compute):
            return self._result(call, Path(workspace))

    def _result(self, call: Call, workspace: Path) -> tuple[Result, list[str]]:
        node, evaluation = call
        inputs = [node] if evaluation else [node.state, node.memory]
        given = [self._saved(source, workspace) for source in inputs]
        before = [*map(fingerprints, given)]
        places: dict[str, Any] = {"workspace": workspace, "output": workspace / "output"}
        result: Result
        if evaluation:
            stage = scoring_stage(node, evaluation, self.store, self.compute.device)
            stage = replace(stage, threads=self.compute.threads, **places)
            result = evaluate(evaluation, stage, *given)
        else:
            stage = stage_of(node, node.prefix[-1], node.prepared, self.store, self.compute)
            state = compute(node, replace(stage, **places), *given)
            self._save(node, state)
            result = fingerprints(state)
        after = map(fingerprints, given)
        return result, [
            name for pair in zip(before, after, strict=True) for name in differing(*pair)
        ]

    def _save(self, node: Node, state: State) -> None:
        """A folder replaces the last, so that the scores which follow are of this training."""
        path = self.folder / node.key
        if isinstance(state, Folder):
            shutil.rmtree(path, ignore_errors=True)
            shutil.copytree(state.path, path)
        elif not path.exists():
            path.write_bytes(to_bytes(state))

    def _saved(self, node: Node | None, workspace: Path) -> State:
        if not (node and node.prefix):
            return {}
        path = self.folder / node.key
        if path.is_dir():
            return Folder(shutil.copytree(path, workspace / node.key))
        return from_bytes(path.read_bytes()) or {}


def fingerprints(state: State) -> dict[str, str]:
    """A folder has none, since it may well hold paths and times. It is known by its scores."""
    return {
        name: hashlib.sha256(to_bytes({"": tensor})).hexdigest() for name, tensor in state.items()
    }


def differing(first: Result, second: Result) -> list[str]:
    return [name for name in {**first, **second} if first.get(name) != second.get(name)]


def check(study: Study) -> Iterator[tuple[str, list[str]]]:
    """Each method, and its faults."""
    store = open_store([study])
    site = find_site("inline", replace(study.settings.resources, workers=1))
    check_gpu(site, study)
    tasks = next(iter(study.orders), tuple(study.tasks))[:3]
    # Two that part at once, and two that end with the same set after the same first task.
    orders = dict.fromkeys([tasks, (tasks[0], *tasks[:0:-1]), (*tasks[1::-1], *tasks[2:])], "list")
    settings = replace(study.settings, seeds=study.settings.seeds[:1], keep="none")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as elsewhere:
        for name, method in study.methods.items():
            design = OrderDesign(study.allowed, orders=orders)
            small = replace(study, methods={name: method}, tasks=tasks, design=design)
            shared, alone = (
                Graph(
                    replace(small, settings=replace(settings, share=share)), site.compute, ["test"]
                )
                for share in (True, False)
            )
            _prepare([shared, alone], store, site)
            with tempfile.TemporaryDirectory() as folder:
                bench = Bench(study.code, store, site.compute, Path(folder))
                try:
                    faults = _faults(shared, alone, bench, elsewhere)
                except InputError as error:
                    faults = [f"runs: {error}"]
                except Exception:
                    faults = [f"runs: it raised\n{traceback.format_exc(limit=-3)}"]
            yield name, faults


def _prepare(graphs: list[Graph], store: Store, site: Site) -> None:
    """Prepared data goes to the study's store, where the sweep will find it."""
    starts = [next(iter(graph.nodes.values())) for graph in graphs]
    plans = [
        make_plan(graph, store, only=start) for graph, start in zip(graphs, starts, strict=True)
    ]
    if any(plan.preparations for plan in plans):
        failures = execute([Round(plans, "preparing")], store, site).failures
        if failures:
            raise InputError("\n".join(failure.trace for failure in failures.values()))


def _faults(shared: Graph, alone: Graph, bench: Bench, elsewhere: Executor) -> list[str]:
    faults: dict[str, str] = {}

    def note(check: str, call: Call, verb: str, names: list[str]) -> None:
        if names:
            what = f"the score on {call[1].task} after {call[0]}" if call[1] else call[0]
            faults.setdefault(check, f"{check}: {what} {verb} '{names[0]}'. {FIXES[check]}")

    results: dict[Call, Result] = {}
    for call in _calls(shared):
        results[call], changed = bench.result(call)
        note("leaves inputs", call, "changed", changed)
    if not any(shared.study.problem.metric in found for call, found in results.items() if call[1]):
        return [
            f"runs: no score holds '{shared.study.problem.metric}'. Return it for a learned task."
        ]
    repeated = _of_first_run(shared, results)
    for call in repeated:
        if shared.study.problem.uses_torch:
            seed_everything("what another stage left behind")
        note("repeats", call, "gave another", differing(results[call], bench.result(call)[0]))
    if "repeats" in faults:  # The other checks would only say the same again.
        return [*faults.values()]

    # Backwards, so that nothing that a call leaves in the process can serve the next.
    sent = pickle.dumps((bench, repeated[::-1]))
    abroad = elsewhere.submit(_in_new_process, sent)
    results |= {call: bench.result(call)[0] for call in _calls(alone)}
    for call, found in zip(repeated[::-1], abroad.result(), strict=True):
        note(
            "survives saving",
            call,
            "gave, in a new process, another",
            differing(results[call], found),
        )
    for runs in zip(shared.runs, alone.runs, strict=True) if not faults else ():
        for steps in zip(*(run.steps[1:] for run in runs), strict=True):
            both = (
                [(state, evaluation) for evaluation in (None, *evaluations)]
                for state, evaluations in steps
            )
            for one, other in zip(*both, strict=True):
                note(
                    "shares safely",
                    other,
                    "gave, alone, another",
                    differing(results[one], results[other]),
                )
    return [*faults.values()]


def _calls(graph: Graph) -> list[Call]:
    nodes = graph.nodes.values()
    computed: list[Call] = [(node, None) for node in nodes if node.prefix]
    return [*computed, *((node, evaluation) for node in nodes for evaluation in node.evaluations)]


def _of_first_run(graph: Graph, calls: Mapping[Call, Result]) -> list[Call]:
    nodes = {node for state, _ in graph.runs[0].steps for node in (state, state.memory)}
    return [call for call in calls if call[0] in nodes]


def _in_new_process(sent: bytes) -> list[Result]:
    bench, calls = pickle.loads(sent)
    results = []
    for call in calls:
        try:
            results.append(bench.result(call)[0])
        except Exception as error:
            results.append({f"result: it raised {type(error).__name__}: {error}": ""})
    return results
