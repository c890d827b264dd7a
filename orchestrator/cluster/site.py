"""Where a sweep runs: in this process, on a running Ray cluster, or on a Ray of its own."""

import math
import os
import socket
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

from orchestrator.cluster.gpus import count_gpus
from orchestrator.cluster.ray_start import join
from orchestrator.planning.nodes import Compute
from orchestrator.study import Resources
from orchestrator.study.yaml_files import read_yaml
from orchestrator.wording import count
from trainables import InputError

Machine = Mapping[str, float]
"""Its `CPU` and `GPU`."""
SHARERS = 4
"""The workers for each GPU that the plan suggests."""


@dataclass(frozen=True)
class Site:
    executor: str
    address: str | None
    """The address of the cluster that was joined, or None for a Ray of our own."""
    machines: Sequence[Machine]
    gpus: float
    """The GPUs that each worker gets."""
    resources: Resources
    blocked: int = 0
    """Places for a stage that are out of use, because their device is in doubt."""

    @property
    def private(self) -> bool:
        return self.address is None

    @property
    def compute(self) -> Compute:
        asked = self.resources
        device, tf32 = ("cuda", asked.tf32) if self.gpus else ("cpu", False)
        return Compute(device, asked.cpus, asked.workers, tf32, asked.deterministic)

    def slots_on(self, machine: Machine) -> int:
        """How many workers fit on it."""
        by_gpus = machine.get("GPU", 0) * int(1 / self.gpus) if self.gpus else math.inf
        return int(min(machine.get("CPU", 0) // self.resources.cpus, by_gpus))

    @property
    def capacity(self) -> int:
        """How many stages would fit at once."""
        slots = sum(map(self.slots_on, self.machines))
        return max(slots // self.resources.workers - self.blocked, 0)

    @property
    def devices(self) -> list[int]:
        """For each machine with room for a worker: its GPUs, or 1 if workers get none."""
        usable = filter(self.slots_on, self.machines)
        return [int(machine["GPU"]) if self.gpus else 1 for machine in usable]

    @property
    def workers(self) -> int:
        """How many stages run at once."""
        limit = 1 if self.executor == "inline" else self.resources.concurrency or self.capacity
        return min(limit, self.capacity)

    @property
    def headline(self) -> str:
        if self.executor == "inline":
            return f"Running in this process, without Ray, on {self.compute.device}."
        own = "starting its own, on loopback only"
        return f"Ray: {own if self.private else f'joined the cluster at {self.address}'} ({self})."

    @property
    def plan_rows(self) -> dict[str, str]:
        """Advice for the plan, if GPUs that nobody asked for leave most of the cores idle."""
        on_cpu = replace(self, gpus=0).workers
        if self.resources.gpus is not None or on_cpu < SHARERS * self.workers:
            return {}
        choices = [f"resources.gpus=0 runs {on_cpu} on the cores alone"]
        if self.resources.workers == 1:
            shared = replace(self, gpus=1 / SHARERS)
            choices.insert(0, f"resources.gpus={shared.gpus} runs {shared.workers} by sharing")
        cause = f"only {count(self.workers, 'stage')} at once, since each worker takes a whole GPU"
        return {"workers": f"{cause}; for a small model, {', and '.join(choices)}"}

    def refreshed(self) -> "Site":
        return self if self.private else replace(self, machines=_cluster_machines())

    def total(self, resource: str) -> int:
        return int(sum(machine.get(resource, 0) for machine in self.machines))

    def __str__(self) -> str:
        team = self.resources.workers
        running = count(self.workers, "worker")
        if team > 1:
            running = f"{count(self.workers, 'trainer')} of {team} workers"
        machines = f"{len(self.machines)} machines, " if len(self.machines) > 1 else ""
        have = f"{count(self.total('CPU'), 'core')}, {count(self.total('GPU'), 'GPU')}"
        return f"{machines}{have}; {running} on {self.compute.device}"


def find_site(executor: str, resources: Resources) -> Site:
    """Decide where to run, and join the cluster if there is one. Nothing is started yet."""
    address = None if executor == "inline" else _running_cluster()
    if address:
        join(address)
    machines = _cluster_machines() if address else [this_machine(resources.gpus != 0)]
    has_gpus = any(machine.get("GPU") for machine in machines)
    gpus = float(has_gpus) if resources.gpus is None else resources.gpus
    site = Site("train" if resources.workers > 1 else executor, address, machines, gpus, resources)
    if resources.workers > 1 and 0 < gpus < 1:
        raise InputError("the workers of a stage cannot share a GPU: pass resources.gpus=1")
    if not site.capacity:
        raise InputError(
            f"there is no room for one stage with resources.workers={resources.workers}, "
            f"resources.cpus={resources.cpus} and resources.gpus={gpus:g}; in all there are "
            f"{count(site.total('CPU'), 'core')} and {count(site.total('GPU'), 'GPU')}"
        )
    return site


def _cluster_machines() -> list[Machine]:
    import ray

    return possible_machines() or [node["Resources"] for node in ray.nodes() if node["Alive"]]


def possible_machines() -> list[Machine]:
    """The machines that a cloud's autoscaler may start. It does so once trials wait for them."""
    file = Path.home() / "ray_bootstrap_config.yaml"  # `ray up` leaves it on the head.
    if file.exists():
        config = read_yaml(file)
        kinds, head = config.get("available_node_types", {}), config.get("head_node_type")
        possible = [
            kind.get("resources", {})
            for name, kind in kinds.items()
            for _ in range(kind.get("max_workers", 0) + (name == head))
        ]
        if config["provider"]["type"] != "local":
            return possible
    return []


def _running_cluster() -> str | None:
    """RAY_ADDRESS, or what `ray start` recorded.

    Ray's own `auto` also scans this machine's processes, and could join another sweep's Ray.
    """
    named = os.environ.get("RAY_ADDRESS") or None
    if named == "local":
        return None
    if named not in (None, "auto"):
        if "://" in named:
            raise InputError(
                f"RAY_ADDRESS={named}: give the head's host:port, from one of its nodes"
            )
        if not _answers(named):
            raise InputError(f"nothing answers at RAY_ADDRESS={named}; unset it to run without")
        return named
    temporary = os.environ.get("RAY_TMPDIR") or os.environ.get("TMPDIR") or "/tmp"
    with suppress(OSError):
        recorded = Path(temporary, "ray", "ray_current_cluster").read_text().strip()
        if _answers(recorded):  # The record outlives a cluster that was killed.
            return recorded
    if named:
        raise InputError("RAY_ADDRESS=auto, but `ray start` has left no running cluster here")
    return None


def _answers(address: str) -> bool:
    with suppress(OSError, ValueError):
        parts = urlsplit(f"//{address}")
        socket.create_connection((parts.hostname, parts.port or 6379), timeout=3).close()
        return True
    return False


def this_machine(look_for_gpus: bool = True) -> Machine:
    from joblib import cpu_count  # It heeds CPU affinity and a container's quota.

    return {"CPU": cpu_count(), "GPU": count_gpus() if look_for_gpus else 0}
