"""Make a computation depend on its inputs alone, whatever the process ran before."""

import os
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from trainables.hashing import digest
from trainables.lazy import np, torch
from trainables.settings import Json


def derive_seed(*purpose: Json) -> int:
    """A 32-bit seed from what it is for, as in `derive_seed(seed, task, "epoch", 3)`."""
    return int(digest(purpose)[:8], 16)


def seed_everything(*purpose: Json) -> None:
    """Seed the global generators of Python, NumPy and torch with `derive_seed(*purpose)`."""
    seed = derive_seed(*purpose)
    if torch.cuda.is_available():
        torch.manual_seed(seed)
    else:
        # `torch.manual_seed` would spend milliseconds queueing calls for devices.
        torch.default_generator.manual_seed(seed)
    # These come last, since torch may only just have been loaded, and loading may draw from them.
    np.random.seed(seed)
    random.seed(seed)


@contextmanager
def seeded(*purpose: Json) -> Iterator[None]:
    """Seed the generators for a block, and then put them back as the caller had them."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    torch_state = torch.get_rng_state()
    # Asking for these would start CUDA, and take GPU memory even in the driver.
    gpu_states = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else None
    seed_everything(*purpose)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        torch.set_rng_state(torch_state)
        if gpu_states:
            torch.cuda.set_rng_state_all(gpu_states)
        elif torch.cuda.is_available():  # Nothing had been drawn there since it was seeded.
            torch.cuda.manual_seed_all(torch.initial_seed())


def make_deterministic(threads: int, strict: bool = True) -> None:
    """Set torch, for the rest of this process, to give the same bits for the same inputs.

    An operation that cannot do so raises an error if `strict`, and otherwise only warns.
    """
    # cuBLAS repeats its results only with a fixed workspace, which it reads when it is first used.
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.set_num_threads(threads)
    if "torch._inductor.config" in sys.modules:
        torch.use_deterministic_algorithms(True, warn_only=not strict)
    else:
        # These two have the same effect, and spare a worker the seconds of loading the compiler.
        os.environ["TORCHINDUCTOR_DETERMINISTIC"] = "1"
        torch.set_deterministic_debug_mode("error" if strict else "warn")
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    torch.backends.cudnn.benchmark = False


@contextmanager
def torch_settings(threads: int, tf32: bool, strict: bool) -> Iterator[None]:
    """`make_deterministic`, and with `tf32` a block in which a GPU multiplies matrices in TF32.

    Without it the choice is left as it is: torch has TF32 on for convolutions and off for the
    rest, and a user's script may have made its own.
    """
    make_deterministic(threads, strict)
    if not tf32:
        yield
        return
    # Torch has a newer switch, but once that is set, any library that reads this one fails.
    before = torch.backends.cuda.matmul.allow_tf32
    torch.backends.cuda.matmul.allow_tf32 = True
    try:
        yield
    finally:
        torch.backends.cuda.matmul.allow_tf32 = before
