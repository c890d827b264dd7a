"""A Python that imports torch once, and gives each worker that asks a supervised fork of itself."""

import gc
import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from functools import partial
from multiprocessing.connection import wait
from pathlib import Path

from orchestrator.execution import forks
from orchestrator.places import folder_for_sockets
from trainables.supervision import JOURNAL

ADDRESS = "SWEEP_FORK_SERVER"
"""The variable by which the workers of a private Ray find the server that they share."""
MAX_PATH = 4096
MAIN = f"import sys; sys.path[:] = sys.argv[2:]; import {__name__} as server; server.serve()"


class ForkServer:
    """It can be asked at once, and answers when it is ready. It ends with this process."""

    def __init__(self, threads: int | None = None) -> None:
        self.address = str(folder_for_sockets(f"sweep-forks-{os.getpid()}-") / "socket")
        self.variables = {ADDRESS: self.address}
        limits = {"OMP_NUM_THREADS": str(threads)} if threads else {}  # As Ray gives its workers
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(self.address)
            listener.listen(socket.SOMAXCONN)
            self._process = subprocess.Popen(
                [sys.executable, "-c", MAIN, str(listener.fileno()), *sys.path],
                stdin=subprocess.PIPE,
                pass_fds=[listener.fileno()],
                env={**limits, **os.environ},
                start_new_session=True,  # Out of reach of Ctrl-C
            )

    def stop_listening(self) -> None:
        """Those that have connected are still served."""
        shutil.rmtree(Path(self.address).parent, ignore_errors=True)

    def close(self) -> None:
        """Its forks go on."""
        self.stop_listening()
        with self._process:
            self._process.kill()


class Supervised:
    """The worker's hold on a fork that runs `forks.serve` on the connection `descriptor`."""

    def __init__(self, workspace: Path, descriptor: int) -> None:
        self._socket, self._server = socket.socket(socket.AF_UNIX), None
        if self._socket.connect_ex(os.environ.get(ADDRESS, os.devnull)):  # There is none to share.
            self._server = ForkServer()
            self._socket.connect(self._server.address)
            self._server.stop_listening()
        socket.send_fds(self._socket, [bytes(workspace / JOURNAL)], [descriptor, 2])

    @property
    def is_alive(self) -> bool:
        """A supervisor says nothing until it ends."""
        return self._socket.fileno() >= 0 and not wait([self._socket], timeout=0)

    def close(self) -> None:
        """Returns when all its processes have ended."""
        if self._server:
            self._server.close()
        with self._socket, suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)
            self._socket.makefile("rb").read()


def serve() -> None:
    gc.disable()  # Collecting is a fifth of the time that importing takes.
    with suppress(Exception):  # Each worker meets it too, and reports.
        forks.start()
    gc.enable()
    listener = socket.socket(fileno=int(sys.argv[1]))
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # So that no fork stays as a zombie
    while 0 not in wait([0, listener]):
        with listener.accept()[0] as worker:
            if not os.fork():
                listener.close()
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                _supervise(worker)
    with suppress(OSError):  # Its owner was killed.
        (address := Path(listener.getsockname())).unlink()
        address.parent.rmdir()
    os._exit(0)


def _supervise(worker: socket.socket) -> None:
    """The connection is the supervisor's input and output."""
    from trainables.supervision import supervisor

    try:
        journal, (descriptor, errors), *_ = socket.recv_fds(worker, MAX_PATH, 2)
        for standard, given in enumerate([worker.fileno(), worker.fileno(), errors]):
            os.dup2(given, standard)
        supervisor.main(os.fsdecode(journal), partial(forks.serve, descriptor))
        sys.stdout.flush()
    finally:
        os._exit(0)
