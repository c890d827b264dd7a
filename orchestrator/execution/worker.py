"""Computing the nodes of one job. Every executor runs this same code.

With `resources.workers` above 1, all of a job's workers run it in step. The first of them writes.
"""

import os
import re
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from copy import deepcopy
from dataclasses import replace
from functools import lru_cache, partial
from itertools import groupby
from pathlib import Path
from typing import Any, TypeVar

from orchestrator.execution import calls
from orchestrator.execution.checkpoints import Checkpoints, Held, TensorCheckpoints
from orchestrator.execution.folders import ROOT, FolderCheckpoints
from orchestrator.execution.jobs import Fault, Job, Outcome, StageError, Unrepeatable, check_here
from orchestrator.execution.logs import log_file
from orchestrator.execution.observer import Observer, Trace
from orchestrator.execution.runner import ProcessDied, Sealed, runner
from orchestrator.execution.timeouts import StageTimeout, announce, time_limit
from orchestrator.execution.twins import refuse_ignored_order
from orchestrator.planning.inputs import UnsoundInput
from orchestrator.planning.nodes import Evaluation, Node
from orchestrator.store import lineage
from orchestrator.store.contents import FILES
from orchestrator.store.files import Files
from trainables import (
    InputError,
    Json,
    State,
    as_in_place,
    supervision,
    workers,
)

T = TypeVar("T")
MAX_DEATHS = 3
"""A call whose process dies this often has failed."""


def run_job(job: Job) -> Iterator[Outcome]:
    """An outcome for each node, except those that follow from a failed one."""
    until = time.monotonic() + job.seconds
    job.code.enter_folder()  # Tune and Train each move a worker to a folder of their own.
    worker = _Worker(job) if job.nodes[0].problem.uses_torch else _FolderWorker(job)
    with closing(worker.checkpoints):
        yield from _run_nodes(job, worker, until)


def _run_nodes(job: Job, worker: "_Worker", until: float) -> Iterator[Outcome]:
    lost: set[Node] = set()
    last_read = {
        source.key: place for place, node in enumerate(job.nodes) for source in node.inputs
    }
    last_read |= dict.fromkeys(job.kept, len(job.nodes))
    for place, node in enumerate(job.nodes):
        # A state that is trained is still scored.
        if node.kind != "score" and workers.first(lambda: time.monotonic() > until):
            return
        if lost.intersection(node.inputs):
            lost.add(node)
            continue
        outcome = worker.run(node)
        worker.checkpoints.keep_only(lambda key: last_read.get(key, 0) > place)  # noqa: B023
        if worker.writes or outcome.error:
            yield outcome
        if outcome.error and worker.has_peers:
            raise RuntimeError("ending the trainer, whose other workers may wait for this one")
        if outcome.may_be_device and worker.holds_cuda and not worker.is_driver:
            raise RuntimeError("ending the worker, since a CUDA error lasts as long as its process")
        if outcome.ends_sweep:
            return
        if outcome.error:
            lost.add(node)


@lru_cache(maxsize=1)
def _observer(sweep: str) -> Observer:
    return Observer()


@lru_cache
def _fetch_once(sweep: str, data: Files, copy: Path) -> None:
    data.download("", copy)


class _Worker:
    """Runs Python code, whose states are tensors."""

    def __init__(self, job: Job, checkpoints: Checkpoints | None = None) -> None:
        self.job, self.setup, self.store = job, job.setup, job.setup.store
        rank, count = workers.place()
        self.writes, self.has_peers = rank == 0, count > 1
        self.is_driver = self.setup.driver == (socket.gethostname(), os.getpid())
        self.checkpoints = checkpoints or TensorCheckpoints(self.store, self.setup.heartbeat)
        self.is_built_in = job.nodes[0].problem.uses_torch and not self.setup.forks
        self._device = self.setup.compute.device
        self.holds_cuda = self.is_built_in and self._device == "cuda"
        self._observer = _observer(self.setup.heartbeat)
        self._outcome = Outcome("")
        """That of the node which is being run."""

    def run(self, node: Node) -> Outcome:
        self._outcome = Outcome(node.key, worker=f"{socket.gethostname()} {os.getpid()}")
        began = time.perf_counter()
        fault = self._fault_of(node)
        if fault and fault.is_lost_store and not self.has_peers:  # The next attempt waits for it.
            fault = self._fault_of(node)
        self._outcome.seconds = time.perf_counter() - began
        return self._outcome.fail(fault) if fault else self._outcome

    def _fault_of(self, node: Node) -> Fault | None:
        try:
            self._attempt(node)
        except (Exception, StageTimeout) as error:
            fault = self.setup.fault(error, node)
            if fault.is_lost_peer or isinstance(error, ProcessDied):  # The job is run again.
                raise
            return fault
        return None

    def _attempt(self, node: Node) -> None:
        check_here(self.store, self.setup.heartbeat, self.setup.code)
        if not self.is_built_in:  # It may read the user's data itself, and not as prepared.
            for url, copy in self.setup.data_copies.items():
                _fetch_once(self.setup.heartbeat, Files(url, self.store.files.patience), copy)
        if node.kind == "prepare":
            self._prepare(node)
        elif node.kind == "score":
            self._score(node)
        # A worker that died, or another sweep, may have finished it since the plan was made.
        elif not self._stored(node):
            self._compute(node)

    def _prepare(self, node: Node) -> None:
        preparation, record = self.job.preparations[node.key], {}
        for url, copy in self.setup.data_copies.items():
            if any(path.is_relative_to(copy) for path in preparation.reads):
                Files(url, self.store.files.patience).download("", copy)

        def write(folder: Path) -> None:
            assert self.job.guard
            stage = calls.stage_of(node, self.store, self._device)
            with self.job.guard.unchanged() if self.is_built_in else nullcontext():
                record.update(
                    self._call(calls.prepare, node, [node], stage, preparation.run, folder)
                )

        self.store.put_prepared(node.key, preparation.size, write)
        self.store.put_record(node.key, record)

    def _compute(self, node: Node) -> None:
        inputs = self._inputs(node)
        parents = {source.key: held.digest for source, held in inputs.items()}
        given = [
            inputs[one].checkpoint if one in inputs else None for one in (node.state, node.memory)
        ]
        stage = calls.stage_of(node, self.store, self._device)
        try:
            fitted = self._call(calls.fit, node, [node], stage, *given)
        except UnsoundInput:  # What it saved on the way is as much in doubt.
            self.store.supersede([node.key], folders=["progress"])
            raise
        held = self.checkpoints.put(node.key, fitted.checkpoint, self.writes)
        if self.writes:
            self._outcome.written[node.key] = held.size
            record = fitted.record | {"checkpoint": held.digest, "parents": parents}
            if node.is_first_fit and self.job.guard:
                record["sample"] = held.sample
            self.store.add_record(node.key, record)
            for number in range(fitted.resume_files):
                self.store.files.delete(calls.resume_file(node, number))
        if first := workers.first(lambda: self._record_in_doubt(node, held)):
            self._compare_with_first(node, first, held)

    def _record_in_doubt(self, node: Node, held: Held) -> Json:
        """The stage's record, if that is of an earlier training which may have been another."""
        record = self.store.record(node.key)
        if record and lineage.name_of(record) == lineage.UNNAMED:
            return None if self.is_built_in and self.setup.compute.deterministic else record
        return None if record and lineage.describes(record, held.digest) else record

    def _compare_with_first(self, node: Node, record: Json, held: Held) -> None:
        """A checkpoint may hold times and paths, so one that repeats every score is accepted."""
        stored, metric = self.store.scores([node.key]).get(node.key, {}), node.problem.metric
        before = {key: scores[metric] for key, scores in stored.items() if metric in scores}
        evaluations = [evaluation for evaluation in node.evaluations if evaluation.key in before]
        try:
            again = self._scores(node, node, evaluations, self.checkpoints.get(node.key)).scores
            if not evaluations or any(
                again.get(one.key, {}).get(metric) != before[one.key] for one in evaluations
            ):
                raise Unrepeatable(node)
        except BaseException:
            self.checkpoints.drop(node.key)
            self.store.evict(node.key)
            raise
        if self.writes and not lineage.describes(record, held.digest):
            alike = [*record.get("alike", ()), held.digest]
            self.store.put_record(node.key, record | {"alike": alike})
        workers.agree(None)  # The others read the record next.

    def _score(self, node: Node) -> None:
        assert node.state
        held = self._input(node.state) if node.prefix else None
        scored = self._scores(node, node.state, node.evaluations, held)
        if scored.scores and self.writes:
            for key, answers in scored.predictions.items():
                self.store.put_predictions(node.state.key, key, answers)
            if scored.items and len(node.prefix) >= self.setup.items_from:
                self.store.put_items(node.state.key, scored.items)
            self.store.put_scores(node.state.key, scored.scores)
        self._outcome.scores = scored.scores
        if scored.fault:
            raise StageError(scored.fault)

    def _scores(
        self, node: Node, state: Node, evaluations: Sequence[Evaluation], held: Held | None
    ) -> calls.Scored:
        scored = calls.Scored()
        for forks, group in groupby(evaluations, self._forks):
            batch = list(group)
            stages = [
                (one, calls.scoring_stage(node, one, self.store, self._device)) for one in batch
            ]
            load = self._loader(state, held, forks)
            scored.update(self._call(calls.score, node, batch, stages, load))
        return scored

    def _inputs(self, node: Node) -> dict[Node, Held]:
        return {source: self._input(source) for source in node.inputs}

    def _input(self, node: Node) -> Held:
        """One that was evicted or damaged is computed again, and must prove to be the same."""
        held = self._stored(node)
        if not held:  # A lost mount looks the same, and is waited for.
            check_here(self.store, self.setup.heartbeat, self.setup.code)
            held = self._stored(node)
        if not held:
            self._outcome.repeated += node.trains
            self._compute(node)
            held = self._stored(node)
        if not held:
            raise InputError(f"the checkpoint of {node} was evicted at once; raise store.max_gb")
        return held

    def _stored(self, node: Node) -> Held | None:
        """The checkpoint that the stage's record describes, under the digest that it names."""
        record = self.store.record(node.key)
        held = record and self.checkpoints.get(node.key, partial(lineage.describes, record))
        if workers.agree(not held) and held:
            return held._replace(digest=lineage.name_of(record))
        return None

    def _workspace(self) -> Path | None:
        return None

    def _forks(self, part: Node | Evaluation) -> bool:
        """Whether it calls Python code of the user's."""
        return self.setup.forks

    def _loader(self, state: Node, held: Held | None, forks: bool) -> Callable[[], State]:
        """Gives each evaluation the state as it was stored."""
        return partial(calls.loaded, held.checkpoint if held else None)

    def _call(
        self,
        function: Callable[..., T],
        node: Node,
        parts: Sequence[Node | Evaluation],
        *arguments: Any,
    ) -> T:
        """Call one of `calls` where it belongs, and tell the store what it was seen to use."""
        bare = replace(node, state=None, memory=None, evaluations=())
        forks, trace = self._forks(parts[0]), Trace()
        with log_file(self.store, node.log_name) if self.writes else nullcontext() as log:
            place = calls.Place(self.setup, log, self.is_driver, workspace=self._workspace())
            if forks:
                place = replace(place, group=workers.invitation())
            call = partial(function, place, bare, *arguments)
            result = self._in_fork(node, call, trace) if forks else self._here(call, trace)
        for scope in dict.fromkeys(part.scope for part in parts):
            if self.is_built_in:
                opened = self._observer.of_built_in()
            else:
                assert self.job.guard
                opened = self._observer.of_stage(self.job.guard, scope, trace, by_command=not forks)
            if news := self._observer.news(scope, opened):
                self.store.put_opened(scope, vars(news))
                self._outcome.opened.append((scope, news))
        return result

    def _here(self, call: Callable[[], T], trace: Trace) -> T:
        with self._time_limit():
            return call()

    def _in_fork(self, node: Node, call: Callable[[], T], trace: Trace) -> T:
        for _ in range(MAX_DEATHS):
            try:
                return runner(self.setup.traces).run(call, self._time_limit(), trace)
            except ProcessDied:
                if self.has_peers:  # They cannot begin again without them.
                    raise
        raise StageError(Fault.of_death(node))

    @contextmanager
    def _time_limit(self) -> Iterator[None]:
        """It is for one call, so that computing a lost parent again does not count."""
        if self.writes:
            announce(self.store, self.job.id, self._outcome.key)
        # No signal reaches a trainer's thread, so there only ending the worker ends the call.
        with time_limit(self.setup.timeout, may_exit=not self.is_driver):
            yield


class _FolderWorker(_Worker):
    """Runs commands."""

    checkpoints: FolderCheckpoints

    def __init__(self, job: Job) -> None:
        super().__init__(job, FolderCheckpoints(job.setup.store))

    def _workspace(self) -> Path:
        return self.checkpoints.workspace

    def _forks(self, part: Node | Evaluation) -> bool:
        """Only an added metric does."""
        return isinstance(part.method, Sealed)

    def _loader(self, state: Node, held: Held | None, forks: bool) -> Callable[[], State]:
        def working_copy() -> State:
            """A command may write into it, so it is looked at before each."""
            found = self.checkpoints.get(state.key)
            if held and not (found and found.sample == held.sample):
                raise FileNotFoundError(f"the checkpoint of {state} has left the store")
            return calls.loaded(found.checkpoint if found else None)

        return partial(deepcopy, working_copy()) if forks else working_copy

    def _scores(
        self, node: Node, state: Node, evaluations: Sequence[Evaluation], held: Held | None
    ) -> calls.Scored:
        scored = super()._scores(node, state, evaluations, held)
        if state.method and state.method.runs_whole_order:
            refuse_ignored_order(self.store, state, evaluations, scored.scores)
            if scored.fault:
                kept = f"{self.store.location}/checkpoints/{state.key}{FILES}"
                scored.fault.output = (
                    f"{scored.fault.output}\nThe run's output is in {kept}".strip()
                )
                scored.fault.error = re.sub(
                    rf"{re.escape(str(self._workspace()))}/\w+/{ROOT}", "{out}", scored.fault.error
                )
        return scored

    def _inputs(self, node: Node) -> dict[Node, Held]:
        super()._inputs(node)  # Making one again ends the other's working copy.
        return super()._inputs(node)

    def _here(self, call: Callable[[], T], trace: Trace) -> T:
        if self.setup.traces:
            supervision.start_tracing(self._workspace())
        result = super()._here(call, trace)
        trace.in_stage = [*as_in_place(supervision.take_accesses(self._workspace()))]
        return result
