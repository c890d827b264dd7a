"""Starting or joining Ray, quietly and without reaching anything that the user did not name.

Ray is imported late, because it reads some of the variables set here when it is imported.
"""

import logging
import os
import resource
import secrets
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from orchestrator.places import folder_for_sockets
from trainables import InputError

OBJECT_STORE_BYTES = 200 * 2**20  # Data and states go through the store instead.
OPEN_FILES = 65_536
TOKEN = secrets.token_hex(32)  # One for the process: Ray keeps the first that it reads.
ON_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
"""Despite its name, on any system. Otherwise Ray puts this machine's outer address wherever it is
given the loopback one."""


class PrivateRay:
    """A Ray that contacts nothing, and keeps all its files in one `folder`.

    It listens on loopback, unless other machines are to join it at `host`. It starts in the
    background, with `variables` for its workers, and `connect` waits for it.
    """

    def __init__(
        self, cores: int, gpus: int, host: str | None = None, variables: Mapping[str, str] = {}
    ) -> None:
        self.folder, self._host = folder_for_sockets(f"sweep-ray-{os.getpid()}-"), host
        raise_open_file_limit()
        os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")  # A user's code may import it.
        os.environ.update(
            RAY_USAGE_STATS_ENABLED="0",
            RAY_AUTH_MODE="token",
            RAY_AUTH_TOKEN=(host and os.environ.get("RAY_AUTH_TOKEN")) or TOKEN,
            **({} if host else ON_LOOPBACK),
        )
        words = [self.folder, cores, gpus, OBJECT_STORE_BYTES, *([host] if host else [])]
        self._keeper = subprocess.Popen(
            [sys.executable, Path(__file__).with_name("keeper.py"), *map(str, words)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**os.environ, **variables},
            start_new_session=True,  # Out of reach of Ctrl-C
        )
        self._is_connected = False

    def connect(self) -> str:
        """Returns its address."""
        assert self._keeper.stdout
        if not self._host:
            _keep_to_loopback()
        import ray

        if ray.is_initialized():
            raise InputError("Ray is in use here: call ray.shutdown(), or pass executor=inline.")
        if not (address := self._keeper.stdout.readline().strip()):
            raise InputError("Ray did not start. To run without it, pass executor=inline.")
        self._is_connected = True
        _init(address=address, _node_ip_address=self._host)
        return address

    def close(self) -> None:
        if self._is_connected:
            import ray

            ray.shutdown()
        assert self._keeper.stdin
        self._keeper.stdin.close()
        self._keeper.wait()


def raise_open_file_limit() -> None:
    """As `ray.init()` does for the processes that it starts. Most systems begin at 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, OPEN_FILES)), hard))


def join(address: str) -> None:
    """Connect to a running cluster."""
    if address.startswith(("127.", "[::1]")):
        _keep_to_loopback()
    import ray

    if ray.is_initialized():
        return
    try:
        _init(address=address)
    except (ConnectionError, RuntimeError, ray.exceptions.RayError) as error:
        raise InputError(
            f"could not join the Ray cluster at {address}: {error}\n"
            "With RAY_ADDRESS=local the sweep starts a Ray of its own."
        ) from None


def _init(**options: Any) -> None:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    # Ray takes SIGTERM for a crash, and puts handlers of its own in place of the command's.
    os.environ["RAY_DISABLE_FAILURE_SIGNAL_HANDLER"] = "1"
    on_sigterm = signal.getsignal(signal.SIGTERM)
    import ray

    # `log_to_driver` does not cover the raylet's warnings. The sweep reports failures itself.
    ray._private.worker._worker_logs_enabled = False
    ray.init(logging_level=logging.CRITICAL, log_to_driver=False, **options)
    if callable(on_sigterm) and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, on_sigterm)


def _keep_to_loopback() -> None:
    os.environ.update(ON_LOOPBACK)
    from ray._private import ray_constants

    ray_constants.ENABLE_RAY_CLUSTER = False  # In case Ray had been imported already.
