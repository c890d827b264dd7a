"""The batch script, under Debian's Slurm on two test hosts."""

import re

import pytest

from tests.cluster.hosts import copy_project, lab
from tests.sweeps import TOY, wait_until

pytestmark = pytest.mark.slow
CONFIGURATION = """
ClusterName=test
SlurmctldHost=node1
AuthInfo=socket=/run/munge.socket,cred_expire=10
StateSaveLocation=/tmp/slurmctld
SlurmdSpoolDir=/tmp/slurmd
SlurmctldLogFile=/home/slurmctld.log
SlurmdLogFile=/home/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=2
NodeName=node[1-2] CPUs=4 RealMemory=8000
PartitionName=all Nodes=ALL Default=YES State=UP
"""
IN_PROJECT = "cd /mnt/shared/project; PATH=~/env/bin:$PATH;"


@pytest.fixture
def nodes(tmp_path):
    with lab(tmp_path, ["node1", "node2"], ["munged", "slurmctld", "slurmd", "sbatch"]) as hosts:
        shared = tmp_path / "shared"
        copy_project(shared / "project")
        (shared / "slurm.conf").write_text(CONFIGURATION)
        (shared / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        hosts["node1"].run("mungekey --create --keyfile=/mnt/shared/munge.key")
        for name, host in hosts.items():
            (host.home / ".bashrc").write_text(
                "export SLURM_CONF=/mnt/shared/slurm.conf PYTHONPATH=/mnt/shared/project\n"
            )
            host.run(
                "exec >boot.log 2>&1; mkdir /tmp/slurmctld /tmp/slurmd;"
                "munged --force --key-file=/mnt/shared/munge.key --socket=/run/munge.socket"
                " --pid-file=/run/munge.pid --log-file=/tmp/munge.log --seed-file=/tmp/munge.seed;"
                f"{'slurmctld;' * (name == 'node1')} slurmd"
            )
        wait_until(lambda: hosts["node1"].run("sinfo -h -o '%D %t'").split() == ["2", "idle"], 60)
        yield hosts


def test_a_sweep_keeps_to_its_allocation_and_resumes_after_the_time_limit(nodes, tmp_path, sweep):
    login, project = nodes["node1"], tmp_path / "shared" / "project"
    journal, log = project / "journal", project / "slurm-1.out"
    arguments = (
        "study=tests/toy.yaml executor=ray mlflow.enabled=true count=4 pause=1.5 "
        "journal=$PWD/journal out=out"
    )
    assert "is ready" in login.run(f"{IN_PROJECT} python -m orchestrator.prepare {arguments}")
    login.run(
        f"{IN_PROJECT} RAY_ADDRESS=node2:1 sbatch --nodes=2 --cpus-per-task=1 --gres=none --mem=1G "
        f"cluster/slurm.sbatch {arguments}"
    )
    wait_until(journal.exists)
    # The script requeues only a job that has had a minute to work.
    wait_until(lambda: int(login.run("squeue -h -o %M").replace(":", "")) >= 105)  # 1:05
    login.run("scontrol update JobId=1 TimeLimit=3")
    wait_until(lambda: "requeueing" in log.read_text())
    login.run("scontrol update JobId=1 TimeLimit=60")
    wait_until(lambda: not login.run("squeue -h").strip(), seconds=300)

    said = log.read_text()
    assert re.search("JobState=COMPLETED.*Restarts=1", login.run("scontrol -o show job 1")), said
    assert said.count("(2 machines, 2 cores, 0 GPUs; 2 workers on cpu)") == 2
    assert "Traceback" not in said
    assert len(journal.read_text().split()) <= 124 + 2
    assert (project / "out" / "scores.csv").read_text() == sweep(TOY, "count=4").scores
    assert [each.name for each in project.glob("*.db")] == ["mlflow-1.db"]
    for host in nodes.values():
        assert not host.processes("ray")
        assert "ray" not in host.run("ls /tmp")
