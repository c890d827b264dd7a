"""Running each call of a user's Python code in a new process, which starts as the import left it.

    fork server ─ supervisor ─ libraries ─┬─ template ─┬─ call
                                          │            └─ call
                                          └─ template ─── call

The fork server is a fresh Python that has imported torch. Each worker gets a fork of it,
`libraries`, under a supervisor of its own. A *template* is a fork of that which has
imported the user's code, and each call is a fork of that. So module-level data loads once, and
nothing that a call does to its process reaches the next. If the import leaves something that a
fork would lack, such as CUDA or a thread, the template does without it and each call imports anew.

The worker itself never imports that code: its jobs hold the user's objects `Sealed`.
"""

import atexit
import io
import os
import pickle
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from multiprocessing import Pipe, reduction
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TypeVar, cast

import cloudpickle

from orchestrator.execution import forks
from orchestrator.execution.fork_server import Supervised
from orchestrator.execution.jobs import Job
from orchestrator.execution.observer import Trace
from trainables import Access, Method, Problem, supervision, user_code

T = TypeVar("T")


class Sealed:
    """A pickled object, which stays so until it reaches the process that is to use it."""

    def __init__(self, value: Any) -> None:
        self.pickled, self.module = cloudpickle.dumps(value), user_code.module_of(value)
        if isinstance(value, Problem):  # All that a worker asks of it
            self.uses_torch, self.memory_settings = value.uses_torch, value.memory_settings
            self.metric = value.metric


def sealed(job: Job) -> Job:
    """A copy in which the user's problems, methods and preparations are `Sealed`."""
    made: dict[int, Sealed] = {}

    class Sealer(pickle.Pickler):
        def persistent_id(self, part: Any) -> int | None:
            if not (isinstance(part, Problem | Method) and user_code.module_of(part)):
                return None
            made[id(part)] = made.get(id(part)) or Sealed(part)
            return id(part)

    class Opener(pickle.Unpickler):
        def persistent_load(self, place: int) -> Sealed:
            return made[place]

    Sealer(file := io.BytesIO()).dump(job.nodes)
    job = replace(job, nodes=Opener(io.BytesIO(file.getvalue())).load())
    if not job.nodes[0].problem.uses_torch:  # A command's are ours, and its worker runs them.
        return job
    preparations = {
        key: replace(one, identity=None, inputs=(), check=None, run=cast(Any, Sealed(one.run)))
        for key, one in job.preparations.items()
    }
    return replace(job, preparations=preparations)


class _Unsealer(cloudpickle.Pickler):
    """Pickles a call so that whoever unpickles it gets the user's objects themselves."""

    def __init__(self, call: Callable[[], Any]) -> None:
        super().__init__(file := io.BytesIO())
        self.by_module: dict[str, bytes] = {}
        """One of those objects for each of the user's modules that the call needs."""
        self.dump(call)
        self.pickled = file.getvalue()

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, Sealed):
            return super().reducer_override(value)
        if value.module:
            self.by_module.setdefault(value.module, value.pickled)
        return pickle.loads, (value.pickled,)


class ProcessDied(Exception):
    pass


class _Process:
    """The worker's end of a process that runs `forks.serve`."""

    def __init__(self, connection: Connection, parent: "_Process | None" = None) -> None:
        self._connection, self._parent, self._id = connection, parent, 0

    def run(self, function: Callable[..., T], *arguments: Any, files: tuple[int, ...] = ()) -> T:
        try:
            self._connection.send((function, arguments))
            for descriptor in files:
                reduction.send_handle(self._connection, descriptor, 0)
            error, result = self._connection.recv()
        except (EOFError, ConnectionError):
            raise ProcessDied from None
        if error:
            raise error
        return result

    def fork(self) -> "_Process":
        ours, theirs = Pipe()
        child = _Process(ours, self)
        with theirs:
            child._id = self.run(forks.fork, files=(theirs.fileno(),))
        return child

    def end(self) -> None:
        """With the processes that it has started, such as a `DataLoader`'s."""
        self._connection.close()
        if self._parent:
            with suppress(ProcessDied, OSError):
                os.kill(self._id, signal.SIGKILL)
                self._parent.run(forks.reap, self._id)


class _Template:
    def __init__(self, runner: "Runner", objects: list[bytes]) -> None:
        self._runner, self._objects = runner, objects
        self._holds_import = True
        self._unforkable: set[str] = set()
        self._start()

    def run(self, call: bytes, limit: AbstractContextManager[None], trace: Trace) -> Any:
        child = self.process.fork()
        try:
            if not self._holds_import:
                child.run(forks.load, self._objects)
            trace.at_import = [*self._accesses, *self._runner.take_accesses()]
            trace.preloaded, trace.began_ns = self._runner.preloaded, time.time_ns()
            with limit:
                result, late = child.run(forks.call, call)
        finally:
            child.end()
            trace.in_stage = self._runner.take_accesses()
        # Or each call would spend seconds on what torch and the like import when first used.
        if libraries := [name for name in late.libraries if name not in self._unforkable]:
            can_fork = self.process.run(forks.preload, libraries, late.environment)
            self._accesses += self._runner.take_accesses()
            if not can_fork:
                self._unforkable.update(libraries)
                self.process.end()
                self._start()
        trace.modules = late.modules
        return result

    def _start(self) -> None:
        runner = self._runner
        self.process = runner.fork_libraries()
        try:
            code = replace(user_code.current(), folder=str(Path.cwd()))
            place = pickle.dumps(code), dict(os.environ), sys.path
            self.process.run(forks.enter, *place, files=(0, 1, 2))
            can_fork = not self._holds_import or self.process.run(forks.load, self._objects)
        except BaseException:
            self.process.end()
            raise
        finally:
            self._accesses = [*runner.unseen, *runner.take_accesses()]
        if not can_fork:
            self.process.end()
            self._holds_import = False
            self._start()


class Runner:
    """The processes above. Starting them takes seconds, so they serve one sweep after another."""

    def __init__(self, traces: bool) -> None:
        self._workspace = Path(tempfile.mkdtemp(prefix="sweep-runner-"))
        self._templates: dict[frozenset[str], _Template] = {}
        if traces:
            supervision.start_tracing(self._workspace)
        ours, theirs = Pipe()
        with theirs:
            self._supervised = Supervised(self._workspace, theirs.fileno())
        self._libraries = _Process(ours)
        atexit.register(self.close)
        self.unseen: list[Access] = []
        self.preloaded: list[str] = []
        """The packages that were imported before any of the user's code."""

    @property
    def is_alive(self) -> bool:
        return self._supervised.is_alive

    def fork_libraries(self) -> _Process:
        if not self.preloaded:  # Only now does it wait for their import.
            try:
                self.preloaded = self._libraries.run(forks.start)
            except BaseException:  # After Ctrl-C, its answer would pass for that to the next call.
                self.close()
                raise
            self.unseen = [access for access in self.take_accesses() if access.way == "unseen"]
        return self._libraries.fork()

    def run(self, call: Callable[[], T], limit: AbstractContextManager[None], trace: Trace) -> T:
        """`limit` is entered around the call alone, and `trace` is filled in."""
        unsealer = _Unsealer(call)
        modules = frozenset(unsealer.by_module)
        if modules not in self._templates:
            self._templates[modules] = _Template(self, [*unsealer.by_module.values()])
        try:
            return self._templates[modules].run(unsealer.pickled, limit, trace)
        except ProcessDied:  # It may be the template that was killed.
            self.forget_code()
            raise

    def take_accesses(self) -> list[Access]:
        return supervision.take_accesses(self._workspace)

    def forget_code(self) -> None:
        while self._templates:
            self._templates.popitem()[1].process.end()

    def close(self) -> None:
        atexit.unregister(self.close)
        self._libraries.end()
        self._supervised.close()
        shutil.rmtree(self._workspace, ignore_errors=True)


_runners: dict[bool, Runner] = {}
os.register_at_fork(after_in_child=_runners.clear)


def runner(traces: bool) -> Runner:
    """This process's own, which is started when it is first needed."""
    if traces not in _runners or not _runners[traces].is_alive:
        _runners[traces] = Runner(traces)
    return _runners[traces]


def forget_code() -> None:
    """Free what the user's code holds. The next sweep may have other code, or other data."""
    for started in _runners.values():
        started.forget_code()


def close_runners() -> None:
    while _runners:
        _runners.popitem()[1].close()
