"""Checkpoints of tensors, and the resume checkpoint that a long stage keeps until it is done."""

import io
import json
import os
import resource
import shutil
import tempfile
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import IO, Any, ClassVar, NamedTuple

from safetensors import SafetensorError, safe_open

from orchestrator.store import Store
from orchestrator.store.contents import TENSORS
from orchestrator.store.files import BLOCK_BYTES, StoreError
from trainables import Folder, State, stream_digest, torch, workers

MAX_BYTES_IN_MEMORY = 32 * 10**6
"""A worker holds a larger checkpoint in a temporary file."""
WORK_PER_SAVE, MAX_STRETCH = 50, 12
"""Where saving is slow, a stage works this many times as long before it saves again, but no more
than `MAX_STRETCH` times store.save_minutes."""


class Saved:
    """Tensors as safetensors' bytes. A worker can hold these without loading torch."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file

    @staticmethod
    def of(state: State) -> "Saved":
        from safetensors.torch import save_file

        if sum(tensor.nbytes for tensor in state.values()) <= MAX_BYTES_IN_MEMORY:
            return Saved(io.BytesIO(to_bytes(state)))
        # The open file outlives its folder, and a worker that is killed leaves nothing behind.
        with tempfile.TemporaryDirectory() as folder:
            try:
                save_file(_unshared(state), Path(folder, "state"), _metadata(state))
            except SafetensorError as error:
                raise StoreError(
                    f"cannot hold a checkpoint in {Path(folder).parent} ({error}). Set TMPDIR to a "
                    "folder with more room."
                ) from None
            return _opened(f"{folder}/state")

    @staticmethod
    def read(stored: Any) -> "Saved | None":
        """A copy of a file in the store, or None if that is cut short."""
        size = stored.size()
        copy = io.BytesIO() if size <= MAX_BYTES_IN_MEMORY else tempfile.TemporaryFile()  # noqa: SIM115
        shutil.copyfileobj(stored, copy, BLOCK_BYTES)
        copy.seek(0)
        length = int.from_bytes(copy.read(8), "little")
        with suppress(ValueError):
            header = json.loads(copy.read(min(length, size)))
            ends = (entry.get("data_offsets", [0])[-1] for entry in header.values())
            return Saved(copy) if 8 + length + max(ends) == size else None
        return None

    def load(self) -> State:
        """A new copy of the tensors each time."""
        if isinstance(self.file, io.BytesIO):
            return from_bytes(self.file.getvalue()) or {}
        with safe_open(self._path, "pt") as file:
            names = json.loads(file.metadata()["order"])
            return {name: file.get_tensor(name).clone() for name in names}

    @property
    def _path(self) -> str:
        return f"/proc/{os.getpid()}/fd/{self.file.fileno()}"

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process opens a large one where it lies, so this one must still be alive."""
        if isinstance(self.file, io.BytesIO):
            return Saved, (self.file,)
        return _opened, (self._path,)

    def __del__(self) -> None:
        self.file.close()


def _opened(path: str) -> Saved:
    return Saved(Path(path).open("rb"))


class Held(NamedTuple):
    """A worker's copy of a checkpoint."""

    checkpoint: Saved | Folder
    digest: str
    size: int
    sample: str
    """The digest of its largest file. Small ones often hold paths and times, which all differ."""


class Checkpoints(ABC):
    """A worker's way to the store's checkpoints. It holds those that it will read again."""

    suffix: ClassVar[str]

    def __init__(self, store: Store, held: dict[str, Held]) -> None:
        self._store, self._held = store, held

    def get(self, key: str, fits: Callable[[str], bool] = bool) -> Held | None:
        """None if it is absent. One that is cut short, or whose digest does not fit, is removed."""
        held = self._held.get(key)
        if held and fits(held.digest) and self._is_intact(held):
            return held
        self.drop(key)
        name = f"checkpoints/{key}{self.suffix}"
        if found := self._store.files.read_with(name, lambda file: [self._read(file)]):
            if (held := found[0]) and fits(held.digest):
                return self._held.setdefault(key, held)
            self._store.evict(key)
        return None

    def put(self, key: str, checkpoint: Any, writes: bool) -> Held:
        """Returns what the store then has under the key: the first writer wins.

        Of a stage's workers, only the one that `writes` sends it on.
        """
        name = f"checkpoints/{key}{self.suffix}"
        self.drop(key)
        held, write = self._packed(checkpoint)
        while writes and not self._store.files.write_with(name, write, replaces=False):
            if first := self.get(key):
                self._release(held)
                return first
        return self._held.setdefault(key, self._settled(held))

    def drop(self, key: str) -> None:
        if key in self._held:
            self._release(self._held.pop(key))

    def keep_only(self, is_needed: Callable[[str], bool]) -> None:
        for key in [key for key in self._held if not is_needed(key)]:
            self.drop(key)

    def close(self) -> None:
        """The job has ended."""
        return

    @abstractmethod
    def _read(self, stored: IO[bytes]) -> Held | None: ...

    @abstractmethod
    def _packed(self, checkpoint: Any) -> tuple[Held, Callable[[IO[bytes]], object]]:
        """What a stage has made, and the function that writes it as one file."""

    def _settled(self, held: Held) -> Held:
        return held

    def _is_intact(self, held: Held) -> bool:
        return True

    def _release(self, held: Held) -> None:
        return


class TensorCheckpoints(Checkpoints):
    suffix = TENSORS

    def __init__(self, store: Store, sweep: str) -> None:
        super().__init__(store, _held(sweep))

    def _read(self, stored: IO[bytes]) -> Held | None:
        saved = Saved.read(stored)
        return self._packed(saved)[0] if saved else None

    def _packed(self, checkpoint: Saved) -> tuple[Held, Callable[[IO[bytes]], object]]:
        def write(target: IO[bytes]) -> None:
            file.seek(0)
            shutil.copyfileobj(file, target, BLOCK_BYTES)

        file = checkpoint.file
        file.seek(0)
        found = stream_digest(file)
        return Held(checkpoint, found, file.tell(), found), write


@lru_cache(maxsize=1)
def _held(sweep: str) -> dict[str, Held]:
    """They outlast a job, since the next may start from them."""
    return {}


class StoredResumeCheckpoint:
    def __init__(self, store: Store, name: str, every_seconds: float) -> None:
        self._files, self._name, self._every = store.files, name, every_seconds
        self._due = time.monotonic() + every_seconds
        self._began = clocks()
        self.earlier = dict.fromkeys(self._began, 0.0)
        """The time that other workers took to get as far as what was loaded."""

    def load(self) -> State:
        saved = self._files.read_with(self._name, Saved.read)
        progress = dict(saved.load()) if saved else {}
        for clock in self.earlier:
            self.earlier[clock] = float(progress.pop(f"({clock})", 0))
        return progress

    def is_due(self) -> bool:
        return workers.place()[0] == 0 and time.monotonic() >= self._due

    def save(self, progress: State) -> None:
        spent = {
            f"({clock})": torch.tensor(self.earlier[clock] + now - self._began[clock])
            for clock, now in clocks().items()
        }
        began = time.monotonic()
        saved = Saved.of({**progress, **spent})
        self._files.write_from(self._name, saved.file)
        ended = time.monotonic()
        stretched = min(WORK_PER_SAVE * (ended - began), MAX_STRETCH * self._every)
        self._due = ended + max(self._every, stretched)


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
    from safetensors.torch import load

    content = content or b""
    try:
        tensors = load(content)
    except SafetensorError:
        return None
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    return {name: tensors[name] for name in json.loads(header["__metadata__"]["order"])}
