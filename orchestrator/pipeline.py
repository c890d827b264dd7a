"""A study from end to end: ask the sampler, plan, execute, and ask again; then the results.

What only the later steps need is imported there, so that the plan is printed without delay.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from orchestrator.cli import STAGES_FAILED, SUCCESS
from orchestrator.cluster.site import find_site
from orchestrator.execution.driver import Round
from orchestrator.execution.executors import Executor
from orchestrator.execution.preflight import check_machines
from orchestrator.planning.changes import load_history, save_history
from orchestrator.planning.clock import Clock
from orchestrator.planning.costs import estimate
from orchestrator.planning.explaining import describe_plan, notes_on
from orchestrator.planning.graph import Graph, ScoredGraph
from orchestrator.planning.plan import Plan, make_plan
from orchestrator.results.folder import claimed, write_plan, write_planned_runs
from orchestrator.results.outcomes import Result, SweepInfo
from orchestrator.results.reruns import mark_finished, message_if_finished, set_scores_aside
from orchestrator.samplers import Sampler, make_sampler
from orchestrator.store import Index, Store
from orchestrator.store.files import Files
from orchestrator.study import Study
from orchestrator.study.commands import check_commands
from orchestrator.study.loading import build_study
from orchestrator.study.search_space import SearchSpace
from trainables import InputError


class Ended(NamedTuple):
    out: Path
    succeeded: bool
    """Whether every stage did, and every tuning."""

    @property
    def exit_status(self) -> int:
        return SUCCESS if self.succeeded else STAGES_FAILED


def run_study(study: Study) -> Ended:
    # Check the input, and find where to run.
    if study.data_copies:  # The study was read without its data, or with an old copy of it.
        Store(study.settings.store.path).check()
        fetch_data([study])
        study = build_study(study.name, study.layers, study.arguments)
    space = SearchSpace(study) if study.settings.space else None
    studies = [*(space.studies({}) if space else study.each_benchmark).values()]
    store = open_store(studies)
    site = find_site(study.settings.executor, study.settings.resources)
    print(site.headline)

    # Plan the first runs, and say what they will cost.
    clock = Clock(store, site.workers)
    sampler = make_sampler(study, space, site.compute, clock)
    loop = Loop(sampler, store, clock)
    preview = loop.plan(sampler.preview) or loop.first_plans
    graphs = [plan.graph for plan in preview]
    as_given, *_ = loop.plan(sampler.as_given.values()) or preview
    costs, notes = estimate(preview, site.workers, store), notes_on(studies, as_given)
    rows = {**sampler.describe(graphs), **site.plan_rows}
    print(describe_plan(study, costs, rows, as_given, store, notes))
    check = partial(check_machines, site, store, costs)
    sweep = SweepInfo(sampler.id, study, site.compute, costs, notes)

    with claimed(study, sweep.id) as out, Executor(site) as executor:
        # A first batch's plan must not replace that of a whole sweep that has ended.
        if not ((sampler.grows or study.is_experiment) and (out / "runs.csv").exists()):
            write_plan(out, sweep)
        if study.settings.dry_run:
            check(preview)
            write_planned_runs(out, sampler.as_given or {"": graphs[0]})
            print(f"Dry run: wrote {out / 'plan.json'} and planned_runs.csv, and trained nothing.")
            return Ended(out, True)

        if any(plan.has_work for plan in loop.first_plans):
            executor.warm_up(loop.first_plans[0].graph.study)

        from orchestrator.tracking import Tracker

        # If nothing has changed, repeat what was said: writing the report takes many seconds.
        tracker = Tracker(study, sweep.id, out, loop.result)
        message = message_if_finished(out, study, preview)
        if message and not clock.is_unused and tracker.has_it_all():
            print(message, tracker.where(), sep="\n")
            return Ended(out, True)
        tracker.check()

        from orchestrator.publishing import describe_work, publish
        from orchestrator.report.provisional import Snapshots

        # Compute every batch, while MLflow and scores.csv follow.
        store.open_for_writing()
        save_history(as_given.graph, store)
        set_scores_aside(out)
        with Snapshots(out, sweep, loop.result) as so_far:
            summary = executor.run(loop.rounds(check), store, tracker.start, clock.save, so_far)

        # Write the tables and the report, and bring MLflow up to date.
        scores, files = publish(out, sweep, loop.result(), summary, loop.index, sampler.grows)
        print(scores, describe_work(out, summary), files, sep="\n")
        print(tracker.finish())
        are_tuned = all(tuning.chosen for tuning in loop.result().tunings.values())
        if succeeded := are_tuned and not summary.failures:
            stored = [ScoredGraph(graph, loop.index.scores(graph.nodes)) for graph in graphs]
            if study.is_experiment:  # The next command skips the tuning, which is stored.
                stored = [*loop.result().tested.values()]
            mark_finished(out, study, stored, scores, files)
    return Ended(out, succeeded)


class Loop:
    """The one loop over a sampler's batches."""

    def __init__(self, sampler: Sampler, store: Store, clock: Clock) -> None:
        self._sampler, self._clock = sampler, clock
        self._lock, self.index = threading.Lock(), Index(store)
        self._round = self._ask_and_plan()
        assert self._round
        while sampler.skips_stored_batches and self._round.title:
            if any(plan.has_work for plan in self._round.plans):
                break
            self._round = self._ask_and_plan(self._round.scored())
            assert self._round
        self.first_plans = self._round.plans

    def rounds(self, check: Callable[[Sequence[Plan]], None]) -> Iterator[Round]:
        """A generator, because Ray Tune has the main loop: it pulls a round when one is over.

        `check` is given the plans of the first round that has stages to run.
        """
        self._clock.resume()
        is_replaying = True  # A resumed sweep finds its earlier batches in the store.
        while self._round:
            if self._heeds_clock:
                self._round.deadline = self._clock.deadline
            if is_replaying and any(plan.nodes for plan in self._round.plans):
                is_replaying = False
                check(self._round.plans)
            yield self._round
            with self._lock:
                # It is over, even if the sampler is interrupted.
                scored, self._round = self._round.scored(), None
                self._round = self._ask_and_plan(scored)
        self._clock.save()

    def result(self) -> Result:
        """What has been found so far. Any thread may ask."""
        with self._lock:
            return self._sampler.result(self._round.scored() if self._round else ())

    def plan(self, graphs: Iterable[Graph]) -> list[Plan]:
        return [make_plan(graph, self.index.store, index=self.index) for graph in graphs]

    def _ask_and_plan(self, scored: Sequence[ScoredGraph] | None = None) -> Round | None:
        batch = self._sampler.ask(scored)
        if batch is None:
            return None
        self._heeds_clock = batch.heeds_clock
        return Round(self.plan(batch.graphs), batch.title)


def open_store(studies: Sequence[Study]) -> Store:
    """Check the store and fetch the data. That must come before any graph is made."""
    settings = studies[0].settings.store
    store = Store(settings.path, patience=settings.wait_minutes * 60)
    store.check()
    fetch_data(studies)
    for study in studies:
        check_commands(study)
    load_history(studies[0], store)
    return store


def fetch_data(studies: Sequence[Study]) -> None:
    """Copy to this machine the data that the studies name on S3."""
    copies = {url: copy for study in studies for url, copy in study.data_copies.items()}
    for url, copy in copies.items():
        Files(url).download("", copy)
        if not any(copy.iterdir()):
            raise InputError(f"there are no files under {url}")
