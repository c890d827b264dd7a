import ipaddress
import re
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from orchestrator.cluster.site import this_machine
from tests.sweeps import TOY, alive, environment, run, start, wait_until

pytestmark = pytest.mark.without_report

CLUSTER = """
import os, sys
from orchestrator.cluster.ray_start import PrivateRay
cluster = PrivateRay(cores=int(sys.argv[1]), gpus=int(sys.argv[2]))
print(cluster.connect(), os.environ["RAY_AUTH_TOKEN"], flush=True)
sys.stdin.read()
"""


def is_loopback(text):
    address = ipaddress.ip_address(text)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def test_its_own_ray_is_private_quiet_and_leaves_nothing(tmp_path):
    process = start(tmp_path, TOY, "executor=ray", "count=4", f"journal={tmp_path / 'journal'}")
    family, addresses, programs = set(), set(), set()
    while process.poll() is None:
        with suppress(psutil.Error):
            family.update([driver := psutil.Process(process.pid), *driver.children(recursive=True)])
            ours = {member.pid for member in alive(family)}
            programs.update(Path(word).name for each in alive(family) for word in each.cmdline())
            connections = [each for each in psutil.net_connections() if each.pid in ours]
            addresses.update(end.ip for each in connections for end in each[3:5] if end)
        with suppress(subprocess.TimeoutExpired):
            process.wait(0.3)
    said = process.communicate()[0]
    assert process.returncode == 0, said
    assert said.startswith("Ray: starting its own, on loopback only")
    assert addresses and all(map(is_loopback, addresses)), addresses
    assert "raylet" in programs
    assert "dashboard.py" not in programs, "it asks the cloud's metadata addresses where it runs"
    progress = re.sub(r"(?m)^(Ray:|Plan for|  [a-z]).*\n", "", said).partition("\nTest points")[0]
    assert all(" so far" in line for line in progress.splitlines()), said
    assert not re.search(r"\x1b|\r|WARNING|INFO|Warning|[Tt]rial", said), said
    assert len((tmp_path / "journal").read_text().split()) == 124
    wait_until(lambda: not alive(family), seconds=60)
    assert not [each for each in (tmp_path / "home").rglob("*") if "ray" in each.name]
    assert not list(Path("/tmp").glob(f"sweep-ray-{process.pid}-*"))


HANGS = """
import os, pathlib, time
TASKS = ["a", "b"]

def train(state, task):
    pathlib.Path(f"began-{task}").write_text(f"{os.getpid()} {hash('a')}")
    time.sleep(600)

def score(state, task):
    return 1
"""


@pytest.mark.skipif(this_machine(False)["CPU"] < 2, reason="it needs two workers")
def test_its_workers_share_one_import_of_torch_and_a_kill_leaves_nothing(tmp_path):
    (tmp_path / "s.py").write_text(HANGS)
    process = start(tmp_path, "problem=s.py", "resources.gpus=0", "mlflow.enabled=false")
    notes = [tmp_path / "began-a", tmp_path / "began-b"]
    try:
        wait_until(lambda: all(note.exists() and note.read_text() for note in notes))
        calls, hashes = zip(*(note.read_text().split() for note in notes), strict=True)
        family = psutil.Process(process.pid).children(recursive=True)
        ours = set(Path("/tmp").glob(f"sweep-*-{process.pid}-*"))
    finally:
        process.kill()
    assert hashes[0] == hashes[1], "each new Python hashes text in a way of its own"
    assert {*map(int, calls)} <= {member.pid for member in family}
    assert len(ours) == 2
    wait_until(lambda: not alive(family) and not any(map(Path.exists, ours)), seconds=60)
    process.communicate()


@contextmanager
def claimed_cluster(folder, cores, gpus):
    """The address and token of a Ray that claims to have so many."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", CLUSTER, str(cores), str(gpus)]
    with subprocess.Popen(command, env=environment(folder), **pipes) as head:
        address, token = head.stdout.readline().split()
        yield address, {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": token}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with claimed_cluster(tmp_path_factory.mktemp("cluster"), cores=6, gpus=1) as reached:
        yield reached


def record_cluster(folder, address):
    """As `ray start` does."""
    (folder / "home" / "ray").mkdir(parents=True)
    (folder / "home" / "ray" / "ray_current_cluster").write_text(address)


def test_it_joins_a_running_cluster_and_outlives_a_worker(tmp_path, cluster, sweep):
    address, token = cluster
    record_cluster(tmp_path, address)
    trouble = ["trouble=die_once", "trouble_at=b>a", f"journal={tmp_path / 'journal'}"]
    swept = run(tmp_path, TOY, "executor=ray", "resources.concurrency=1", *trouble, **token)
    assert swept.status == 0, swept.said
    assert swept.said.startswith(f"Ray: joined the cluster at {address} (6 cores, 1 GPU; 1 worker")
    assert (tmp_path / "died").exists()
    assert len((tmp_path / "journal").read_text().split()) == swept.plan["trainings"]
    assert swept.scores == sweep(TOY, "store=fresh").scores


def test_ray_train_gives_the_scores_of_one_process_and_has_the_gpu_alone(tmp_path, cluster, sweep):
    address, token = cluster
    one_run = [TOY, "count=2", "methods=careful", "orders=b>a", f"journal={tmp_path / 'journal'}"]
    one_run.append("problem=tests.toys:Hoarding")
    trainer = ["executor=train", "resources.concurrency=1"]
    swept = run(tmp_path, *one_run, *trainer, RAY_ADDRESS=address, **token)
    assert swept.status == 0, swept.said
    assert len(swept.table("scores")) == 3 * 2 * 2  # steps x tasks x splits
    assert swept.scores == sweep(*one_run, "store=fresh").scores


FIND_SITES = """
import json, sys
from orchestrator.cluster.site import find_site
from orchestrator.study import Resources
for resources in sys.argv[1:]:
    try:
        print(find_site("ray", Resources(**json.loads(resources))).headline)
    except ValueError as error:
        print(error)
"""


def test_workers_fit_the_cores_and_gpus(tmp_path, cluster):
    expected = {
        "{}": "1 worker on cuda",
        '{"gpus": 0.25}': "4 workers on cuda",
        '{"gpus": 0, "cpus": 4}': "1 worker on cpu",
        '{"gpus": 0, "cpus": 7}': "there is no room for one stage",
        '{"gpus": 0, "workers": 4}': "1 trainer of 4 workers on cpu",
        '{"gpus": 0, "workers": 7}': "there is no room for one stage",
    }
    address, token = cluster
    variables = environment(tmp_path, RAY_ADDRESS=address, **token)
    command = [sys.executable, "-c", FIND_SITES, *expected]
    lines = subprocess.check_output(command, env=variables, text=True).splitlines()
    assert all(part in line for part, line in zip(expected.values(), lines, strict=True)), lines


def test_a_dry_run_checks_a_clusters_gpu(tmp_path, cluster):
    address, token = cluster
    arguments = [TOY, "executor=ray", "dry_run=true", "resources.gpus=null"]
    swept = run(tmp_path, *arguments, RAY_ADDRESS=address, **token)
    assert (swept.status, "cannot compute on GPU 0" in swept.said) == (2, True), swept.said
    assert "resources.gpus=0.25 runs 4 by sharing, and resources.gpus=0 runs 6" in swept.said


def test_another_sweeps_ray_and_a_dead_cluster_are_not_joined(
    tmp_path, cluster, sweep, monkeypatch
):
    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path / "home"))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        dead = f"127.0.0.1:{closed.getsockname()[1]}"
        record_cluster(tmp_path, dead)
        arguments = [TOY, "executor=ray", "dry_run=true"]
        assert sweep(*arguments).said.startswith("Ray: starting its own")
        for address, refusal in {dead: "nothing answers", "auto": "no running cluster"}.items():
            monkeypatch.setenv("RAY_ADDRESS", address)
            assert refusal in sweep(*arguments).said
