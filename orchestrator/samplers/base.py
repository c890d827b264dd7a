"""What every sampler offers, and the sampler of a study whose runs are all known beforehand."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Generator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, TypeVar

from orchestrator.planning.graph import Graph, ScoredGraph
from orchestrator.planning.nodes import Compute, Run
from orchestrator.results.outcomes import Result
from orchestrator.study import Study
from orchestrator.wording import count


class Batch(NamedTuple):
    """Runs to compute together."""

    graphs: Sequence[Graph]
    """One for each study: a hyper-parameter search has a study for each trial."""
    title: str = ""
    """What the progress line calls it. A sweep that is one batch needs no title."""
    heeds_clock: bool = False
    """Whether a time budget applies to it."""


T = TypeVar("T")
Batches = Generator[Batch, Sequence[ScoredGraph], T]
"""Yields each batch, and is sent the scores of its graphs."""


class Sampler(ABC):
    """Chooses which runs come next.

    Its choices depend on seeds and on scores. Timing decides only where it ends. So every sweep
    resumes in one way: it starts again, and finds its earlier batches in the store.
    """

    id: str
    """Two sweeps with one id have the same results. It names the results folder."""
    grows = False
    """Whether the runs that are reported may be more than those of the first batch."""
    skips_stored_batches = False
    """Whether the printed plan is of the first batch that has work, or else of the last."""
    preview: Sequence[Graph] = ()
    """The runs whose cost the printed plan gives, if those of the first batch would mislead."""
    as_given: Mapping[str, Graph] = {}
    """Each benchmark as the user gave it, if the sampler varies it. Edits are sought here."""

    @abstractmethod
    def batches(self) -> Batches[None]:
        """All its choices, from the first to the last. There is always a first batch."""

    @abstractmethod
    def result(self, running: Sequence[ScoredGraph] = ()) -> Result:
        """What a report would be of, if it ended now. `running` is the batch in progress."""

    @abstractmethod
    def describe(self, graphs: Sequence[Graph]) -> dict[str, str]:
        """Its rows in the printed plan, which is of these graphs."""

    def ask(self, scored: Sequence[ScoredGraph] | None = None) -> Batch | None:
        """Take the scores of the last batch. Returns the next one, or None at the end."""
        try:
            return self._batches.send(scored) if scored else next(self._batches)
        except StopIteration:
            return None

    @cached_property
    def _batches(self) -> Batches[None]:
        return self.batches()


class FixedSampler(Sampler):
    """Every method on every one of the study's orders and seeds, as one batch."""

    def __init__(self, study: Study, compute: Compute) -> None:
        self._graph = Graph(study, compute)
        self._scored: ScoredGraph | None = None
        self.id = self._graph.id

    def batches(self) -> Batches[None]:
        [self._scored] = yield Batch([self._graph])

    def result(self, running: Sequence[ScoredGraph] = ()) -> Result:
        return Result({"": self._scored or running[0]})

    def describe(self, graphs: Sequence[Graph]) -> dict[str, str]:
        return describe_runs(self._graph)


def describe_runs(graph: Graph) -> dict[str, str]:
    study = graph.study
    source, repeats = study.design.source, study.design.repeats
    is_own = study.design.has_own_seeds
    shared = [run for run in graph.runs if not (is_own and run.source == source)]
    own = {run.seed for run in graph.runs if run.block is not None or run.source == source}
    terms = [_orders_by_seeds(shared)] if shared else []
    if is_own and own:
        orders = count(
            len(own) // repeats, "random order" if source == "sample" else f"{source} order"
        )
        terms.append(f"{orders} with {'a seed' if repeats == 1 else f'{repeats} seeds'} each")
    if in_both := {run.seed for run in shared if run.block is not None}:
        terms[-1] += f", less {len(in_both)} in both"
    of_a_method = terms[0] if len(terms) == 1 else f"[{' + '.join(terms)}]"
    rows = {"runs": f"{len(graph.runs):,} = {count(len(study.methods), 'method')} x {of_a_method}"}
    if study.allowed.is_restricted:
        rows["restrict"] = f"allows {count(study.allowed.count, 'order')}"
    return rows


def _orders_by_seeds(runs: Sequence[Run]) -> str:
    orders_by_source = Counter({run.order: run.source for run in runs}.values())
    if len(orders_by_source) > 1:
        sources = [f"{orders:,} {source}" for source, orders in orders_by_source.items()]
    else:
        sources = list(orders_by_source)
    seeds = count(len({run.seed for run in runs}), "seed")
    return f"{count(orders_by_source.total(), 'order')} ({', '.join(sources)}) x {seeds}"
