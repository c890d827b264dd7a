"""What cluster/slurm.sbatch runs on each node of its allocation.

The first node starts a Ray of the job's own and runs the sweep. The others join it, at the address
that it leaves in the submission folder. Every port is one that the system finds free.
"""

import ipaddress
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path

import psutil

from orchestrator.cli import BAD_INPUT, SUCCESS, run_command
from orchestrator.cluster.ray_start import OBJECT_STORE_BYTES, PrivateRay
from orchestrator.cluster.site import this_machine
from orchestrator.pipeline import run_study
from orchestrator.results.folder import replacing
from orchestrator.study import load_study
from trainables import InputError

PATIENCE = 600  # seconds


def main(arguments: Sequence[str]) -> int:
    job, turn = os.environ["SLURM_JOB_ID"], os.environ.get("SLURM_RESTART_COUNT", "0")
    meeting, cores = Path(f".sweep-{job}-{turn}.address"), int(os.environ["SLURM_CPUS_ON_NODE"])
    os.environ.setdefault("CUDA_VISIBLE_DEVICES", "")  # Slurm names the GPUs that it granted.
    os.environ.pop("RAY_ADDRESS", None)
    # Slurm ends a job with SIGTERM, which is no crash and leaves nothing to wait for.
    os.environ.update(
        RAY_DISABLE_FAILURE_SIGNAL_HANDLER="1", RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S="0"
    )
    is_first = os.environ["SLURM_NODEID"] == "0"
    try:
        if load_study(arguments).settings.cluster:
            raise InputError("a Slurm job runs on its own allocation, so leave out cluster=")
    except InputError:
        if is_first:
            raise
        return BAD_INPUT
    gpus = int(this_machine()["GPU"])
    if is_first:
        return _lead(arguments, meeting, cores, gpus, Path(f"mlflow-{job}.db"))
    _join(meeting, cores, gpus)
    return SUCCESS


def _lead(arguments: Sequence[str], meeting: Path, cores: int, gpus: int, kept: Path) -> int:
    nodes = int(os.environ["SLURM_JOB_NUM_NODES"])
    with closing(PrivateRay(cores, gpus, _address() if nodes > 1 else None)) as cluster:
        import ray

        os.environ["RAY_ADDRESS"] = address = cluster.connect()
        # On this node's own disk, because SQLite's locks fail over NFS.
        database = cluster.folder / "mlflow.db"
        os.environ.setdefault("MLFLOW_TRACKING_URI", f"sqlite:///{database}")
        try:
            with replacing(meeting) as file:
                file.write_text(address)
            _wait(lambda: len(ray.nodes()) >= nodes, f"not every node could reach {address}")
            status = run_command(lambda given: run_study(load_study(given)).exit_status, arguments)
        finally:
            meeting.unlink(missing_ok=True)
        if database.exists():
            shutil.copyfile(database, kept)
            print(f"         copied for `mlflow ui --backend-store-uri sqlite:///{kept}`")
    return status


def _join(meeting: Path, cores: int, gpus: int) -> None:
    def is_there() -> bool:
        return meeting in Path().iterdir()  # NFS remembers for a while that a name was absent.

    _wait(is_there, "the first node did not start Ray, or this folder is not shared with it")
    with tempfile.TemporaryDirectory(prefix="sweep-ray-", dir="/tmp") as folder:
        command = [
            *(sys.executable, "-m", "ray.scripts.scripts", "start", "--block"),
            *(f"--address={meeting.read_text()}", f"--temp-dir={folder}", "--disable-usage-stats"),
            *(f"--num-cpus={cores}", f"--num-gpus={gpus}"),
            *(f"--node-ip-address={_address()}", f"--object-store-memory={OBJECT_STORE_BYTES}"),
            *("--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"),
        ]
        # With its own RAY_TMPDIR, it leaves no record by which another sweep would join it.
        variables = {**os.environ, "RAY_TMPDIR": folder}
        with subprocess.Popen(command, env=variables, stdout=subprocess.DEVNULL) as node:
            try:
                while is_there() and node.poll() is None:
                    time.sleep(1)
            finally:
                started = psutil.Process().children(recursive=True)
                node.terminate()
                node.wait()
                # If the head went first, Ray's agents would try for minutes to report to it.
                for process in started:
                    with suppress(psutil.Error):
                        process.kill()


def _address() -> str:
    name = os.environ.get("SWEEP_NODE_NAME", "{}").replace("{}", socket.gethostname())
    address = socket.gethostbyname(name)
    if ipaddress.ip_address(address).is_loopback:
        raise InputError(
            f"this node's name means {address}, which the others cannot reach. Set SWEEP_NODE_NAME "
            "to one that they can, with {} for the node's name, such as {}-ib0."
        )
    return address


def _wait(condition: Callable[[], bool], otherwise: str) -> None:
    until = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > until:
            raise InputError(otherwise)
        time.sleep(0.5)


if __name__ == "__main__":
    sys.exit(run_command(main, sys.argv[1:]))
