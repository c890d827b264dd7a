"""Running rounds of plans on a site: in this process, on Ray Tune, or under Ray Train."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing

from orchestrator.cluster.ray_start import PrivateRay, raise_open_file_limit
from orchestrator.cluster.site import Site
from orchestrator.execution import driver as drivers
from orchestrator.execution.driver import Driver, Round
from orchestrator.execution.fork_server import ForkServer
from orchestrator.execution.runner import forget_code, runner
from orchestrator.execution.worker import run_job
from orchestrator.results.outcomes import ExecutionSummary
from orchestrator.store import Store
from orchestrator.study import Study

# The least and the most that a job should last. A trial costs about a tenth of a second, and a
# TorchTrainer about twenty seconds.
JOB_SECONDS = {"inline": (1, 30), "ray": (1, 30), "train": (120, 1800)}


class Executor(ExitStack):
    """The processes that compute on a site. Leaving its block ends them."""

    def __init__(self, site: Site) -> None:
        super().__init__()
        self._site = site
        self._ray: PrivateRay | None = None

    def warm_up(self, study: Study) -> None:
        """Start what takes seconds, and return at once. `run` would do it otherwise."""
        site, forks = self._site, drivers.isolates(study) and study.problem.uses_torch
        if site.executor == "inline":
            if forks:
                runner(study.settings.trace_files)
        elif site.private and not self._ray:
            variables = {}
            if forks:  # The workers share one, and so one import of torch.
                raise_open_file_limit()
                server = ForkServer(site.compute.threads)
                variables = self.enter_context(closing(server)).variables
            ray = PrivateRay(site.total("CPU"), site.total("GPU"), variables=variables)
            self._ray = self.enter_context(closing(ray))

    def run(
        self,
        rounds: Iterable[Round],
        store: Store,
        on_start: Callable[[], None] = lambda: None,
        on_heartbeat: Callable[[], None] = lambda: None,
        findings: Callable[[], str] = str,
    ) -> ExecutionSummary:
        """Compute each round in turn. The next is asked for only when the last is over.

        `on_start` may start threads, since it is called once the environment is no longer changed.
        `on_heartbeat` is called every few seconds, from another thread. So is `findings`, whose
        text `python -m orchestrator.store follow` shows.
        """
        store.open_for_writing()
        site, job_seconds = self._site, JOB_SECONDS[self._site.executor]
        driver = Driver(iter(rounds), store, site.workers, job_seconds, on_heartbeat, findings)
        with self:
            self.callback(lambda: driver.progress.close())
            self.callback(forget_code)
            if on_ray := site.executor != "inline" and driver.has_work():
                self.warm_up(driver.study)
                from orchestrator.execution.tune import run_on_tune

                if self._ray:
                    self._ray.connect()
                else:
                    driver.send_depends()
            with driver.heartbeat:
                on_start()
                if on_ray:
                    run_on_tune(driver, site)
                else:
                    _run_inline(driver)
        return driver.close()


def _run_inline(driver: Driver) -> None:
    while driver.has_work():
        if job := driver.start_job("inline"):
            for outcome in run_job(job):
                driver.receive("inline", [outcome])
                if driver.must_stop:
                    break
            driver.end_job("inline")
