"""Keeping a sweep's checkpoints, and the resume checkpoints of all sweeps, under store.max_gb."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from orchestrator.execution.scheduler import Scheduler
from orchestrator.planning.plan import Plan
from orchestrator.store import Store, StoreError
from orchestrator.store.contents import GB, depth_of


class Evictor:
    """The driver's account of what the store holds, for the plans of one round."""

    def __init__(self, store: Store, plans: Sequence[Plan], scheduler: Scheduler) -> None:
        # Workers wait for a store that is lost. The driver has others to serve.
        self._store = store.without_retries()
        self._plans, self._scheduler = plans, scheduler
        self._limit = plans[0].graph.study.settings.store.max_gb * GB
        self._checkpoints = plans[0].index.checkpoints
        self._held = sum(self._checkpoints.values())
        self._resume_files: dict[str, int] = {}
        self._list_resume_files()
        kept = {node.key for plan in plans for node in plan.graph.kept}
        if unrepeatable := store.unrepeatable():  # These cannot be made again, so are no cache.
            parents = (
                one
                for plan in plans
                for node in plan.nodes
                for one in node.inputs
                if node.kind != "score"
            )
            kept |= {parent.key for parent in parents if parent.scope in unrepeatable}
        if kept:
            store.keep(kept)
        self._kept = store.kept() | {plan.wanted.key for plan in plans if plan.wanted}

    def add(self, written: Mapping[str, int]) -> None:
        for key, size in written.items():
            self._held += size - self._checkpoints.get(key, 0)
            self._checkpoints[key] = size

    def needs(self) -> list[str]:
        """The keys that other sweeps must leave alone. Any thread may ask."""
        held = list(self._checkpoints)
        needs = [key for key in held if self._scheduler.needs(key) or key in self._kept]
        self._list_resume_files()
        return [*needs, *filter(self._will_compute, set(map(_key_of, self._resume_files)))]

    def evict(self, others_need: set[str]) -> int:
        """Of those that no sweep needs, the deepest go first, which serve the fewest orders.

        Returns how many bytes were held before.
        """
        if self._resume_files:  # Short stages leave none, and should not each pay for a listing.
            self._list_resume_files()
        held = self._held + sum(self._resume_files.values())
        excess = held - self._limit
        if excess > 0:
            excess -= sum(self._checkpoints.get(key, 0) for key in self._kept)
        with suppress(StoreError):
            if excess > 0:
                excess -= self._remove_abandoned(others_need)
            if excess > 0:
                self._remove_checkpoints(excess, others_need)
        return held

    def _remove_abandoned(self, others_need: set[str]) -> int:
        """Remove the resume checkpoints that stopped sweeps left. Returns the bytes freed."""
        freed = 0
        for name, size in self._resume_files.items():
            key = _key_of(name)
            if key not in others_need and not self._will_compute(key):
                self._store.files.delete(f"progress/{name}")
                freed += size
        return freed

    def _remove_checkpoints(self, excess: float, others_need: set[str]) -> None:
        ours = self._checkpoints.keys() - others_need - self._kept
        ranked = sorted((-depth_of(key), key) for key in ours if not self._scheduler.needs(key))
        for _, key in ranked:
            if excess <= 0:
                break
            self._store.evict(key)
            size = self._checkpoints.pop(key)
            excess -= size
            self._held -= size

    def _list_resume_files(self) -> None:
        with suppress(StoreError):
            found = self._store.files.entries("progress")
            self._resume_files = {name: file.size for name, file in found.items() if file.is_file}

    def _will_compute(self, key: str) -> bool:
        nodes = (plan.graph.nodes.get(key) for plan in self._plans)
        return any(node and self._scheduler.is_unfinished(node) for node in nodes)


def _key_of(resume_file: str) -> str:
    return resume_file.partition(".")[0]
