"""What a stage prints goes to a log file in the store, which can be followed as it grows."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import (
    AbstractContextManager,
    contextmanager,
    redirect_stderr,
    redirect_stdout,
    suppress,
)
from pathlib import Path
from typing import Any, TextIO

from orchestrator.places import is_s3
from orchestrator.store import Store, StoreError
from orchestrator.store.contents import LOGS

MAX_BYTES, KEPT_AT_END = 20 * 10**6, 10**6
"""A longer log loses its middle, even while it is being written."""
TRIM_SECONDS = 0.2

_copied_to: dict[int, Path] = {}
"""Where output is shown too, the log of the thread that runs a stage."""


@contextmanager
def log_file(store: Store, name: str) -> Iterator[Path]:
    """A file to add to during the block. A stage that prints nothing leaves none."""
    file, is_over = store.on_this_machine(LOGS) / name, threading.Event()

    def keep_short() -> None:
        while not is_over.wait(TRIM_SECONDS):
            _trim(file)

    trimmer = threading.Thread(target=keep_short, daemon=True)
    trimmer.start()
    try:
        yield file
    finally:
        is_over.set()
        trimmer.join()
        _trim(file)
        with suppress(OSError, StoreError):  # No log is worth a failed stage.
            if not file.stat().st_size:
                file.unlink()
            elif is_s3(store.location):
                with file.open("rb") as content:
                    store.without_retries().files.write_from(f"{LOGS}/{name}", content)
                file.unlink()


def _trim(file: Path) -> None:
    """Its writers all append, and so go on from its new end."""
    with suppress(OSError):
        if file.stat().st_size > MAX_BYTES:
            with file.open("r+b") as log:
                log.seek(-KEPT_AT_END, os.SEEK_END)
                end = log.read(KEPT_AT_END)
                log.seek(MAX_BYTES // 2)
                log.write(b"\n[Output is left out here: a log holds 20 MB at most.]\n" + end)
                log.truncate()  # Last, or newer lines could come before that end.


def printed_to(file: Path, is_shown: bool) -> AbstractContextManager[None]:
    """Add the block's output to a log."""
    return _copied(file) if is_shown else _redirected(file)


@contextmanager
def _redirected(file: Path) -> Iterator[None]:
    """By the descriptors, so that C libraries and child processes write there too."""
    _flush()
    before = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    try:
        with file.open("ab") as log:
            for descriptor in before:
                os.dup2(log.fileno(), descriptor)
        yield
    finally:
        _flush()
        for descriptor, copy in before.items():
            os.dup2(copy, descriptor)
            os.close(copy)


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()


@contextmanager
def _copied(file: Path) -> Iterator[None]:
    """The terminal still gets it, as a debugger needs. Other threads' output is not the stage's."""
    thread = threading.get_ident()
    _copied_to[thread] = file
    out: Any = _Tee(sys.stdout)
    err: Any = _Tee(sys.stderr)
    try:
        with redirect_stdout(out), redirect_stderr(err):
            yield
    finally:
        del _copied_to[thread]


class _Tee:
    """A logging handler may keep it, so it looks up the present stage's log at each write."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        written = self._stream.write(text)
        if file := _copied_to.get(threading.get_ident()):
            with suppress(OSError), file.open("a", encoding="utf-8", errors="replace") as log:
                log.write(text)
        return written

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
