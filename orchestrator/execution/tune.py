"""One Ray Tune experiment, in which each trial is a job."""

import logging
import os
import socket
import tempfile
import time
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import ray
from ray import tune
from ray.tune.search import Searcher
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy as InBundle

from orchestrator.cluster.site import Site
from orchestrator.execution.devices import Device
from orchestrator.execution.driver import Driver
from orchestrator.execution.jobs import Job, Outcome
from orchestrator.execution.progress import say
from orchestrator.execution.worker import run_job
from orchestrator.planning.nodes import Compute

REPORT_SECONDS = 1.0
IDLE_SECONDS, LONG_IDLE = 0.05, 5.0
REFRESH_SECONDS = 3.0


class Assignment(NamedTuple):
    job: Job
    workers: list[dict[str, float]]
    """The resources of each."""
    in_trainer: bool
    avoided: frozenset[Device] | None
    """The devices on which it must not begin, or None if there is only one."""


class Report(NamedTuple):
    """What a trial says at each step."""

    outcomes: Sequence[Outcome] = ()
    is_over: bool = False
    devices: Sequence[Device] = ()
    """Where it runs. This comes first, so that it is known even if the worker then dies."""
    is_declined: bool = False


class Seat(NamedTuple):
    """What Ray has reserved for one worker."""

    node: str
    device: Device

    @staticmethod
    def here() -> "Seat":
        gpu = ",".join(map(str, ray.get_gpu_ids()))
        return Seat(ray.get_runtime_context().get_node_id(), Device(socket.gethostname(), gpu))


class Uncopied:
    """Carries a value through Tune, which would otherwise copy, print and save it many times."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __deepcopy__(self, memo: object) -> "Uncopied":
        return self


class JobTrainable(tune.Trainable):
    """Reports a job's outcomes as they come. Its process stays warm for the next job."""

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory | None:
        if "assignment" not in config:  # Tune also asks before there is any trial.
            return None
        return tune.PlacementGroupFactory(config["assignment"].value.workers)

    def setup(self, config: dict[str, Any]) -> None:
        self.reports = _reports(config["assignment"].value)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.setup(new_config)
        return True

    def step(self) -> dict[str, Any]:
        return {"report": Uncopied(next(self.reports))}


def _reports(assignment: Assignment) -> Iterator[Report]:
    job, workers, in_trainer, avoided = assignment
    seats = _seats(workers)
    devices = list(dict.fromkeys(seat.device for seat in seats))
    is_declined = bool(avoided and avoided.intersection(devices))
    if avoided is not None:
        yield Report(devices=devices, is_declined=is_declined)
    if in_trainer and not is_declined:
        from trainables.training.ray_train import run_in_trainer

        reserved = [(seat.node, seat.device.gpu) for seat in seats]
        yield from _in_batches(run_in_trainer(partial(run_job, job), reserved))
    elif not is_declined:
        yield from _in_batches(run_job(job))
    began = time.monotonic()
    while True:
        yield Report(is_over=True)
        # A trial that blocks a bad device may idle for days, and each step costs the driver.
        time.sleep(IDLE_SECONDS if time.monotonic() < began + LONG_IDLE else REPORT_SECONDS)


def _in_batches(outcomes: Iterator[Outcome]) -> Iterator[Report]:
    """A failure is sent at once, since the worker may end after it."""
    batch, until = [], time.monotonic() + REPORT_SECONDS
    for outcome in outcomes:
        batch.append(outcome)
        if outcome.error or time.monotonic() > until:
            yield Report(batch)
            batch, until = [], time.monotonic() + REPORT_SECONDS
    if batch:
        yield Report(batch)


def _seats(workers: Sequence[dict[str, float]]) -> list[Seat]:
    """The trial itself sits in the first."""
    asked = [
        ray.remote(num_cpus=worker["CPU"], num_gpus=worker["GPU"])(Seat.here)
        .options(scheduling_strategy=InBundle(ray.util.get_current_placement_group(), bundle))
        .remote()
        for bundle, worker in enumerate(workers)
        if bundle
    ]
    return [Seat.here(), *(ray.get(asked) if asked else ())]


@dataclass
class _Trial:
    machines_lost: int
    """How many the cluster had lost when it was suggested."""
    devices: Sequence[Device] = ()
    is_declined: bool = False
    blocks: bool = False
    """Whether its job is over, and it only keeps others off its devices."""


class JobSearcher(Searcher):
    """Suggests a job whenever one is ready, and otherwise tells Tune to wait.

    Ray cannot be told to leave out one GPU. So a trial on a device that is to be avoided is not
    ended, and its reservation keeps other jobs off that device.
    """

    def __init__(self, driver: Driver, site: Site) -> None:
        super().__init__()
        self.driver, self.site, self._refreshed = driver, site, time.monotonic()
        self.trials: dict[str, _Trial] = {}
        self._lost = machines_lost()
        self._count_devices()

    @property
    def hands_over(self) -> bool:
        """Whether no other worker could start, so that a job goes to a warm one as it ends."""
        return self.site.executor == "ray" and self.site.workers == self.site.capacity

    def suggest(self, trial_id: str) -> Any:
        if not self.driver.has_work():
            return Searcher.FINISHED
        self._follow_cluster()
        site, driver = self.site, self.driver
        # A job that is suggested just before a trial ends gets that trial's worker, which holds the
        # states that it starts from.
        busy = driver.jobs_with_work if self.hands_over else driver.jobs_in_progress
        job = driver.start_job(trial_id) if busy < site.workers else None
        if not job:
            return None
        if job.is_for_driver and not site.private:
            self._run_here(trial_id, job)
            return None
        self.trials[trial_id] = _Trial(self._lost)
        # A preparation is not worth a trainer's start-up.
        in_trainer = site.executor == "train" and not job.preparations
        team = site.compute.workers if in_trainer else 1
        workers = [{"CPU": site.compute.threads, "GPU": site.gpus}] * team
        avoided = driver.devices.avoided if driver.devices.total > 1 else None
        return {"assignment": Uncopied(Assignment(job, workers, in_trainer, avoided))}

    def _run_here(self, name: str, job: Job) -> None:
        on_cpu = replace(job.setup, compute=Compute("cpu", 1))  # The head may have no GPU.
        self.driver.receive(name, list(run_job(replace(job, setup=on_cpu))))
        self.driver.end_job(name)

    def ends(self, trial_id: str, result: dict[str, Any]) -> bool:
        """A trial ends no sooner than a step after its last outcome, when the next job is queued.

        Tune stops a worker for which none is, and a new one takes seconds to start. So on our own
        Ray, which nobody else waits for, the trial idles until there is one.
        """
        driver, trial = self.driver, self.trials[trial_id]
        if not result["report"].value.is_over:
            return False
        if driver.devices.avoided.intersection(trial.devices) and driver.has_work():
            self._block(trial_id)
            return False
        if trial.blocks:
            return True
        may_idle = self.site.private and self.hands_over and driver.has_reported_all(trial_id)
        return not may_idle or driver.jobs_in_progress > self.site.workers or not driver.has_work()

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        report, trial = result["report"].value, self.trials[trial_id]
        if report.devices:
            trial.devices, trial.is_declined = report.devices, report.is_declined
            self.driver.locate(trial_id, report.devices)
        self.driver.receive(trial_id, report.outcomes)

    def on_trial_end(self, trial_id: str, error: str = "") -> None:
        trial = self.trials.pop(trial_id)
        if trial.blocks:
            self._resize(replace(self.site, blocked=self.site.blocked - 1))
            return
        is_lost = bool(error) and machines_lost() > trial.machines_lost
        self.driver.end_job(trial_id, error, is_blameless=is_lost or trial.is_declined)

    def _block(self, trial_id: str) -> None:
        trial = self.trials[trial_id]
        if not trial.blocks:
            trial.blocks = True
            self.driver.end_job(trial_id, is_blameless=True)
            self._resize(replace(self.site, blocked=self.site.blocked + 1))
        avoided = self.driver.devices.avoided
        # One whose device has been cleared ends at its next step, and so makes room.
        blocking = (other for other in self.trials.values() if other.blocks)
        if not self.site.capacity and all(
            avoided.intersection(other.devices) for other in blocking
        ):
            self.driver.stop_retrying()

    def _follow_cluster(self) -> None:
        if self.site.private or time.monotonic() < self._refreshed + REFRESH_SECONDS:
            return
        before = self.site.workers
        self._resize(self.site.refreshed())
        self._refreshed, self._lost = time.monotonic(), machines_lost()
        self._count_devices()
        if self.site.workers != before:
            waits = "" if self.site.workers else " Waiting for machines."
            say(f"The cluster now has {self.site}.{waits}")

    def _resize(self, site: Site) -> None:
        self.site = site
        self.driver.resize(site.workers)

    def _count_devices(self) -> None:
        devices = self.site.devices
        self.driver.devices.total, self.driver.devices.machines = sum(devices), len(devices)
        self.driver.devices.lost_hosts = lost_hosts()

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """`_Endings` does this, because a searcher is not told why a trial failed."""

    def __getstate__(self) -> dict[str, Any]:
        """The store is what a sweep resumes from, so Tune has nothing of ours to save."""
        return {}

    def save(self, checkpoint_path: str) -> None:
        pass


class _Endings(tune.Callback):
    def __init__(self, searcher: JobSearcher) -> None:
        self.searcher = searcher

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self.searcher.on_trial_end(trial.trial_id)

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self.searcher.on_trial_end(trial.trial_id, str(trial.get_error()))


def machines_lost() -> int:
    return sum(not node["Alive"] for node in ray.nodes())


def lost_hosts() -> set[str]:
    """The names of the machines that have left, and not come back."""
    nodes = ray.nodes()
    alive = {node["NodeManagerHostname"] for node in nodes if node["Alive"]}
    return {node["NodeManagerHostname"] for node in nodes} - alive


def run_on_tune(driver: Driver, site: Site) -> None:
    os.environ.update(
        TUNE_MAX_PENDING_TRIALS_PG=str(10**6),  # The searcher sets the limit.
        TUNE_DISABLE_AUTO_CALLBACK_LOGGERS="1",
        TUNE_DISABLE_AUTO_INIT="1",
        RAY_AIR_NEW_OUTPUT="0",
        TUNE_DISABLE_SIGINT_HANDLER="1",
        TUNE_GLOBAL_CHECKPOINT_S=str(10**9),
    )
    # To count its users' callbacks, Tune would import MLflow, Weights & Biases, Comet and Aim.
    ray.air._internal.usage.tag_callbacks = lambda callbacks: False
    for name in ("ray", "ray.tune"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    # Tune keeps only its own notes there. In Ray's folder, they go when a private Ray does.
    rays = ray._private.worker._global_node.get_session_dir_path()
    with tempfile.TemporaryDirectory(dir=rays) as folder, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"ray\.")
        searcher = JobSearcher(driver, site)
        tune.Tuner(
            JobTrainable,
            tune_config=tune.TuneConfig(
                search_alg=searcher,
                num_samples=-1,
                # What a preparation left on the GPU, such as torch's cache, goes only with its
                # process. A trainer's workers are other processes, and need that memory.
                reuse_actors=site.executor != "train",
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name="sweep",
                storage_path=folder,
                verbose=0,
                stop=lambda trial_id, result: searcher.ends(trial_id, result),
                callbacks=[_Endings(searcher)],
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        ).fit()
