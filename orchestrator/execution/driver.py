"""The driver's side of a sweep: it hands out jobs and acts on what comes back."""

import math
import time
import uuid
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from orchestrator.execution.devices import Device
from orchestrator.execution.eviction import Evictor
from orchestrator.execution.jobs import Fault, Job, Outcome, Setup
from orchestrator.execution.progress import Activity, Progress, describe_status, say
from orchestrator.execution.provenance import Provenance
from orchestrator.execution.retries import Retries
from orchestrator.execution.runner import sealed
from orchestrator.execution.scheduler import Scheduler
from orchestrator.execution.timeouts import forget, running_in, timed_out
from orchestrator.execution.twins import SeedWatch
from orchestrator.planning.graph import ScoredGraph
from orchestrator.planning.nodes import Node
from orchestrator.planning.plan import Plan, pending
from orchestrator.planning.timings import StageKind, Timings, timings_file
from orchestrator.results.outcomes import ExecutionSummary, Failure
from orchestrator.store import Scores, Store, StoreError
from orchestrator.store.heartbeat import BEAT_SECONDS, Heartbeat
from orchestrator.study.schema import Study
from orchestrator.wording import duration
from trainables import InputError, user_code

SAVE_SECONDS = 60.0
STATUS_SECONDS = 60.0
"""How often the longest-running stage is looked for, and the least age at which it is named."""
AGE_FACTOR = 2
"""The next one that is named is so much older. So a hang shows, and a long sweep stays quiet."""


def isolates(study: Study) -> bool:
    """Whether its calls get a process each. Built-in code is tested to leave nothing behind."""
    return bool(study.code.sources)


@dataclass
class Round:
    """Plans to compute together, and what has come of them so far."""

    plans: Sequence[Plan]
    title: str = ""
    deadline: float = math.inf
    """By `time.monotonic`. No stage is begun that might end after it."""
    new_scores: Scores = field(default_factory=dict)
    failed: set[Node] = field(default_factory=set)

    def scored(self) -> list[ScoredGraph]:
        """Each plan's graph, with its stored scores and the new ones. Any thread may ask."""
        new_scores, failed = dict(self.new_scores), frozenset(self.failed.copy())
        graphs = []
        for plan in self.plans:
            scores = dict(plan.stored.scores)
            for state in plan.graph.nodes.keys() & new_scores.keys():
                scores[state] = scores.get(state, {}) | new_scores[state]
            graphs.append(ScoredGraph(plan.graph, scores, failed))
        return graphs


@dataclass
class _ActiveJob:
    scheduler: Scheduler
    nodes: dict[str, Node]
    kept: set[str]
    """The checkpoints that its worker will hold in memory afterwards."""
    id: str
    devices: Sequence[Device] = ()
    """Where it runs, if that is known and there is anywhere else."""
    has_failure: bool = False

    def is_over(self) -> bool:
        # From the end, where the unfinished are: a job may have thousands of nodes.
        return not any(map(self.scheduler.is_unfinished, reversed(self.nodes.values())))


class Driver:
    def __init__(
        self,
        rounds: Iterator[Round],
        store: Store,
        workers: int,
        job_seconds: tuple[float, float],
        on_heartbeat: Callable[[], None],
        findings: Callable[[], str],
    ) -> None:
        self._on_heartbeat, self._findings = on_heartbeat, findings
        self.store, self._rounds, self._job_seconds = store, rounds, job_seconds
        self.summary = ExecutionSummary(workers=workers)
        self._jobs: dict[Hashable, _ActiveJob] = {}
        self._warm: set[str] = set()
        """What the worker that finished last holds in memory. It gets the next job."""
        self._fatal_errors: list[str] = []
        self._sends_files = False
        self._scoring: set[str] = set()
        """The methods that have given a score."""
        self._seed_watch = SeedWatch(store)
        self._began = self._counted = self._saved = self._last_status = time.monotonic()
        self._age_to_name = STATUS_SECONDS
        self._timings, self._longest = Timings(), dict[str, float]()
        first = next(rounds)
        graph = first.plans[0].graph
        self.heartbeat = Heartbeat(store, graph.study.name, self._status)
        self._retries = Retries(self.summary, self.heartbeat)
        self.devices = self._retries.devices
        self._provenance = Provenance(graph.study, store, self.heartbeat.name)
        self._begin(first)
        self._timings_file = timings_file(graph)
        self._longest["fit"] = (
            Timings.load(self._timings_file, store).seconds(StageKind("fit", 1)) or 0
        )

    def has_work(self) -> bool:
        """Whether there will be another job. When a round is done, this begins the next."""
        while not self._fatal_errors and self._round_is_over():
            self.progress.close()
            self._save_timings()
            following = next(self._rounds, None)
            if following is None:
                return False
            self._begin(following)
        return not self._fatal_errors

    @property
    def must_stop(self) -> bool:
        return bool(self._fatal_errors)

    @property
    def is_late(self) -> bool:
        return self._seconds_to_begin() <= 0

    @property
    def jobs_in_progress(self) -> int:
        return len(self._jobs)

    @property
    def jobs_with_work(self) -> int:
        """The jobs in progress, less those that have reported everything and have only to end."""
        return sum(not job.is_over() for job in self._jobs.values())

    def has_reported_all(self, name: Hashable) -> bool:
        return self._jobs[name].is_over()

    def send_depends(self) -> None:
        """Send the user's small files with each job, for machines without the working folder."""
        self._sends_files = True
        self.study.code.files = user_code.pack(self.study.input_files)

    def resize(self, workers: int) -> None:
        now = time.monotonic()
        self.summary.offered_seconds += (now - self._counted) * self.summary.workers
        self._counted, self.summary.workers = now, workers

    def start_job(self, name: Hashable) -> Job | None:
        nodes = [] if self.is_late else self._scheduler.take(near=self._warm)
        if not nodes:
            return None
        self._warm = set()
        kept, job_id = self._scheduler.others_await(nodes), uuid.uuid4().hex
        by_key = {node.key: node for node in nodes}
        self._jobs[name] = _ActiveJob(self._scheduler, by_key, kept, job_id)
        preparations = {
            node.key: self._preparations[node] for node in nodes if node.kind == "prepare"
        }
        guard = self._guard if preparations or self._runs_user_code else None
        code, seconds = self.study.code, self._seconds_to_begin()
        job = Job(code, nodes, preparations, kept, self.setup, job_id, guard, seconds)
        return sealed(job) if self.setup.forks else job

    def locate(self, name: Hashable, devices: Sequence[Device]) -> None:
        self._jobs[name].devices = devices

    def receive(self, name: Hashable, outcomes: Sequence[Outcome]) -> None:
        if not outcomes:
            return
        job = self._jobs[name]
        for outcome in outcomes:
            node = job.nodes[outcome.key]
            # Each of a trainer's workers may report the same failure.
            if job.scheduler.is_unfinished(node):
                self._accept(node, outcome, job)
        if job.is_over():
            self._warm = job.kept
        self._evict()
        if time.monotonic() > self._saved + SAVE_SECONDS:
            self._save_timings()
        left = self._scheduler.seconds_left() if self._scheduler.has_timed_all() else None
        self.progress.show(self._scheduler.unfinished, left)

    def end_job(self, name: Hashable, cause: str = "", is_blameless: bool = False) -> None:
        """Whatever the job has not reported by now, its worker died before finishing.

        It `is_blameless` if its machine was lost, or if it was never begun.
        """
        job = self._jobs.pop(name)
        scheduler, nodes = job.scheduler, job.nodes
        if self.setup.timeout and not is_blameless and (stage := self._stage_of(job)):
            node, seconds = stage
            if seconds > self.setup.timeout:
                self._accept(node, Outcome(node.key, error=timed_out(self.setup.timeout)), job)
        forget(self.store, job.id)
        suspect = not (is_blameless or job.has_failure or self.is_late)
        undone = scheduler.give_back(list(nodes.values()), suspect)
        is_culprit = undone and len(nodes) == 1 and suspect and not self._fatal_errors
        if is_culprit and not self._retries.after_death(node := undone[0]):
            self._accept(node, Outcome(node.key).fail(Fault.of_death(node, cause)), job)

    def stop_retrying(self) -> None:
        """For when the devices that are in doubt are all that is left."""
        if not self._retries.waiting:
            names = ", ".join(map(str, sorted(self.devices.set_aside)))
            self._fatal_errors.append(f"no room is left but on what was set aside: {names}")
        for node, outcome in list(self._retries.waiting.items()):
            self._fail(node, outcome)

    def close(self) -> ExecutionSummary:
        self.resize(self.summary.workers)
        self.summary.wall_seconds = self._counted - self._began
        if self._fatal_errors:
            raise InputError("\n".join(dict.fromkeys(self._fatal_errors)))
        self._evict()
        self._provenance.close()
        self.summary.commits = self._provenance.commits
        return self.summary

    def _begin(self, round_: Round) -> None:
        self._round, self.study = round_, round_.plans[0].graph.study
        self._runs_user_code = any(plan.graph.study.runs_user_code for plan in round_.plans)
        self.setup = Setup.of(round_.plans, self.store, self.heartbeat.name, isolates(self.study))
        preparations, nodes = pending(self._round.plans)
        for node in list(self._retries.waiting):  # The last round ran out of time.
            self._retries.drop(node)
        if self.store.write_error and (preparations or nodes):
            raise InputError(
                f"{self.store.write_error}\nIt does not hold all of this sweep. Copy it to a "
                "folder that you can write to, and pass that as store=."
            )
        if self._sends_files and self.study.code.named:  # A search's trials may name others.
            self.send_depends()
        if self._runs_user_code:
            self._seed_watch.expect(round_.plans)
        self._guard = self._provenance.begin(round_.plans)
        self._preparations = {prepared.node: prepared.preparation for prepared in preparations}
        self._scheduler = Scheduler(
            self._round.plans, self.summary.workers, self._job_seconds, self._timings
        )
        self._evictor = Evictor(self.store, self._round.plans, self._scheduler)
        trainings = sum(node.trains for node in nodes)
        self.progress = Progress(self._scheduler.unfinished, trainings, round_.title)

    def _seconds_to_begin(self) -> float:
        return self._round.deadline - sum(self._longest.values()) - time.monotonic()

    def _round_is_over(self) -> bool:
        return not self._scheduler.unfinished or (self.is_late and not self.jobs_with_work)

    def _save_timings(self) -> None:
        self._saved = time.monotonic()
        if self.summary.busy_seconds:
            with suppress(StoreError):  # They only serve estimates.
                self._timings.save(self._timings_file, self.heartbeat.store)

    def _status(self) -> tuple[str, list[str]]:
        self._on_heartbeat()
        jobs = list(self._jobs.values())
        busy = [Activity(*stage, job.devices) for job in jobs if (stage := self._stage_of(job))]
        if busy and time.monotonic() > self._last_status + STATUS_SECONDS - BEAT_SECONDS / 2:
            self._say_longest(busy)
        status = describe_status(self.progress, busy, self.summary, self._findings())
        return status, self._evictor.needs()

    def _say_longest(self, busy: Sequence[Activity]) -> None:
        self._last_status = time.monotonic()
        node, seconds, _ = max(busy, key=lambda activity: activity.seconds)
        if seconds > self._age_to_name:
            self._age_to_name = AGE_FACTOR * seconds
            say(f"Still working: the longest-running stage is {node}, for {duration(seconds)}")

    def _stage_of(self, job: _ActiveJob) -> tuple[Node, float] | None:
        """The stage that the job has begun and not reported, and the seconds since it began."""
        running = running_in(self.store, job.id)
        if running and job.scheduler.is_unfinished(job.nodes[running.key]):
            return job.nodes[running.key], running.seconds
        return None

    def _accept(self, node: Node, outcome: Outcome, job: _ActiveJob) -> None:
        try:
            self._provenance.accept(node, outcome, is_alone=self.summary.workers == 1)
        except InputError as error:
            self._fatal_errors.append(str(error))
        self._evictor.add(outcome.written)
        index = self._round.plans[0].index
        index.recorded.update(outcome.written)
        self.summary.repeated += outcome.repeated
        if node.kind == "prepare":
            self.summary.preparing_seconds += outcome.seconds
        else:
            self.summary.busy_seconds += outcome.seconds
            self._longest[node.kind] = max(self._longest.get(node.kind, 0), outcome.seconds)
            self.progress.count(outcome.seconds, node.trains and not outcome.error)
        if outcome.scores and node.state:
            # Replaced, not changed, since other threads read them.
            scores, state = self._round.new_scores, node.state.key
            scores[state] = scores.get(state, {}) | outcome.scores
            index.add_scores(state, outcome.scores)
            self._scoring.update([node.name] if any(outcome.scores.values()) else ())
            if warning := self._seed_watch.warning(node.state, scores):
                say(f"Warning: {warning}")
        if not outcome.error:
            index.recorded.add(node.key)
            self.summary.trainings += node.trains
            self._scheduler.finish(node, outcome.seconds)
            self._retries.succeeded(node, job.devices)
            return
        job.has_failure = True
        if self._retries.after_failure(node, outcome, job.devices):
            self._scheduler.hurry(node)
        else:
            self._fail(node, outcome)

    def _fail(self, node: Node, outcome: Outcome) -> None:
        self._retries.drop(node)
        for lost in self._scheduler.fail(node):
            self._round.failed.add(lost.state if lost.kind == "score" and lost.state else lost)
        output = "".join(f"\n  | {line}" for line in outcome.output.splitlines())
        is_bad_trial = outcome.is_diverged and all(one.split == "val" for one in node.evaluations)
        if outcome.ends_sweep or (self._cannot_score(node) and not is_bad_trial):
            self._fatal_errors.append(outcome.error + output)
            return
        if outcome.error not in self.summary.failures:
            say(f"Failed: {node}: {outcome.error}{output}")
            self.summary.failures[outcome.error] = Failure(outcome.trace)
        self.summary.failures[outcome.error].nodes.append(node)

    def _cannot_score(self, failed: Node) -> bool:
        """Whether a user's code has never given a score. Training on would waste the night."""
        if failed.kind != "score" or not self._runs_user_code or failed.name in self._scoring:
            return False
        stored = (scores for plan in self._round.plans for scores in plan.stored.scores.values())
        wanted = {evaluation.key for evaluation in failed.evaluations}
        return not any(scores.get(key) for scores in stored for key in wanted)

    def _evict(self) -> None:
        held = self._evictor.evict(self.heartbeat.others_need)
        self.summary.peak_checkpoint_bytes = max(self.summary.peak_checkpoint_bytes, held)
