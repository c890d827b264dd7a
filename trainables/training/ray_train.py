"""Run work under a Ray Train `TorchTrainer`. No other module of this package imports Ray.

The caller has reserved the workers' cores and GPUs, and says where they are. Train would reserve
them itself, but it keeps its helper processes beside the caller. Callers that reserved nothing
would all be put on one machine, with all their helpers.
"""

import os
import socket
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, NamedTuple, TypeVar
from uuid import uuid4

import psutil
import ray
from ray.train import FailureConfig, RunConfig, ScalingConfig
from ray.train.backend import Backend
from ray.train.torch import TorchConfig, TorchTrainer
from ray.util.queue import Empty, Queue
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from trainables.training.workers import MEETING_POINT

T = TypeVar("T")
LOOPBACK = "127.0.0.1"
Seat = tuple[str, str]
"""What is reserved for one worker: the id of its Ray node, and that of its GPU or empty text."""


def run_in_trainer(work: Callable[[], Iterator[T]], seats: Sequence[Seat]) -> Iterator[T]:
    """Yield what `work` yields on each of the trainer's workers, as it comes."""
    this_node = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    results = Queue(actor_options={"num_cpus": 0, "scheduling_strategy": this_node})

    def on_worker() -> None:
        for result in work():
            results.put(result)

    os.environ["RAY_TRAIN_ENABLE_PREEMPTION_WATCHER"] = "0"  # A process whose news nobody reads
    scaling = ScalingConfig(
        num_workers=len(seats),
        resources_per_worker={"memory": 2**20},  # Ray refuses a worker that asks for nothing.
        label_selector=[{"ray.io/node-id": node} for node, _ in seats],
    )
    # Train keeps only its own notes there. Checkpoints go to the store.
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(1) as thread:
        run = RunConfig(
            name=uuid4().hex,
            storage_path=folder,
            # By default Train would wait for ever for a seat whose machine is gone.
            failure_config=FailureConfig(controller_failure_limit=0),
            # Ray sets it from the cores that a process has reserved.
            worker_runtime_env={"env_vars": {"OMP_NUM_THREADS": os.getenv("OMP_NUM_THREADS", "1")}},
        )
        shares_gpus = len(seats) > 1 and seats[0][1]
        backend = "nccl" if shares_gpus else "gloo"
        group = _GroupConfig(backend=backend, seats=seats, file=f"{folder}/sweep-rendezvous")
        trainer = _Trainer(on_worker, scaling_config=scaling, run_config=run, torch_config=group)
        fitting = thread.submit(trainer.fit)
        try:
            while not fitting.done() or not results.empty():
                with suppress(Empty):
                    yield results.get(timeout=0.5)
            fitting.result()
        finally:
            results.shutdown()


class _Trainer(TorchTrainer):
    def _create_default_callbacks(self) -> list[Any]:
        """Less the one that starts a process on the head, to free what a dead trainer reserved."""
        return [
            callback
            for callback in super()._create_default_callbacks()
            if type(callback).__name__ != "PlacementGroupCleanerCallback"
        ]


@dataclass
class _GroupConfig(TorchConfig):
    seats: Sequence[Seat] = ()
    file: str = ""

    @property
    def backend_cls(self) -> type[Backend]:
        return _SeatedGroup


class _Member(NamedTuple):
    node: str
    address: str
    free_port: int


class _SeatedGroup(Backend):
    """Gives each worker the GPU of a seat on its machine, and joins them in a process group."""

    def on_start(self, group: Any, config: _GroupConfig) -> None:
        members: list[_Member] = group.execute(_introduce)
        first = members[0]
        # Through a file where that can be, since torch's TCP store listens on every interface.
        is_local = {node for node, _ in config.seats} == {ray.get_runtime_context().get_node_id()}
        url = f"file://{config.file}" if is_local else f"tcp://{first.address}:{first.free_port}"
        joining = []
        for rank, member in enumerate(members):
            gpus = [gpu for node, gpu in config.seats if node == member.node and gpu]
            turn = [other.node for other in members[:rank]].count(member.node)
            # Its own comes first, and so is `cuda`. NCCL is faster if it can see the others too.
            visible = ",".join(gpus[turn:] + gpus[:turn])
            joining.append(group.execute_single_async(rank, _join, config, url, rank, visible))
        ray.get(joining)


def _introduce() -> _Member:
    address = ray.util.get_node_ip_address()
    with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as probe:
        probe.bind((address, 0))
        port = probe.getsockname()[1]
    host = f"[{address}]" if ":" in address else address
    return _Member(ray.get_runtime_context().get_node_id(), host, port)


def _join(config: _GroupConfig, url: str, rank: int, gpus: str) -> None:
    from torch import distributed

    if gpus:
        os.environ["CUDA_VISIBLE_DEVICES"] = gpus
    # Gloo would go by the machine's name, which Debian and Ubuntu resolve to loopback.
    address = ray.util.get_node_ip_address()
    for interface, entries in psutil.net_if_addrs().items():
        if any(entry.address == address for entry in entries):
            for name in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"):
                if address == LOOPBACK or name not in os.environ:
                    os.environ[name] = interface
    os.environ[MEETING_POINT] = url
    timeout = timedelta(seconds=config.timeout_s)
    distributed.init_process_group(config.backend, url, timeout, len(config.seats), rank)
