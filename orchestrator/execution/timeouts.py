"""Which stage each job is in, and ending one that outlasts `timeout=`.

A worker that hangs can report nothing, so it leaves a note in the store before each stage.
"""

import faulthandler
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

from orchestrator.store import Store, StoreError
from orchestrator.wording import duration

GRACE_SECONDS = 10
"""How long after its timeout a stage is killed. Inside C code it cannot be interrupted."""


class StageTimeout(BaseException):
    """Not an `Exception`, which the user's code might catch and carry on from."""


class Running(NamedTuple):
    key: str
    began: float

    @property
    def seconds(self) -> float:
        return time.time() - self.began


def announce(store: Store, job: str, key: str) -> None:
    with suppress(StoreError):  # The stage meets it too, and waits.
        store.without_retries().put_json(_note(job), Running(key, time.time()))


def running_in(store: Store, job: str) -> Running | None:
    with suppress(StoreError):
        if note := store.without_retries().read_json(_note(job)):
            return Running(*note)
    return None


def forget(store: Store, job: str) -> None:
    with suppress(StoreError):
        store.without_retries().files.delete(_note(job))


def timed_out(seconds: float) -> str:
    return f"it took longer than the timeout of {duration(seconds)}"


@contextmanager
def time_limit(seconds: float | None, may_exit: bool) -> Iterator[None]:
    """Raise `StageTimeout` in the block. If that does not end it, end the process if `may_exit`."""

    def interrupt(*signal_and_frame: object) -> None:
        raise StageTimeout(timed_out(seconds or 0))

    with ExitStack() as stack:
        if seconds and may_exit:
            # It needs no Python code to run, as a thread of ours would.
            nowhere = stack.enter_context(open(os.devnull, "w"))  # noqa: PTH123
            faulthandler.dump_traceback_later(seconds + GRACE_SECONDS, exit=True, file=nowhere)
            stack.callback(faulthandler.cancel_dump_traceback_later)
        if seconds and threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGALRM, signal.signal(signal.SIGALRM, interrupt))
            signal.setitimer(signal.ITIMER_REAL, seconds)
            stack.callback(signal.setitimer, signal.ITIMER_REAL, 0)
        yield


def _note(job: str) -> str:
    return f"scratch/running-{job}.json"
