"""All that the orchestrator knows of problems and methods.

A sweep is a graph of four kinds of node:

    prepare      Preparation.run      files that many nodes read: decoded images, probes
    fit          Method.fit           the state after one more task
    consolidate  Method.consolidate   what the method keeps in order to protect that task
    score        Method.score         metrics of one state on one split of one task

A node is known by a hash of its inputs, and is computed once. That is sound only if these
functions read nothing but their arguments. The orchestrator gives each call its own copy of the
state, and seeds the global generators before it.

Importing a built-in problem or method must not import torch, because a study is checked before
anything heavy is loaded. They take it from `lazy.py`.
"""

from __future__ import annotations

import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Protocol, TypedDict

from trainables.directions import Direction
from trainables.groups import members_of
from trainables.settings import InputError, Json, Kind, Settings

if TYPE_CHECKING:
    from PIL.Image import Image
    from torch import Tensor

Split = Literal["train", "val", "test"]
State = Mapping[str, "Tensor"]
"""What differs from the starting model, as CPU tensors. The untrained state is empty."""
Metrics = Mapping[str, float]
"""Scores in points or in their own unit. A metric that is undefined on a split is left out."""
ITEM_COUNT = "items"
"""In an order of classes, the entry of a group's metrics that says how many items were scored."""


@dataclass(frozen=True)
class Folder(Mapping[str, "Tensor"]):
    """The state of a problem that does not use torch: files, which only its own programs open."""

    path: Path

    def __getitem__(self, name: str) -> Tensor:
        raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        return iter(())

    def __len__(self) -> int:
        return 0

    def __bool__(self) -> bool:
        """It holds no tensor, and is still not the untrained state."""
        return True

    def load(self) -> Folder:
        """As a checkpoint it is its own state, where tensors must first be read."""
        return self


class Prediction(TypedDict):
    """What a model answered for one scored item, for the report's examples."""

    item: str
    question: str
    expected: list[str]
    predicted: str
    correct: bool
    evidence: list[dict[str, Json]]
    """What the answer rests on, such as retrieved neighbours. Each key is a report's column."""


class ItemScore(NamedTuple):
    """One held-out item's score in the main metric, which is their mean."""

    value: float
    item: str = ""
    """Its name. Without one, it is known by its place."""
    group: str = ""
    """What it shares with items that are not independent of it, such as a patient."""
    others: Metrics | None = None
    """Its scores in further metrics that are means over the items."""


class ResumeCheckpoint(Protocol):
    """Where a long computation keeps its progress, so that another worker can go on from there."""

    def load(self) -> State:
        """The progress that was last saved, or an empty state."""

    def is_due(self) -> bool:
        """Whether it is time to save again."""

    def save(self, progress: State) -> None: ...


@dataclass(frozen=True)
class Outputs:
    """What a stage leaves beside its result."""

    log: dict[str, Json] = field(default_factory=dict)
    """A few values to keep with the node's record, such as the number of epochs run."""
    curves: list[Mapping[str, Json]] = field(default_factory=list)
    """The points of a fit's training curves, such as `{"epoch": 3, "loss": 0.2}`."""
    items: list[ItemScore] = field(default_factory=list)
    """A score for each item, from which comes the test set's own uncertainty."""
    predictions: list[Prediction] = field(default_factory=list)
    """An answer for each item, which is kept with the score and shown in the report."""


@dataclass(frozen=True)
class Host:
    """What a worker lends to a stage."""

    threads: int = 1
    workspace: Path | None = None
    """For a problem that does not use torch, a folder that is removed when the job ends."""
    log_file: Path | None = None
    """For the output of a program that the stage starts. What it prints itself goes there too."""
    new_resume_checkpoint: Callable[[], ResumeCheckpoint | None] = lambda: None
    """Makes a resume checkpoint, or None where progress is not kept. Call it once for each long
    computation: a fit that is begun again gets the same checkpoints in the same order."""

    def new_folder(self) -> Path:
        """An empty folder in the workspace."""
        return Path(tempfile.mkdtemp(dir=self.workspace))


@dataclass(frozen=True)
class Stage:
    """What one node of the graph is to compute."""

    problem: Problem
    task: str
    seed: int
    device: str
    prepared: Mapping[str, Path]
    """The folder of each preparation that the node asked for, by name."""
    learned: tuple[str, ...] = ()
    """The tasks learned so far, in turn. In a fit they do not yet include `task`."""
    by_class: bool = False
    """Whether the order is of classes. `task` and `learned` are then groups, such as `0&3`."""
    minimizes: bool = False
    """Whether early stopping is to seek the lowest value of the problem's metric."""
    step: int | None = None
    """In a score of a method that `runs_whole_order`, after how many of `learned` it is taken."""
    host: Host = Host()
    outputs: Outputs = field(default_factory=Outputs)

    @property
    def classes(self) -> list[str]:
        """In an order of classes, those of `task`."""
        return members_of(self.task)

    @property
    def log(self) -> dict[str, Json]:
        return self.outputs.log


@dataclass(frozen=True, eq=False)
class Preparation:
    """Files that are made once and then read by any number of nodes."""

    name: str
    """The key of its folder in `Stage.prepared`, such as `kvasir/train`."""
    identity: Json
    """Everything that the files depend on, apart from `inputs`."""
    run: Callable[[Stage, Path], None]
    """Writes the files into the given folder. It is sent to a worker."""
    inputs: Sequence[Preparation] = ()
    """The preparations that `run` reads, through `Stage.prepared`."""
    uses_model: bool = False
    """Whether the device and the number of threads can change the bits."""
    seeded: bool = False
    """Whether it depends on the run's seed and on the problem's starting weights."""
    size: int = 0
    """Roughly how many bytes it writes."""
    reads: Sequence[Path] = ()
    """Some of the user's files that it opens, so that a machine which lacks them is found early."""
    on_driver: bool = False
    """Whether it copies what only the sweep's own machine has, and so must run there."""
    check: Callable[[], None] | None = None
    """Raises `InputError` on a machine that could not load the files. Each is asked beforehand."""

    @staticmethod
    def of_digests(name: str, identity: Json, reads: Sequence[Path] = ()) -> Preparation:
        """One that writes nothing, and only puts the content of the user's files in the keys."""
        return Preparation(name, identity, _prepare_nothing, reads=reads)


def _prepare_nothing(stage: Stage, folder: Path) -> None:
    pass


@dataclass(frozen=True, kw_only=True)
class Problem(Settings, ABC):
    """Data, a model and a score. The fields are a study's top-level settings."""

    version: ClassVar[int] = 1
    """Raise it whenever a change to the code changes a result. A user's class that does not set
    it is known by its files instead."""
    metric: ClassVar[str]
    """The metric that final score and forgetting are computed from."""
    DIRECTION: ClassVar[Direction | Mapping[str, Direction] | None] = None
    """The direction of `metric`, or of each metric by name. A well-known name needs none."""
    methods: ClassVar[Mapping[str, str | type[Method]]]
    """The methods that suit this problem, by name: each a class or its `module:Class`."""
    splits: ClassVar[Sequence[Split]] = ("val", "test")
    """The splits that can be scored. An order search or a hyper-parameter search needs `val`."""
    needs_task: ClassVar[bool] = False
    """Whether its model must be told which task an item is of."""
    disclaimer: ClassVar[str] = ""
    """A few words that every figure and table must carry, such as that the data is generated.
    Make it a property if it depends on the settings."""
    is_generated: ClassVar[bool] = False
    """Whether its items are made up, so that a report may show them without `examples=true`."""
    drawing: ClassVar[str] = ""
    """The caption of what `draw` shows. Without a caption, `draw` is never called."""
    memory_settings: ClassVar[str] = "the batch size"
    """The settings that the user is told to lower when a node runs out of memory."""
    uses_torch: ClassVar[bool] = True
    """If not, its states are `Folder`s, and its workers neither load torch nor seed it."""
    transfers: ClassVar[bool] = True
    """Whether a score on a task that is still to be learned means anything."""

    @property
    def tells_task(self) -> bool:
        """Whether every method's scores have the help of knowing an item's task."""
        return self.needs_task

    @abstractmethod
    def task_names(self) -> list[str]:
        """The tasks that a study may choose from. Reads no data."""

    def class_names(self) -> list[str] | None:
        """The classes, if any group of them can be a `task`. With [], the study names them."""
        return None

    def doubt_about(self, listed: Collection[str], ordered: Collection[str]) -> str:
        """What the user must settle before classes are ordered, if anything.

        `listed` are the classes that they named in `classes=`, and `ordered` those in an order.
        """
        return ""

    def needs(self, task: str, split: Split, seed: int) -> list[Preparation]:
        """The preparations that training (`train`) or scoring (`val`, `test`) on a task reads.

        Raises `InputError` if a file is missing.
        """
        return []

    def correction(self, tasks: Sequence[str]) -> str:
        """Names a change that moved the numbers of only some tasks together, for their keys."""
        return ""

    def starting_weights(self) -> Json:
        """A fingerprint of the pretrained weights, or None if the seed alone makes them."""
        return None

    def code_of(self, method: Method) -> Json:
        """For a method that brings its own model, what stands in place of `starting_weights`."""
        return None

    def state_bytes(self) -> int:
        """Roughly the size of a trained state, for the plan."""
        return 0

    @abstractmethod
    def score(self, stage: Stage, state: State, split: Split) -> Metrics:
        """Score a state on one split of `stage.task`."""

    def load(self, stage: Stage, state: State) -> Any:
        """The model that a state stands for, ready for `stage.task`."""
        return state

    def predict(self, trained: Trained, *inputs: Any) -> Any:
        """A trained model's prediction for one new item."""
        raise InputError(f"{type(self).__name__} has no `predict`; use the model's `loaded`")

    def draw(self, trained: Trained) -> Image:
        """A picture of a model's prediction for one test item of its task, for the report."""
        raise NotImplementedError

    def describe_data(self, tasks: Sequence[str]) -> list[str]:
        """What was understood of the data, such as each split's size and origin, for the plan."""
        return []

    def notes(self, tasks: Sequence[str]) -> list[str]:
        """What a reader of the results must know. Shown with the plan and in the report."""
        return []

    def item_names(self, task: str) -> list[tuple[str, str]] | None:
        """The name and the group of each test item in turn, if its `ItemScore`s lack them."""
        return None

    def picture(self, task: str, split: Split, item: str) -> Image | None:
        """The image of a `Prediction`'s item, for the report."""
        return None


@dataclass(frozen=True, kw_only=True)
class Method(Settings, ABC):
    """A way to learn tasks one after another. The fields are its settings."""

    version: ClassVar[int] = 1
    """Raise it whenever a change to the code changes a result, as with `Problem.version`."""
    memory_size: ClassVar[float] = 0
    """Roughly the size of what `consolidate` returns, in states. At 0 that is never called."""
    needs_task: ClassVar[bool] = False
    """Whether the models that it trains must be told which task an item is of."""
    is_trivial: ClassVar[bool] = False
    """Whether it is a baseline that any real method should beat. The report says if none does."""
    is_reference: ClassVar[bool] = False
    """Whether it does not learn continually. The report then shows it outside the ranking."""
    runs_whole_order: ClassVar[bool] = False
    """Whether one fit learns `stage.learned` and then `stage.task`, from the untrained state. Its
    result is then scored for every step, and counts as one training."""

    @abstractmethod
    def fit(self, stage: Stage, state: State, memory: State) -> State:
        """Learn `stage.task`, from the previous state and what was consolidated after it."""

    def consolidate(self, stage: Stage, state: State, memory: State) -> State:
        """The memory after `stage.task`. Only later fits read it, so a last task has none."""
        raise NotImplementedError

    def score(self, stage: Stage, state: State, split: Split) -> Metrics:
        """Score a state on one split of `stage.task`."""
        return stage.problem.score(stage, state, split)

    def load(self, stage: Stage, state: State) -> Any:
        """The model that a state stands for, ready for `stage.task`."""
        return stage.problem.load(stage, state)

    def needs(
        self, problem: Problem, kind: Kind, task: str, split: Split, seed: int, tasks: Sequence[str]
    ) -> list[Preparation]:
        """The preparations that a node reads. `tasks` are all the study's tasks, sorted.

        In an order of classes, they are the groups of the node's own order so far.
        """
        return problem.needs(task, split, seed)

    def notes(self, problem: Problem) -> list[str]:
        """What a reader of this method's results must know, for the plan and the report."""
        return []

    def trains(self, position: int) -> bool:
        """Whether the fit at this position, from 0, is a training. Only the counts depend on it."""
        return True

    # The hooks below let a method share more stages. `share=false` ignores them, so equal results
    # with and without it show that they are right. A user's subclass does not inherit a built-in
    # method's hooks, since its changes may have made them untrue.

    def acting(self, position: int) -> Method:
        """A method whose fit at this position, and whose scores after it, equal this one's.

        Methods that return equal methods share the stage, as EWC shares its first task with plain
        fine-tuning. Position 0 also covers the untrained model.
        """
        return self

    def equivalent(self, prefix: tuple[str, ...]) -> tuple[str, ...]:
        """The canonical form of a prefix of an order: those with one form share their state."""
        return prefix

    def restarts(self) -> bool:
        """Whether `fit` ignores its state, so that the fits before it need not be run."""
        return False

    def apart(self) -> Method | None:
        """A method whose first fit on a task is all that this one learns of that task.

        `fit` is then given that state as its memory, and has nothing left to train.
        """
        return None


@dataclass(frozen=True)
class Trained:
    """A state, with all that it takes to use it on one task."""

    stage: Stage
    method: Method
    state: State

    @cached_property
    def loaded(self) -> Any:
        """A `Learner` for a problem that has them, or what a script's `train` returned."""
        return self.method.load(self.stage, self.state)

    def predict(self, *inputs: Any) -> Any:
        """A mask for an image and a prompt, or an answer for an image and a question."""
        return self.stage.problem.predict(self, *inputs)


def is_built_in(cls: type) -> bool:
    """Whether a problem, a method or a model comes with this package, and not from a user."""
    return cls.__module__.startswith("trainables.")
