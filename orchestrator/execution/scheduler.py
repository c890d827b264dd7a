"""Which nodes to compute next. It reads no clock and no file, so any executor can drive it.

Preparations come first, a level at a time, so that a bad file is found before any training. The
rest goes depth first, which keeps the checkpoints needed at one time to about workers x tasks.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from heapq import heappop, heappush

from orchestrator.planning.nodes import Node
from orchestrator.planning.plan import Plan, pending
from orchestrator.planning.timings import StageKind, Timings, kind_of


class Scheduler:
    def __init__(
        self,
        plans: Sequence[Plan],
        workers: int,
        job_seconds: tuple[float, float],
        timings: Timings | None = None,
    ) -> None:
        self._workers, self._job_seconds = workers, job_seconds
        self._timings = timings or Timings()
        preparations, nodes = pending(plans)
        self._level = {prepared.node: prepared.level for prepared in preparations}
        self._nodes = [*sorted(self._level, key=self._level.__getitem__), *nodes]
        self._rank = {node: rank for rank, node in enumerate(self._nodes)}
        self._readers: dict[str, list[Node]] = defaultdict(list)
        self._waiting: dict[Node, int] = {}
        """Each unfinished node, and how many of its inputs are unfinished."""
        for node in self._nodes:
            self._waiting[node] = sum(source in self._rank for source in node.inputs)
            for source in node.inputs:
                self._readers[source.key].append(node)
        self._ready = [self._rank[node] for node, inputs in self._waiting.items() if not inputs]
        self._taken: set[Node] = set()
        self._alone = {prepared.node for prepared in preparations if prepared.preparation.on_driver}
        """Each of these gets a job to itself. Nodes whose worker died join them."""
        self._hurried: dict[Node, None] = {}
        distinct: dict[StageKind, StageKind] = {}  # Equal kinds are one object, to save memory.
        self._kinds = []
        for node in self._nodes:
            kind = StageKind("prepare", self._level[node]) if node in self._level else kind_of(node)
            self._kinds.append(distinct.setdefault(kind, kind))
        self._left = Counter(self._kinds)
        self._unprepared = Counter(self._level.values())

    @property
    def unfinished(self) -> int:
        return len(self._waiting)

    def take(self, near: Collection[str] = ()) -> list[Node]:
        """The next job, or nothing if all that is left waits for a job in progress.

        A job follows one branch for as long as its share of time allows: long enough to be worth
        sending, and shorter towards the end so that the workers finish together. It starts
        from one of the checkpoints `near` its worker, if it can.
        """
        for node in self._hurried:
            if node not in self._taken:
                self._taken.add(node)
                return [self._nodes[self._rank[node]]]
        shortest, longest = self._job_seconds
        if self._behind_preparations(None):
            shortest, near = 0, ()  # Preparations run on warm workers, where a job costs little.
        allowed = min(longest, max(shortest, self.seconds_left() / max(self._workers, 1) / 2))
        job: list[Node] = []
        nearby = (reader for key in near for reader in self._readers.get(key, ()))
        ready = (reader for reader in nearby if self._waiting.get(reader) == 0)
        branch = sorted(self._rank[reader] for reader in ready if reader not in self._taken)[:1]
        satisfied: Counter[Node] = Counter()
        while ranks := branch or self._ready:
            node = self._nodes[ranks[0]]
            if node not in self._waiting or node in self._taken:
                heappop(ranks)
                continue
            # A state's scores and consolidation stay with the worker that has it in memory.
            follows = ranks is branch and node.kind != "fit"
            full = job and ((allowed <= 0 and not follows) or self._alone & {node, job[0]})
            # Benchmarks may mix commands with Python, and a job has one kind of worker.
            is_other = job and node.problem.uses_torch != job[0].problem.uses_torch
            if full or is_other or self._behind_preparations(node):
                break
            heappop(ranks)
            job.append(node)
            self._taken.add(node)
            # Until a kind has been timed it gets a job to itself, but for the cheap scores.
            allowed -= self._seconds(self._kind(node), 0 if node.kind == "score" else math.inf)
            for reader in self._readers.get(node.key, ()):
                satisfied[reader] += 1
                if satisfied[reader] == self._waiting.get(reader):
                    heappush(branch, self._rank[reader])
        return job

    def finish(self, node: Node, seconds: float) -> None:
        self._timings.add(self._kind(node), seconds)
        self._remove(node)
        for reader in self._readers.get(node.key, ()):
            if reader in self._waiting:
                self._waiting[reader] -= 1
                self._offer(reader)

    def fail(self, node: Node) -> list[Node]:
        """Give up a node and all that follows from it. Returns those, and scores that lose part."""
        self._remove(node)
        lost, readers = [node], self._readers.get(node.key, [])
        if node.kind == "prepare":
            readers = [other for other in self._waiting if node.key in other.prepared.values()]
            lost += self._drop_evaluations_that_read(node)
        for reader in readers:
            if reader in self._waiting:
                lost += self.fail(reader)
        return lost

    def give_back(self, job: list[Node], suspect: bool = True) -> list[Node]:
        """Take back, and return, what a job left undone because its worker died.

        Suspect nodes are then run one to a job, so that a second death can be laid at one's door.
        """
        undone = [node for node in job if node in self._waiting]
        self._taken.difference_update(undone)
        self._alone.update(undone if suspect else ())
        for node in undone:
            self._offer(node)
        return undone

    def hurry(self, node: Node) -> None:
        """Once it has been given back, hand out this node alone and before any other."""
        self._hurried[node] = None

    def needs(self, checkpoint: str) -> bool:
        return any(node in self._waiting for node in self._readers.get(checkpoint, ()))

    def is_unfinished(self, node: Node) -> bool:
        return node in self._waiting

    def others_await(self, job: Sequence[Node]) -> set[str]:
        """The checkpoints that a job reads or makes, and that nodes not yet taken will read."""
        return {
            source.key
            for node in job
            for source in (node, *node.inputs)
            for reader in self._readers.get(source.key, ())
            if reader in self._waiting and reader not in self._taken
        }

    def seconds_left(self) -> float:
        """Worker time that the unfinished nodes will take, as far as it has been measured."""
        return sum(left * self._seconds(kind, unknown=0) for kind, left in self._left.items())

    def has_timed_all(self) -> bool:
        left = (kind for kind, count in self._left.items() if count)
        return all(self._timings.seconds(kind) is not None for kind in left)

    def _drop_evaluations_that_read(self, preparation: Node) -> list[Node]:
        """A state can still be scored on the other tasks. Returns the scores that lost a part."""
        shortened = []
        for rank in map(self._rank.__getitem__, self._waiting):
            node = self._nodes[rank]
            left = [
                evaluation
                for evaluation in node.evaluations
                if preparation.key not in evaluation.prepared.values()
            ]
            if node.kind == "score" and len(left) < len(node.evaluations):
                self._nodes[rank] = replace(node, evaluations=left)
                shortened.append(node)
        return shortened

    def _kind(self, node: Node) -> StageKind:
        return self._kinds[self._rank[node]]

    def _seconds(self, kind: StageKind, unknown: float) -> float:
        seconds = self._timings.seconds(kind)
        if seconds is None:
            return unknown
        # Preparations differ widely: a quick one must not pile all the slow ones on one worker.
        return max(seconds, 1.0 if kind.name == "prepare" else 0.0)

    def _behind_preparations(self, node: Node | None) -> bool:
        level = self._level.get(node, math.inf) if node else math.inf
        return any(left and at < level for at, left in self._unprepared.items())

    def _offer(self, node: Node) -> None:
        if not self._waiting[node] and node not in self._taken:
            heappush(self._ready, self._rank[node])

    def _remove(self, node: Node) -> None:
        del self._waiting[node]
        self._taken.discard(node)
        self._hurried.pop(node, None)
        self._left[self._kind(node)] -= 1
        if node in self._level:
            self._unprepared[self._level[node]] -= 1
