"""`ray up`, sweeps and `ray down`, in this order, on a head and two workers."""

import json
import os
import shlex
import signal
from contextlib import suppress

import psutil
import pytest

from tests.cluster.hosts import copy_project, lab
from tests.orchestrator.commands.conftest import SCORE, STUDY, TRAIN
from tests.sweeps import SMALL_DEMO, TOY, wait_until

pytestmark = pytest.mark.slow
NODES = ["head", "worker1", "worker2"]
ON_LAPTOP = "cd project; PATH=~/env/bin:$PATH;"
ON_HEAD = ". ~/.task-order-sweep/activate;"
UP = f"{ON_LAPTOP} ray up --yes --disable-usage-stats cluster.yaml"
SOCKET = "/var/tmp/task-order-sweep-root/mlflow.sock"
# It stands for a Ray that the user has started for other work.
OTHER_RAY = "(exec -a /other/raylet sleep 3600) &>/dev/null &"
SWEEP = "python -m orchestrator.sweep"
SLOW_TOY = (
    "study=tests/toy.yaml executor=ray count=4 pause=2 journal=/mnt/shared/journal "
    "cluster=cluster.yaml out=fetched"
)


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    pytest.importorskip("opencensus", reason="needs the `cluster` extra")
    with lab(tmp_path_factory.mktemp("lab"), ["laptop", *NODES], ["sshd", "rsync"]) as hosts:
        laptop = hosts["laptop"]
        laptop.run("mkdir .ssh; ssh-keygen -q -t ed25519 -N '' -f .ssh/id_ed25519")
        key = (laptop.home / ".ssh" / "id_ed25519.pub").read_text().strip()
        for name in NODES:
            hosts[name].run(
                f"mkdir .ssh; echo '{key}' > .ssh/authorized_keys;"
                "ssh-keygen -q -t ed25519 -N '' -f host_key;"
                "/usr/sbin/sshd -f /dev/null -h ~/host_key -o UsePAM=yes"
            )
        copy_project(laptop.home / "project")
        text = (file := laptop.home / "project" / "cluster.yaml").read_text()
        for blank, filled in {
            "HEAD_ADDRESS": hosts["head"].address,
            "WORKER_ADDRESS_1": hosts["worker1"].address,
            "WORKER_ADDRESS_2": hosts["worker2"].address,
            "USER_NAME": "root",
            "SHARED_FOLDER": "/mnt/shared",
            "CORES=all": "CORES=1",
            "ENVIRONMENT=new": "ENVIRONMENT=~/env",
        }.items():
            text = text.replace(blank, filled)
        file.write_text(text)
        yield hosts


def kill_raylets(host):
    for process in host.init.children(recursive=True):
        with suppress(psutil.Error):
            if "".join(process.cmdline()[:1]).endswith("/raylet"):
                process.kill()


def test_ray_up_fails_with_the_cause_if_a_machine_has_another_ray_and_works_afterwards(hosts):
    hosts["worker2"].run(OTHER_RAY)
    said = hosts["laptop"].run(UP, status=1)
    assert "a machine did not come up" in said
    assert "error: worker2: you have another Ray running" in said
    assert hosts["worker2"].processes("/other/raylet")
    assert not hosts["head"].processes("ray")
    kill_raylets(hosts["worker2"])
    assert "3 of 3 machines are up" in hosts["laptop"].run(UP)


def test_the_head_joins_with_no_flag(hosts, reference):
    head = hosts["head"]
    said = head.run(f"{ON_HEAD} {SWEEP} {' '.join(SMALL_DEMO)} out=out")
    assert said.startswith(f"Ray: joined the cluster at {head.address}:6379 (3 machines, 3 cores")
    assert "in /mnt/shared/store" in said
    assert f"5000:{SOCKET}" in said
    assert (head.home / "out" / "scores.csv").read_text() == reference.scores


def test_the_pages_are_reached_only_through_the_port_forward_and_ray_wants_its_token(hosts):
    laptop, head = hosts["laptop"], hosts["head"].address
    code = "curl -s -o /dev/null -w '%{http_code} '"
    laptop.run(f"{code} http://{head}:8265", status=7)
    hosts["head"].run(f"{code} http://127.0.0.1:5000", status=7)
    by_socket = f"{code} --unix-socket {SOCKET} http://127.0.0.1"
    assert hosts["head"].run(by_socket) == "200 "
    hosts["head"].run(f"setpriv --reuid=65534 --regid=65534 --clear-groups {by_socket}", status=7)

    forward = f"-L 5000:{SOCKET} -L 8265:127.0.0.1:8265 root@{head}"
    laptop.run(f"ssh -qfN -o StrictHostKeyChecking=no {forward} &>/dev/null")
    assert laptop.run(f"{code} http://127.0.0.1:8265/api/jobs/") == "401 "
    query = json.dumps({"experiment_ids": ["1"], "filter": "tags.`sweep.run` = 'parent'"})
    search = f"--json {shlex.quote(query)} 127.0.0.1:5000/ajax-api/2.0/mlflow/runs/search"
    [parent] = json.loads(laptop.run(f"curl -s {search}"))["runs"]
    assert parent["info"]["artifact_uri"].startswith("/home/.task-order-sweep/mlflow/")
    file = f"127.0.0.1:5000/get-artifact?path=scores.csv&run_uuid={parent['info']['run_id']}"
    assert laptop.run(f"curl -s '{file}'") == (hosts["head"].home / "out/scores.csv").read_text()


def test_what_a_machine_cannot_see_is_reported_before_any_training(hosts):
    head = hosts["head"]
    said = head.run(f"{ON_HEAD} {SWEEP} {' '.join(SMALL_DEMO)} store=own", status=2)
    assert "worker1: cannot use /home/own" in said
    assert "mount it at the same path on all, or pass store=" in said
    assert not list((head.home / "own" / "records").iterdir())

    head.run(
        "mkdir -p data/images data/masks; env/bin/python -c 'from PIL import Image\n"
        "for n in range(12):\n"
        '  for folder, shade in [("images", n), ("masks", 255)]:\n'
        '    (picture := Image.new("L", (8, 8))).paste(shade, (2, 2, 5, 5))\n'
        '    picture.save(f"data/{folder}/{n}.png")\''
    )
    study = "problem: segmentation\ndatasets: {mine: {images: images, masks: masks, name: spot}}"
    (head.home / "mine.yaml").write_text(study)
    said = head.run(f"{ON_HEAD} {SWEEP} study=mine.yaml data_root=data", status=2)
    assert "worker2 cannot see /home/data/images/" in said


def test_a_command_and_the_files_that_it_names_reach_the_workers(hosts):
    folder = hosts["laptop"].home / "project" / "mine"
    folder.mkdir()
    (folder / "study.yaml").write_text(json.dumps(STUDY | {"executor": "ray"}))
    (folder / "train.sh").write_text(f"{TRAIN}sh ./where.sh")
    (folder / "where.sh").write_text("sleep 1; hostname")
    (folder / "score.sh").write_text(SCORE)
    hosts["laptop"].run(f"{ON_LAPTOP} {SWEEP} study=mine/study.yaml cluster=cluster.yaml out=own")
    out = folder.with_name("own")
    assert len((out / "scores.csv").read_text().splitlines()) == 1 + 36
    logs = [file for file in out.glob("stage-logs/*.log") if ".score" not in file.name]
    assert {file.read_text().split()[-1] for file in logs} - {"head"}, "none ran on a worker"


def test_a_job_outlives_the_laptop_and_a_machine_that_leaves_and_returns(hosts, sweep):
    laptop, journal = hosts["laptop"], hosts["head"].home.parent / "shared" / "journal"
    first = laptop.start(f"{ON_LAPTOP} {SWEEP} {SLOW_TOY}")

    def is_under_way():
        assert first.poll() is None, first.stdout.read()
        return journal.exists() and len(journal.read_text().split()) > 8

    wait_until(is_under_way)
    os.killpg(first.pid, signal.SIGKILL)
    assert "Submitted the Ray job" in first.communicate()[0]
    kill_raylets(hosts["worker2"])

    said = laptop.run(f"{ON_LAPTOP} {SWEEP} {SLOW_TOY}")
    assert said.startswith("Following the Ray job")
    assert 0 < said.index("now has 2 machines") < said.index("now has 3 machines")
    fetched = laptop.home / "project" / "fetched"
    assert (fetched / "report.html").exists()
    assert (fetched / "scores.csv").read_text() == sweep(TOY, "count=4").scores
    assert len(journal.read_text().split()) <= 124 + 1


def test_ray_down_ends_our_processes_and_no_others(hosts):
    hosts["head"].run(OTHER_RAY)
    hosts["laptop"].run(f"{ON_LAPTOP} ray down --yes cluster.yaml")
    assert hosts["head"].processes("ray") == ["/other/raylet 3600"]
    assert not hosts["head"].processes("mlflow")
    for name in NODES[1:]:
        wait_until(lambda name=name: not hosts[name].processes("raylet"))
