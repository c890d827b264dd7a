"""What the processes of `runner.py` do at the worker's request."""

import ctypes
import fcntl
import gc
import importlib
import io
import os
import pickle
import re
import signal
import stat
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from importlib import import_module
from itertools import islice
from multiprocessing import reduction
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from orchestrator.execution.runtimes import library_versions
from trainables import InputError, seeded, torch, user_code


class Late(NamedTuple):
    """What a call's process had imported by its end."""

    modules: Collection[str]
    """The user's."""
    libraries: list[str]
    """Installed modules that its template lacks."""
    environment: dict[str, str]
    """Its variables, which a program may have set for a library to read as it is imported."""


class _Here:
    """This process's state."""

    connection: Connection
    modules = 0
    """How many it had at its fork. Looking at those would copy a page of memory for each."""
    written: Sequence[Any] = ()
    """The files that the import left open for writing."""
    offsets: Mapping[int, int] = {}
    """Where it stood in those that it left open for reading. A fork shares those positions."""
    unshared: tuple[int, ...] = ()


def serve(descriptor: int) -> None:
    _Here.connection = Connection(descriptor)
    os.set_inheritable(descriptor, False)
    # The worker learns of a process's death from the end of its connection, so no fork keeps it.
    os.register_at_fork(after_in_child=lambda: _Here.connection.close())
    while True:
        try:
            function, arguments = _Here.connection.recv()
        except (EOFError, OSError):
            os._exit(0)
        try:
            answer: tuple[Any, Any] = None, function(*arguments)
        except BaseException as error:
            answer = error, None
        if function is not fork or answer[1] != 0:
            _Here.connection.send(answer)


def start() -> list[str]:
    """Import the libraries that every call needs. Returns the paths of all that it now has."""
    os.environ.update(_gpu_variables())
    import tqdm

    # Any optimiser imports the compiler when it is first made, which takes seconds.
    for name in (
        "orchestrator.execution.calls",
        "safetensors.torch",
        "pyarrow.csv",
        "torch._dynamo",
    ):
        import_module(name)
    library_versions()  # Or each call would read them, and seem to depend on them all.
    torch.set_num_threads(1)  # An import that computes must start no pool of threads.
    tqdm.tqdm.monitor_interval = 0
    gc.freeze()  # A collection in a fork would else copy every page that holds an object.
    files = (str(vars(module).get("__file__")) for module in [*sys.modules.values()] if module)
    return [*{found[0] for file in files if (found := re.match(r".*-packages/[^/]+", file))}]


def fork() -> int:
    descriptor = reduction.recv_handle(_Here.connection)
    os.set_inheritable(descriptor, False)
    _rewind()
    if process := os.fork():
        os.close(descriptor)
    else:
        os.setpgid(0, 0)
        _Here.connection = Connection(descriptor)
        _Here.modules = len(sys.modules)
    return process


def reap(process: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(process, signal.SIGKILL)
    os.waitpid(process, 0)


def enter(code: bytes, environment: Mapping[str, str], path: Sequence[str]) -> None:
    """Become like the worker, with its terminal, where a debugger can ask for commands."""
    import pyarrow
    import pyarrow.csv

    for descriptor in range(3):
        os.dup2(received := reduction.recv_handle(_Here.connection), descriptor)
        os.close(received)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(write_through=True)  # type: ignore[union-attr]
    _set_environment({**environment, **_gpu_variables()})
    copy: user_code.Code = pickle.loads(code)
    copy.restore_environment()
    sys.path[:] = [*path, *copy.roots()]
    sys.path_importer_cache.clear()
    # Arrow's threads do come back after a fork. Started now, they do not pass for the import's.
    pyarrow.set_cpu_count(1), pyarrow.set_io_thread_count(1)
    pyarrow.csv.read_csv(io.BytesIO(b"a\n1"))
    _Here.unshared = _unshared()


def load(objects: Sequence[bytes]) -> bool:
    """Import the code of these pickled objects. Returns whether a fork would be a true copy."""
    try:
        with seeded("import"):
            for pickled in objects:
                pickle.loads(pickled)
    except Exception as error:  # Its class may be one that the worker cannot import.
        raise InputError(str(error)) from None
    return _settle()


def preload(libraries: Sequence[str], environment: Mapping[str, str]) -> bool:
    before = dict(os.environ)
    _set_environment(environment)
    with seeded("import"):
        for name in libraries:
            with suppress(Exception):
                import_module(name)
    _set_environment(before)
    return _settle()


def call(pickled: bytes) -> tuple[Any, Late]:
    user_code.begin_stage()
    _keep_generators_from_imports()
    try:
        result = pickle.loads(pickled)()
    finally:
        _flush()  # The process is about to be killed.
    modules = user_code.imported()
    new = [*islice(reversed(sys.modules), max(len(sys.modules) - _Here.modules, 0))][::-1]
    libraries = [name for name in new if name not in modules and _is_library(name)]
    return result, Late(modules, libraries, dict(os.environ) if libraries else {})


@cache
def _gpu_variables() -> dict[str, str]:
    """Unless torch asks NVML, even asking whether there is a GPU keeps every fork from using it."""
    try:
        ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:  # Each step of an optimiser would look for it again.
        return {}
    return {"PYTORCH_NVML_BASED_CUDA_CHECK": "1"}


def _keep_generators_from_imports() -> None:
    """Some libraries draw as they load, and only a worker's first call has to load them."""
    machinery: Any = importlib._bootstrap
    find_and_load, loading = machinery._find_and_load, list[str]()

    def load(name: str, importer: Any) -> Any:
        if loading or name in sys.modules or name in user_code.current().sources:
            return find_and_load(name, importer)
        loading.append(name)
        try:
            with seeded("import"):
                return find_and_load(name, importer)
        finally:
            loading.clear()

    machinery._find_and_load = load


def _is_library(name: str) -> bool:
    file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
    return "-packages/" in str(file) or name.partition(".")[0] in sys.stdlib_module_names


def _settle() -> bool:
    """Get ready to be forked, and say whether that can be done."""
    _rewind()
    _Here.written = _flush()
    _Here.offsets = {file: os.lseek(file, 0, os.SEEK_CUR) for file in _open_files(os.O_RDONLY)}
    gc.freeze()
    unshared = _unshared()
    return all(now <= before for now, before in zip(unshared, _Here.unshared, strict=True))


def _rewind() -> None:
    for reading, offset in _Here.offsets.items():
        os.lseek(reading, offset, os.SEEK_SET)


def _unshared() -> tuple[int, ...]:
    """How many of each thing this process has that a fork would lack, or could write to."""
    # Some libraries, such as OpenBLAS, end their threads before a fork.
    if not (trial := os.fork()):
        os._exit(torch.cuda._is_in_bad_fork() and torch.cuda.is_available())
    has_cuda = os.waitpid(trial, 0)[1]
    process = psutil.Process()
    shared_memory = Path("/proc/self/maps").read_bytes().count(b" rw-s ")
    scratch_files = len([*_open_files(os.O_RDWR)])
    return has_cuda, process.num_threads(), len(process.children()), shared_memory, scratch_files


def _open_files(mode: int) -> Iterator[int]:
    for descriptor in [int(entry.name) for entry in Path("/proc/self/fd").iterdir()]:
        with suppress(OSError):
            is_file = stat.S_ISREG(os.fstat(descriptor).st_mode)
            if is_file and fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == mode:
                yield descriptor


def _flush() -> list[Any]:
    """Write out what Python holds back for open files, and return those files."""
    writers = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)
    files = [*_Here.written, *(thing for thing in gc.get_objects() if type(thing) in writers)]
    for file in (*files, sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            file.flush()
    return files


def _set_environment(variables: Mapping[str, str]) -> None:
    os.environ.clear()
    os.environ.update(variables)
