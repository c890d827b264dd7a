"""about.json: what a report needs to know that the score table cannot say."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from orchestrator.planning.graph import ScoredGraph
from orchestrator.results.outcomes import SweepInfo
from orchestrator.results.tables import design_of
from orchestrator.statistics import Design
from orchestrator.study import Study
from orchestrator.study.orders import named_orders
from trainables import Json


@dataclass(frozen=True, kw_only=True)
class About:
    title: str
    metric: str = ""
    split: str = "test"
    description: str = ""
    disclaimer: str = ""
    """A few words for every figure and table, which may travel without the page."""
    sweep: str = ""
    """The sweep's id."""
    benchmark: str = ""
    """Its name, if it is one of several in a report. A search's variants are its benchmarks."""
    commands: Sequence[str] = ()
    notes: Sequence[str] = ()
    settings: Sequence[str] = ()
    """The columns of the swept settings."""
    compare_with: str | None = None
    """The method that every other is compared with."""
    order_sets: Mapping[str, Sequence[str]] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    """How to show a method or a task."""
    methods: Sequence[str] = ()
    """The order in which to show the methods, if not by rank."""
    baselines: Sequence[str] = ()
    """The methods that are trivial baselines."""
    references: Sequence[str] = ("joint", "individual")
    """The methods that do not learn continually, and show what could be had otherwise."""
    told_the_task: Sequence[str] = ()
    """The methods that are told which task a test item is of, although the problem does not."""
    trusted_seeds: Sequence[str] = ()
    """The methods whose seeds count as samples, even if they change next to nothing."""
    design: Design | None = None
    """None if it is to be inferred from the table."""
    planned_runs: int = 0
    unfinished: bool = False
    """Whether runs are known to be missing, even if it is not known which."""
    failures: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The stages that failed, by cause."""
    compute: Mapping[str, str] = field(default_factory=dict)
    stage_seconds: Mapping[str, float] = field(default_factory=dict)
    """For each method, the worker time of a stage, with its scoring."""
    found: Sequence[Mapping[str, Json]] = ()
    """The orders that an order search found, each with the fields of the report's `FoundOrder`."""

    def roles_among(self, methods: Collection[str]) -> dict[str, str]:
        """A reference has an advantage over another method. Those that all share one are ranked."""
        advantages = {
            name: 2 if name in self.references else int(name in self.told_the_task)
            for name in methods
            if name not in self.baselines
        }
        references = [name for name in advantages if advantages[name] > min(advantages.values())]
        return dict.fromkeys(references, "reference") | dict.fromkeys(self.baselines, "trivial")


def trusted_seeds(study: Study) -> list[str]:
    """Built-in code uses its seeds, so where they change nothing the method is deterministic."""
    return [
        name
        for name, method in study.methods.items()
        if not study.runs_user_code or method.is_trivial or name in study.settings.trust_seeds
    ]


def about_sweep(sweep: SweepInfo, scored: ScoredGraph) -> About:
    study, methods, costs = sweep.study, sweep.study.methods, sweep.costs
    told = [name for name, method in methods.items() if method.needs_task]
    return About(
        title=study.name,
        metric=study.problem.metric,
        disclaimer=study.problem.disclaimer,
        sweep=sweep.id,
        commands=[study.command],
        notes=sweep.notes,
        labels=study.settings.labels,
        baselines=[name for name, method in methods.items() if method.is_trivial],
        references=[name for name, method in methods.items() if method.is_reference],
        told_the_task=[] if study.problem.tells_task else told,
        trusted_seeds=trusted_seeds(study),
        description=study.settings.description,
        compare_with=study.settings.compare_with,
        order_sets=named_orders(study.settings, study.tasks),
        design=design_of(scored),
        planned_runs=len(scored.graph.runs),
        compute={
            "Trainings, if every run were trained alone": f"{costs.trainings_unshared:,}",
            "Saved by sharing stages": f"{costs.trainings_unshared - costs.trainings:,}",
            "Saved by the store": f"{costs.trainings_cached:,}",
            "Left for this command": f"{costs.trainings_to_run:,}",
        },
    )
