"""The processes that compute one node together, as `resources.workers` asks for.

All of them run the same code on the same inputs, and call these functions at the same points.
Alone, each function does what one would write for a single process.
"""

import os
import sys
import uuid
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any, TypeVar

from trainables.lazy import Tensor, torch

T = TypeVar("T")
R = TypeVar("R")
MEETING_POINT = "SWEEP_PROCESS_GROUP"
"""The variable that holds the URL at which the workers met."""


def place() -> tuple[int, int]:
    """This worker's rank, and the number of workers."""
    distributed = sys.modules.get("torch.distributed")  # A command's worker never loads torch.
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return 0, 1


def own(items: Sequence[T]) -> Sequence[T]:
    """This worker's share of the items, which may be empty."""
    rank, count = place()
    return items[rank::count]


def spread(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """`function` of every item, in order. Each worker computes its share and gets the whole."""
    shares = _gather([function(item) for item in own(items)])
    count = len(shares)
    return [shares[index % count][index // count] for index in range(len(items))]


def add_up(tensor: Tensor) -> Tensor:
    """Sum a tensor over the workers, in place."""
    if place()[1] > 1:
        torch.distributed.all_reduce(tensor)
    return tensor


def agree(value: object) -> bool:
    """Whether every worker has this value. Ask before acting on a file that some may not see."""
    return all(other == value for other in _gather(value))


def first(function: Callable[[], R]) -> R:
    """The first worker calls the function, and all get its result."""
    return spread(lambda _: function(), [0])[0]


def invitation() -> tuple[str, str, int, int] | None:
    """The arguments of `join`, for a process that is to compute in this worker's place."""
    rank, count = place()
    if count == 1:
        return None
    name = first(lambda: uuid.uuid4().hex)
    return torch.distributed.get_backend(), f"{os.environ[MEETING_POINT]}#{name}", rank, count


def join(backend: str, url: str, rank: int, count: int) -> None:
    """Form a group of their own with the other workers' processes, which cannot share theirs."""
    point, _, name = url.rpartition("#")
    distributed = torch.distributed
    store: torch.distributed.Store
    if point.startswith("file://"):
        store = distributed.FileStore(f"{point.removeprefix('file://')}-{name}", count)
    else:
        host, _, port = point.removeprefix("tcp://").rpartition(":")
        store = distributed.PrefixStore(name, distributed.TCPStore(host.strip("[]"), int(port)))
    patience = timedelta(minutes=30)
    distributed.init_process_group(backend, None, patience, count, rank, store)


def is_lost_peer(error: BaseException) -> bool:
    """Whether an error only says that another worker is gone. Gloo's have no class of their own."""
    if place()[1] == 1:
        return False
    return isinstance(error, torch.distributed.DistError) or "gloo" in str(error)


def _gather(value: T) -> list[T]:
    """Every worker's value, by rank."""
    values: list[Any] = [value] * place()[1]
    if len(values) > 1:
        torch.distributed.all_gather_object(values, value)
    return values
