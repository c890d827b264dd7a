"""What a sweep has found, and what it took. The folder, the report and MLflow are views of this."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

from orchestrator.planning.costs import Costs
from orchestrator.planning.graph import Graph, ScoredGraph
from orchestrator.planning.nodes import Compute, Node
from orchestrator.study import Study
from orchestrator.study.search_space import SearchSpace
from trainables import Json

if TYPE_CHECKING:  # Both are slow to load, and a dry run needs neither.
    import optuna

    from orchestrator.results.trials import Trial


class SweepInfo(NamedTuple):
    """What is known of a sweep before it runs."""

    id: str
    study: Study
    compute: Compute
    costs: Costs
    notes: Sequence[str]


class Search(NamedTuple):
    """The trials of one method's space, which are scored on validation data alone."""

    space: SearchSpace
    trials: Sequence[Trial]
    """Those that have finished, by number."""
    chosen: Trial | None
    optuna: optuna.Study | None = None
    """A tuning keeps none, since it judges its trials itself."""
    beside: Mapping[str, ScoredGraph] = {}
    """By variant: the chosen trial's runs, with those of the other methods."""

    @property
    def edges(self) -> dict[str, str]:
        """The settings whose chosen value is the lowest or the highest of those tried."""
        chosen, ends = self.chosen.values if self.chosen else {}, {}
        for path, value in chosen.items():
            tried = {trial.values[path] for trial in self.trials}
            is_numbers = len(tried) > 1 and {*map(type, tried)} <= {int, float}
            if is_numbers and value == max(tried):
                ends[path] = "highest"
            # A weight of zero turns its term off, and nothing lies beyond that.
            elif is_numbers and 0 != value == min(tried):
                ends[path] = "lowest"
        return ends


class Result(NamedTuple):
    tested: Mapping[str, ScoredGraph]
    """The runs with test scores, by benchmark or by a search's variant.

    A plain sweep has one, whose name is empty.
    """
    ending: Sequence[str] = ()
    """Sentences on how the runs were chosen, such as why a sample that grew ended where it did."""
    found_orders: Sequence[Mapping[str, Json]] = ()
    """See `About.found`."""
    search: Search | None = None
    tunings: Mapping[tuple[str, str], Search] = {}
    """By benchmark and method."""

    @property
    def scored(self) -> ScoredGraph:
        return self.tested[""]


@dataclass
class Failure:
    trace: str
    nodes: list[Node] = field(default_factory=list)


@dataclass
class ExecutionSummary:
    """What one command computed, and what that took."""

    trainings: int = 0
    repeated: int = 0
    """Trainings that were done again, because their checkpoints had been evicted."""
    busy_seconds: float = 0
    """Worker time in fits, consolidations and scores."""
    preparing_seconds: float = 0
    wall_seconds: float = 0
    offered_seconds: float = 0
    """The wall time of all the workers that there was room for."""
    workers: int = 0
    peak_checkpoint_bytes: int = 0
    failures: dict[str, Failure] = field(default_factory=dict)
    """The stages that failed, by cause."""
    recovered: list[str] = field(default_factory=list)
    """The error of each stage that failed, and then succeeded on another GPU or machine."""
    set_aside: dict[str, str] = field(default_factory=dict)
    """The GPUs and machines that were given no more work, each with its last error."""
    commits: dict[str, str] = field(default_factory=dict)
    """The git commit of each folder of code, when the command began to use it."""

    def of(self, graph: Graph) -> ExecutionSummary:
        """With the failures of one graph alone. A score is known by the state that it is of."""
        keys, failures = {*graph.nodes, *graph.preparations}, {}
        for cause, failure in self.failures.items():
            if nodes := [
                node
                for node in failure.nodes
                if (node.state if node.kind == "score" and node.state else node).key in keys
            ]:
                failures[cause] = Failure(failure.trace, nodes)
        return replace(self, failures=failures)
