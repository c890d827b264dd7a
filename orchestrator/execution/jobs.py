"""What the driver sends to a worker, and what comes back."""

import errno
import math
import os
import socket
import traceback
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import trainables
from orchestrator.cluster.gpus import list_gpus, remedy
from orchestrator.execution.observer import Guard
from orchestrator.execution.timeouts import StageTimeout
from orchestrator.planning.inputs import Opened, UnsoundInput
from orchestrator.planning.nodes import Compute, Node
from orchestrator.planning.plan import Plan
from orchestrator.store import Store, StoredMetrics, StoreError
from orchestrator.study.phrases import read_seconds
from trainables import (
    CommandFailed,
    InputError,
    OrderIgnored,
    Preparation,
    content_digest,
    digest,
    user_code,
    workers,
)

REINSTALL = (
    "Install the same version on every machine. `ray up` does, but never deletes a file: after "
    "removing one, first delete ~/.task-order-sweep/source on each."
)
LOWER = "lower {}, or give it more room with resources.gpus or resources.concurrency"
NOT_DETERMINISTIC = (
    "torch has no deterministic form of {} here. Pass resources.deterministic=false to allow it. "
    "The same stage may then give other numbers when it is computed again."
)
WRONG_BUILD = ("driver on your system is too old", "no kernel image is available")
"""What torch says on a GPU that needs another of its builds."""


@dataclass(frozen=True)
class Setup:
    """What is the same for all the jobs of a round."""

    compute: Compute
    store: Store
    heartbeat: str
    """The sweep's own file in the store."""
    code: str
    data_copies: Mapping[str, Path]
    """For data on S3, where each machine keeps its copy."""
    save_seconds: float
    timeout: float | None
    """The seconds that one stage may take."""
    driver: tuple[str, int]
    """Its host and process, which a timeout must not end."""
    items_from: int
    """How many tasks a state must have learned for its item scores to be kept."""
    forks: bool
    """Whether the study has Python code of the user's, which only the `runner` may call."""
    traces: bool

    @staticmethod
    def of(plans: Sequence[Plan], store: Store, heartbeat: str, forks: bool) -> "Setup":
        studies = [plan.graph.study for plan in plans]
        settings = studies[0].settings
        return Setup(
            plans[0].graph.compute,
            store,
            heartbeat,
            code_digest(),
            {url: copy for each in studies for url, copy in each.data_copies.items()},
            settings.store.save_minutes * 60,
            read_seconds(settings.timeout or "") or None,
            (socket.gethostname(), os.getpid()),
            0 if settings.predictions == "all" else min(len(study.tasks) for study in studies),
            forks,
            settings.trace_files,
        )

    def fault(self, error: BaseException, node: Node) -> "Fault":
        """Problems open prepared files themselves, so a lost mount can look like any error."""
        fault = Fault.of(error, node, self.store)
        with suppress(StoreError):
            fault.is_lost_store |= self.store.read_json(self.heartbeat) is None
        return fault


@dataclass(frozen=True, repr=False)
class Job:
    """A branch of the graph: nodes to compute in turn, each after its inputs."""

    code: user_code.Code
    nodes: Sequence[Node]
    preparations: Mapping[str, Preparation]
    kept: Collection[str]
    """The checkpoints to hold in memory afterwards, since the next job may start from them."""
    setup: Setup
    id: str
    guard: Guard | None
    """None if it reads only what has been prepared."""
    seconds: float = math.inf
    """After this long, no further node is begun."""

    @property
    def is_for_driver(self) -> bool:
        return any(preparation.on_driver for preparation in self.preparations.values())


class Unrepeatable(InputError):
    def __init__(self, node: Node) -> None:
        super().__init__(
            f"the checkpoint of {node} was gone, and computing it again gave another model, as is "
            "usual on a GPU. No run may rest on both. Run the same command again: it trains anew "
            "what came from the lost model, and keeps this method's checkpoints from now on."
        )


@dataclass(kw_only=True)
class Fault:
    """An error as plain data, since its own class may be one that only the user's code has."""

    error: str = ""
    trace: str = ""
    output: str = ""
    """The last lines of a command that failed."""
    ends_sweep: bool = False
    """Whether no other branch is worth going on with."""
    may_be_device: bool = False
    """Whether a bad GPU or machine could have caused the error."""
    is_lost_peer: bool = False
    is_lost_store: bool = False
    is_unrepeatable: bool = False
    is_diverged: bool = False

    @staticmethod
    def of(error: BaseException, node: Node, store: Store) -> "Fault":
        if isinstance(error, StageError):
            return error.args[0]
        fault = Fault(trace="".join(traceback.format_exception(error)))
        fault.is_lost_peer = workers.is_lost_peer(error)
        fault.is_unrepeatable = isinstance(error, Unrepeatable)
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            error = store.files.full()
        if isinstance(error, CommandFailed):  # Our own traceback would say nothing of it.
            fault.trace = fault.output = error.output
        bad_input = isinstance(error, InputError | StageTimeout)
        stops_all = isinstance(error, StoreError | UnsoundInput | Unrepeatable | OrderIgnored)
        fault.ends_sweep = stops_all or (isinstance(error, InputError) and node.kind == "prepare")
        fault.is_diverged = isinstance(error, FloatingPointError)
        is_own = bad_input or fault.is_diverged
        fault.may_be_device = isinstance(error, CommandFailed | StoreError) or not is_own
        fault.error = str(error) if bad_input else f"{type(error).__name__}: {error}"
        # torch has a class for a GPU's memory, and only a message for the CPU's.
        if "MemoryError" in type(error).__name__ or "DefaultCPUAllocator" in fault.error:
            fault.error = f"out of memory: {LOWER.format(node.problem.memory_settings)}"
        operation, lacks_one, _ = str(error).partition(" does not have a deterministic impl")
        if lacks_one:
            fault.error, fault.may_be_device = NOT_DETERMINISTIC.format(operation), False
        # A machine that joins late, as a cloud's all do, has missed the check before training.
        is_wrong_build = not bad_input and any(words in fault.error for words in WRONG_BUILD)
        if is_wrong_build and (found := list_gpus()):
            fault.error += f"\n{remedy(found[0])}"
        return fault

    @staticmethod
    def of_death(node: Node, trace: str = "") -> "Fault":
        advice = LOWER.format(node.problem.memory_settings)
        error = f"its worker died each time, most likely out of memory: {advice}"
        return Fault(error=error, trace=trace, may_be_device=True)


class StageError(Exception):
    """Its one argument is a `Fault`."""


@dataclass
class Outcome(Fault):
    key: str
    seconds: float = 0
    scores: dict[str, StoredMetrics] = field(default_factory=dict)
    written: dict[str, int] = field(default_factory=dict)
    """The size of each checkpoint written: the node's own, and those of rebuilt ancestors."""
    repeated: int = 0
    """Trainings done again on the way, because their checkpoints were gone."""
    opened: list[tuple[str, Opened]] = field(default_factory=list)
    """By scope, the inputs that this worker had not yet reported."""
    worker: str = ""

    def fail(self, fault: Fault) -> "Outcome":
        vars(self).update(vars(fault))
        return self


@cache
def code_digest() -> str:
    """A hash of the code that computes. Machines that differ in it must not fill one store."""
    root = Path(trainables.__file__).parent
    return digest(
        {str(file.relative_to(root)): content_digest(file) for file in root.rglob("*.py")}
    )


def check_here(store: Store, marker: str, code: str) -> None:
    """Refuse a machine that lacks the store or our code. Workers ask too, since some join late."""
    try:
        store.files.require(marker)
    except StoreError as error:
        raise StoreError(
            f"{socket.gethostname()}: {error}\nEvery machine must reach the store: mount it at the "
            "same path on all, or pass store= a shared folder or an S3 URL."
        ) from None
    if code_digest() != code:
        raise StoreError(f"{socket.gethostname()} has other code than this sweep. {REINSTALL}")
