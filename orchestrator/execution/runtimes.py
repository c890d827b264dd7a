"""How calls are made for each kind of state: tensors in Python, or a folder by a command."""

import atexit
import platform
import tempfile
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from importlib.metadata import version
from pathlib import Path

from orchestrator.execution.checkpoints import Saved, from_bytes
from orchestrator.execution.folders import FolderCheckpoints
from orchestrator.planning.nodes import Compute, Node
from orchestrator.store import Store
from trainables import (
    Folder,
    InputError,
    Json,
    Problem,
    State,
    seed_everything,
    torch,
    torch_settings,
)

MAX_CHECKED = 2**22


class Runtime:
    """Python code shares the process's torch, which is set up and seeded for each call."""

    def computing(self, compute: Compute) -> AbstractContextManager[None]:
        """The context for every call of a problem or a method."""
        return torch_settings(compute.threads, compute.tf32, compute.deterministic)

    def seed(self, *purpose: Json) -> None:
        seed_everything(*purpose)

    def machine(self, device: str) -> str:
        """What can change the last bits of a result without being in its key."""
        cpu = f"{platform.machine()} CPU ({torch.backends.cpu.get_cpu_capability()})"
        processor = torch.cuda.get_device_name() if device == "cuda" else cpu
        return f"{processor}, {library_versions()}"

    def checkpoint_of(self, node: Node, result: State) -> Saved | Folder:
        """What a fit or a consolidation returned, in the form that a worker holds."""
        must = f"{type(node.method).__name__}.{node.kind} must return"
        if not isinstance(result, Mapping):
            raise InputError(f"{must} a dict of tensors, not a {type(result).__name__}")
        for name, value in result.items():
            if not (isinstance(name, str) and isinstance(value, torch.Tensor)):
                raise InputError(f"{must} tensors under text keys, and {name!r} is not one")
            # In parts, to take little memory. Infinity may be meant, as the best loss so far.
            parts = value.flatten().split(MAX_CHECKED) if value.numel() > MAX_CHECKED else [value]
            if any(part.isnan().any() for part in parts):
                raise FloatingPointError(f"'{name}' became NaN")
        return Saved.of(result)

    def stored(self, store: Store, key: str) -> State | None:
        """A state for use outside a job, or None if it is absent or cut short."""
        return from_bytes(store.checkpoint(key))


class FolderRuntime(Runtime):
    """A command sets itself up and is given its seed as an argument, so torch is never loaded."""

    def computing(self, compute: Compute) -> AbstractContextManager[None]:
        return nullcontext()

    def seed(self, *purpose: Json) -> None:
        pass

    def machine(self, device: str) -> str:
        return platform.machine()

    def checkpoint_of(self, node: Node, result: State) -> Folder:
        assert isinstance(result, Folder)
        return result

    def stored(self, store: Store, key: str) -> State | None:
        """A copy, which lasts until Python exits."""
        folders = FolderCheckpoints(store, Path(tempfile.mkdtemp(prefix="sweep-model-")))
        atexit.register(folders.close)
        held = folders.get(key)
        return held.checkpoint.load() if held else None


def runtime_of(problem: Problem) -> Runtime:
    return Runtime() if problem.uses_torch else FolderRuntime()


@cache
def library_versions() -> str:
    return ", ".join(f"{name} {version(name)}" for name in ("torch", "transformers", "numpy"))
