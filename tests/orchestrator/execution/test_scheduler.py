"""The scheduler, replayed against a simulated clock."""

import heapq
import random
from dataclasses import replace
from pathlib import Path

import pytest

from orchestrator.execution.scheduler import Scheduler
from orchestrator.planning.plan import make_plan
from orchestrator.store import Store
from tests.sweeps import TOY, graph_of

SECONDS = {"prepare": 1, "fit": 4, "consolidate": 1, "score": 0.3}


def replay(workers, *arguments, deaths=0.0):
    plan = make_plan(graph_of(TOY, *arguments), Store(Path("absent")))
    scheduler, draw = Scheduler([plan], workers, (1, 30)), random.Random(0)
    now, busy, done, running, most_needed = 0.0, 0.0, [], [], 0

    def begin(job):
        seconds = SECONDS[job[0].kind] * draw.uniform(0.7, 1.3)
        heapq.heappush(running, (now + seconds, seconds, job))

    while scheduler.unfinished:
        while len(running) < workers and (job := scheduler.take()):
            begin(job)
        now, seconds, job = heapq.heappop(running)
        if draw.random() < deaths:
            scheduler.give_back(job)
            continue
        assert set(job[0].inputs) <= set(done)
        scheduler.finish(job[0], seconds)
        done.append(job[0])
        busy += seconds
        most_needed = max(most_needed, sum(scheduler.needs(each.key) for each in done))
        if job[1:]:
            begin(job[1:])
    return plan, done, busy / now / workers, most_needed


@pytest.mark.parametrize(("workers", "deaths"), [(1, 0), (3, 0), (3, 0.1), (50, 0.1)])
def test_every_node_runs_once_and_preparations_come_first(workers, deaths):
    plan, done, _, _ = replay(workers, "count=4", deaths=deaths)
    prepared = len(plan.preparations)
    assert set(done[:prepared]) == {each.node for each in plan.preparations}
    assert sorted(done[prepared:], key=id) == sorted(plan.nodes, key=id)


@pytest.mark.parametrize("workers", [2, 8])
def test_workers_stay_busy_and_few_checkpoints_are_needed_at_once(workers):
    _, _, busy, most_needed = replay(workers, "count=5", "methods=plain")
    assert busy > 0.9
    assert most_needed <= workers * 5


def test_a_job_starts_from_what_its_worker_holds():
    plan = make_plan(graph_of(TOY, "count=4", "methods=plain"), Store(Path("absent")))
    scheduler, jobs = Scheduler([plan], 2, (0, 0)), {}
    while (job := scheduler.take())[-1].prefix != ("a", "b"):
        for node in job:
            scheduler.finish(node, 1)
    # Two workers: one has just finished a>b, and the other `d`, which comes last depth first.
    while job[-1].prefix != ("d",):
        jobs[job[-1].prefix], job = job, scheduler.take()
    held = scheduler.others_await(job)
    for node in (*jobs["a", "b"], *job):
        scheduler.finish(node, 1)
    assert scheduler.take(near=held)[0].prefix == ("d", "a")
    assert scheduler.take()[0].prefix == ("a", "b", "c")


def test_what_a_worker_holds_does_not_hold_up_the_preparations():
    plan = make_plan(graph_of(TOY, "count=1", "methods=plain"), Store(Path("absent")))
    [fit] = (node for node in plan.nodes if node.kind == "fit")
    # As if an earlier round of a search had computed it.
    plan = replace(plan, nodes=[node for node in plan.nodes if node != fit])
    assert Scheduler([plan], 2, (1, 30)).take(near=[fit.key])[0].kind == "prepare"


def test_the_time_left_follows_stages_that_speed_up():
    plan = make_plan(graph_of(TOY, "count=5", "methods=plain"), Store(Path("absent")))
    scheduler = Scheduler([plan], 1, (0, 0))
    nodes = scheduler.unfinished
    while scheduler.unfinished > nodes * 0.7:
        for node in scheduler.take():
            scheduler.finish(node, 3 if scheduler.unfinished > nodes * 0.9 else 1)
    assert scheduler.seconds_left() == pytest.approx(scheduler.unfinished, rel=0.2)
