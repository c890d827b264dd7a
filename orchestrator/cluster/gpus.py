"""This machine's GPUs: those that its driver shows, and whether torch can compute on them.

torch alone cannot tell. With a driver that is too old for it, it reports that there are none.
"""

import ctypes
import os
import re
import shlex
import subprocess
import sys
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import NamedTuple

FIELDS = "index,uuid,name,driver_version,compute_cap,memory.total,memory.free"
PATIENCE = 150  # seconds; torch loads slowly from a network disk
# A sum too, since torch also accepts a GPU for which it has no kernels.
TRIAL = "import torch; torch.ones(8, device='cuda').sum().item()"
DRIVER_FAULTS = "version mismatch|device handle|Unknown Error|did not answer"
PCI_DEVICES = Path("/sys/bus/pci/devices")


class Gpu(NamedTuple):
    id: str
    """As CUDA_VISIBLE_DEVICES names it."""
    name: str = "GPU"
    driver: str = ""
    capability: float = 0
    total_bytes: float = 0
    free_bytes: float = 0
    fault: str = ""
    """What the driver says is wrong."""


class Build(NamedTuple):
    """One of torch's builds, with the oldest driver and the compute capabilities that it takes."""

    tag: str
    driver: int
    capabilities: tuple[float, float]


# The drivers are from NVIDIA's table of minor version compatibility, and the capabilities from
# `torch.cuda.PYTORCH_RELEASES_CODE_CC`.
BUILDS = (Build("cu130", 580, (7.5, 12.9)), Build("cu126", 525, (5.0, 9.0)))


def count_gpus() -> int:
    if listed := list_gpus():
        return len(listed)
    try:
        ctypes.CDLL("libcuda.so.1")  # A machine may have the driver without nvidia-smi.
    except OSError:  # Asking torch would only spend seconds on loading it.
        return 0
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def list_gpus() -> list[Gpu]:
    """The NVIDIA GPUs that this process may use."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible in ("", "-1"):
        return []
    answer = _ask_driver(FIELDS)
    if "compute_cap" in answer:  # An old driver refuses that field, so another fills its place.
        answer = _ask_driver(FIELDS.replace("compute_cap", "pstate"))
    by_uuid = {}
    for line in answer.splitlines():
        if len(row := line.split(", ")) == len(FIELDS.split(",")):
            index, uuid, name, driver, capability, total, free = row
            memory = _mebibytes(total), _mebibytes(free)
            by_uuid[uuid] = Gpu(index, name, driver, _number(capability), *memory)
    if not by_uuid and visible and "device handle" in answer:
        # One lost GPU makes nvidia-smi list none, so torch must judge those that were chosen.
        return [Gpu(name.strip()) for name in visible.split(",")]
    if not by_uuid and _is_fault(answer):
        return [Gpu("0", fault=answer.strip().partition("\n")[0].partition(". ")[0])]
    if visible is None or not by_uuid:
        return list(by_uuid.values())
    chosen = []
    for name in map(str.strip, visible.split(",")):
        found = [
            gpu
            for uuid, gpu in by_uuid.items()
            if name == gpu.id or (name.startswith("GPU-") and uuid.startswith(name))
        ]
        if name.startswith("MIG-"):  # A part of a GPU, whose memory this query does not give
            found = [next(iter(by_uuid.values()))._replace(total_bytes=0, free_bytes=0)]
        if not found:  # CUDA too ignores all that follows a name that it does not know.
            break
        chosen.append(found[0]._replace(id=name))
    return chosen


def torch_error(gpu: Gpu) -> str:
    """Why torch cannot compute on it, or empty text.

    It is tried in a process of its own, which takes its share of the GPU's memory away with it.
    """
    try:
        tried = subprocess.run(
            [sys.executable, "-c", TRIAL],
            env={**os.environ, "CUDA_VISIBLE_DEVICES": gpu.id},
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
    except subprocess.TimeoutExpired:
        return f"it did not answer in {PATIENCE} s"
    if not tried.returncode:
        return ""
    errors = re.findall(r"^[\w.]+Error: (.*)", tried.stderr, re.MULTILINE)
    return errors[-1].partition(". ")[0].rstrip(".") if errors else "it crashed"


def remedy(gpu: Gpu) -> str:
    """What to install, if another build of torch would suit this GPU and its driver."""
    if not gpu.driver:
        return "Check its driver with nvidia-smi. After an update, the machine needs a restart."
    driver = int(gpu.driver.partition(".")[0])
    knowing = [
        build
        for build in BUILDS
        if not gpu.capability or build.capabilities[0] <= gpu.capability <= build.capabilities[1]
    ]
    if not knowing:
        return f"This torch has no build for compute capability {gpu.capability}."
    build = next((build for build in knowing if build.driver <= driver), None)
    if not build:
        return f"Its driver, {gpu.driver}, is too old. Install {knowing[-1].driver} or later."
    if _installed_build() == build.tag:
        return "torch suits its driver, so it may be broken or full. nvidia-smi may say which."
    # With the tag in the version, pip does not take the build that it has for the same one.
    pins = []
    for package in ("torch", "torchvision"):
        with suppress(PackageNotFoundError):
            pins.append(f"{package}=={version(package).partition('+')[0]}+{build.tag}")
    index = f"https://download.pytorch.org/whl/{build.tag}"
    line = shlex.join([sys.executable, "-m", "pip", "install", *pins, "--index-url", index])
    return f"Install the torch that suits it and its driver, {gpu.driver}:\n  {line}"


def _installed_build() -> str:
    import torch

    return "cu" + (torch.version.cuda or "").replace(".", "")


def _ask_driver(fields: str) -> str:
    command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader,nounits"]
    try:
        answer = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    except subprocess.TimeoutExpired:
        return f"nvidia-smi did not answer in {PATIENCE} s"
    except OSError:
        return ""
    return answer.stdout + answer.stderr


def _is_fault(answer: str) -> bool:
    """nvidia-smi also fails on a machine that has the program and no GPU, which is no fault."""
    if "communicate with the NVIDIA driver" in answer:  # As after an update of the kernel
        return _has_card()
    return bool(re.search(DRIVER_FAULTS, answer))


def _has_card() -> bool:
    """Whether the PCI bus has a display controller of NVIDIA's, with or without a driver."""
    with suppress(OSError):
        return any(
            (device / "vendor").read_text().startswith("0x10de")
            and (device / "class").read_text().startswith("0x03")
            for device in PCI_DEVICES.iterdir()
        )
    return False


def _mebibytes(text: str) -> float:
    return _number(text) * 2**20


def _number(text: str) -> float:
    """0 for what the driver does not know, which it gives as `[N/A]`."""
    with suppress(ValueError):
        return float(text)
    return 0
