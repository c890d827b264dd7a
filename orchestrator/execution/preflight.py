"""Checking every machine before any training, and showing them in one table."""

import os
import shutil
import socket
import tempfile
import uuid
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from orchestrator.cluster import gpus
from orchestrator.cluster.site import Machine, Site
from orchestrator.execution.jobs import REINSTALL, check_here, code_digest
from orchestrator.places import is_s3
from orchestrator.planning.costs import Costs
from orchestrator.planning.plan import Plan, pending
from orchestrator.store import Store, StoreError
from orchestrator.store.files import SCRATCH, Files
from orchestrator.study import Study
from orchestrator.wording import count, size
from trainables import GradientProblem, InputError, user_code

COLUMNS = ("GPUs", "driver", "free GPU memory", "store", "data", "models", "free in TMPDIR")
FAILED, UNUSED = "FAILS", "-"
PATIENCE = 180
"""The seconds that a machine may take to answer."""
FORCED_TF32 = "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE"
FAST_CAPABILITY = 8.0
"""NVIDIA's GPUs have TF32 and bfloat16 from this compute capability on."""


@dataclass(frozen=True)
class Needs:
    """What a sweep asks of each machine."""

    store: Store
    store_bytes: int
    """How much the store may still grow."""
    temporary_bytes: int
    model_checks: Sequence[Callable[[], None]]
    uses_torch: bool
    tf32: bool
    gpus: int = 0
    """How many of this machine's the sweep will use."""
    wants_gpus: bool = False
    """Whether the sweep would have used GPUs, had Ray found any."""
    marker: str = ""
    """On a cluster, a file that the driver has put in the store."""
    code: str = ""
    files: Sequence[Path] = ()
    urls: Sequence[str] = ()


@dataclass
class Row:
    machine: str
    cells: dict[str, str] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    capability: float = 0
    """The lowest among its GPUs."""

    def fail(self, column: str, fault: str) -> None:
        self.cells[column] = FAILED
        self.faults.append(fault)


def check_machines(site: Site, store: Store, costs: Costs, plans: Sequence[Plan]) -> None:
    """Raise `InputError` if a machine lacks what the plans need."""
    needs = _needs_of(plans, costs, store)
    if site.private:
        used = min(site.total("GPU"), 1) if site.executor == "inline" else site.total("GPU")
        rows = [_look(replace(needs, gpus=used if site.gpus else 0))]
    else:
        wants_gpus = site.resources.gpus is None
        rows = _ask_cluster(site, replace(needs, files=_files_read(plans), wants_gpus=wants_gpus))
    checked = [row for row in rows if row.cells]
    is_wrong = any(row.faults or row.warnings for row in rows)
    if is_wrong or len(rows) > 1 or plans[0].graph.study.settings.dry_run:
        print(_table(checked))
    for warning in dict.fromkeys(warning for row in rows for warning in row.warnings):
        print(f"Warning: {warning}")
    if faults := [fault for row in rows for fault in row.faults]:
        raise InputError("\n".join(faults))
    if costs.trainings_to_run and (faster := _faster_settings(plans[0].graph.study, checked)):
        print(
            f"Note: these GPUs have faster arithmetic, which {faster} turns on. It gives other "
            "numbers, so stored stages would be computed again."
        )


def check_gpu(site: Site, study: Study) -> None:
    """For work in this process that is no sweep: refuse a GPU that it could not compute on."""
    row = Row(socket.gethostname())
    _at_gpus(1 if site.gpus else 0, study.problem.uses_torch, row)
    if row.faults:
        raise InputError(row.faults[0])


def _faster_settings(study: Study, rows: Sequence[Row]) -> str:
    """What every GPU supports, unless the study has made a choice of its own."""
    problem = study.problem
    if min((row.capability for row in rows), default=0) < FAST_CAPABILITY:
        return ""
    if study.settings.resources.tf32 or not problem.uses_torch:
        return ""
    if not isinstance(problem, GradientProblem):
        return "resources.tf32=true"
    return "precision=bfloat16 resources.tf32=true" if problem.precision == "float32" else ""


def _needs_of(plans: Sequence[Plan], costs: Costs, store: Store) -> Needs:
    first = plans[0]
    problem = first.graph.study.problem
    preparations = {
        key: prepared.preparation
        for plan in plans
        for key, prepared in plan.graph.preparations.items()
    }
    prepared = sum(preparation.size for preparation in preparations.values())
    unprepared = sum(waiting.preparation.size for waiting in pending(plans)[0])
    held = sum(first.index.checkpoints.values()) + prepared - unprepared
    return Needs(
        store.without_retries(),
        store_bytes=costs.peak_disk_bytes - held,
        # A machine copies what it reads from S3.
        temporary_bytes=prepared if is_s3(store.location) else 0,
        model_checks=[
            preparation.check for preparation in preparations.values() if preparation.check
        ],
        uses_torch=problem.uses_torch,
        tf32=first.graph.compute.tf32,
        urls=list({url: None for plan in plans for url in plan.graph.study.data_copies}),
    )


def _files_read(plans: Sequence[Plan]) -> list[Path]:
    """The user's files that workers will open, less those that are sent to them or are on S3."""
    study = plans[0].graph.study
    sent = user_code.pack(study.input_files)
    files = [
        Path(name).absolute() for name in study.input_files if os.path.relpath(name) not in sent
    ]
    prepared = [path for waiting in pending(plans)[0] for path in waiting.preparation.reads]
    copies = [copy for plan in plans for copy in plan.graph.study.data_copies.values()]
    return [path for path in (*prepared, *files) if not any(map(path.is_relative_to, copies))]


def _ask_cluster(site: Site, needs: Needs) -> list[Row]:
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy as On

    store, look = needs.store, ray.remote(num_cpus=0)(_look)
    store.open_for_writing()
    if store.write_error:
        raise store.write_error
    needs = replace(needs, marker=f"{SCRATCH}/{uuid.uuid4().hex}.probe", code=code_digest())
    store.files.write(needs.marker, b"")
    asked, rows = [], []
    for node in ray.nodes():
        machine = node["Resources"]
        if node["Alive"] and site.slots_on(machine):
            own = replace(needs, gpus=int(machine["GPU"]) if site.gpus else 0)
            there = look.options(scheduling_strategy=On(node["NodeID"], soft=False))
            asked.append((node["NodeManagerHostname"], there.remote(own)))
        elif node["Alive"] and machine.get("CPU"):
            rows.append(_without_room(node["NodeManagerHostname"], machine))
    ray.wait([answer for _, answer in asked], num_returns=len(asked), timeout=PATIENCE)
    store.files.delete(needs.marker)
    for name, answer in asked:
        try:
            rows.append(ray.get(answer, timeout=0))
            continue
        except ray.exceptions.GetTimeoutError:
            fault = f"{name} did not answer in {PATIENCE} s. Is a mount hanging there?"
        except ray.exceptions.RayTaskError as error:
            cause = str(error).strip().rpartition("\n")[2]
            fault = f"{name} cannot run this package ({cause}). {REINSTALL}"
        except ray.exceptions.RayError:
            continue  # It has left the cluster meanwhile.
        rows.append(Row(name, dict.fromkeys(COLUMNS, "?"), [fault]))
    return sorted(rows, key=lambda row: row.machine)


def _without_room(name: str, machine: Machine) -> Row:
    """Such as one whose driver is broken, where Ray finds no GPU."""
    has = f"{count(int(machine['CPU']), 'core')} and {count(int(machine.get('GPU', 0)), 'GPU')}"
    return Row(name, warnings=[f"{name} gets no work, since Ray finds only {has} there."])


def _look(needs: Needs) -> Row:
    row, used = Row(socket.gethostname()), needs.gpus
    if needs.wants_gpus and not used:  # Ray finds no GPU where the driver is broken.
        used = sum(bool(gpu.fault) for gpu in gpus.list_gpus())
    _at_gpus(used, needs.uses_torch, row)
    if used and needs.uses_torch and not needs.tf32 and os.environ.get(FORCED_TF32) == "1":
        row.faults.append(  # NVIDIA's containers set it, and it changes the numbers under one key.
            f"{FORCED_TF32}=1 turns TF32 on at {row.machine}. Pass resources.tf32=true or unset it."
        )
    for look in (_at_store, _at_data, _at_models, _at_temporary_folder):
        look(needs, row)
    return row


def _at_gpus(used: int, uses_torch: bool, row: Row) -> None:
    if not used:
        return
    # Without nvidia-smi, GPUs are known only by their number.
    found = gpus.list_gpus()[:used] or [gpus.Gpu(str(index)) for index in range(used)]
    kinds = Counter(gpu.name for gpu in found)
    row.cells["GPUs"] = ", ".join(f"{number} x {name}" for name, number in kinds.items())
    row.cells["driver"] = found[0].driver or "?"
    row.capability = min(gpu.capability for gpu in found)
    fullest = min(found, key=lambda gpu: gpu.free_bytes)
    row.cells["free GPU memory"] = _free_memory(fullest) if fullest.total_bytes else "?"
    row.warnings += [
        f"GPU {gpu.id} of {row.machine} is in use: only {_free_memory(gpu)} are free."
        for gpu in found
        if gpu.free_bytes < gpu.total_bytes / 2
    ]

    def error_of(gpu: gpus.Gpu) -> str:
        """A command has a torch of its own, if any."""
        return gpu.fault or (gpus.torch_error(gpu) if uses_torch else "")

    with ThreadPoolExecutor(len(found)) as threads:
        errors = dict(zip(found, threads.map(error_of, found), strict=True))
    if not (bad := [gpu for gpu in found if errors[gpu]]):
        return
    row.cells["driver"] += f" {FAILED}"
    good = ",".join(gpu.id for gpu in found if gpu not in bad)
    without = f"To use the others, start Ray or the sweep with CUDA_VISIBLE_DEVICES={good}. "
    row.faults.append(
        f"{row.machine} cannot compute on GPU {', '.join(gpu.id for gpu in bad)}: "
        f"{errors[bad[0]]}. {gpus.remedy(bad[0])}\n"
        f"{without if good else ''}To train on the CPU, pass resources.gpus=0."
    )


def _free_memory(gpu: gpus.Gpu) -> str:
    return f"{size(gpu.free_bytes)} of {size(gpu.total_bytes)}"


def _at_store(needs: Needs, row: Row) -> None:
    store = needs.store
    if needs.marker:
        try:
            check_here(store, needs.marker, needs.code)
            store.try_writing()
        except StoreError as error:
            row.fail("store", str(error))
            return
    if is_s3(store.location):
        row.cells["store"] = "ok"
        return
    location = Path(store.location)
    folder = next(folder for folder in (location, *location.parents) if folder.exists())
    free = shutil.disk_usage(folder).free
    row.cells["store"] = f"{size(free)} free" if os.access(folder, os.W_OK) else "read-only"
    if free < needs.store_bytes:
        row.warnings.append(
            f"{store.location} may grow by {size(needs.store_bytes)}, which its disk has no room "
            "for. Lower store.max_gb, or pass store= a folder on a larger one."
        )


def _at_data(needs: Needs, row: Row) -> None:
    row.cells["data"] = "ok"
    if unseen := next((path for path in needs.files if not path.exists()), None):
        row.fail(
            "data",
            f"{row.machine} cannot see {unseen}\nEvery machine must reach the data: mount it at "
            "the same path on all, or pass data_root= a shared folder or an S3 URL.",
        )
    for url in needs.urls:
        try:
            Files(url).entries("")
        except StoreError as error:
            row.fail("data", f"{row.machine}: {error}")


def _at_models(needs: Needs, row: Row) -> None:
    """Their files come through the store, but a machine needs the libraries that load them."""
    try:
        for check in needs.model_checks:
            check()
            row.cells["models"] = "ok"
    except InputError as error:
        row.fail("models", f"{row.machine}: {error}")


def _at_temporary_folder(needs: Needs, row: Row) -> None:
    folder = tempfile.gettempdir()
    with suppress(OSError):
        free = shutil.disk_usage(folder).free
        row.cells["free in TMPDIR"] = size(free)
        if free < needs.temporary_bytes:
            row.warnings.append(
                f"{row.machine} may copy {size(needs.temporary_bytes)} from S3 to {folder}, which "
                "has no room for it. Set TMPDIR there to a folder on a larger disk."
            )


def _table(rows: Sequence[Row]) -> str:
    """Without the columns that the sweep has no use for."""
    if not rows:
        return "No machine with room for a worker is up yet, so none was checked."
    columns = [column for column in COLUMNS if any(column in row.cells for row in rows)]
    lines = [["name", *columns]]
    lines += [[row.machine, *(row.cells.get(column, UNUSED) for column in columns)] for row in rows]
    widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
    text = ["  " + "  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
    return "\n".join([f"Checked {count(len(rows), 'machine')}", *text])
