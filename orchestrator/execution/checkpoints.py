"""Checkpoints of tensors, and the resume checkpoint that a long stage keeps until it is done."""

import io
import json
import os
import resource
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

from orchestrator.store import Store
from orchestrator.store.contents import TENSORS
from orchestrator.store.files import BLOCK_BYTES, StoreError
from trainables import State, workers

MAX_BYTES_IN_MEMORY = 32 * 10**6
"""A worker holds a larger checkpoint in a temporary file."""
WORK_PER_SAVE, MAX_STRETCH = 50, 12
"""Where saving is slow, a stage works this many times as long before it saves again, but no more
than `MAX_STRETCH` times store.save_minutes."""


class TensorCheckpoints:
    """A worker's way to the store's checkpoints. It holds those that it will read again.

    They are held as saved, so that each use gets its own copy, exactly as from the store.
    """

    workspace = None

    def __init__(self, store: Store, sweep: str) -> None:
        self._files, self._held = store.files, _held(sweep)

    def holds(self, key: str) -> bool:
        return key in self._held

    def get(self, key: str) -> State | None:
        """None if it is absent or cut short."""
        saved = self._held.pop(key, None)
        saved = saved or self._files.read_with(f"checkpoints/{key}{TENSORS}", _copy)
        state = _load(saved) if saved else None
        if saved and state is not None:
            self._held[key] = saved
        return state

    def put(self, key: str, state: State, writes: bool) -> int:
        """Returns its size. Of a stage's workers, only the one that `writes` sends it on."""
        saved = self._held[key] = _save(state)
        if writes:
            self._files.write_from(f"checkpoints/{key}{TENSORS}", saved)
        return saved.seek(0, os.SEEK_END)

    def sample(self, key: str) -> bytes:
        """Enough of a held checkpoint to tell it from that of another training."""
        saved = self._held[key]
        saved.seek(max(0, saved.seek(0, os.SEEK_END) - MAX_BYTES_IN_MEMORY))
        return saved.read()

    def keep_only(self, is_needed: Callable[[str], bool]) -> None:
        for key in [key for key in self._held if not is_needed(key)]:
            self._held.pop(key).close()

    def close(self) -> None:
        """What is held stays, since the next job may start from it."""


@lru_cache(maxsize=1)
def _held(sweep: str) -> dict[str, IO[bytes]]:
    return {}


def _copy(stored: Any) -> IO[bytes]:
    if stored.size() <= MAX_BYTES_IN_MEMORY:
        return io.BytesIO(stored.read())
    copy = tempfile.TemporaryFile()  # noqa: SIM115
    shutil.copyfileobj(stored, copy, BLOCK_BYTES)
    copy.flush()
    return copy


def _save(state: State) -> IO[bytes]:
    from safetensors import SafetensorError
    from safetensors.torch import save_file

    if sum(tensor.nbytes for tensor in state.values()) <= MAX_BYTES_IN_MEMORY:
        return io.BytesIO(to_bytes(state))
    # The open file outlives its folder, and a worker that is killed leaves nothing behind.
    with tempfile.TemporaryDirectory() as folder:
        try:
            save_file(_unshared(state), Path(folder, "state"), _metadata(state))
        except SafetensorError as error:
            raise StoreError(
                f"cannot hold a checkpoint in {Path(folder).parent} ({error}). Set TMPDIR to a "
                "folder with more room."
            ) from None
        return Path(folder, "state").open("rb")


def _load(saved: IO[bytes]) -> State | None:
    from safetensors import SafetensorError, safe_open

    if isinstance(saved, io.BytesIO):
        return from_bytes(saved.getvalue())
    try:
        with safe_open(f"/dev/fd/{saved.fileno()}", "pt") as file:
            names = json.loads(file.metadata()["order"])
            return {name: file.get_tensor(name).clone() for name in names}
    except SafetensorError:
        return None


class StoredResumeCheckpoint:
    def __init__(self, store: Store, name: str, every_seconds: float) -> None:
        self._files, self._name, self._every = store.files, name, every_seconds
        self._due = time.monotonic() + every_seconds
        self._exists = False
        self._began = clocks()
        self.earlier = dict.fromkeys(self._began, 0.0)
        """The time that other workers took to get as far as what was loaded."""

    def load(self) -> State:
        progress = {}
        if saved := self._files.read_with(self._name, _copy):
            self._exists = True
            with saved:
                progress = dict(_load(saved) or {})
        for clock in self.earlier:
            self.earlier[clock] = float(progress.pop(f"({clock})", 0))
        return progress

    def is_due(self) -> bool:
        return workers.place()[0] == 0 and time.monotonic() >= self._due

    def save(self, progress: State) -> None:
        import torch

        spent = {
            f"({clock})": torch.tensor(self.earlier[clock] + now - self._began[clock])
            for clock, now in clocks().items()
        }
        began = time.monotonic()
        with _save({**progress, **spent}) as saved:
            self._files.write_from(self._name, saved)
        ended = time.monotonic()
        stretched = min(WORK_PER_SAVE * (ended - began), MAX_STRETCH * self._every)
        self._due, self._exists = ended + max(self._every, stretched), True

    def discard(self) -> None:
        if self._exists:
            self._files.delete(self._name)


def clocks() -> dict[str, float]:
    """The CPU time includes that of the child processes that have ended."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu_seconds = time.process_time() + children.ru_utime + children.ru_stime
    return {"seconds": time.perf_counter(), "cpu_seconds": cpu_seconds}


def to_bytes(state: State) -> bytes:
    from safetensors.torch import save

    return save(_unshared(state), _metadata(state))


def _unshared(state: State) -> dict[str, Any]:
    """safetensors refuses tensors that share their memory, as tied weights do."""
    tensors = {
        name: tensor.detach().cpu().resolve_conj().resolve_neg().contiguous()
        for name, tensor in state.items()
    }
    users = Counter(tensor.untyped_storage().data_ptr() for tensor in tensors.values())
    return {
        name: tensor.clone() if users[tensor.untyped_storage().data_ptr()] > 1 else tensor
        for name, tensor in tensors.items()
    }


def _metadata(state: State) -> dict[str, str]:
    return {"order": json.dumps([*state])}


def from_bytes(content: bytes | None) -> State | None:
    """In the order that it was saved in, which safetensors loses. None if absent or cut short."""
    from safetensors import SafetensorError
    from safetensors.torch import load

    content = content or b""
    try:
        tensors = load(content)
    except SafetensorError:
        return None
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    return {name: tensors[name] for name in json.loads(header["__metadata__"]["order"])}
