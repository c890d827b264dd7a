"""python keeper.py FOLDER CORES GPUS OBJECT_STORE_BYTES [HOST]

Runs a private Ray, and prints its address. When its input closes, as it does even if the sweep is
killed, it ends Ray's processes and removes the folder.

It is a process of its own so that the sweep has other things done by the time that Ray is up.
"""

import shutil
import signal
import sys
from contextlib import suppress
from unittest.mock import patch

import psutil
from ray._private.node import Node
from ray._private.parameter import RayParams


def start(folder: str, cores: str, gpus: str, object_store: str, host: str | None = None) -> Node:
    """As `ray.init()` does, but without the autoscaler, the log monitor and the dashboard."""
    options = RayParams(
        node_ip_address=host,
        num_cpus=int(cores),
        num_gpus=int(gpus),
        object_store_memory=int(object_store),
        temp_dir=folder,
        no_monitor=True,
        include_log_monitor=False,
        # Tune's trials have a runtime environment, so no worker that was started ahead gets one.
        _system_config={"enable_worker_prestart": False, "prestart_worker_first_driver": False},
    )
    # Even with the dashboard off, Ray starts its server, which asks the cloud's metadata addresses
    # where it runs. `patch` fails if a later Ray has no such method.
    with patch.object(Node, "start_api_server"):
        return Node(options, head=True, shutdown_at_exit=False, ray_init_cluster=True)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *signal_and_frame: None)  # Slurm sends it to all of a job.
    started: list[psutil.Process] = []
    try:
        node = start(*sys.argv[1:])
        # The servers, and agents that would try for minutes to report the servers' death. Workers
        # come later, and end by themselves once they have cleared up.
        started = psutil.Process().children(recursive=True)
        with suppress(BrokenPipeError):
            print(node.gcs_address, flush=True)
        sys.stdin.read()
    finally:
        for process in started:
            with suppress(psutil.Error):
                process.kill()  # psutil first checks that the id has not been given to another.
        psutil.wait_procs(started, timeout=0.1)  # Brief, since an orphan stays as a zombie.
        shutil.rmtree(sys.argv[1], ignore_errors=True)
