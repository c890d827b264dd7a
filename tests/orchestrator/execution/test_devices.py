"""A bad GPU or machine. Ray is given GPUs that do not exist; tests/cluster has a bad machine."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from orchestrator.cluster.site import Site
from orchestrator.execution.devices import MAX_DEVICES, MAX_STRIKES, Device, Devices
from orchestrator.execution.jobs import Fault
from orchestrator.execution.tune import JobSearcher
from orchestrator.study import Resources
from tests.orchestrator.commands.conftest import project  # noqa: F401
from tests.orchestrator.execution.test_cluster import claimed_cluster
from tests.sweeps import TOY, environment, graph_of, run

A, B, C, FAR = (Device("one", "0"), Device("one", "1"), Device("one", "2"), Device("two", "0"))
BAD_GPU = 'if [ "$CUDA_VISIBLE_DEVICES" = 1 ]; then echo uncorrectable ECC error; exit 1; fi'


@pytest.fixture(scope="module")
def fits():
    return [node for node in graph_of(TOY).nodes.values() if node.trains]


def devices_of(total, machines=1):
    devices = Devices()
    devices.total, devices.machines = total, machines
    return devices


def test_a_device_is_set_aside_after_strikes_in_a_row(fits):
    devices = devices_of(2)

    def strike(node):
        assert devices.failed(node, [A])
        assert devices.avoided == {A}
        return devices.succeeded(node, [B])

    assert not any(map(strike, fits[: MAX_STRIKES - 1]))
    devices.succeeded(fits[-1], [A])
    assert [*map(strike, fits[:MAX_STRIKES])] == [[]] * (MAX_STRIKES - 1) + [[A]]
    assert not devices.failed(fits[-2], [B]), "the last device must go on"
    assert devices.avoided == {A}


def test_scores_that_fail_now_and_then_set_no_device_aside():
    devices, state = devices_of(2), next(iter(graph_of(TOY).nodes.values()))
    for number in range(2 * MAX_STRIKES):
        flaky = replace(state, kind="score", key=str(number))
        assert devices.failed(flaky, [A]) and not devices.succeeded(flaky, [B])
        devices.succeeded(replace(flaky, key="another"), [A])


def test_failures_at_one_moment_are_one_strike(fits):
    devices = devices_of(2)
    assert all(devices.failed(node, [A]) for node in fits)
    assert not any(devices.succeeded(node, [B]) for node in fits)
    assert not devices.avoided


def test_only_a_device_that_works_shows_a_stage_to_be_at_fault(fits):
    devices, (first, node, *_) = devices_of(16, machines=2), fits
    devices.succeeded(first, [C])
    devices.succeeded(first, [FAR])
    assert [devices.failed(node, [device]) for device in (A, A, B, C, FAR)] == [True] * 4 + [False]
    assert not devices.avoided


def test_a_stage_that_fails_everywhere_is_given_up(fits):
    devices = devices_of(100)
    tries = [devices.failed(fits[0], [Device("one", str(gpu))]) for gpu in range(MAX_DEVICES)]
    assert tries == [True] * (MAX_DEVICES - 1) + [False]
    assert not devices_of(1).failed(fits[0], [A])


def test_a_bad_machine_that_leaves_does_not_end_the_retries_on_the_others(fits, monkeypatch):
    lives = [("one", False), ("one", True), ("two", False)]
    nodes = [{"NodeManagerHostname": name, "Alive": is_alive} for name, is_alive in lives]
    monkeypatch.setattr("ray.nodes", lambda: nodes)
    devices = Devices()
    devices.set_aside.add(FAR)
    site = Site("ray", "head:6379", [{"CPU": 2, "GPU": 2}], 1, Resources())
    JobSearcher(SimpleNamespace(devices=devices), site)
    assert [devices.failed(fits[0], [device]) for device in (A, B)] == [True, False]


@pytest.mark.parametrize(
    ("message", "is_tried_elsewhere"),
    [
        ("CUDA error: uncorrectable ECC error encountered", True),
        ("put_ does not have a deterministic implementation, but you set", False),
    ],
)
def test_an_operation_that_torch_refuses_is_no_devices_fault(fits, message, is_tried_elsewhere):
    assert Fault.of(RuntimeError(message), fits[0], None).may_be_device == is_tried_elsewhere


@pytest.fixture(scope="module")
def two_gpus(tmp_path_factory):
    with claimed_cluster(tmp_path_factory.mktemp("cluster"), cores=4, gpus=2) as (address, token):
        yield {"RAY_ADDRESS": address, **token}


@pytest.mark.slow
@pytest.mark.parametrize(("share", "seconds"), [("1", 1), ("0.5", 0.5)])
def test_a_bad_gpu_is_set_aside(project, sweep, tmp_path, two_gpus, share, seconds):  # noqa: F811
    """The sweep must outlast the workers' start, and its jobs must leave time for three strikes."""
    study = project(f"{BAD_GPU}; sleep {seconds}")
    swept = run(tmp_path, study, "executor=ray", f"resources.gpus={share}", "seeds=1,2", **two_gpus)
    assert swept.status == 0, swept.said
    assert swept.said.count("Set aside: GPU 1 of ") == swept.said.count("Set aside") == 1
    assert "stages failed and then succeeded elsewhere" in swept.said
    assert "its stages ran elsewhere. Its last error: command.train ended with" in swept.said
    assert swept.scores == sweep(project(), "resources.gpus=0", "seeds=1,2").scores


@pytest.mark.slow
@pytest.mark.parametrize("share", ["1", "0.25"])
def test_a_bad_stage_sets_no_gpu_aside(project, tmp_path, two_gpus, share):  # noqa: F811
    """With quarters, all the cores may go to the first GPU, and leave no room on the second."""
    study = project('[ "$1$2" != b ]')
    swept = run(tmp_path, study, "executor=ray", f"resources.gpus={share}", **two_gpus)
    assert (swept.status, "aside" in swept.said) == (1, False), swept.said
    assert swept.said.count("Trying elsewhere") == swept.said.count("Failed: ") == 1
    assert swept.table("runs").final.notna().sum() == 4


@pytest.mark.slow
def test_a_trainer_gets_its_own_gpu_and_leaves_a_bad_one(project, tmp_path, two_gpus):  # noqa: F811
    study = project(f'{BAD_GPU}; [ "$CUDA_VISIBLE_DEVICES" = 0 ]')
    swept = run(tmp_path, study, "executor=train", "tasks=a", "seeds=1,2", **two_gpus)
    assert swept.status == 0, swept.said
    assert "which failed on GPU 1 of " in swept.said


IN_NEW_WORKERS = """
import sys
from orchestrator import pipeline, sweep
from orchestrator.execution import driver
driver.isolates = lambda study: False  # As built-in code runs
pipeline.check_machines = lambda *arguments: None  # It would find that the GPU does not exist.
sys.exit(sweep.main(sys.argv[1:]))
"""
POISONED = """
import os
from orchestrator.execution.runtimes import Runtime
from tests.toys import Plain, Toy
class Pretends(Toy):
    def needs(self, task, split, seed):
        return []
    def score(self, stage, state, split):
        return {"points": 1}
class Poisons(Plain):
    def fit(self, stage, state, memory):
        Runtime.machine = lambda *given: ""  # There is no GPU to ask for its name.
        if (stage.learned, stage.task) == ((), "a") or os.environ.get("POISONED"):
            os.environ["POISONED"] = "1"
            raise RuntimeError("CUDA error: device-side assert triggered")
        return super().fit(stage, state, memory)
"""


@pytest.mark.slow
def test_a_cuda_error_does_not_spread_to_the_workers_later_stages(tmp_path):
    Path(tmp_path, "p.py").write_text(POISONED)
    with claimed_cluster(tmp_path, cores=1, gpus=1) as (address, token):
        arguments = ["problem=p.py:Pretends", "methods=p.py:Poisons", "count=2", "executor=ray"]
        swept = subprocess.run(
            [sys.executable, "-c", IN_NEW_WORKERS, TOY, *arguments, "resources.gpus=1"],
            cwd=tmp_path,
            env=environment(tmp_path, RAY_ADDRESS=address, **token),
            capture_output=True,
            text=True,
        )
    assert "1 stage failed" in swept.stdout, swept.stdout + swept.stderr
