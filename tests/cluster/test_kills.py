"""Fifty kills of workers, machines and drivers on a cluster. test_faults.py has fifty more."""

import json
import random
import time
from collections import Counter

import pytest

from tests.cluster.plain_ray import family, kill, named
from tests.orchestrator.commands.conftest import SCORE, STUDY, TRAIN
from tests.sweeps import REPOSITORY, wait_until

pytestmark = pytest.mark.slow
# While this file exists a stage is slow, so that there is work left for every kill.
SLOW = "/mnt/shared/slow"
WORKER = "ray::JobTrainable"
SLOW_TOY = f"""
import os, time
from tests.toys import Careful
class Slow(Careful):
    def fit(self, stage, state, memory):
        time.sleep(1.5 * os.access("{SLOW}", os.F_OK))
        return super().fit(stage, state, memory)
"""


@pytest.mark.parametrize(
    ("study", "kills"),
    [
        (
            "study=study.yaml tasks=a,b,c,d,e",
            {"worker": 28, "machine": 6, "driver": 6},
        ),
        (
            "study=toy.yaml methods=slow.py:Slow count=4 seeds=1,2,3",
            {"worker": 6, "machine": 2, "driver": 2},
        ),
    ],
    ids=["commands", "tensors"],
)
def test_kills_at_random_moments(cluster, sweep, tmp_path, study, kills):
    files = {
        "study.yaml": json.dumps(STUDY),
        "train.sh": f"[ -e {SLOW} ] && sleep 1\n{TRAIN}",
        "score.sh": SCORE,
        "toy.yaml": (REPOSITORY / "tests" / "toy.yaml").read_text(),
        "slow.py": SLOW_TOY,
    }
    for name, text in files.items():
        (cluster.head.home / name).write_text(text)
        (tmp_path / name).write_text(text)
    (slow := cluster.shared / "slow").touch()
    out, draw = f"out-{tmp_path.name}", random.Random(3)

    def finished():
        return len([*(cluster.shared / "store" / "records").glob("fit-*")])

    def at_work():
        """The workers with their machines, once the sweep has got on since the last kill."""
        assert driver.poll() is None, driver.stdout.read()
        if finished() < goal:
            return []
        return [
            (name, found) for name, node in cluster.nodes.items() for found in named(node, WORKER)
        ]

    driver = cluster.start_sweep(f"{study} out={out}")
    victims = [*Counter(kills).elements()]
    draw.shuffle(victims)
    for victim in victims:
        goal = finished() + 2
        wait_until(at_work, seconds=300)
        time.sleep(draw.uniform(0, 1))
        while not (workers := at_work()):
            time.sleep(0.1)
        machine, worker = draw.choice(workers)
        if victim == "worker":
            worker.kill()
        elif victim == "machine":
            kill(family(cluster.nodes[machine]))
            cluster.nodes[machine].wait()
            cluster.join(machine)
        else:
            kill(family(driver))
            said = driver.communicate()[0]
            assert "Failed" not in said, said
            driver = cluster.start_sweep(f"{study} out={out}")
    slow.unlink()
    said = driver.communicate(timeout=600)[0]
    assert driver.returncode == 0, said
    assert (cluster.head.home / out / "scores.csv").read_text() == sweep(*study.split()).scores
