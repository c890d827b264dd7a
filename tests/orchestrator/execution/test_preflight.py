"""The check before training. A stand-in for nvidia-smi shows GPUs, which torch cannot use."""

import os
import re
import shutil
from pathlib import Path

import pytest

from orchestrator.cluster import gpus
from orchestrator.cluster.site import Site
from orchestrator.execution.jobs import Fault
from orchestrator.study import Resources
from tests.orchestrator.commands.conftest import project  # noqa: F401
from tests.orchestrator.execution.test_cluster import claimed_cluster
from tests.sweeps import TOY, graph_of, run

A100 = "0, GPU-aaaa, NVIDIA A100, 535.183.01, 8.0, 81920, 81000"
BUSY = "1, GPU-bbbb, NVIDIA A100, 535.183.01, 8.0, 81920, 2000"


@pytest.fixture
def nvidia_smi(tmp_path, monkeypatch):
    def install(*lines, first=""):
        (file := tmp_path / "bin" / "nvidia-smi").parent.mkdir(exist_ok=True)
        file.write_text("\n".join(["#!/bin/sh", first, *(f"echo '{line}'" for line in lines)]))
        file.chmod(0o755)

    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return install


@pytest.mark.skipif(shutil.which("nvidia-smi") is not None, reason="torch may have a GPU here")
def test_a_gpu_that_torch_cannot_use_stops_the_sweep(sweep, nvidia_smi):
    nvidia_smi(A100)
    swept = sweep(TOY, "resources.gpus=null")
    assert swept.status == 2
    assert "1 x NVIDIA A100  535.183.01 FAILS  84.9 GB of 85.9 GB" in swept.said
    assert "+cu126 --index-url https://download.pytorch.org/whl/cu126\n" in swept.said
    assert swept.said.endswith("To train on the CPU, pass resources.gpus=0.\n")
    assert not Path("journal").exists()
    assert sweep(TOY, "resources.gpus=0", "count=1").status == 0


def test_a_machine_that_missed_the_check_still_gets_its_install_line(nvidia_smi):
    nvidia_smi(A100)
    error = RuntimeError("The NVIDIA driver on your system is too old (found version 12020).")
    fault = Fault.of(error, next(iter(graph_of(TOY).nodes.values())), None)
    assert fault.error.endswith("whl/cu126")


@pytest.mark.parametrize(
    ("capability", "arguments", "suggested"),
    [
        ("8.0", [], "precision=bfloat16 resources.tf32=true"),
        ("8.0", [TOY], "resources.tf32=true"),
        ("7.5", [], None),
        ("8.0", ["precision=bfloat16"], None),
        ("8.0", ["resources.tf32=true"], None),
    ],
)
def test_the_fast_settings_are_suggested_where_they_work(
    sweep, nvidia_smi, monkeypatch, capability, arguments, suggested
):
    nvidia_smi(A100.replace("8.0", capability))
    monkeypatch.setattr(gpus, "torch_error", lambda gpu: "")
    swept = sweep(*arguments, "orders=sample:1", "resources.gpus=1", "dry_run=true")
    assert swept.status == 0, swept.said
    assert re.findall("which (.*) turns on", swept.said) == ([suggested] if suggested else [])


def test_tf32_that_a_container_forces_must_be_in_the_keys(sweep, nvidia_smi, monkeypatch):
    nvidia_smi(A100)
    monkeypatch.setattr(gpus, "torch_error", lambda gpu: "")
    monkeypatch.setenv("TORCH_ALLOW_TF32_CUBLAS_OVERRIDE", "1")
    arguments = [TOY, "resources.gpus=1", "dry_run=true"]
    refused = sweep(*arguments)
    assert (refused.status, "Pass resources.tf32=true" in refused.said) == (2, True)
    assert sweep(*arguments, "resources.tf32=true").status == 0


def test_a_command_gets_the_gpu_whatever_our_torch_is(sweep, nvidia_smi, project, monkeypatch):  # noqa: F811
    nvidia_smi(A100, BUSY)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    swept = sweep(project('[ "$CUDA_VISIBLE_DEVICES" = 1 ]'), "tasks=a")
    assert swept.status == 0, swept.said
    assert "is in use: only 2.1 GB of 85.9 GB are free" in swept.said


def test_a_driver_that_was_updated_without_a_restart_is_named(sweep, nvidia_smi):
    nvidia_smi("Failed to initialize NVML: Driver/library version mismatch")
    swept = sweep(TOY, "resources.gpus=null", "dry_run=true")
    assert (swept.status, "version mismatch. Check its driver" in swept.said) == (2, True)


@pytest.mark.parametrize(
    ("visible", "ids"),
    [("", []), ("-1", []), ("1,0", ["1", "0"]), ("0,7,1", ["0"]), ("GPU-bb", ["GPU-bb"])],
)
def test_only_visible_gpus_count(nvidia_smi, monkeypatch, visible, ids):
    nvidia_smi(A100, BUSY)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert [gpu.id for gpu in gpus.list_gpus()] == ids


@pytest.mark.parametrize(("vendor", "faults"), [("0x10de", 1), ("0x8086", 0)])
def test_a_driver_that_is_not_loaded_is_a_fault_only_beside_a_card(
    nvidia_smi, tmp_path, monkeypatch, vendor, faults
):
    fault = "NVIDIA-SMI has failed because it could not communicate with the NVIDIA driver"
    nvidia_smi(f"{fault}. Make sure that the latest NVIDIA driver is installed and running.")
    (card := tmp_path / "pci" / "0000:3b:00.0").mkdir(parents=True)
    (card / "vendor").write_text(f"{vendor}\n")
    (card / "class").write_text("0x030200\n")
    monkeypatch.setattr(gpus, "PCI_DEVICES", card.parent)
    assert [gpu.fault for gpu in gpus.list_gpus()] == [fault] * faults


def test_a_driver_that_hangs_or_fails_is_not_taken_for_a_machine_without_gpus(
    nvidia_smi, monkeypatch
):
    nvidia_smi(fault := "Failed to initialize NVML: Unknown Error")
    assert [gpu.fault for gpu in gpus.list_gpus()] == [fault]
    nvidia_smi(first="exec sleep 5")
    monkeypatch.setattr(gpus, "PATIENCE", 0.1)
    assert [gpu.fault for gpu in gpus.list_gpus()] == ["nvidia-smi did not answer in 0.1 s"]


def test_a_gpu_that_has_fallen_off_the_bus_can_be_left_out(sweep, nvidia_smi, monkeypatch):
    nvidia_smi("Unable to determine the device handle for GPU0000:3B:00.0: Unknown Error")
    arguments, tried = [TOY, "executor=ray", "resources.gpus=null", "dry_run=true"], []
    monkeypatch.setenv("RAY_ADDRESS", "local")
    monkeypatch.setattr(gpus, "torch_error", lambda gpu: tried.append(gpu.id) or "")
    assert sweep(*arguments).status == 2
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,2")
    assert (sweep(*arguments).status, sorted(tried)) == (0, ["0", "2"])


def test_every_gpu_in_use_is_named_beside_a_smaller_idle_one(sweep, nvidia_smi, monkeypatch):
    small = "0, GPU-aaaa, NVIDIA T400, 535.183.01, 7.5, 2000, 1900"
    nvidia_smi(small, BUSY, BUSY.replace("1, GPU-bbbb", "2, GPU-cccc"))
    monkeypatch.setenv("RAY_ADDRESS", "local")
    monkeypatch.setattr(gpus, "torch_error", lambda gpu: "")
    said = sweep(TOY, "executor=ray", "resources.gpus=1", "dry_run=true").said
    assert re.findall(r"GPU (\d) of \S+ is in use", said) == ["1", "2"], said


@pytest.mark.slow
def test_a_cluster_whose_drivers_are_broken_does_not_train_on_the_cpu(tmp_path, nvidia_smi):
    nvidia_smi("Failed to initialize NVML: Driver/library version mismatch")
    with claimed_cluster(tmp_path, cores=1, gpus=0) as (address, token):
        arguments = [TOY, "executor=ray", "dry_run=true", "resources.gpus=null"]
        swept = run(tmp_path, *arguments, RAY_ADDRESS=address, **token)
    assert (swept.status, "version mismatch. Check its driver" in swept.said) == (2, True)


def test_a_machine_where_ray_finds_no_gpu_is_named(sweep, monkeypatch):
    machines = {"head": {}, "node1": {"CPU": 8.0}}
    nodes = [
        {"NodeManagerHostname": name, "Resources": machine, "Alive": True}
        for name, machine in machines.items()
    ]
    site = Site("ray", "head:6379", [{"CPU": 8, "GPU": 1}], 1, Resources())
    monkeypatch.setattr("orchestrator.pipeline.find_site", lambda *arguments: site)
    monkeypatch.setattr("ray.nodes", lambda: nodes)
    monkeypatch.setattr("ray.wait", lambda *arguments, **options: None)
    swept = sweep(TOY, "dry_run=true")
    assert (swept.status, re.findall("Warning: (.*)", swept.said)) == (
        0,
        ["node1 gets no work, since Ray finds only 8 cores and 0 GPUs there."],
    )


def test_odd_answers_of_the_driver(nvidia_smi):
    nvidia_smi("No devices were found")
    assert gpus.list_gpus() == []
    refusal = """case $1 in *compute_cap*) echo 'Field "compute_cap" is not valid'; exit 2; esac"""
    nvidia_smi("0, GPU-aaaa, Tesla T4, 470.82, P0, [N/A], [N/A]", first=refusal)
    assert gpus.list_gpus() == [gpus.Gpu("0", "Tesla T4", "470.82")]


@pytest.mark.parametrize(
    ("installed", "driver", "capability", "advice"),
    [
        ("cu130", "550.54", 8.6, "whl/cu126"),
        ("cu130", "580.65", 7.0, "whl/cu126"),
        ("cu", "580.65", 9.0, "whl/cu130"),
        ("cu130", "570.86", 12.0, "Install 580 or later"),
        ("cu130", "470.82", 0, "Install 525 or later"),
        ("cu130", "470.82", 3.7, "no build"),
        ("cu130", "580.65", 9.0, "may be broken"),
    ],
)
def test_the_remedy_suits_the_driver_and_the_gpu(
    monkeypatch, installed, driver, capability, advice
):
    monkeypatch.setattr(gpus, "_installed_build", lambda: installed)
    assert advice in gpus.remedy(gpus.Gpu("0", "GPU", driver, capability))


def test_the_builds_are_those_that_torch_knows():
    import torch

    released = getattr(torch.cuda, "PYTORCH_RELEASES_CODE_CC", None) or pytest.skip(
        "an older torch"
    )
    for build in gpus.BUILDS:
        known = released[f"{build.tag[2:4]}.{build.tag[4:]}"]["x86_64"]
        lowest, highest = build.capabilities
        assert (lowest * 10, int(highest)) == (min(known), max(known) // 10)


def test_the_table_is_shown_in_a_dry_run_and_not_when_all_is_well(sweep):
    dry = sweep(TOY, "count=1", "dry_run=true")
    header, row = dry.said.partition("Checked 1 machine\n")[2].splitlines()[:2]
    assert (header.split()[:3], " ok " in row) == (["name", "store", "data"], True)
    assert not Path("store").exists()
    assert "Checked" not in sweep(TOY, "count=1").said


def test_a_store_that_may_outgrow_its_disk_gets_a_warning(sweep):
    Path("large.py").write_text(
        "from tests.toys import Toy\nclass Large(Toy):\n    def state_bytes(self): return 10**15"
    )
    swept = sweep(TOY, "problem=large.py:Large", "dry_run=true")
    assert (swept.status, "which its disk has no room for" in swept.said) == (0, True), swept.said


@pytest.mark.parametrize(
    ("machine", "resources", "is_said"),
    [
        ({"CPU": 64, "GPU": 1}, Resources(), True),
        ({"CPU": 64, "GPU": 1}, Resources(gpus=1), False),
        ({"CPU": 64, "GPU": 1}, Resources(concurrency=2), False),
        ({"CPU": 8, "GPU": 4}, Resources(), False),
    ],
)
def test_the_plan_says_when_a_gpu_leaves_the_cores_idle(machine, resources, is_said):
    row = Site("ray", None, [machine], 1, resources).plan_rows.get("workers", "")
    advice = "resources.gpus=0.25 runs 4 by sharing, and resources.gpus=0 runs 64"
    assert (bool(row), advice in row) == (is_said, is_said)
