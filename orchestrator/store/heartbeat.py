"""A running sweep renews a small file in the store every few seconds: its heartbeat.

By it, workers know that they see the driver's store, other sweeps spare the checkpoints that it
needs, and `python -m orchestrator.store follow` shows how far it is.
"""

import os
import socket
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import psutil

from orchestrator.store.contents import ABANDONED_AFTER, Store
from orchestrator.store.files import StoreError

BEAT_SECONDS = 10.0
SILENT_SECONDS = 300
"""A sweep that has not renewed its status for this long is taken to be dead."""


class SweepStatus(NamedTuple):
    study: str
    host: str
    process: int
    time: float
    progress: str
    needs: list[str]
    """The checkpoints that it has yet to read."""

    def is_alive(self) -> bool:
        killed = self.host == socket.gethostname() and not psutil.pid_exists(self.process)
        return not killed and time.time() - self.time < SILENT_SECONDS


def running(store: Store) -> dict[str, SweepStatus]:
    """The statuses of the sweeps that run now, by their files' names."""
    return {name: status for name, status in _statuses(store).items() if status.is_alive()}


class Heartbeat:
    def __init__(self, store: Store, study: str, progress: Callable[[], tuple[str, list[str]]]):
        """`progress` gives the text to show, and the needs. It is called from another thread."""
        self.store, self._study, self._progress = store.without_retries(), study, progress
        self.name = f"sweeps/{uuid.uuid4().hex}.json"
        self.others_need: set[str] = set()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._beat, daemon=True)

    def __enter__(self) -> None:
        for name, status in _statuses(self.store).items():
            if time.time() - status.time > ABANDONED_AFTER:
                self.store.files.delete(name)
        self._renew()
        self._thread.start()

    def __exit__(self, *error: object) -> None:
        self._stop.set()
        self._thread.join()
        with suppress(StoreError):
            self.store.files.delete(self.name)

    def _beat(self) -> None:
        while not self._stop.wait(BEAT_SECONDS):
            with suppress(StoreError):  # The workers meet it too, wait, and report.
                self._renew()

    def _renew(self) -> None:
        status = SweepStatus(
            self._study, socket.gethostname(), os.getpid(), time.time(), *self._progress()
        )
        self.store.put_json(self.name, status._asdict())
        others = (other for name, other in running(self.store).items() if name != self.name)
        self.others_need = {key for other in others for key in other.needs}


def _statuses(store: Store) -> dict[str, SweepStatus]:
    names = (f"sweeps/{name}" for name in store.files.entries("sweeps"))
    return {
        name: SweepStatus(*(found[field] for field in SweepStatus._fields))
        for name in names
        if (found := store.read_json(name))
    }
