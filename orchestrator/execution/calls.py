"""How a method is called: what it is given, how it is seeded, and what it may return.

`prepare`, `fit` and `score` run in the worker for built-in code, and in a process of their own for
a user's. So they take and give states as they are saved, and write nothing that marks a stage done.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from orchestrator.execution.checkpoints import Saved, StoredResumeCheckpoint, clocks
from orchestrator.execution.jobs import Fault, Setup, StageError
from orchestrator.execution.logs import printed_to
from orchestrator.execution.records import record_of
from orchestrator.planning.nodes import Compute, Evaluation, Node
from orchestrator.store import Store, StoredMetrics
from trainables import (
    ITEM_COUNT,
    Folder,
    InputError,
    ItemScore,
    Json,
    Prediction,
    Problem,
    Stage,
    State,
    seed_everything,
    torch_settings,
    workers,
)

MAX_CHECKED = 2**22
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

    def given(self, stage: Stage) -> Stage:
        return replace(stage, output=self.log)

    @contextmanager
    def entered(self, node: Node) -> Iterator[None]:
        """An error leaves it as a `StageError`, which any process can unpickle."""
        try:
            if self.group:
                workers.join(*self.group)
            output = printed_to(self.log, self.shows_output) if self.log else nullcontext()
            with computing(node.problem, self.setup.compute), output:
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
        seed(stage, node.name, "prepare")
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
        stage, began = (
            replace(place.given(stage), new_resume_checkpoint=new_resume_checkpoint),
            clocks(),
        )
        result = compute(node, stage, loaded(state), loaded(memory))
        for saved in saves:
            began = {clock: at - saved.earlier[clock] for clock, at in began.items()}
        checkpoint = result if isinstance(result, Folder) else Saved.of(result)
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
            if stage.predictions:
                scored.predictions[evaluation.key] = stage.predictions
            if stage.items:
                scored.items[evaluation.key] = stage.items
    return scored


def resume_file(node: Node, number: int) -> str:
    return f"progress/{node.key}.{number}.safetensors"


def loaded(checkpoint: Saved | State | None) -> State:
    """Each call makes a copy of its own of the tensors."""
    return checkpoint.load() if isinstance(checkpoint, Saved) else checkpoint or {}


def computing(problem: Problem, compute: Compute) -> AbstractContextManager[None]:
    """The context for every call of a problem or a method."""
    if not problem.uses_torch:
        return nullcontext()
    return torch_settings(compute.threads, compute.tf32, compute.deterministic)


def stage_of(
    node: Node, task: str, prepared: Mapping[str, str], store: Store, compute: Compute
) -> Stage:
    folders = {name: store.prepared(key) for name, key in prepared.items()}
    learned = node.prefix[:-1] if node.kind == "fit" else node.prefix
    stage = Stage(node.problem, task, node.seed, compute.device, folders, learned)
    return replace(stage, minimizes=node.minimizes, threads=compute.threads, by_class=node.by_class)


def scoring_stage(state: Node, evaluation: Evaluation, store: Store, device: str) -> Stage:
    """What a method is given to score a fit's result, when that happens outside a job."""
    stage = stage_of(state, evaluation.task, evaluation.prepared, store, Compute(device, 1))
    return replace(stage, learned=state.prefix)


def seed(stage: Stage, *purpose: str) -> None:
    """A command is given its seed as an argument, and its worker never loads torch."""
    if stage.problem.uses_torch:
        seed_everything(stage.seed, *purpose)


def compute(node: Node, stage: Stage, state: State, memory: State) -> State:
    seed(stage, stage.task, node.kind)
    result = getattr(node.method, node.kind)(stage, state, memory)
    if not node.problem.uses_torch:
        return result
    from torch import Tensor

    call = f"{type(node.method).__name__}.{node.kind}"
    if not isinstance(result, Mapping):
        raise InputError(f"{call} must return a dict of tensors, not a {type(result).__name__}")
    for name, value in result.items():
        if not (isinstance(name, str) and isinstance(value, Tensor)):
            raise InputError(f"{call} must return tensors under text keys, and {name!r} is not one")
        # In parts, to take little memory. Infinity may be meant, as the best loss so far.
        parts = value.flatten().split(MAX_CHECKED) if value.numel() > MAX_CHECKED else [value]
        if any(part.isnan().any() for part in parts):
            raise FloatingPointError(f"'{name}' became NaN")
    return result


def evaluate(evaluation: Evaluation, stage: Stage, state: State) -> StoredMetrics:
    seed(stage, evaluation.task, "score", evaluation.split)
    metrics: dict[str, float | None] = {}
    for name, value in evaluation.method.score(stage, state, evaluation.split).items():
        if value is not None:
            metrics[name] = float(value) if math.isfinite(float(value)) else None
    if stage.by_class and stage.items:
        metrics.setdefault(ITEM_COUNT, len(stage.items))
    main = stage.problem.metric
    if main in metrics and metrics[main] is None:
        raise FloatingPointError(f"the {main} on {evaluation.task} is NaN or infinite")
    return metrics
