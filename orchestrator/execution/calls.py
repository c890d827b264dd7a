"""How a method is called: what it is given, how it is seeded, and what it may return.

`prepare`, `fit` and `score` run in the worker for built-in code, and in a process of their own for
a user's. So they take and give states as they are saved, and write nothing that marks a stage done.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from orchestrator.execution.checkpoints import Saved, StoredResumeCheckpoint, clocks
from orchestrator.execution.jobs import Fault, Setup, StageError
from orchestrator.execution.logs import printed_to
from orchestrator.execution.records import record_of
from orchestrator.execution.runtimes import runtime_of
from orchestrator.planning.nodes import Evaluation, Node
from orchestrator.store import Store, StoredMetrics
from trainables import (
    ITEM_COUNT,
    Folder,
    Host,
    ItemScore,
    Json,
    Prediction,
    Stage,
    State,
    workers,
)

Checkpoint = Saved | Folder | None
"""None is the untrained state, or no memory."""


@dataclass(frozen=True)
class Place:
    """Where a call runs."""

    setup: Setup
    log: Path | None
    shows_output: bool
    """Whether what it prints goes to the terminal too, as a debugger needs."""
    group: tuple[str, str, int, int] | None = None
    """The other workers' processes to join, if it is not in the worker's own."""
    workspace: Path | None = None

    def given(self, stage: Stage, **more: Any) -> Stage:
        host = Host(self.setup.compute.threads, self.workspace, self.log, **more)
        return replace(stage, host=host)

    @contextmanager
    def entered(self, node: Node) -> Iterator[None]:
        """An error leaves it as a `StageError`, which any process can unpickle."""
        try:
            if self.group:
                workers.join(*self.group)
            output = printed_to(self.log, self.shows_output) if self.log else nullcontext()
            with runtime_of(node.problem).computing(self.setup.compute), output:
                yield
        except (Exception, SystemExit) as error:
            raise StageError(self.setup.fault(error, node)) from None


class Fitted(NamedTuple):
    checkpoint: Saved | Folder
    record: dict[str, Json]
    resume_files: int


@dataclass
class Scored:
    """By the keys of the evaluations."""

    scores: dict[str, StoredMetrics] = field(default_factory=dict)
    predictions: dict[str, list[Prediction]] = field(default_factory=dict)
    items: dict[str, list[ItemScore]] = field(default_factory=dict)
    fault: Fault | None = None
    """Why one of them failed. The others were scored all the same."""

    def update(self, other: "Scored") -> None:
        self.scores |= other.scores
        self.predictions |= other.predictions
        self.items |= other.items
        self.fault = other.fault or self.fault


def prepare(
    place: Place, node: Node, stage: Stage, run: Callable[[Stage, Path], None], folder: Path
) -> dict[str, Json]:
    with place.entered(node):
        began = clocks()
        runtime_of(node.problem).seed(stage.seed, node.name, "prepare")
        run(place.given(stage), folder)
        return record_of(stage, began)


def fit(place: Place, node: Node, stage: Stage, state: Checkpoint, memory: Checkpoint) -> Fitted:
    """A fit or a consolidation."""
    saves: list[StoredResumeCheckpoint] = []

    def new_resume_checkpoint() -> StoredResumeCheckpoint:
        name = resume_file(node, len(saves))
        saves.append(StoredResumeCheckpoint(place.setup.store, name, place.setup.save_seconds))
        return saves[-1]

    with place.entered(node):
        runtime, began = runtime_of(node.problem), clocks()
        stage = place.given(stage, new_resume_checkpoint=new_resume_checkpoint)
        runtime.seed(stage.seed, stage.task, node.kind)
        result = getattr(node.method, node.kind)(stage, loaded(state), loaded(memory))
        for saved in saves:
            began = {clock: at - saved.earlier[clock] for clock, at in began.items()}
        checkpoint = runtime.checkpoint_of(node, result)
        return Fitted(checkpoint, record_of(stage, began), len(saves))


def score(
    place: Place, node: Node, stages: Sequence[tuple[Evaluation, Stage]], load: Callable[[], State]
) -> Scored:
    scored = Scored()
    with place.entered(node):
        for evaluation, stage in stages:
            try:
                scored.scores[evaluation.key] = evaluate(evaluation, place.given(stage), load())
            except Exception as error:
                scored.fault = place.setup.fault(error, node)
                if workers.place()[1] > 1 or scored.fault.is_lost_store:
                    raise StageError(scored.fault) from None
                continue
            if stage.outputs.predictions:
                scored.predictions[evaluation.key] = stage.outputs.predictions
            if stage.outputs.items:
                scored.items[evaluation.key] = stage.outputs.items
    return scored


def resume_file(node: Node, number: int) -> str:
    return f"progress/{node.key}.{number}.safetensors"


def loaded(checkpoint: Checkpoint) -> State:
    """Each call makes a copy of its own of the tensors."""
    return checkpoint.load() if checkpoint else {}


def stage_of(node: Node, store: Store, device: str) -> Stage:
    """For a preparation, a fit or a consolidation."""
    task = node.prefix[-1] if node.prefix else ""
    folders = {name: store.prepared(key) for name, key in node.prepared.items()}
    learned = node.prefix[:-1] if node.kind == "fit" else node.prefix
    return Stage(
        node.problem, task, node.seed, device, folders, learned, node.by_class, node.minimizes
    )


def scoring_stage(node: Node, evaluation: Evaluation, store: Store, device: str) -> Stage:
    """For scoring the state that the node ends with."""
    stage = stage_of(replace(node, prepared=evaluation.prepared), store, device)
    return replace(stage, task=evaluation.task, learned=node.prefix, step=evaluation.step)


def evaluate(evaluation: Evaluation, stage: Stage, state: State) -> StoredMetrics:
    runtime_of(stage.problem).seed(stage.seed, evaluation.task, "score", evaluation.split)
    metrics: dict[str, float | None] = {}
    for name, value in evaluation.method.score(stage, state, evaluation.split).items():
        if value is not None:
            metrics[name] = float(value) if math.isfinite(float(value)) else None
    if stage.by_class and stage.outputs.items:
        metrics.setdefault(ITEM_COUNT, len(stage.outputs.items))
    main = stage.problem.metric
    if main in metrics and metrics[main] is None:
        raise FloatingPointError(f"the {main} on {evaluation.task} is NaN or infinite")
    return metrics
