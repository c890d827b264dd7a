"""Running rounds of plans on a site: in this process, on Ray Tune, or under Ray Train."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack

from orchestrator.cluster.ray_start import private_ray
from orchestrator.cluster.site import Site
from orchestrator.execution.driver import Driver, Round
from orchestrator.execution.runner import forget_code
from orchestrator.execution.worker import run_job
from orchestrator.results.outcomes import ExecutionSummary
from orchestrator.store import Store

# The least and the most that a job should last. A trial costs about a tenth of a second, and a
# TorchTrainer about twenty seconds.
JOB_SECONDS = {"inline": (1, 30), "ray": (1, 30), "train": (120, 1800)}


def execute(
    rounds: Iterable[Round],
    store: Store,
    site: Site,
    on_start: Callable[[], None] = lambda: None,
    on_heartbeat: Callable[[], None] = lambda: None,
    findings: Callable[[], str] = str,
) -> ExecutionSummary:
    """Compute each round in turn. The next is asked for only when the last is over.

    `on_start` may start threads, since it is called once the environment is no longer changed.
    `on_heartbeat` is called every few seconds, from another thread. So is `findings`, whose text
    `python -m orchestrator.store follow` shows.
    """
    store.open_for_writing()
    job_seconds = JOB_SECONDS[site.executor]
    driver = Driver(iter(rounds), store, site.workers, job_seconds, on_heartbeat, findings)
    with ExitStack() as stack:
        stack.callback(lambda: driver.progress.close())
        stack.callback(forget_code)
        on_ray = site.executor != "inline" and driver.has_work()
        if on_ray and site.private:
            stack.enter_context(private_ray(site.total("CPU"), site.total("GPU")))
        stack.enter_context(driver.heartbeat)
        if on_ray and not site.private:
            driver.send_depends()
        on_start()
        if on_ray:
            from orchestrator.execution.tune import run_on_tune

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
