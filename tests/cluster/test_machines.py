"""Trainers, models and a bad machine, on a head and two machines of one core."""

import json
import re

import pandas as pd
import pytest

from tests.cluster.plain_ray import named
from tests.orchestrator.commands.conftest import SCORE, STUDY, TRAIN
from tests.sweeps import SMALL_DEMO, wait_until

pytestmark = pytest.mark.slow


def said_by(sweep):
    said = sweep.communicate(timeout=500)[0]
    assert sweep.returncode == 0, said
    return said


def write_commands(cluster, after_train):
    (cluster.head.home / "study.yaml").write_text(json.dumps(STUDY))
    (cluster.head.home / "train.sh").write_text(TRAIN + after_train)
    (cluster.head.home / "score.sh").write_text(SCORE)


def test_a_stage_spans_two_machines(cluster, sweep):
    """Even where a machine's name means loopback, as on Debian."""
    hosts = cluster.shared.with_name("hosts")
    before = hosts.read_text()
    hosts.write_text(re.sub(r"10\.77\.0\.\d+", "127.0.1.1", before))
    arguments = [*SMALL_DEMO, "tasks=generated_polyp", "methods=sequential", "seeds=43"]
    arguments.append("mlflow.enabled=false")
    running = cluster.start_sweep(f"{' '.join(arguments)} resources.workers=2 out=team")

    def is_on_both():
        assert running.poll() is None, running.stdout.read()
        return all(named(node, "ray::RayTrainWorker") for node in cluster.nodes.values())

    wait_until(is_on_both, seconds=400)
    said = said_by(running)
    hosts.write_text(before)
    assert "1 trainer of 2 workers on cpu" in said
    assert re.search(r"Checked 2 machines\n.*\n  one .* free +ok .*\n  two .* free +ok", said), said
    alone = sweep(*arguments, "executor=inline").table("scores").value
    together = pd.read_csv(cluster.head.home / "team" / "scores.csv").value
    assert [*together] == pytest.approx([*alone], abs=0.5)


def test_each_trainers_helpers_are_on_its_own_machine(cluster):
    write_commands(cluster, "until [ -e /mnt/shared/go ]; do sleep 0.2; done")
    running = cluster.start_sweep("study=study.yaml executor=train tasks=a seeds=1,2 out=helpers")

    def has_a_trainer_on_each():
        assert running.poll() is None, running.stdout.read()
        return all(named(node, "sh train.sh") for node in cluster.nodes.values())

    wait_until(has_a_trainer_on_each, seconds=400)
    helpers = {name: host.processes("ray::") for name, host in cluster.hosts.items()}
    (cluster.shared / "go").touch()
    said_by(running)
    for name, processes in helpers.items():
        for title in ("TrainController", "_QueueActor", "RayTrainWorker"):
            assert sum(title in line for line in processes) == (name != "head"), helpers
    assert not any("Cleaner" in line for line in helpers["head"])


def test_a_model_that_only_the_head_has_reaches_the_workers(cluster):
    cache = cluster.head.home / ".cache/huggingface/hub/models--someone--model"
    (files := cache / "snapshots" / ("a" * 40)).mkdir(parents=True)
    (files / "model.safetensors").write_text("weights")
    (cache / "refs").mkdir()
    (cache / "refs" / "main").write_text("a" * 40)
    (cluster.head.home / "p.py").write_text(WITH_MODEL)
    toy = "study=/mnt/shared/project/tests/toy.yaml problem=p.py:WithModel methods=plain count=1"
    said = said_by(cluster.start_sweep(f"{toy} journal=/mnt/shared/journal out=model"))
    assert re.search(r"models .*\n  one .* ok +ok ", said), said


WITH_MODEL = """
from tests.toys import Toy
from trainables.data.pretrained import backbone
class WithModel(Toy):
    def needs(self, task, split, seed):
        return [*super().needs(task, split, seed), backbone("weights", "someone/model")]
    def score(self, stage, state, split):
        assert (stage.prepared["model/weights"] / "model.safetensors").read_text() == "weights"
        return super().score(stage, state, split)
"""


def test_a_bad_machine_is_set_aside_and_costs_no_stage(cluster):
    """Stages are slow until then, or one machine would do them all while the other starts."""
    (slow := cluster.shared / "slow").touch()
    pause = "if [ -e /mnt/shared/slow ]; then sleep 3; fi"
    write_commands(cluster, f'[ "$(hostname)" != two ] || exit 1; {pause}')
    running = cluster.start_sweep("study=study.yaml seeds=1,2,3,4 out=bad")
    assert any("Set aside: two, which keeps failing" in line for line in running.stdout)
    slow.unlink()
    assert "two was set aside" in said_by(running)
    assert len((cluster.head.home / "bad" / "scores.csv").read_text().splitlines()) == 1 + 4 * 36
