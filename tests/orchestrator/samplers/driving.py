"""Driving a sampler through its interface, with made-up scores and made-up time."""

import random
from dataclasses import dataclass, field

from orchestrator.planning.clock import Clock
from orchestrator.planning.graph import ScoredGraph
from orchestrator.planning.nodes import Compute
from orchestrator.results.tables import run_table, score_table
from orchestrator.samplers import make_sampler
from orchestrator.statistics import split_into_arms, summarise
from orchestrator.store import Store
from orchestrator.study import load_study
from orchestrator.study.search_space import SearchSpace


def noise(state, evaluation):
    return random.Random(state.key + evaluation.key).gauss(50, 1)


@dataclass
class Bench:
    """Stands for the executor. A training takes a second, and its scores are kept."""

    store: Store
    score: object = noise
    now: float = 0
    trained: set = field(default_factory=set)
    scores: dict = field(default_factory=dict)

    def sampler(self, *arguments):
        study = load_study(arguments)
        self.clock = Clock(self.store, workers=1, now=lambda: self.now)
        space = SearchSpace(study) if study.settings.space else None
        return make_sampler(study, space, Compute("cpu", 1), self.clock)

    def drive(self, *arguments, fails=lambda node: False):
        """The sampler, at its end."""
        sampler = self.sampler(*arguments)
        scored = None
        while batch := sampler.ask(scored):
            deadline = self.clock.deadline if batch.heeds_clock else float("inf")
            scored = [self._compute(graph, deadline, fails) for graph in batch.graphs]
        self.clock.save()
        return sampler

    def _compute(self, graph, deadline, fails):
        failed = set(filter(fails, graph.nodes.values()))
        for run in graph.runs:
            new = {node.key for node in run.nodes() if node.trains} - self.trained
            if failed & run.nodes() or (new and self.now + len(new) > deadline):
                continue
            self.now += len(new)
            self.trained |= new
            for state, evaluations in run.steps:
                for evaluation in evaluations:
                    metrics = {"points": self.score(state, evaluation)}
                    self.scores.setdefault(state.key, {})[evaluation.key] = metrics
        return ScoredGraph(graph, self.scores, failed)


def runs_of(sampler):
    scored = sampler.result().scored
    return run_table(scored, score_table(scored))


def rows_of(sampler):
    """Those of scores.csv, in no order."""
    return sorted(score_table(sampler.result().scored).to_csv(index=False).splitlines())


def summary_of(sampler):
    return summarise(split_into_arms(score_table(sampler.result().scored), "points"))
