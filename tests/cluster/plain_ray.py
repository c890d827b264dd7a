"""Ray on test hosts without `ray up`, which starts in seconds and whose machines can be killed."""

import shlex
from contextlib import contextmanager, suppress

import psutil

from orchestrator.cluster.ray_start import OBJECT_STORE_BYTES
from tests.cluster.hosts import copy_project, lab
from tests.sweeps import wait_until

BASHRC = """
export PATH=~/env/bin:$PATH PYTHONPATH=/mnt/shared/project OMP_NUM_THREADS=1
export RAY_AUTH_MODE=token RAY_AUTH_TOKEN=test RAY_USAGE_STATS_ENABLED=0
export RAY_health_check_initial_delay_ms=0 RAY_health_check_period_ms=500
"""
HEAD = """
import pathlib, signal, sys
from orchestrator.cluster.ray_start import PrivateRay
cluster = PrivateRay(0, 0, sys.argv[1])
pathlib.Path("address").write_text(cluster.connect())
signal.pause()
"""


class Cluster:
    """A head without cores or GPUs, and two machines that join it when they are told to."""

    def __init__(self, hosts, shared):
        self.hosts, self.shared, self.head = hosts, shared, hosts["head"]
        self.nodes = {}
        self._head = self.head.start(f"python -c {shlex.quote(HEAD)} {self.head.address} &>log")
        file = self.head.home / "address"
        wait_until(lambda: file.exists() and file.read_text())
        self.address = file.read_text()

    def join(self, name, cores=1):
        log = self.hosts[name].home / "log"
        log.write_text("")
        self.nodes[name] = self.hosts[name].start(
            f"ray start --block --address={self.address} --num-cpus={cores} --disable-usage-stats "
            f"--node-ip-address={self.hosts[name].address} "
            f"--object-store-memory={OBJECT_STORE_BYTES} &>log"
        )
        wait_until(lambda: "Ray runtime started" in log.read_text())

    def start_sweep(self, arguments):
        """In the head's home. Only the store is shared."""
        return self.head.start(
            f"RAY_ADDRESS={self.address} exec python -m tests.without_figures executor=ray "
            f"store=/mnt/shared/store {arguments}"
        )


def family(process):
    """A process that a test started, and those below it."""
    parent = psutil.Process(process.pid)
    return [*parent.children(recursive=True), parent]


def named(process, title):
    found = []
    for member in family(process):
        with suppress(psutil.Error):
            if " ".join(member.cmdline()).startswith(title):
                found.append(member)
    return found


def kill(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


@contextmanager
def ray_cluster(folder):
    with lab(folder, ["head", "one", "two"], []) as hosts:
        copy_project(folder / "shared" / "project")
        for host in hosts.values():
            (host.home / ".bashrc").write_text(BASHRC)
        yield Cluster(hosts, folder / "shared")
